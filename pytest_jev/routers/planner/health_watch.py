"""Reads a planner's live health without letting it hold up or break an answer."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial

from pytest_jev.errors import InputError
from pytest_jev.forking import reset_after_fork
from pytest_jev.model.run import Health
from pytest_jev.routers.planner.intent import error_text
from pytest_jev.transport.background import is_done_within, started

HealthSource = Callable[[], Mapping[str, Health]]
# The health to go by and, where the check failed, a note that says so.
Reading = tuple[Mapping[str, Health], tuple[str, ...]]


class HealthWatch:
    """One check at a time. When it fails or is late, the last good answer stands."""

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

    def start(self) -> Callable[[], Reading]:
        """Gives what waits for the check. The wait counts from its start, so a hang is paid for once."""
        with self._lock:
            if self._check is None or self._check.done():
                # With an earlier answer to go by, half of the time is kept for routing round a tool.
                self._until = time.monotonic() + self._timeout_s / (1 if self._last is None else 2)
                self._check = started(self._read)
            return partial(self._finish, self._check, self._until)

    def _finish(self, check: Future[Mapping[str, Health]], until: float) -> Reading:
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
