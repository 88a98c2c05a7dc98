"""A recording from start to end: what to ask, what it may cost, and what came of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from pytest_jev.base.errors import ServiceError
from pytest_jev.cassettes.journal import Renewed
from pytest_jev.cassettes.plan import RecordingPlan, plan_recording, steps_of
from pytest_jev.cassettes.replay import Job
from pytest_jev.cassettes.session import RecordingSession
from pytest_jev.cassettes.spending.budget import BudgetedTransport
from pytest_jev.cassettes.spending.ledger import Ledger
from pytest_jev.cassettes.spending.pool import Say, progress
from pytest_jev.cassettes.spending.prefixes import Planned
from pytest_jev.cassettes.store import CassetteStore, size_hint
from pytest_jev.cassettes.writer import CassetteWriter, Form
from pytest_jev.providers.python_router import PythonTable
from pytest_jev.providers.transport.keys import key_for
from pytest_jev.providers.transport.messages import Request
from pytest_jev.runner.asking import Asker
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record_words import (
    Spending,
    closing_lines,
    foresight_lines,
    moved_line,
    opening_lines,
    total_line,
)
from pytest_jev.settings.load import Settings
from pytest_jev.settings.tables import refuse_agent_router
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case


def candidate_evaluator(suite: Suite, target: Target) -> Evaluator:
    """Evaluate a suite with other catalogs. It plays the cassettes where they fit, and never changes them.

    What it records joins the spare answers, from which a later recording takes what it needs.
    """
    refuse_agent_router((table for own in target.routers for table in own.tables), "a candidate catalog")
    return Evaluator(suite, target, is_candidate=True)


class Wave(NamedTuple):
    answers: int
    # Whether it left its cost for the total to tell.
    is_brief: bool


@dataclass(frozen=True)
class Recording:
    """One budget for any number of waves. Each wave can depend on the answers before it."""

    paid: BudgetedTransport
    concurrency: int
    say: Say
    # The waves that asked anything.
    waves: list[Wave] = field(default_factory=list)
    # For many small waves, of which only the total is told.
    is_brief: bool = False

    @classmethod
    def of(
        cls, settings: Settings, budget_usd: float, concurrency: int, say: Say, option: str = "--budget"
    ) -> "Recording":
        """`option` is what raises the budget. The caller takes the lock, with `paid.alone_in`."""
        ledger = Ledger(settings.work_dir)
        paid = BudgetedTransport(ledger, "record", budget_usd, settings.total_budget_usd, option, say)
        return cls(paid, concurrency, say)

    def last_words(self) -> list[str]:
        needs_total = len(self.waves) > 1 or any(wave.is_brief for wave in self.waves)
        total = [total_line(self.paid)] if needs_total else []
        return [*total, *map(str, self.paid.findings())]

    def limit_concurrency(self, target: Target) -> "Recording":
        """Return this recording with no more requests at once than that router can take."""
        return replace(self, concurrency=workers_for(target, self.concurrency))

    def foresee(self, wanted: Mapping[Evaluator, Sequence[Case]], mode: str = "stale") -> None:
        """Check the keys of several routers and give their total cost, before the first is paid."""
        parts = [each for evaluator, cases in wanted.items() for each in evaluator.by_router(cases).items()]
        if len(parts) < 2:
            return
        costs = []
        for part, cases in parts:
            pending = self._plan(part.store, list(part.jobs(cases)), mode, part.target.deadline_ms).pending
            for service in filter(None, (table.service() for table in part.target.tables if pending)):
                key_for(service)
            costs += [each.cost_usd for each in pending]
        for line in foresight_lines(len(parts), costs, self.paid):
            self.say(line)

    def _plan(
        self,
        store: CassetteStore,
        jobs: Sequence[Job],
        mode: str,
        deadline_ms: float | None,
        writer: CassetteWriter | None = None,
    ) -> RecordingPlan:
        cache = self.paid.cache
        prefixes = cache.next_wave()

        def plan_request(request: Request, job: int, later_turns: int) -> Planned:
            return prefixes.add(cache.without_refused_cache(request), job, later_turns)

        plan = plan_recording(store, jobs, mode, deadline_ms, plan_request, writer)
        plan.hint = prefixes.suggest_shared_prompt()
        return plan

    def ask_each(self, routers: Mapping[str, Callable[[], None]]) -> None:
        """Record each router in turn. One whose service fails does not keep the others from their turn."""
        failures: dict[str, ServiceError] = {}
        for name, ask in routers.items():
            try:
                ask()
            except ServiceError as error:
                if len(routers) == 1:
                    raise
                failures[name] = error
                # Its workers have all ended.
                self.paid.stopping.clear()
        if failures:
            lines = [f"router {name}: {error}" for name, error in failures.items()]
            recorded = [name for name in routers if name not in failures]
            if recorded:
                lines.append(f"The other routers were recorded: {', '.join(recorded)}")
            raise ServiceError("\n".join(lines), next(iter(failures.values())).status)

    def ask_steps(self, evaluator: Evaluator, cases: Sequence[Case], mode: str = "stale") -> None:
        def ask(asker: Asker, own: Sequence[Case]) -> None:
            if len(evaluator.askers) > 1:
                self.say(f"router {asker.target.router}")
            self._ask_router(asker, own, mode)

        by_router = evaluator.by_router(cases).items()
        self.ask_each({asker.target.router: partial(ask, asker, own) for asker, own in by_router})

    def _ask_router(self, asker: Asker, cases: Sequence[Case], mode: str) -> None:
        target, store, retry_store = asker.target, asker.store, asker.retry_store
        if not store.is_candidate and not store.files() and not store.work_files.emptied.exists():
            # Whoever deletes a router's cassettes means to ask it afresh.
            store.drop_spare_answers()
            retry_store.delete()
        purpose = f"{'try' if store.is_candidate else 'record'} {target.router}/{target.state}"
        self.limit_concurrency(target).ask(
            target, store, list(asker.jobs(cases)), purpose, mode, target.deadline_ms
        )
        if not store.is_candidate:
            _tidy_retries(asker, cases if mode == "all" else ())

    def ask(
        self,
        target: Target,
        store: CassetteStore,
        jobs: Sequence[Job],
        purpose: str,
        mode: str = "stale",
        deadline_ms: float | None = None,
    ) -> None:
        """Record one wave, and save all that was answered before raising what stopped it early.

        An answer that takes longer than `deadline_ms` is a fallback.
        """
        paid, renewing = self.paid, mode == "all"
        say = (lambda _: None) if self.is_brief else self.say
        paid.purpose, before = purpose, Spending.read(paid)
        # Another process may have written before the lock was taken.
        store.reload()
        writer = CassetteWriter(store, choose_form(target))
        plan = self._plan(store, jobs, mode, deadline_ms, writer)
        for file in plan.damaged:
            writer.rebuild(file)
        for line in opening_lines(plan, jobs, paid, is_candidate=store.is_candidate):
            say(line)
        session = RecordingSession(
            writer, paid, renewing=renewing, suite_size=len(jobs), deadline_ms=deadline_ms
        )
        with progress(len(plan.pending), self.say) as update:
            session.run(plan.pending, self.concurrency, update)
        if session.pool.interrupted:
            self.say("interrupted: waiting for the requests in flight; Ctrl-C again gives them up")
            session.pool.drain()
        session.settle_blocked(plan.control)
        writer.save(is_finished=not (session.pool.interrupted or session.failure))
        if writer.written.moved:
            say(moved_line(len(writer.written.moved)))
        if plan.pending:
            self.waves.append(Wave(session.done, self.is_brief))
            for line in closing_lines(session, plan, paid, before):
                say(line)
        if session.pool.interrupted:
            raise KeyboardInterrupt
        if session.failure:
            raise session.failure
        if renewing:
            Renewed(store.work_files).save(finished=steps_of(jobs))
        hint = size_hint(store, {job.file for job in jobs}, target.settings.cassette_requests)
        if hint and not store.is_candidate:
            say(str(hint))


def _tidy_retries(asker: Asker, renewed: Sequence[Case]) -> None:
    """Repairs conflicts, and drops the retries of renewed steps, since the model may have changed."""
    store, steps = asker.retry_store, {(case.file, case.step.id) for case in renewed}
    writer = CassetteWriter(store, choose_form(asker.target))
    files = [file for file in store.files() if not store.open(file).refusal]
    for file in files:
        opened = store.open(file)
        if opened.damage:
            writer.rebuild(file)
        writer.drop(file, [slot for slot in opened.by_slot if (file, slot[0]) in steps])
    if files:
        writer.save()
    if steps:
        store.drop_spare_answers()


@contextmanager
def recording(settings: Settings, budget_usd: float, concurrency: int, say: Say) -> Iterator[Recording]:
    opened = Recording.of(settings, budget_usd, concurrency, say)
    with opened.paid.alone_in(settings.work_dir):
        try:
            yield opened
        finally:
            for line in opened.last_words():
                say(line)


def record_suite(
    evaluator: Evaluator, cases: Sequence[Case], *, mode: str, budget_usd: float, concurrency: int, say: Say
) -> None:
    """Record these cases in one wave."""
    with recording(evaluator.suite.settings, budget_usd, concurrency, say) as opened:
        opened.ask_steps(evaluator, cases, mode)


def workers_for(target: Target, concurrency: int) -> int:
    """Threads only help while a service is awaited, and a router in process need not be thread-safe."""
    if any(table.records_serially() for table in target.tables) or not target.asks_a_service:
        return 1
    services = filter(None, (table.service() for table in target.tables))
    return min(concurrency, max(service.most_at_once or concurrency for service in services))


def choose_form(target: Target) -> Form:
    # A user's own function may look up the probability of any option.
    is_ours = not any(isinstance(table, PythonTable) for table in target.tables)
    return Form(digests=target.settings.cassette_requests == "digest", drops_zeros=is_ours)
