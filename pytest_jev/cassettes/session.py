"""Asks the live service for many steps at once, and journals what is worth keeping."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pytest_jev.base.errors import RoutingError, ServiceError
from pytest_jev.base.text import counted
from pytest_jev.cassettes.plan import PendingJob
from pytest_jev.cassettes.replay import NO_SLOT, Job, Playback, ReplayTransport, fallback_in, run_job
from pytest_jev.cassettes.spending.budget import BudgetedTransport
from pytest_jev.cassettes.spending.pool import Update, WorkerPool
from pytest_jev.cassettes.writer import CassetteWriter
from pytest_jev.providers.transport.failures import ReasoningRefused, RouterRefused, own_failure

# When the steps of so many runs or cases are refused and none is answered, the fault is no step's own.
_MOST_REFUSED_GROUPS = 20
_MOST_NAMED = 5


def _may_be_the_steps_own(failure: RoutingError) -> bool:
    """Whether the service may have refused only this step's state, so that the others can go on."""
    is_refusal = isinstance(failure, ServiceError) and failure.status in (400, 422)
    return is_refusal and not isinstance(failure, RouterRefused)


class RecordingSession:
    def __init__(
        self,
        writer: CassetteWriter,
        paid: BudgetedTransport,
        *,
        renewing: bool,
        suite_size: int,
        deadline_ms: float | None,
    ) -> None:
        self.done = 0
        self.saved: list[Job] = []
        self.fallbacks: Counter[str] = Counter()
        # Steps whose new answer was a fallback or an error, and whose old one stays.
        self.kept: list[tuple[Job, str]] = []
        # Steps on which the router raised.
        self.raised: list[tuple[Job, str]] = []
        self.pool = WorkerPool(paid.stopping)
        self._writer = writer
        self._paid = paid
        self._renewing = renewing
        self._suite_size = suite_size
        self._deadline_ms = deadline_ms
        self._blocked: list[tuple[PendingJob, ReplayTransport, Playback]] = []
        self._refused: list[tuple[Job, RoutingError]] = []
        self._counting = threading.Lock()

    def run(self, jobs: Sequence[PendingJob], concurrency: int, update: Update) -> None:
        work = [partial(self._record, pending) for pending in jobs]
        after, spent_before = [pending.after for pending in jobs], self._paid.spent_usd
        self.pool.run(
            work, concurrency, lambda: update(self.done, self._paid.spent_usd - spent_before), after
        )

    def settle_blocked(self, control: Job | None) -> None:
        """Store the blocked steps, unless the firewall is blocking more than their content.

        `control` is a step that was answered before, to ask again when most requests were blocked.
        """
        is_most = 2 * len(self._blocked) > self.done
        if is_most and self._paid.stopping.is_set():
            return
        if is_most:
            replay = ReplayTransport(NO_SLOT, (), self._paid)
            again = control and run_job(control, replay)
            if not again or again.error or fallback_in(again) == "blocked":
                self.pool.stop(replay.failure or self._firewall())
                return
        for pending, replay, playback in self._blocked:
            self._store(pending, replay, playback, "blocked")

    def _record(self, pending: PendingJob) -> None:
        replay = ReplayTransport(
            pending.job.slot, pending.stored, self._paid, partial(self._save_so_far, pending)
        )
        playback = run_job(pending.job, replay)
        if isinstance(replay.failure, ReasoningRefused) and pending.stored:
            # The earlier turns were recorded under another account, so the step starts over.
            self._record(replace(pending, stored=()))
            return
        if replay.failure:
            self._note_failure(pending.job, replay.failure)
            self._save_so_far(pending, replay)
            return
        fallback = fallback_in(playback, self._deadline_ms)
        with self._counting:
            self.done += 1
            if playback.error and not pending.has_good_answer:
                self.raised.append((pending.job, playback.error))
            if fallback != "blocked":
                self._store(pending, replay, playback, fallback)
                return
            self._blocked.append((pending, replay, playback))
            if 2 * len(self._blocked) > self._suite_size:
                self.pool.stop(self._firewall())

    def _note_failure(self, job: Job, failure: RoutingError) -> None:
        if not _may_be_the_steps_own(failure):
            self.pool.stop(failure)
            return
        with self._counting:
            self._refused.append((job, failure))
            if not self.done and len({each.group for each, _ in self._refused}) >= _MOST_REFUSED_GROUPS:
                self.pool.stop(ServiceError(f"every step that was sent was refused: {failure}", 400))

    @property
    def failure(self) -> RoutingError | None:
        """What stopped the recording or, if it ran to its end, the steps that the service refused."""
        if self.pool.failure or not self._refused:
            return self.pool.failure
        first, *others = sorted({f"{job.file}::{job.step}": error for job, error in self._refused}.items())
        message = f"{first[0]}: {first[1]}"
        if others:
            named = ", ".join(step for step, _ in others[:_MOST_NAMED])
            more = ", ..." if len(others) > _MOST_NAMED else ""
            message += f" It refused {counted(len(others), 'other step')} too: {named}{more}"
        return ServiceError(message, 400)

    def _save_so_far(self, pending: PendingJob, replay: ReplayTransport) -> None:
        """Save answers between turns. Half of a new answer must not replace a whole old one."""
        if replay.new and not pending.has_good_answer and not any(own_failure(e.reply) for e in replay.new):
            self._writer.add(pending.job, replay.take_new(), renewing=self._renewing)

    def _store(
        self, pending: PendingJob, replay: ReplayTransport, playback: Playback, fallback: str | None
    ) -> None:
        trouble = fallback or playback.error
        if trouble and pending.has_good_answer:
            self.kept.append((pending.job, trouble))
        elif replay.new:
            self._writer.add(pending.job, replay.take_new(), renewing=self._renewing)
            self._writer.note(pending.job, playback)
            self.saved.append(pending.job)
            if fallback:
                self.fallbacks[fallback] += 1

    def _firewall(self) -> ServiceError:
        return ServiceError(
            f"a firewall blocked {len(self._blocked)} of {self.done} requests, or the provider's content "
            "policy did, so they say nothing about the router and were not stored. Check the proxy, and look "
            "for text that they share and a filter may dislike, such as /etc/passwd or a shell command in a "
            "description.",
            403,
        )
