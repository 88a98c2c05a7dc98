"""Replay speed with `history`, where every request holds the run so far. Exits 1 past a bound.

Usage: python benchmarks/history.py [--tau DATA] [--status] [--rounds N] [--cpu] [--keep DIR] [--python PATH]
DATA is a folder that holds tau-bench. The answers in the cassettes are made up. They are no model's.
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from free_routers import TAU, TAU_TOOLS, find, make_suite
from measuring import plain_python
from replay import write_empty_tests
from suites import MISS_RATE, record, write_suite

MOST_OVER_EMPTY_TESTS = 1.6
SHORT_RUN, LONG_RUN = 250, 2000
SETTINGS = """
[tool.jev-routing]
router = "model"
cassette_requests = "digest"

[tool.jev-routing.routers.model]
kind = "chat"
api = "anthropic"
url = "http://127.0.0.1:9/v1/messages"
model = "mock"
usd_per_million_input = 2
history = true
cache = true
"""
STATUS = [sys.executable, "-c", "from pytest_jev.cli.main import main; exit(main(['status']))"]


def chat_answer(label, names, draw, request):
    tool = draw.choice(names) if draw.random() < MISS_RATE else label
    block = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": {}}
    if tool == "no_tool":
        block = {"type": "text", "text": "Could you tell me more?"}
    return {
        "id": f"msg_{draw.getrandbits(80):020x}",
        "model": "mock",
        "content": [block],
        "stop_reason": "end_turn" if tool == "no_tool" else "tool_use",
        "usage": {"input_tokens": request.size // 4, "output_tokens": 40},
    }


def children_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds_of(command, folder, clock, exits_with=0):
    started = clock()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != exits_with:
        sys.exit(f"the command failed in {folder}:\n{done.stdout[-2000:]}{done.stderr}")
    return clock() - started


def replays_fast(folder, data, rounds, clock, python):
    """The two sides take turns, so that a change in the machine's load falls on both."""
    tau = make_suite(
        folder / "tau", SETTINGS, ["import", find(data, TAU), "--catalog", find(data, TAU_TOOLS)]
    )
    steps = record(tau, random.Random(0), chat_answer)
    pytest = [python, "-m", "pytest", "-q"]
    empty, routing = write_empty_tests(folder / "empty", steps), [*pytest, "-m", "routing"]
    seconds_of([*routing, "--routing-accept"], tau, clock)
    seconds_of(pytest, empty, clock)
    ratios = sorted(seconds_of(routing, tau, clock) / seconds_of(pytest, empty, clock) for _ in range(rounds))
    print(
        f"tau-bench with history and the regression gate, over {steps:,} empty tests: "
        f"median {statistics.median(ratios):.2f} times ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )
    return statistics.median(ratios) <= MOST_OVER_EMPTY_TESTS


def status_grows_linearly(folder, clock):
    fresh, stale = {}, {}
    for steps in (SHORT_RUN, LONG_RUN):
        root = write_suite(folder / f"run-{steps}", 1, steps, settings=SETTINGS, answer=chat_answer)
        fresh[steps] = min(seconds_of(STATUS, root, clock) for _ in range(2))
        catalog = root / "cases/catalogs/all.yaml"
        catalog.write_text(catalog.read_text().replace("refund", "repay", 1))
        stale[steps] = seconds_of(STATUS, root, clock, exits_with=1)
    for name, seconds in (("fresh", fresh), ("stale", stale)):
        print(
            f"status of one {name} run: {seconds[SHORT_RUN]:.1f} s at {SHORT_RUN} steps, and "
            f"{seconds[LONG_RUN]:.1f} s at {LONG_RUN:,}: {seconds[LONG_RUN] / seconds[SHORT_RUN]:.1f} times"
        )
    return all(each[LONG_RUN] / each[SHORT_RUN] <= LONG_RUN / SHORT_RUN for each in (fresh, stale))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--tau", type=Path, metavar="DATA", help="replay tau-bench against empty tests")
    parser.add_argument("--status", action="store_true", help="time `status` on a short and a long run")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a machine that is busy")
    parser.add_argument("--keep", type=Path, help="write the suites here, to profile them")
    parser.add_argument(
        "--python", help="of an environment with only the product and xdist; by default a new one"
    )
    options, held = parser.parse_args(), []
    if not options.tau and not options.status:
        parser.error("give --tau, --status or both")
    timer = children_cpu_seconds if options.cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch:
        # As in an ordinary install, modules are compiled once.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        if options.tau:
            held.append(
                replays_fast(
                    options.keep or Path(scratch),
                    options.tau.resolve(),
                    options.rounds,
                    timer,
                    options.python or plain_python(scratch),
                )
            )
        if options.status:
            held.append(status_grows_linearly(options.keep or Path(scratch), timer))
    sys.exit(not all(held))
