"""Recording 16 steps at once against one after another, and spending against the cap.

The service runs on loopback and takes 300 ms an answer. Its answers and prices are no model's.
Usage: python benchmarks/recording.py [caps] [speed]. The second takes about two minutes.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support import Service, choice_answer

from pytest_jev.cassettes.spending.estimates import estimated_cost
from pytest_jev.providers.transport.messages import Endpoint, Request

STEPS, SECONDS_AN_ANSWER, CONCURRENCY, LEAST_SPEED_UP = 300, 0.3, 16, 12
USD_PER_MILLION, CAP_USD = 10, 0.25
SETTINGS = """
[tool.pytest.ini_options]
[tool.jev-routing]
router = "mock"
routers.mock = {{kind = "decisions", url = "{url}", model = "mock", usd_per_million_input = {price}}}
"""


def record(concurrency, cap_usd=100, first_times=1, later_times=1):
    """The seconds spent recording and in the whole command, and each charge with what was held for it.

    The first request and the later ones are billed so many times their estimates.
    """
    charges = []

    def answer(body):
        request = Request(Endpoint("", None, USD_PER_MILLION), json.dumps(body, separators=(",", ":")))
        estimate = estimated_cost(request)
        cost = estimate * (later_times if charges else first_times)
        charges.append((cost, estimate * first_times))
        time.sleep(SECONDS_AN_ANSWER)
        return choice_answer("tool_0", cost=cost)

    with Service(answer) as service, tempfile.TemporaryDirectory() as folder:
        write_suite(Path(folder), service.url)
        command = [sys.executable, "-m", "pytest", "-q", "-m", "routing", "--routing-record=stale"]
        command += [f"--routing-concurrency={concurrency}", f"--routing-budget={cap_usd}"]
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as run:
            said = {
                line.split()[1]: time.perf_counter() for line in run.stdout if line.startswith("routing: ")
            }
        whole = time.perf_counter() - started
    assert run.returncode == (0 if len(charges) == STEPS else 2)
    return said["recorded"] - said["recording"], whole, charges


def write_suite(root, url):
    tools = [{"name": f"tool_{n}", "description": f"Does job {n}. " * 10} for n in range(14)]
    cases = [{"user": f"request {n} " * (1 + n % 40), "expect": ["tool_0"]} for n in range(STEPS)]
    (root / "cases/catalogs").mkdir(parents=True)
    (root / "cases/catalogs/tools.json").write_text(json.dumps({"tools": tools}))
    (root / "cases/steps.yaml").write_text(json.dumps({"version": 1, "catalog": "tools", "cases": cases}))
    (root / "pyproject.toml").write_text(SETTINGS.format(url=url, price=USD_PER_MILLION))


def is_fast():
    serial, concurrent = record(1), record(CONCURRENCY)
    assert len(serial[2]) == len(concurrent[2]) == STEPS
    for at, name in enumerate(("recording", "whole command")):
        print(
            f"{name}: {serial[at]:.1f} s one after another, {concurrent[at]:.1f} s with {CONCURRENCY} "
            f"at once: {serial[at] / concurrent[at]:.1f} times faster"
        )
    return serial[0] / concurrent[0] >= LEAST_SPEED_UP


def keeps_to_the_cap(first_times, later_times):
    charges = record(CONCURRENCY, CAP_USD, first_times, later_times)[2]
    spent = sum(cost for cost, _ in charges)
    error = sum(cost - held for cost, held in charges[1 : 1 + CONCURRENCY])
    print(
        f"billed {first_times} and then {later_times} times the estimate: {len(charges)} requests, "
        f"${spent:.4f} of ${CAP_USD}; the {CONCURRENCY} after the first cost ${error:.4f} beyond its rate"
    )
    return spent <= CAP_USD + error + 1e-9


if __name__ == "__main__":
    parts, held = sys.argv[1:] or ["caps", "speed"], []
    if "caps" in parts:
        held += [keeps_to_the_cap(*times) for times in ((1, 1), (4, 4), (1, 4))]
    if "speed" in parts:
        held.append(is_fast())
    sys.exit(not held or not all(held))
