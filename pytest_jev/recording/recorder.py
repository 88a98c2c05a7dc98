"""Asks the live service for many steps at once, and journals what is worth keeping."""

import threading
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pytest_jev.errors import NotMeasured, RoutingError, ServiceError
from pytest_jev.recording.budget import PaidLine
from pytest_jev.recording.cassette import Exchange
from pytest_jev.recording.journal import Journal
from pytest_jev.recording.progress import Update
from pytest_jev.recording.replay import Job, Playback, run_job
from pytest_jev.recording.tape import Tape
from pytest_jev.routers.failures import own_failure

MOST_THREADS = 256
_SECONDS_BETWEEN_UPDATES = 0.1


@dataclass(frozen=True, slots=True)
class Task:
    job: Job
    # Recorded answers that need not be asked for again.
    stored: Sequence[Exchange] = ()
    has_good_answer: bool = False


def fallback_in(playback: Playback) -> str | None:
    failures = [own_failure(exchange.reply) for exchange in playback.used]
    return getattr(playback.answer, "fallback", None) or next(filter(None, failures), None)


def _with_its_step(failure: RoutingError, job: Job) -> RoutingError:
    """One step's state can be what the service refuses."""
    if isinstance(failure, ServiceError) and failure.status in (400, 422):
        return ServiceError(f"{job.file}::{job.step}: {failure}", failure.status)
    return failure


class Recorder:
    def __init__(self, journal: Journal, paid: PaidLine, *, renewing: bool, suite_size: int) -> None:
        self.done = 0
        self.saved = 0
        self.fallbacks: Counter[str] = Counter()
        # Steps whose new answer was a fallback or an error, and whose old one stays.
        self.kept: list[tuple[Job, str]] = []
        # Steps on which the router raised.
        self.raised: list[tuple[Job, str]] = []
        self.failure: RoutingError | None = None
        self.interrupted = False
        self._journal = journal
        self._paid = paid
        self._renewing = renewing
        self._suite_size = suite_size
        self._blocked: list[tuple[Task, Tape]] = []
        self._counting = threading.Lock()
        self._finished: list[threading.Event] = []

    def run(self, tasks: Sequence[Task], concurrency: int, update: Update) -> None:
        """On a failure, starts nothing more. Ctrl-C does so too, and returns at once: then `drain`."""
        queue = deque(tasks)
        try:
            for _ in range(min(concurrency, len(tasks), MOST_THREADS)):
                event = threading.Event()
                threading.Thread(target=self._work, args=(queue, event), daemon=True).start()
                self._finished.append(event)
            for event in self._finished:
                while not event.wait(_SECONDS_BETWEEN_UPDATES):
                    update(self.done, self._paid.spent_usd)
        except KeyboardInterrupt:
            self.interrupted = True
            self._paid.stopping.set()

    def drain(self) -> None:
        for event in self._finished:
            event.wait()

    def settle_blocked(self, control: Job | None) -> None:
        """Store the blocked steps, unless the firewall is blocking more than their content.

        `control` is a step that was answered before, to ask again when most requests were blocked.
        """
        is_most = 2 * len(self._blocked) > self.done
        if is_most and self._paid.stopping.is_set():
            return
        if is_most:
            tape = Tape("", (), self._paid)
            again = control and run_job(control, tape)
            if not again or again.error or fallback_in(again) == "blocked":
                self._stop(tape.failure or self._firewall())
                return
        for task, tape in self._blocked:
            self._store(task, tape, "blocked")

    def _work(self, queue: deque[Task], finished: threading.Event) -> None:
        try:
            while not self._paid.stopping.is_set():
                with self._counting:
                    if not queue:
                        break
                    task = queue.popleft()
                self._record(task)
        except RoutingError as error:
            self._stop(error)
        except KeyboardInterrupt:
            self.interrupted = True
            self._paid.stopping.set()
        except BaseException as error:
            # Such as pytest.fail() in a router. A thread that died quietly would leave steps unasked.
            self._stop(NotMeasured(f"the router raised {type(error).__name__}: {error}"))
        finally:
            finished.set()

    def _record(self, task: Task) -> None:
        tape = Tape(task.job.step, task.stored, self._paid, partial(self._save_so_far, task))
        playback = run_job(task.job, tape)
        if tape.failure:
            self._stop(_with_its_step(tape.failure, task.job))
            self._save_so_far(task, tape)
            return
        fallback = fallback_in(playback)
        with self._counting:
            self.done += 1
            if playback.error and not task.has_good_answer:
                self.raised.append((task.job, playback.error))
            if fallback != "blocked":
                self._store(task, tape, fallback, playback.error)
                return
            self._blocked.append((task, tape))
            if 2 * len(self._blocked) > self._suite_size:
                self._stop(self._firewall())

    def _save_so_far(self, task: Task, tape: Tape) -> None:
        """Before a step's next request. Half of a new answer must not replace a whole old one."""
        if tape.new and not task.has_good_answer and not any(own_failure(e.reply) for e in tape.new):
            self._journal.add(task.job.file, tape.take_new(), renewing=self._renewing)

    def _store(self, task: Task, tape: Tape, fallback: str | None, error: str | None = None) -> None:
        if (trouble := fallback or error) and task.has_good_answer:
            self.kept.append((task.job, trouble))
        elif tape.new:
            self._journal.add(task.job.file, tape.take_new(), renewing=self._renewing)
            self.saved += 1
            if fallback:
                self.fallbacks[fallback] += 1

    def _firewall(self) -> ServiceError:
        return ServiceError(
            f"a firewall blocked {len(self._blocked)} of {self.done} requests, so they say nothing about the "
            "router and were not stored. Check the proxy, and look for text that they share and a firewall "
            "may dislike, such as /etc/passwd or a shell command in a description.",
            403,
        )

    def _stop(self, failure: RoutingError) -> None:
        self.failure = self.failure or failure
        self._paid.stopping.set()
