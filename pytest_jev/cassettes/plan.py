"""What a recording has to ask, worked out offline."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, takewhile

from pytest_jev.base.findings import Finding
from pytest_jev.base.json_values import total
from pytest_jev.cassettes.exchange import Exchange
from pytest_jev.cassettes.journal import Renewed
from pytest_jev.cassettes.replay import (
    Job,
    Playback,
    fallback_in,
    has_stored_fallback,
    replay_job,
)
from pytest_jev.cassettes.spending.prefixes import Planned
from pytest_jev.cassettes.store import CassetteStore
from pytest_jev.cassettes.writer import CassetteWriter
from pytest_jev.providers.apis.registry import predict_refusal
from pytest_jev.providers.chat_replies import is_prompt_cut
from pytest_jev.providers.transport.messages import Request


@dataclass(frozen=True, slots=True)
class PendingJob:
    job: Job
    # Recorded answers that need not be asked for again.
    stored: Sequence[Exchange] = ()
    has_good_answer: bool = False
    # The estimate, with the turns that are likely to follow. None where the price is unknown.
    cost_usd: float | None = None
    # The place of the pending job that puts the start of this one's prompt in the provider's cache.
    after: int | None = None


@dataclass
class RecordingPlan:
    pending: list[PendingJob] = field(default_factory=list)
    refused: list[tuple[Job, str]] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    # Those whose answers were paid for earlier, and now go into the cassettes.
    adopted: list[Job] = field(default_factory=list)
    # Those that an interrupted `all` had finished.
    resumed: list[Job] = field(default_factory=list)
    # A step that was answered before, which tells a firewall from a service that is down.
    control: Job | None = None
    # How to make the recording cheaper.
    hint: Finding | None = None

    @property
    def steps(self) -> int:
        return len(steps_of(each.job for each in self.pending))


# Takes a request, the place of its job among the pending ones, and how many turns are likely to follow it.
PlanRequest = Callable[[Request, int, int], Planned]


def steps_of(jobs: Iterable[Job]) -> set[tuple[str, str]]:
    """A step that is repeated has several jobs."""
    return {(job.file, job.step) for job in jobs}


def plan_recording(
    store: CassetteStore,
    jobs: Sequence[Job],
    mode: str,
    deadline_ms: float | None,
    plan_request: PlanRequest,
    writer: CassetteWriter | None = None,
) -> RecordingPlan:
    """Runs each job once. The `writer` is told what each uses of the answers that are there already.

    `mode` is "stale", "all", "fallbacks", or "unanswered" for both stale steps and fallbacks.
    Raises FileProblems for a cassette that is not ours.
    """
    planner = _Planner(store, mode, deadline_ms, plan_request)
    for file, jobs_of_file in groupby(sorted(jobs, key=lambda job: job.file), lambda job: job.file):
        opened = store.open(file)
        if opened.refusal:
            raise opened.refusal
        if opened.damage and not store.is_candidate:
            planner.plan.damaged.append(file)
        for job in jobs_of_file:
            playback = replay_job(job, partial(store.find_paid, job))
            planner.add(job, playback)
            if writer:
                writer.note(job, playback)
    return planner.plan


class _Planner:
    def __init__(
        self, store: CassetteStore, mode: str, deadline_ms: float | None, plan_request: PlanRequest
    ) -> None:
        self.plan = RecordingPlan()
        self._store = store
        self._mode = mode
        self._plan_request = plan_request
        self._deadline_ms = deadline_ms
        self._renewed = Renewed(store.work_files)

    def add(self, job: Job, playback: Playback) -> None:
        if not playback.requests:
            return
        is_truncated = any(map(is_prompt_cut, playback.requests, (each.reply for each in playback.used)))
        is_answered = bool(playback.used) and not (playback.error or fallback_in(playback) or is_truncated)
        is_good = is_answered and not fallback_in(playback, self._deadline_ms)
        if is_answered and self.plan.control is None:
            self.plan.control = job
        # An answer to a truncated prompt measures nothing, so every recording asks again.
        reused, requests = ((), playback.requests) if is_truncated else self._reused_and_asked(job, playback)
        if not self._store.is_candidate and any(not self._store.find(job, each.asked) for each in reused):
            self.plan.adopted.append(job)
        if not requests:
            if self._mode == "all" and reused:
                self.plan.resumed.append(job)
            return
        refusal = next(filter(None, map(predict_refusal, requests)), None)
        if refusal:
            self.plan.refused.append((job, refusal))
        else:
            place, later_turns = len(self.plan.pending), self._store.guess_later_turns(job, playback)
            planned = [
                self._plan_request(request, place, later_turns if request is playback.missed else 0)
                for request in requests
            ]
            after = next((each.after for each in planned if each.after is not None), None)
            self.plan.pending.append(
                PendingJob(job, reused, is_good, total(each.usd for each in planned), after)
            )

    def _reused_and_asked(self, job: Job, playback: Playback) -> tuple[Sequence[Exchange], Sequence[Request]]:
        if self._mode == "all":
            renewed = list(takewhile(partial(self._renewed.has, job.file, job.step), playback.used))
            return renewed, playback.requests[len(renewed) :]
        if self._mode != "stale" and has_stored_fallback(playback, self._deadline_ms):
            return (), playback.requests
        if self._mode != "fallbacks" and playback.missed:
            return playback.used, playback.requests[len(playback.used) :]
        return playback.used, ()
