"""Which tools can be used at this moment, and how well the rest are doing."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from pytest_jev.base.decision import State, history_of
from pytest_jev.base.errors import InputError
from pytest_jev.base.forking import ForkSafeLock, reset_after_fork
from pytest_jev.base.json_values import dig
from pytest_jev.base.run import Health
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.production.planner.intent import error_text
from pytest_jev.providers.transport.background import is_done_within, started

# What counts as wholly slow, for a request without a latency limit of its own.
_SLOW_MS = 10_000
# Latency and load can each take this share of the score, so that they decide near ties and no more.
_MOST_PENALTY = 0.5
_MINUTE_S = 60

HealthSource = Callable[[], Mapping[str, Health]]
# The health to go by and, where the check failed, a note that says so.
_HealthReading = tuple[Mapping[str, Health], tuple[str, ...]]


@dataclass(frozen=True)
class Feasibility:
    # Tool name to the reason, in catalog order.
    dropped: dict[str, str]
    # From 0 to 1. A tool of which nothing is known is left out, and counts as 1.
    scores: dict[str, float]
    notes: tuple[str, ...]


def assess(
    catalog: Catalog,
    health: Mapping[str, Health],
    floods: Mapping[str, str],
    max_load: float,
    max_latency_ms: float | None,
) -> Feasibility:
    dropped, scores = {}, {}
    for tool in catalog:
        known = _tool_health(tool, health)
        fault = _fault(known, max_load, max_latency_ms) if known else None
        reason = fault or floods.get(tool.name)
        if reason:
            dropped[tool.name] = reason
        elif known:
            scores[tool.name] = _score(known, max_latency_ms or _SLOW_MS)
    by_reason: dict[str, list[str]] = {}
    for name, why in dropped.items():
        by_reason.setdefault(why, []).append(name)
    notes = tuple(f"feasibility: dropped {', '.join(names)} ({why})" for why, names in by_reason.items())
    return Feasibility(dropped, scores, notes)


def _tool_health(tool: Tool, health: Mapping[str, Health]) -> Health | None:
    """Return a tool's own health or else its server's. It is never up while its server is down."""
    own = health.get(tool.name)
    server = health.get(tool.server) if tool.server else None
    if own is None or server is None:
        return own or server
    return Health(
        own.up and server.up,
        server.p95_ms if own.p95_ms is None else own.p95_ms,
        server.success_rate if own.success_rate is None else own.success_rate,
        server.load if own.load is None else own.load,
    )


def _fault(health: Health, max_load: float, max_latency_ms: float | None) -> str | None:
    if not health.up:
        return "down"
    if health.success_rate == 0:
        return "down: none of its calls succeed"
    if health.load is not None and health.load > max_load:
        return f"overloaded: load {health.load:g} is over {max_load:g}"
    if health.p95_ms is not None and max_latency_ms is not None and health.p95_ms > max_latency_ms:
        return f"too slow: p95 {health.p95_ms:g} ms is over the request's {max_latency_ms:g} ms"
    return None


def _score(health: Health, slow_ms: float) -> float:
    success = 1.0 if health.success_rate is None else health.success_rate
    slowness = min(1.0, (health.p95_ms or 0) / slow_ms)
    return success * (1 - _MOST_PENALTY * slowness) * (1 - _MOST_PENALTY * (health.load or 0))


def repeat_flood(state: State, most: int | None) -> dict[str, str]:
    """The tool that this run has just called `most` times in a row, as far as its state shows."""
    if most is None or state.previous_tool is None:
        return {}
    names = dig(state.content, "trail")
    if not isinstance(names, list):
        calls = dig(state.content, "recent_calls")
        names = [dig(call, "tool") for call in calls] if isinstance(calls, list) else [state.previous_tool]
    history = history_of(state)
    if history and history.renames:
        names = [history.renames.get(str(name), name) for name in names]
    repeats = len(list(takewhile(lambda name: name == state.previous_tool, reversed(names))))
    if repeats >= most:
        return {state.previous_tool: f"flood: called {repeats} times in a row"}
    return {}


class RecentPicks:
    """Each tool's picks of the last minute, over all runs and threads."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._times: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=most))
        self._lock = ForkSafeLock()

    def add(self, tool: str) -> None:
        with self._lock:
            self._times[tool].append(time.monotonic())

    def floods(self) -> dict[str, str]:
        since = time.monotonic() - _MINUTE_S
        with self._lock:
            return {
                tool: f"flood: picked {self._most} times in a minute"
                for tool, times in self._times.items()
                if len(times) == self._most and times[0] > since
            }


class HealthWatch:
    """Runs one health check at a time, and keeps the last good answer when one fails or is late."""

    def __init__(self, source: HealthSource, timeout_ms: float) -> None:
        self._source = source
        self._timeout_s = timeout_ms / 1000
        self._last: Mapping[str, Health] | None = None
        self._until = 0.0
        self._forget_check()
        reset_after_fork(self, HealthWatch._forget_check)

    def _forget_check(self) -> None:
        self._check: Future[Mapping[str, Health]] | None = None
        self._lock = threading.Lock()

    def start(self) -> Callable[[], _HealthReading]:
        """Start a check, and return a function that waits for it. A hung check delays only one decision."""
        with self._lock:
            if self._check is None or self._check.done():
                # With an earlier answer to go by, half of the time is kept for routing round a tool.
                self._until = time.monotonic() + self._timeout_s / (1 if self._last is None else 2)
                self._check = started(self._read)
            return partial(self._finish, self._check, self._until)

    def _finish(self, check: Future[Mapping[str, Health]], until: float) -> _HealthReading:
        if not is_done_within(check, (until - time.monotonic()) * 1000):
            failure = "gave no answer in time"
        else:
            error = check.exception()
            if error is None:
                return check.result(), ()
            failure = f"raised {error_text(error)}"
        standing = "every tool counts as up" if self._last is None else "its last answer stands"
        return self._last or {}, (f"feasibility: the health check {failure}; {standing}",)

    def _read(self) -> Mapping[str, Health]:
        health = self._source()
        if not isinstance(health, Mapping) or not all(isinstance(each, Health) for each in health.values()):
            raise InputError("it should return a mapping of tool or server names to Health")
        self._last = health = dict(health)
        return health
