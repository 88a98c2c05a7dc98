"""How many requests a service is sent at once. One that queues them would count the wait as latency."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pytest_jev.base.errors import NotMeasured

# Each try at a lower limit costs a whole time-out, so the steps are large.
_STEP_DOWN = 4


@dataclass(eq=False)
class Seat:
    # The most requests that were in flight while this one was.
    crowd: int = 0


class Pace:
    """The requests in flight to one service. Thread-safe."""

    def __init__(self, limit: int | None, stopping: threading.Event) -> None:
        self.limit = limit
        self.was_lowered = False
        self._stopping = stopping
        self._seats: set[Seat] = set()
        self._changed = threading.Condition()

    @contextmanager
    def seat(self) -> Iterator[Seat]:
        seat = Seat()
        with self._changed:
            while self.limit is not None and len(self._seats) >= self.limit:
                self._changed.wait()
                if self._stopping.is_set():
                    raise NotMeasured("stopped before this request was sent")
            self._seats.add(seat)
            for each in self._seats:
                each.crowd = max(each.crowd, len(self._seats))
        try:
            yield seat
        finally:
            with self._changed:
                self._seats.remove(seat)
                self._changed.notify_all()

    def lower_after(self, timed_out: Seat) -> None:
        """By the crowd that it was in, so that several which time out together make one step down."""
        lower = max(timed_out.crowd // _STEP_DOWN, 1)
        with self._changed:
            if self.limit is None or lower < self.limit:
                self.limit, self.was_lowered = lower, True
