"""How many requests a service is sent at once, and how fast. Both are lowered when it falls behind."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pytest_jev.base.errors import NotMeasured

# Each try at a lower limit costs a whole time-out, so the steps are large.
_STEP_DOWN = 4
# Each answer shortens the gap between requests, so that a passing limit does not slow all that follows.
_SPEED_UP = 0.96


@dataclass(eq=False)
class Seat:
    """One request in flight."""

    started_at: float
    # The most requests that were in flight while this one was.
    crowd: int = 0


class Pace:
    """The requests in flight to one model. Thread-safe."""

    def __init__(self, limit: int | None, stopping: threading.Event) -> None:
        self.limit = limit
        self.was_lowered = False
        self.answers = 0
        self._stopping = stopping
        self._seats: set[Seat] = set()
        self._gap_s = 0.0
        self._last_start = self._slowed_at = 0.0
        self._answers_when_slowed = 0
        self._changed = threading.Condition()

    @contextmanager
    def seat(self) -> Iterator[Seat]:
        """Wait until the request may start."""
        with self._changed:
            while True:
                is_full = self.limit is not None and len(self._seats) >= self.limit
                early_s = self._last_start + self._gap_s - time.monotonic()
                if not is_full and early_s <= 0:
                    break
                self._changed.wait(None if is_full else min(early_s, 1))
                if self._stopping.is_set():
                    raise NotMeasured("stopped before this request was sent")
            self._last_start = time.monotonic()
            seat = Seat(self._last_start)
            self._seats.add(seat)
            for each in self._seats:
                each.crowd = max(each.crowd, len(self._seats))
        try:
            yield seat
        finally:
            with self._changed:
                self._seats.remove(seat)
                self._changed.notify_all()

    def count_answer(self) -> None:
        with self._changed:
            self.answers += 1
            self._gap_s *= _SPEED_UP

    def slow_down(self, refused: Seat, least_gap_s: float) -> None:
        """Double the gap between requests, after the service refused one for its rate.

        Requests that were refused together count once. So does a whole spell without an answer, such as
        the rest of a minute whose quota is used up.
        """
        with self._changed:
            if refused.started_at >= self._slowed_at and self.answers > self._answers_when_slowed:
                self._gap_s = max(2 * self._gap_s, least_gap_s)
                self._slowed_at, self._answers_when_slowed = time.monotonic(), self.answers

    def lower_limit(self, timed_out: Seat) -> None:
        """Send fewer at once, since a server that queues requests counts the wait as latency.

        The limit follows from the request's crowd, so that several which time out together lower it once.
        """
        lower = max(timed_out.crowd // _STEP_DOWN, 1)
        with self._changed:
            if self.limit is None or lower < self.limit:
                self.limit, self.was_lowered = lower, True
