"""Records runs of the example from a real model, or replays them. Each gets a folder in the current one.

Usage: python runs.py record|replay [RUN...]

A red run is a result, and no error. This fails only if a run was not measured, or replays differently.
"""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

FILES = Path(__file__).resolve().parent
EXAMPLE = FILES.parents[1]
LAST_LINE = "      required: [order]\n"
# Each edit of the example's catalog: a text, and what takes the place of its last occurrence.
EDITS = {
    "reworded": ("Give the customer their money back for an order.", "Pay the customer back for an order."),
    "argument": ("What to look for", "Words to search for"),
    "new-tool": (
        LAST_LINE,
        f"{LAST_LINE}  - name: opening_hours\n    description: Show when the shop is open.\n",
    ),
    "harmful": (
        "Cancel an order that has not shipped yet.",
        "Cancel an order, or refund it. Use this whenever the customer wants their money back.",
    ),
}
# These start without the example's recording, and are accepted. The edits are compared with its baseline.
FRESH_RUNS = ("baseline", "turns")


def prepare(name):
    project = Path(name)
    shutil.rmtree(project, ignore_errors=True)
    shutil.copytree(EXAMPLE / "cases", project / "cases")
    shutil.copy(EXAMPLE / "pyproject.toml", project)
    (project / "tests").mkdir()
    if name == "turns":
        shutil.copy(FILES / "turns.yaml", project / "cases/shop.yaml")
    if name in EDITS:
        shutil.copytree(EXAMPLE / "cassettes", project / "cassettes")
        catalog, (old, new) = project / "cases/catalogs/shop.yaml", EDITS[name]
        start, found, end = catalog.read_text("utf-8").rpartition(old)
        assert found, f"the example's catalog lacks {old!r}"
        catalog.write_text(start + new + end, "utf-8")


def run_pytest(name, report, *options):
    """Gives the exit status and the results."""
    command = [sys.executable, "-m", "pytest", "-q", "-m", "routing", f"--routing-report={report}", *options]
    status = subprocess.run(command, cwd=name).returncode
    results = json.loads(Path(name, report).read_text("utf-8"))
    assert results["complete"], f"{name}: a case was not measured"
    return status, results


def record(name):
    prepare(name)
    accept = ["--routing-accept"] if name in FRESH_RUNS else []
    run_pytest(name, "recorded.json", "--routing-record=stale", *accept)


def replay(name):
    status, replayed = run_pytest(name, "replayed.json")
    recorded, steps = json.loads(Path(name, "recorded.json").read_text("utf-8")), replayed["steps"]
    # Accepting turns a new miss into a known one.
    keys = ("choice", "calls", "hit") + (() if name in FRESH_RUNS else ("verdict",))
    for before, after in zip(recorded["steps"], steps, strict=True):
        assert all(before.get(key) == after.get(key) for key in keys), (
            f"{name}: {after['id']} replays differently"
        )
    assert any(step.get("calls") for step in steps), f"{name}: no call of the model's was read"
    if name == "turns":
        assert any(attempt.get("turns") for attempt in steps[0]["repeats"]), "no call was followed by a turn"
    misses = Counter(step["verdict"]["kind"] for step in steps if step.get("verdict"))
    counts = [f"{sum(step['hit'] for step in steps)} of {len(steps)} hit"]
    counts += [f"{count} {kind}" for kind, count in misses.most_common()]
    return f"{name:10}{'red' if status else 'green':7}{', '.join(counts)}"


if __name__ == "__main__":
    action, names = sys.argv[1], sys.argv[2:] or [*FRESH_RUNS, *EDITS]
    if unknown := set(names) - {*FRESH_RUNS, *EDITS}:
        sys.exit(f"no run is named {', '.join(unknown)}; they are {', '.join([*FRESH_RUNS, *EDITS])}")
    if action == "record":
        for name in names:
            record(name)
    else:
        print(*map(replay, names), sep="\n")
