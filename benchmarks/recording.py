"""Recording: spending against the cap, speed at 16 steps at once, a rate limit, and growth over edits.

The service runs on loopback. Its answers and prices are no model's. Exits 1 past a bound.
Usage: python benchmarks/recording.py [caps] [speed] [limit] [growth]. Each of the last three takes minutes.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from measuring import measured_run
from scripted_apis import Responses
from support import Service, choice_answer

STEPS, SECONDS_AN_ANSWER, CONCURRENCY, LEAST_SPEED_UP = 300, 0.3, 16, 12
USD_PER_MILLION, CAP_USD = 10, 0.25
LIMITED_STEPS, REQUESTS_A_SECOND = 100, 2
EDITS, MOST_GROWTH = 20, 1.05
DECISIONS = f'kind = "decisions", model = "mock", usd_per_million_input = {USD_PER_MILLION}'
CLAUDE = 'model = "anthropic:claude-sonnet-5-6", key_env = ""'
GPT = 'model = "openai:gpt-6.2-sol", key_env = ""'
PYTEST = [sys.executable, "-m", "pytest", "-q", "-m", "routing"]


def write_suite(root, url, router, steps=STEPS, edit=0):
    tools = [{"name": f"tool_{n}", "description": f"Does job {n + edit}. " * 10} for n in range(14)]
    cases = [{"user": f"request {n} " * (1 + n % 40), "expect": ["tool_0"]} for n in range(steps)]
    (root / "cases/catalogs").mkdir(parents=True, exist_ok=True)
    (root / "cases/catalogs/tools.json").write_text(json.dumps({"tools": tools}))
    (root / "cases/steps.yaml").write_text(json.dumps({"version": 1, "catalog": "tools", "cases": cases}))
    settings = f'[tool.jev-routing]\nrouter = "mock"\nrouters.mock = {{url = "{url}", {router}}}\n'
    (root / "pyproject.toml").write_text(f"[tool.pytest.ini_options]\n{settings}")


def record(answer, router=DECISIONS, concurrency=CONCURRENCY, cap_usd=100, steps=STEPS):
    """Return the seconds spent recording, and those of the whole command."""
    with Service(answer) as service, tempfile.TemporaryDirectory() as folder:
        write_suite(Path(folder), service.url, router, steps)
        command = [*PYTEST, "--routing-record=stale", "--routing-accept"]
        command += [f"--routing-concurrency={concurrency}", f"--routing-budget={cap_usd}"]
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as run:
            said = {
                line.split()[1]: time.perf_counter() for line in run.stdout if line.startswith("routing: ")
            }
        return said["recorded"] - said["recording"], time.perf_counter() - started


def overcharging(first_times, later_times):
    """A service that bills so many times its price: for the first request, and for the later ones."""
    bills = []

    def answer(body):
        tokens = 270 + len(json.dumps(body, separators=(",", ":"))) // 4
        usd = tokens * USD_PER_MILLION / 1e6 * (later_times if bills else first_times)
        bills.append(usd)
        time.sleep(SECONDS_AN_ANSWER)
        return choice_answer("tool_0", cost=usd)

    return answer, bills


def thinking(tokens):
    """A model that answers briefly once, and then thinks for so many tokens."""
    bills = []

    def answer(body):
        usage = {"input_tokens": 1000, "output_tokens": min(tokens, body["max_tokens"]) if bills else 20}
        bills.append((2 * usage["input_tokens"] + 10 * usage["output_tokens"]) / 1e6)
        time.sleep(SECONDS_AN_ANSWER)
        call = {"type": "tool_use", "id": "t", "name": "tool_0", "input": {}}
        return {"content": [call], "stop_reason": "tool_use", "usage": usage}

    return answer, bills


def keeps_to_the_cap():
    rows = {
        "billed as estimated": (DECISIONS, *overcharging(1, 1)),
        "billed 4 times that": (DECISIONS, *overcharging(4, 4)),
        "billed as estimated once, and then 4 times that": (DECISIONS, *overcharging(1, 4)),
        "a short answer, and then 4,000 tokens of thinking": (CLAUDE, *thinking(4000)),
        "a short answer, and then thinking to the limit": (CLAUDE, *thinking(10**6)),
    }
    for name, (router, answer, bills) in rows.items():
        record(answer, router, cap_usd=CAP_USD)
        print(
            f"{name}: {len(bills)} requests, ${sum(bills):.4f} of ${CAP_USD}, the dearest ${max(bills):.4f}"
        )
    return all(sum(bills) <= CAP_USD + max(bills) for _, _, bills in rows.values())


def is_fast():
    times = []
    for concurrency in (1, CONCURRENCY):
        answer, bills = overcharging(1, 1)
        times.append(record(answer, concurrency=concurrency))
        assert len(bills) == STEPS
    serial, concurrent = times
    for at, name in enumerate(("recording", "whole command")):
        print(
            f"{name}: {serial[at]:.1f} s one after another, {concurrent[at]:.1f} s with {CONCURRENCY} "
            f"at once: {serial[at] / concurrent[at]:.1f} times faster"
        )
    return serial[0] / concurrent[0] >= LEAST_SPEED_UP


def outlasts_a_rate_limit():
    answered, refused, lock = [], [], threading.Lock()

    def answer(body):
        with lock:
            now = time.monotonic()
            if sum(now - at < 1 for at in answered) >= REQUESTS_A_SECOND:
                refused.append(now)
                return 429, {"error": {"message": "Slow down."}}
            answered.append(now)
        return choice_answer("tool_0")

    seconds, _ = record(answer, concurrency=8, steps=LIMITED_STEPS)
    print(
        f"at {REQUESTS_A_SECOND} requests a second: {len(answered)} of {LIMITED_STEPS} steps in "
        f"{seconds:.0f} s, with {len(refused)} requests refused"
    )
    return len(answered) == LIMITED_STEPS


def stays_flat():
    """The ledger keeps its latest lines whole, so sizes are compared once it is full."""
    model, sizes, memories = Responses(lambda body: ("tool_0", {})), [], []
    model.caches = lambda body: False
    with Service(lambda body: model(body) | {"tools": body["tools"]}) as service:
        service.requests = service.headers = deque(maxlen=1)
        with tempfile.TemporaryDirectory() as folder:
            for edit in range(EDITS + 1):
                write_suite(Path(folder), service.url, GPT, edit=edit)
                recording = [*PYTEST, "--routing-record=stale", "--routing-budget=100"]
                memories.append(measured_run(recording + ["--routing-accept"] * (not edit), folder)[1])
                measured_run([*PYTEST, "--routing-accept"], folder)
                sizes.append(
                    sum(path.stat().st_size for path in Path(folder, ".jev-routing").iterdir()) / 1e6
                )
    for edit in (1, 5, EDITS):
        print(
            f"after edit {edit}: work folder {sizes[edit]:.2f} MB, recording's memory {memories[edit]:.0f} MB"
        )
    return sizes[-1] <= MOST_GROWTH * sizes[5] and memories[-1] <= MOST_GROWTH * memories[5]


PARTS = {"caps": keeps_to_the_cap, "speed": is_fast, "limit": outlasts_a_rate_limit, "growth": stays_flat}

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(PARTS):
        sys.exit(__doc__)
    results = [PARTS[name]() for name in sys.argv[1:] or PARTS]
    sys.exit(not all(results))
