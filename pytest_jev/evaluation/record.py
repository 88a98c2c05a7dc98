"""A recording from start to end: what to ask, what it may cost, and what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from pytest_jev.apis.table import refusal_of
from pytest_jev.evaluation.steps import Evaluator
from pytest_jev.evaluation.suite import Case
from pytest_jev.recording.journal import Journal, mark_of
from pytest_jev.recording.replay import Job
from pytest_jev.recording.session import PendingJob, RecordingSession, fallback_in
from pytest_jev.recording.store import CassetteStore
from pytest_jev.settings.load import Settings
from pytest_jev.spending.budget import BudgetedTransport, budgeted_transport
from pytest_jev.spending.prices import estimated_cost, price_in_words, usd_in_words
from pytest_jev.spending.progress import Say, progress

_MOST_NAMED = 5


@dataclass
class _Plan:
    tasks: list[PendingJob] = field(default_factory=list)
    costs: list[float | None] = field(default_factory=list)
    refused: list[tuple[Job, str]] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    resumed: int = 0
    control: Job | None = None


def record_suite(
    evaluator: Evaluator, cases: Sequence[Case], *, mode: str, budget_usd: float, concurrency: int, say: Say
) -> None:
    settings = evaluator.suite.settings
    record_jobs(
        settings,
        evaluator.store,
        [evaluator.job(case) for case in cases if case.skip is None],
        purpose=f"record {settings.router}/{settings.state}",
        mode=mode,
        budget_usd=budget_usd,
        concurrency=workers_for(settings, concurrency),
        say=say,
        budget_option="--routing-budget",
    )


def workers_for(settings: Settings, concurrency: int) -> int:
    """Threads only help while a service is awaited, and a router in process need not be thread-safe."""
    tables = list(settings.tables_under(settings.router))
    if any(table.records_serially() for table in tables) or not any(table.service() for table in tables):
        return 1
    return concurrency


def record_jobs(
    settings: Settings,
    store: CassetteStore,
    jobs: Sequence[Job],
    *,
    purpose: str,
    mode: str = "stale",
    budget_usd: float,
    concurrency: int,
    say: Say,
    budget_option: str = "--budget",
) -> None:
    """Saves all that was answered, then raises what stopped it early, if anything did."""
    renewing = mode == "all"
    with budgeted_transport(
        settings.work_dir, purpose, budget_usd, settings.total_budget_usd, option=budget_option
    ) as paid:
        journal = Journal(settings.work_dir, store)
        journal.compact()
        plan = _plan(store, jobs, journal.renewed() if renewing else None)
        _announce(plan, len(jobs), paid, say)
        session = RecordingSession(journal, paid, renewing=renewing, suite_size=len(jobs))
        with progress(len(plan.tasks), say) as update:
            session.run(plan.tasks, concurrency, update)
        if session.pool.interrupted:
            say("interrupted: waiting for the requests in flight; Ctrl-C again gives them up")
            session.pool.drain()
        session.settle_blocked(plan.control)
        journal.compact(also=plan.damaged)
        if plan.tasks:
            _conclude(session, len(plan.tasks), paid, say)
        if session.pool.interrupted:
            raise KeyboardInterrupt
        if session.pool.failure:
            raise session.pool.failure
        if renewing:
            journal.finish_renewing((job.file, job.step) for job in jobs)


def _plan(store: CassetteStore, jobs: Sequence[Job], renewed: set[str] | None) -> _Plan:
    plan = _Plan()
    for file, jobs_of_file in groupby(sorted(jobs, key=lambda job: job.file), lambda job: job.file):
        opened = store.open(file)
        if opened.refusal:
            raise opened.refusal
        if opened.damage:
            plan.damaged.append(file)
        for job in jobs_of_file:
            playback = opened.play(job)
            is_good = bool(playback.used) and not playback.error and not fallback_in(playback)
            stored = [each for each in playback.used if renewed is None or mark_of(file, each) in renewed]
            requests = playback.requests[len(stored) :]
            if is_good and plan.control is None:
                plan.control = job
            if not requests:
                plan.resumed += bool(renewed and stored)
            elif refusal := next(filter(None, map(refusal_of, requests)), None):
                plan.refused.append((job, refusal))
            else:
                plan.tasks.append(PendingJob(job, stored, is_good))
                plan.costs += map(estimated_cost, requests)
    return plan


def _announce(plan: _Plan, selected: int, paid: BudgetedTransport, say: Say) -> None:
    _name(f"not sending {_steps(len(plan.refused))} that the service would refuse:", plan.refused, say)
    if plan.damaged:
        cassettes = f"{len(plan.damaged)} damaged or conflicted cassette{'s' * (len(plan.damaged) > 1)}"
        say(f"rebuilding {cassettes} from what is still fresh")
    if plan.resumed:
        say(f"resuming an interrupted recording, which had renewed {_steps(plan.resumed)}")
    if plan.tasks:
        say(
            f"recording {len(plan.tasks)} of {_steps(selected)}, "
            f"estimated cost {price_in_words(plan.costs)}, cap {usd_in_words(paid.left_usd)}"
        )
    elif not plan.refused:
        say("nothing to record")


def _conclude(session: RecordingSession, wanted: int, paid: BudgetedTransport, say: Say) -> None:
    fallbacks = ", ".join(f"{count} {name}" for name, count in session.fallbacks.most_common())
    say(
        f"recorded {session.saved} of {_steps(wanted)}, {usd_in_words(paid.spent_usd)} spent"
        + (f"; without a pick: {fallbacks}" if fallbacks else "")
    )
    if paid.unpriced:
        say(
            f"warning: {paid.unpriced} of the answers gave no cost, so the budget may be off; "
            "set usd_per_million_input for the router"
        )
    _name(f"the router failed on {_steps(len(session.raised))}:", session.raised, say)
    _name(f"kept the earlier answer of {_steps(len(session.kept))} whose new one failed:", session.kept, say)


def _steps(count: int) -> str:
    return f"{count} step{'s' * (count != 1)}"


def _name(heading: str, jobs: Sequence[tuple[Job, str]], say: Say) -> None:
    if jobs:
        say(heading)
    for job, reason in jobs[:_MOST_NAMED]:
        say(f"  {job.file}::{job.step}: {reason}")
    if len(jobs) > _MOST_NAMED:
        say(f"  and {len(jobs) - _MOST_NAMED} more")
