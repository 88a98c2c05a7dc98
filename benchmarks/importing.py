"""How `jev-routing import` scales: its time for ten times the steps, and its memory on a large log.

Run: python benchmarks/importing.py [--megabytes 500]. Exits 1 when a bound is missed. Needs Linux or macOS.
With --against PYTHON, it only compares CPU time with the version that this other Python has installed.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from measuring import measured_run

STEPS_A_RUN = 20
MOST_TIME_RATIO = 12
MOST_SAMPLING_MB = 150
MOST_SLOWDOWN = 2
TOOLS = [{"name": f"tool_{n}", "description": f"Does job number {n} of the agent."} for n in range(12)]
IMPORT = "import sys; from pytest_jev.cli.main import main; sys.exit(main(sys.argv[1:]))"

Shape = Callable[[int, str], Iterator[dict[str, Any]]]


def _messages(run: int, result: str) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": f"Find out why order {run} is late."}]
    for step in range(STEPS_A_RUN):
        function = {"name": TOOLS[(run + step) % 12]["name"], "arguments": json.dumps({"order": run})}
        messages.append({"role": "assistant", "tool_calls": [{"id": f"c{step}", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": result})
    return messages


def conversations(run: int, result: str) -> Iterator[dict[str, Any]]:
    yield {"messages": _messages(run, result), "tools": TOOLS}


def requests(run: int, result: str) -> Iterator[dict[str, Any]]:
    messages = _messages(run, result)
    for at in range(1, len(messages), 2):
        response = {"choices": [{"message": messages[at]}]}
        yield {"request": {"messages": messages[:at], "tools": TOOLS}, "response": response}


def events(run: int, result: str) -> Iterator[dict[str, Any]]:
    happened: list[dict[str, Any]] = [{"event": "user", "text": f"Find out why order {run} is late."}]
    for step in range(STEPS_A_RUN):
        call = {"event": "tool_call", "tool": TOOLS[(run + step) % 12]["name"], "args": {"order": run}}
        happened += [{"event": "model_call"}, call, {"event": "tool_result", "result": result}]
    for at, event in enumerate(happened):
        yield {"timestamp": f"2026-01-01T00:00:00.{at:06}Z", "run": run, "agent": "support", **event}


def measure(
    shape: Shape, result: str, runs: int | None, size: float, *options: str, python: str = sys.executable
) -> tuple[float, float, int]:
    """Import this many runs, or bytes, in a new project: seconds, peak megabytes and steps."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pyproject.toml").touch()
        with open(Path(folder, "log.jsonl"), "wb") as log:
            for run in islice(count(), runs):
                log.writelines(json.dumps(line).encode() + b"\n" for line in shape(run, result))
                if log.tell() >= size:
                    break
        steps = (run + 1) * STEPS_A_RUN
        command = [python, "-c", IMPORT, "import", "log.jsonl", *options]
        seconds, megabytes, output = measured_run(command, folder)
    if f" {steps:,} steps" not in output:
        sys.exit(f"the import did not give {steps:,} steps:\n{output}")
    return seconds, megabytes, steps


def samples_within_bounds(result: str) -> bool:
    runs, options = 200_000 // STEPS_A_RUN, ("--sample", "2000", "--min-per-tool", "10")
    whole, _, _ = measure(conversations, result, runs, float("inf"))
    is_within = True
    for shape in (conversations, events):
        seconds, peak, _ = measure(shape, result, runs, float("inf"), *options)
        share = f", {seconds / whole:.2f} of the time for all" if shape is conversations else ""
        print(f"{shape.__name__}: a sample of 2,000 from 200,000 steps, peak {peak:.0f} MB{share}")
        is_within &= peak < MOST_SAMPLING_MB and (seconds < whole or shape is not conversations)
    return is_within


def compare_cpu_time(other: str, result: str, steps: int) -> bool:
    """Print each log's CPU time here and with the other Python, and return whether all are within bounds."""
    customer = {"first_name": "Ann", "last_name": "Leeds", "email": "ann@mail.test", "dob": "1982-10-19"}
    logs = [(shape.__name__, shape, result) for shape in (conversations, requests, events)]
    logs.append(("a customer in each result", conversations, json.dumps(customer | {"orders": result})))
    is_within = True
    for name, shape, text in logs:
        seconds = []
        for python in (sys.executable, other):
            before = sum(os.times()[2:4])
            measure(shape, text, steps // STEPS_A_RUN, float("inf"), python=python)
            seconds.append(sum(os.times()[2:4]) - before)
        own, others = seconds
        print(f"{name}: {steps:,} steps, {own:.1f} s against {others:.1f} s, ratio {own / others:.2f}")
        is_within &= own <= MOST_SLOWDOWN * others
    return is_within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500, help="size of the large log; 0 leaves it out")
    parser.add_argument("--against", metavar="PYTHON", help="a Python with another version installed")
    parser.add_argument("--steps", type=int, default=30_000, help="size of the logs for --against")
    args = parser.parse_args()
    megabytes = args.megabytes
    line = "2026-01-01 parcel 4711 left the depot on route 12, status: in transit\n"
    if args.against:
        return int(not compare_cpu_time(os.path.abspath(args.against), line * 3, args.steps))
    missed = False
    for shape in (conversations, requests, events):
        small, large = (
            min(measure(shape, line * 3, steps // STEPS_A_RUN, float("inf"))[0] for _ in range(3))
            for steps in (3_000, 30_000)
        )
        ratio = large / small
        print(f"{shape.__name__}: 3,000 steps {small:.1f} s, 30,000 steps {large:.1f} s, ratio {ratio:.1f}")
        missed |= ratio > MOST_TIME_RATIO
        if megabytes > 0:
            seconds, peak, steps = measure(shape, line * 40, None, megabytes * 1e6)
            print(f"{shape.__name__}: {megabytes} MB, {steps:,} steps, {seconds:.0f} s, peak {peak:.0f} MB")
            missed |= peak >= 500
    return int(missed or not samples_within_bounds(line * 3))


if __name__ == "__main__":
    sys.exit(main())
