"""The workers that spend. On a failure or Ctrl-C they start nothing more, and finish what is paid for."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from pytest_jev.base.errors import NotMeasured, RoutingError
from pytest_jev.base.redaction import cause_of
from pytest_jev.providers.prices import usd_in_words

MOST_THREADS = 256
_SECONDS_BETWEEN_UPDATES = 0.1

Work = Callable[[], None]
_SECONDS_BETWEEN_LINES = 10

Say = Callable[[str], None]
Update = Callable[[int, float], None]


class _Queue:
    """Work in order, except that what waited for a piece of work comes right after it."""

    def __init__(self, count: int, after: Sequence[int | None]) -> None:
        self._followers: dict[int | None, list[int]] = {}
        for at in range(count):
            self._followers.setdefault(after[at] if after else None, []).append(at)
        self._ready = deque(self._followers.pop(None, ()))
        self._running = 0
        self._changed = threading.Condition()

    def take(self) -> int | None:
        """Return the next piece of work, or None when all is done. Pass it to `finish` afterwards."""
        with self._changed:
            self._changed.wait_for(lambda: self._ready or not self._running)
            if not self._ready:
                return None
            self._running += 1
            return self._ready.popleft()

    def finish(self, at: int) -> None:
        with self._changed:
            self._running -= 1
            # A cache entry lives for minutes, so a run goes on before another starts.
            self._ready.extendleft(reversed(self._followers.pop(at, [])))
            self._changed.notify_all()


class WorkerPool:
    def __init__(self, stopping: threading.Event) -> None:
        self.failure: RoutingError | None = None
        self.interrupted = False
        self._stopping = stopping
        self._finished: list[threading.Event] = []

    def run(
        self,
        work: Iterable[Work],
        concurrency: int,
        while_waiting: Work = lambda: None,
        after: Sequence[int | None] = (),
    ) -> None:
        """Returns at once on Ctrl-C, with requests still in flight: `drain` waits for those.

        `after` gives, for each piece of work, the place of an earlier one that it waits for.
        """
        pieces = list(work)
        queue = _Queue(len(pieces), after)
        try:
            for _ in range(min(concurrency, len(pieces), MOST_THREADS)):
                finished = threading.Event()
                threading.Thread(target=self._work, args=(pieces, queue, finished), daemon=True).start()
                self._finished.append(finished)
            for finished in self._finished:
                while not finished.wait(_SECONDS_BETWEEN_UPDATES):
                    while_waiting()
        except KeyboardInterrupt:
            self._interrupt()

    def drain(self) -> None:
        for finished in self._finished:
            finished.wait()

    def stop(self, failure: RoutingError) -> None:
        self.failure = self.failure or failure
        self._stopping.set()

    def _interrupt(self) -> None:
        self.interrupted = True
        self._stopping.set()

    def _work(self, pieces: Sequence[Work], queue: _Queue, finished: threading.Event) -> None:
        try:
            for at in iter(queue.take, None):
                try:
                    if self._stopping.is_set():
                        return
                    self._do(pieces[at])
                finally:
                    queue.finish(at)
        finally:
            finished.set()

    def _do(self, work: Work) -> None:
        try:
            work()
        except RoutingError as error:
            self.stop(error)
        except KeyboardInterrupt:
            self._interrupt()
        except BaseException as error:
            # Such as pytest.fail() in a router. A thread that died quietly would leave steps unasked.
            self.stop(NotMeasured(f"the router raised {cause_of(error)}"))


@contextmanager
def progress(total: int, say: Say) -> Iterator[Update]:
    """Gives a function to call with the jobs done and the dollars spent."""
    started = said = time.monotonic()
    done_when_said = -1

    def words(done: int, spent_usd: float) -> str:
        left = f"{(time.monotonic() - started) / done * (total - done):.0f} s" if done else "unknown time"
        return f"{done}/{total} done, {usd_in_words(spent_usd)} spent, {left} left"

    def plain(done: int, spent_usd: float) -> None:
        nonlocal said, done_when_said
        if time.monotonic() - said >= _SECONDS_BETWEEN_LINES and done != done_when_said:
            said, done_when_said = time.monotonic(), done
            say(words(done, spent_usd))

    if os.environ.get("CI") or not sys.stdout.isatty():
        yield plain
        return
    from rich.progress import BarColumn, Progress, TextColumn

    with Progress(BarColumn(), TextColumn("{task.description}"), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, spent_usd: bar.update(task, completed=done, description=words(done, spent_usd))
