"""Reads a planner's live health without letting it delay or break an answer."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future

from pytest_jev.errors import InputError
from pytest_jev.model.run import Health
from pytest_jev.routers.background import is_done_within, started
from pytest_jev.routers.intent import error_text

HealthSource = Callable[[], Mapping[str, Health]]


class HealthWatch:
    """One reading of live health at a time. When it fails or is late, the last good one stands."""

    def __init__(self, source: HealthSource) -> None:
        self._source = source
        self._last: Mapping[str, Health] | None = None
        self._reading: Future[Mapping[str, Health]] | None = None
        self._lock = threading.Lock()

    def start(self) -> Future[Mapping[str, Health]]:
        with self._lock:
            if self._reading is None or self._reading.done():
                self._reading = started(self._read)
            return self._reading

    def finish(
        self, reading: Future[Mapping[str, Health]], allowed_ms: float, notes: list[str]
    ) -> Mapping[str, Health]:
        if not is_done_within(reading, allowed_ms):
            failure = "gave no answer in time"
        elif error := reading.exception():
            failure = f"raised {error_text(error)}"
        else:
            return reading.result()
        standing = "every tool counts as up" if self._last is None else "its last answer stands"
        notes.append(f"feasibility: the health check {failure}; {standing}")
        return self._last or {}

    def _read(self) -> Mapping[str, Health]:
        health = self._source()
        if not isinstance(health, Mapping) or not all(isinstance(each, Health) for each in health.values()):
            raise InputError("it should return a mapping of tool or server names to Health")
        self._last = health = dict(health)
        return health
