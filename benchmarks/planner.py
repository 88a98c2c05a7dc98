"""Times the planner's own work on 100 tools, and its answer when the inner router hangs.

Exits 1 if either misses its aim.
"""

import statistics
import sys
import threading
import time

from pytest_jev.base.decision import Decision, State
from pytest_jev.base.run import Health
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.production.planner.planner import Planner

ROUTER_CALL_MS, MOST_OVERHEAD = 300, 0.01
TIMEOUT_MS, MOST_LATE_MS = 200, 50
CALLS, HANGS = 1000, 20

CATALOG = Catalog(tuple(Tool(f"tool_{n}", server=f"server_{n % 10}", priority=n / 100) for n in range(100)))
HEALTH = {f"server_{n}": Health(up=n != 3, p95_ms=100 * n, load=n / 20) for n in range(10)}
HEALTH |= {name: Health(success_rate=0.95) for name in CATALOG.names}
ANSWER = Decision("tool_0", {name: 0.505 if name == "tool_0" else 0.005 for name in CATALOG.names})
REQUESTS = {
    "one task": "Transcribe Friday's meeting",
    "three tasks": "Transcribe Friday's meeting, add timestamps and sync it to the table",
}


def at_once(state, catalog):
    return ANSWER


def times_ms(planner, request, calls):
    state, times = State({"latest_message": request}), []
    for _ in range(calls):
        started = time.perf_counter()
        decision = planner(state, CATALOG)
        times.append((time.perf_counter() - started) * 1000)
        assert (decision.choice, len(decision.unavailable)) == ("tool_0", 10), decision
    return times


def main():
    missed = False
    for name, request in REQUESTS.items():
        median = statistics.median(times_ms(Planner(at_once, health=lambda: HEALTH), request, CALLS))
        share = median / ROUTER_CALL_MS
        # The aim is for one router call, and three tasks take four.
        missed |= name == "one task" and share >= MOST_OVERHEAD
        print(f"overhead, {name}: median {median:.2f} ms, {share:.2%} of a {ROUTER_CALL_MS} ms router call")
    never = threading.Event()
    hanging = Planner(lambda *_: never.wait(), health=lambda: HEALTH, fallback=at_once, timeout_ms=TIMEOUT_MS)
    worst = max(times_ms(hanging, REQUESTS["one task"], HANGS))
    missed |= worst - TIMEOUT_MS > MOST_LATE_MS
    print(
        f"hanging inner router: slowest of {HANGS} answers {worst - TIMEOUT_MS:.1f} ms after "
        f"a {TIMEOUT_MS} ms time-out, {worst / TIMEOUT_MS:.2f} times it"
    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
