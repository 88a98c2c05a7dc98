"""What digest cassettes take: on disk, in memory while recording, and in a diff. Exits 1 past a bound.

Usage: python benchmarks/cassettes.py [DATA]. With a folder that holds tau-bench, it also measures the diff.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from free_routers import TAU, TAU_TOOLS, find, make_suite
from measuring import measured_run
from suites import SETTINGS, record, words, write_project, write_suite
from support import Service, choice_answer

from pytest_jev import Run, Step
from pytest_jev.base.text import write_text
from pytest_jev.suite.case_files import dump_cases

MOST_BYTES_A_STEP, MOST_RECORDING_MB, MOST_DIFF_MB = 1000, 500, 5
PYTEST = [sys.executable, "-m", "pytest", "-q", "-m", "routing"]
RECORD = [*PYTEST, "--routing-record=stale"]
MODEL = "vendor/mock-1.14-20261101"


def bytes_a_step(folder):
    write_suite(folder, 100, 30, tools=117)
    return sum(path.stat().st_size for path in folder.glob("cassettes/**/*.*")) / 3000


def megabytes_to_record_one_step(folder):
    draw = random.Random(0)
    with Service(lambda body: choice_answer(steps[-1].expect[0], model=MODEL)) as service:
        names = write_project(folder, 100, draw, SETTINGS.replace("http://127.0.0.1:9", service.url))
        steps = [
            Step(id=f"c{n}", user=f"{n} {words(15, draw)}", expect=(draw.choice(names),))
            for n in range(20_000)
        ]
        path = folder / "cases/table.yaml"
        write_text(path, dump_cases(Run(steps=tuple(steps[:-1]), catalog="all", independent=True)))
        record(folder, draw)
        # Without a baseline, each of the thousands of misses would fail.
        measured_run([*PYTEST, "--routing-accept"], folder)
        write_text(path, dump_cases(Run(steps=tuple(steps), catalog="all", independent=True)))
        peak = measured_run(RECORD, folder)[1]
    assert len(service.requests) == 1
    return peak


def megabytes_of_diff(folder, data):
    """With `local`, which gives most of the 14 tools some probability."""
    make_suite(folder, "[tool.jev-routing]\nrequire_baseline = false\n")
    tools = json.loads(Path(find(data, TAU_TOOLS)).read_text())
    (folder / "tools.json").write_text(json.dumps(tools))
    run = [sys.executable, "-c", "import sys; from pytest_jev.cli.main import main; main(sys.argv[1:])"]
    subprocess.run(
        [*run, "import", find(data, TAU), "--catalog", "tools.json"], cwd=folder, capture_output=True
    )
    measured_run(RECORD, folder)
    for command in ("init -q", "add cassettes"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    tools[0]["function"]["description"] += " Use it only once the user has agreed."
    (folder / "tools.json").write_text(json.dumps(tools))
    measured_run(RECORD, folder)
    return len(subprocess.run(["git", "diff"], cwd=folder, capture_output=True, check=True).stdout) / 1e6


def main(scratch):
    size, peak = bytes_a_step(scratch / "wide"), megabytes_to_record_one_step(scratch / "table")
    print(f"a step's share of the cassettes, with 117 tools: {size:.0f} bytes")
    print(f"recording one step of a file of 20,000 cases and 100 tools: peak {peak:.0f} MB")
    diff = 0
    if sys.argv[1:]:
        diff = megabytes_of_diff(scratch / "tau", Path(sys.argv[1]).resolve())
        print(f"the diff for one reworded description in tau-bench: {diff:.1f} MB")
    return size > MOST_BYTES_A_STEP or peak > MOST_RECORDING_MB or diff > MOST_DIFF_MB


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
