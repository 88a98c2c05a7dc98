"""Asks the live service for many steps at once, and journals what is worth keeping."""

import threading
from collections import Counter
from collections.abc import Sequence
from functools import partial

from pytest_jev.base.errors import RoutingError, ServiceError
from pytest_jev.cassettes.plan import PendingJob
from pytest_jev.cassettes.replay import NO_SLOT, Job, Playback, ReplayTransport, fallback_in, run_job
from pytest_jev.cassettes.spending.budget import BudgetedTransport
from pytest_jev.cassettes.spending.pool import Update, WorkerPool
from pytest_jev.cassettes.writer import CassetteWriter
from pytest_jev.providers.transport.failures import RouterRefused, own_failure


def _with_its_step(failure: RoutingError, job: Job) -> RoutingError:
    """One step's state can be what the service refuses."""
    if isinstance(failure, RouterRefused):
        return failure
    if isinstance(failure, ServiceError) and failure.status in (400, 422):
        return ServiceError(f"{job.file}::{job.step}: {failure}", failure.status)
    return failure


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
        if replay.failure:
            self.pool.stop(_with_its_step(replay.failure, pending.job))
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

    def _save_so_far(self, pending: PendingJob, replay: ReplayTransport) -> None:
        """Before a step's next request. Half of a new answer must not replace a whole old one."""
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
