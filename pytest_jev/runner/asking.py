"""Asks one router about a suite's steps, from its cassettes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn

from pytest_jev.base.decision import Router
from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.json_values import total
from pytest_jev.base.tools import Catalog
from pytest_jev.cassettes.replay import Job, Playback, Staleness
from pytest_jev.cassettes.store import CassetteStore
from pytest_jev.gate.baseline import load_baseline
from pytest_jev.gate.differences import instructions_by_file
from pytest_jev.settings.targets import Target, lineup_of
from pytest_jev.suite.dialogue import ComputeResult, ask_in_turns, guess_turns, takes_turns
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.router_building import Routers
from pytest_jev.suite.state_builder import SuiteStates
from pytest_jev.suite.steps import Case

# After the name of the state's own folder. No state's name can contain them.
RETRIES_SUFFIX, PYTHON_TESTS_SUFFIX = "@again", "@python"


class Asker:
    """`target` is a single router, and `router` takes the place of the one that it describes.

    With `answers_embedded`, a router that runs in process is asked wherever it has no recording. A candidate
    records among the spare answers, and never changes a cassette.
    """

    def __init__(
        self,
        suite: Suite,
        target: Target,
        states: SuiteStates,
        *,
        router: Router | None = None,
        answers_embedded: bool = False,
        is_candidate: bool = False,
    ) -> None:
        self.suite = suite
        self.target = target
        self.states = states
        self.routers = Routers(target, suite)
        work_dir, folder = suite.settings.work_dir, target.folder
        self.store = CassetteStore(
            folder, self._jobs_in_file, work_dir, case_files=suite.files, is_candidate=is_candidate
        )
        self.retry_store, self.python_test_store = (
            CassetteStore(folder.with_name(folder.name + suffix), None, work_dir, is_candidate=is_candidate)
            for suffix in (RETRIES_SUFFIX, PYTHON_TESTS_SUFFIX)
        )
        self._own_router = router
        self._answers_embedded = answers_embedded

    def offered(self, case: Case) -> Catalog:
        """The step's own tools, and then those that the router has `beside` them."""
        return self.suite.neighbours.offer(case.catalog, self.target).catalog

    def router_for(self, case: Case) -> Router:
        return self._own_router or self.routers.for_case(case)

    def job(
        self,
        case: Case,
        attempt: int = 0,
        *,
        offered: Catalog | None = None,
        compute: ComputeResult | None = None,
    ) -> Job:
        """With `offered`, the step need not be the suite's own: it may be the baseline's, or a test's."""
        ask: Callable[[], Any]
        turns = 1
        try:
            state = self.states.state_of(case) if offered is None else self.states.build_anew(case)
            router, catalog = self.router_for(case), offered or self.offered(case)
            ask = partial(router, state, catalog)
            if case.checks and takes_turns(router, case.checks):
                turns = guess_turns(router, case.checks)
                after_turns = partial(self.states.after_turns, case)
                ask = partial(ask_in_turns, router, state, catalog, case.checks, after_turns, compute)
        except NotMeasured as error:
            ask = partial(_raise, str(error))
        return Job(case.file, case.step.id, case.group, ask, self._answers_embedded, attempt, turns=turns)

    def jobs(self, cases: Iterable[Case]) -> Iterator[Job]:
        """One for each attempt at each step that is not skipped."""
        return (self.job(case, at) for case in cases if case.skip is None for at in range(case.attempts))

    def playbacks(self, case: Case) -> list[Playback]:
        return [self.store.play(self.job(case, attempt)) for attempt in range(case.attempts)]

    def staleness(self, case: Case, *playbacks: Playback) -> Staleness | None:
        """The first stale attempt's causes, with the cost of them all."""
        if not any(playback.missed or playback.damage for playback in playbacks):
            return None
        from pytest_jev.cassettes.staleness import Briefing, Narrowing, staleness_of

        narrowing, briefing = Narrowing(self.offered(case), _shortlist_cause(self.target)), None
        if case.file in self.suite.logged_contexts:
            briefing = Briefing(
                case.agent_name, case.run.context or "", partial(self._earlier_contexts, case.file)
            )
        stale = list(filter(None, (staleness_of(playback, narrowing, briefing) for playback in playbacks)))
        if not stale:
            return None
        return replace(stale[0], cost_usd=total(each.cost_usd for each in stale))

    def _earlier_contexts(self, file: str) -> list[str]:
        return [self._accepted_instructions.get(file, ""), self.suite.logged_context(file)]

    @cached_property
    def _accepted_instructions(self) -> dict[str, str]:
        baselines = map(load_baseline, lineup_of(self.suite.settings).targets)
        accepted = next((each.results for each in baselines if each and each.results), None)
        return instructions_by_file(accepted) if accepted else {}

    def _jobs_in_file(self, file: str) -> Iterator[Job]:
        return self.jobs(self.suite.files.get(file, ()))


def _raise(message: str) -> NoReturn:
    raise NotMeasured(message)


def _shortlist_cause(target: Target) -> str | None:
    """Why a request may offer other tools though the catalog is the same."""
    names = [name for table in target.tables if (name := table.shortlist_router())]
    if not names:
        return None
    if any(table.learns for name in names for table in target.settings.tables_under(name)):
        return "the shortlist changed: it is learnt from the labels, so an edit to any case can change it"
    return "the shortlist changed"
