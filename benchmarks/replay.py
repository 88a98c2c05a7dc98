"""Replay speed, scale and idle start-up, each as a ratio of whole pytest runs.

Usage: python benchmarks/replay.py [--rounds N] [--keep DIR] [replay] [scale] [long-run] [idle]
The answers in the cassettes are drawn at random. They are no model's.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_jev import Call, Catalog, Run, Step, Tool
from pytest_jev.catalogs.files import dump_catalog
from pytest_jev.evaluation.steps import Evaluator
from pytest_jev.evaluation.suite import load_suite
from pytest_jev.files.cases import dump_cases
from pytest_jev.files.text import write_text
from pytest_jev.recording.cassette import Exchange, asked_by, save_cassette
from pytest_jev.settings.load import settings_at
from pytest_jev.transport.messages import Reply

TOOLS = [f"tool_{number}" for number in range(14)]
WORDS = ["order", "refund", "flight", "search", "the", "customer", "invoice", "read", "with", "status", "of"]
MISS_RATE = 0.3
SETTINGS = """
[tool.jev-routing.routers.mock]
kind = "decisions"
url = "http://127.0.0.1:9/decisions"
model = "mock"

[tool.jev-routing]
router = "mock"
equivalence = [{chosen = ["tool_0", "tool_1"], called = ["tool_0", "tool_1"]}]
gates = [{metric = "top1", min = 0.6, interval = "clustered"}, {metric = "fallback", max = 0.01}]
"""


def write_suite(folder, runs, steps, settings=SETTINGS):
    draw = random.Random(0)

    def text(words):
        return " ".join(draw.choices(WORDS, k=words))

    def step(number):
        call = Call(draw.choice(TOOLS), {"query": text(5)}, text(75), True)
        return Step(id=f"s{number}", user=None if number % 10 else text(25), text=text(10), calls=(call,))

    write_text(folder / "pyproject.toml", settings)
    write_text(folder / "cases/catalogs/all.yaml", dump_catalog(Catalog([Tool(n, text(30)) for n in TOOLS])))
    for number in range(runs):
        run = Run(steps=tuple(map(step, range(steps))), agent="agent", catalog="all", context=text(150))
        write_text(folder / f"cases/run-{number}.yaml", dump_cases(run))
    evaluator, sizes = Evaluator(load_suite(settings_at(folder))), []
    for file, cases in evaluator.suite.files.items():
        exchanges = []
        for case in cases:
            request = evaluator.play(case).missed
            sizes.append(len(request.body))
            exchanges.append(Exchange(case.step.id, asked_by(request), reply_to(case.expected[0], draw)))
        save_cassette(evaluator.store.folder / f"{file}.json", exchanges)
    print(f"{folder.name}: {len(sizes):,} steps, requests of {statistics.mean(sizes) / 1000:.1f} KB")
    return folder


def reply_to(label, draw):
    wrong, third = draw.sample([name for name in TOOLS[2:] if name != label], 2)
    first, second = (wrong, label) if draw.random() < MISS_RATE else (label, wrong)
    probabilities = dict.fromkeys([*TOOLS, "no_tool"], 0) | {first: 0.7, second: 0.2, third: 0.1}
    answer = {"type": "choice", "choice": first, "probabilities": probabilities, "confidence": 0.68}
    body = {"model": "mock", "answers": {"route": answer}, "usage": {"input_tokens": 1700, "cost": 0.00007}}
    return Reply(200, json.dumps(body), 250.0, {"content-type": "application/json"})


def write_empty_tests(folder, count):
    test = f"import pytest\n@pytest.mark.parametrize('n', range({count}))\ndef test_empty(n): pass\n"
    write_text(folder / "test_empty.py", test)
    write_text(folder / "pyproject.toml", "[project]\nname = 'other'\n")
    return folder


def pytest_run(folder, *args):
    """Wall seconds and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "pytest", "-q", *args], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"pytest failed in {folder}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def report(name, rounds, ours, theirs):
    """The two take turns, so that a change in the machine's load falls on both."""
    pytest_run(*ours), pytest_run(*theirs)
    pairs = [(pytest_run(*ours), pytest_run(*theirs)) for _ in range(rounds)]
    ratios = sorted(one[0] / other[0] for one, other in pairs)
    our_best, their_best = (min(seconds for seconds, _ in side) for side in zip(*pairs, strict=True))
    print(
        f"{name}: median {statistics.median(ratios):.2f} times ({ratios[0]:.2f} to {ratios[-1]:.2f}); "
        f"fastest {our_best:.2f} s over {their_best:.2f} s = {our_best / their_best:.2f}; "
        f"peak {max(one[1] for one, _ in pairs):.0f} MB"
    )


def main(folder, parts, rounds):
    routing = ("-m", "routing")
    usual = (write_suite(folder / "usual", 100, 30), *routing)
    if "replay" in parts:
        empty = (write_empty_tests(folder / "empty", 3000),)
        report("3,000 steps over 3,000 empty tests", rounds, usual, empty)
        accepted = (write_suite(folder / "accepted", 100, 30), *routing)
        pytest_run(*accepted, "--routing-accept")
        report("the same with the regression gate", rounds, accepted, empty)
    if "scale" in parts:
        report(
            "30,000 steps over 3,000",
            min(rounds, 3),
            (write_suite(folder / "large", 1000, 30), *routing),
            usual,
        )
    if "long-run" in parts:
        # One run has no clustered interval to gate on.
        long = write_suite(folder / "long", 1, 3000, SETTINGS.replace("clustered", "wilson"))
        report("one run of 3,000 over 100 of 30", rounds, (long, *routing), usual)
    if "idle" in parts:
        idle = write_empty_tests(folder / "idle", 1)
        report(
            "an unrelated project, with us over without", rounds * 3, (idle,), (idle, "-p", "no:jev_routing")
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["replay", "scale", "long-run", "idle"])
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--keep", type=Path, help="write the suites here, to profile them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # As in an ordinary install, modules are compiled once.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
        main(options.keep or Path(scratch), options.parts, options.rounds)
