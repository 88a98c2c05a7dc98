"""Replay speed, scale and idle start-up, each as a ratio of whole pytest runs.

Usage: python benchmarks/replay.py [--rounds N] [--keep DIR] [--python PATH] [PART ...]
The parts are replay, conftest, tools, routers, scale, long-run and idle.
The answers in the cassettes are drawn at random. They are no model's.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from measuring import measured_run, plain_python
from suites import SETTINGS, with_three_routers, write_suite

from pytest_jev.base.text import write_text


def write_empty_tests(folder, count):
    test = f"import pytest\n@pytest.mark.parametrize('n', range({count}))\ndef test_empty(n): pass\n"
    write_text(folder / "test_empty.py", test)
    write_text(folder / "pyproject.toml", "[project]\nname = 'other'\n")
    return folder


def pytest_run(folder, *args):
    """Wall seconds and peak megabytes."""
    seconds, megabytes, _ = measured_run([options.python, "-m", "pytest", "-q", *args], folder)
    return seconds, megabytes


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
    pytest_run(*usual, "--routing-accept")
    empty = (write_empty_tests(folder / "empty", 3000),)
    if "replay" in parts:
        report("3,000 steps and the regression gate, over 3,000 empty tests", rounds, usual, empty)
    if "conftest" in parts:
        # With code of the user's loaded, Python must search the heap as it exits.
        coded = (write_suite(folder / "coded", 100, 30), *routing)
        write_text(coded[0] / "conftest.py", "")
        pytest_run(*coded, "--routing-accept")
        report("the same with a conftest.py", rounds, coded, empty)
    if "tools" in parts:
        wide = (write_suite(folder / "wide", 100, 30, tools=117), *routing)
        pytest_run(*wide, "--routing-accept")
        report("the same with 117 tools", rounds, wide, empty)
    if "routers" in parts:
        three = (with_three_routers(write_suite(folder / "three", 100, 30)), *routing)
        pytest_run(*three, "--routing-accept")
        report("three routers over one", rounds, three, usual)
    if "scale" in parts:
        large = (write_suite(folder / "large", 1000, 30), *routing)
        pytest_run(*large, "--routing-accept")
        report("30,000 steps over 3,000", min(rounds, 3), large, usual)
    if "long-run" in parts:
        # One run has no clustered interval to gate on.
        plain_intervals = SETTINGS.replace("{metric", '{interval = "wilson", metric')
        long = write_suite(folder / "long", 1, 3000, settings=plain_intervals)
        pytest_run(long, *routing, "--routing-accept")
        report("one run of 3,000 over 100 of 30", rounds, (long, *routing), usual)
    if "idle" in parts:
        idle = write_empty_tests(folder / "idle", 1)
        report(
            "an unrelated project, with us over without", rounds * 3, (idle,), (idle, "-p", "no:jev_routing")
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "parts", nargs="*", default=["replay", "conftest", "tools", "routers", "scale", "long-run", "idle"]
    )
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--keep", type=Path, help="write the suites here, to profile them")
    parser.add_argument(
        "--python", help="of an environment with only the product and xdist; by default a new one"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # As in an ordinary install, modules are compiled once.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        options.python = options.python or plain_python(scratch)
        main(options.keep or Path(scratch), options.parts, options.rounds)
