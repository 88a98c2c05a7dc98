"""How many picks change when nothing that matters has."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pytest_jev.base.decision import Router, State
from pytest_jev.base.errors import InputError, NotMeasured
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.experiments.distractors import DISTRACTORS, absent_from, inserted
from pytest_jev.experiments.paid_batch import Batch, run_paid
from pytest_jev.grading.metrics import rate
from pytest_jev.grading.outcomes import DRAFT_TAG, Figure
from pytest_jev.providers.apis.registry import MOST_OPTIONS
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import workers_for
from pytest_jev.settings.tables import refuse_agent_router
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case

REPEAT, REORDER, DISTRACT = CHANGES = ("repeat", "reorder", "distractors")
_ADDED = 3


@dataclass(frozen=True)
class PickPair:
    """One step's pick before and after one change. None is a fallback."""

    case: Case
    change: str
    offered: Catalog
    before: str | None
    after: str | None
    models: frozenset[str]

    @property
    def flipped(self) -> bool | None:
        if self.before is None or self.after is None:
            return None
        return self.before != self.after

    @property
    def went_earlier(self) -> bool | None:
        """Whether the new pick is listed before the old one. None unless both are tools."""
        names = self.offered.names
        if not self.flipped or self.before not in names or self.after not in names:
            return None
        return names.index(self.after) < names.index(self.before)

    @property
    def took_distractor(self) -> bool:
        return self.after in self.offered and self.after not in self.case.catalog


def sample_steps(suite: Suite, size: int | None) -> list[Case]:
    """Choose steps in a fixed random order, so that stopping at any point leaves a fair sample."""
    cases = [case for case in suite.routed if DRAFT_TAG not in case.tags]
    if not cases:
        raise InputError(f"there are no steps to probe in {suite.settings.cases_dir}; import or write some")
    return sorted(cases, key=lambda case: random.Random(case.id).random())[:size]


def probe(
    evaluator: Evaluator, cases: Sequence[Case], budget_usd: float, concurrency: int
) -> Batch[list[PickPair]]:
    """Ask each step afresh, then once for each change. A recording could be of another model version."""
    refuse_agent_router(
        (table for part in evaluator.by_router(cases) for table in part.target.tables), "probe"
    )
    # File by file, since a file's states are built together.
    states = {case: evaluator.state(case) for case in sorted(cases, key=lambda case: case.file)}
    offered = {case: replace(case, catalog=evaluator.offered(case)) for case in cases}
    tasks = [partial(_pick_pairs, evaluator.router_for(case), states[case], offered[case]) for case in cases]
    workers = min(workers_for(part.target, concurrency) for part in evaluator.by_router(cases))
    return run_paid(evaluator.suite.settings, "probe", tasks, budget_usd, workers)


def flip_rate(pairs: Sequence[PickPair]) -> Figure:
    return rate((pair.case.group, pair.flipped) for pair in pairs)


def _pick_pairs(router: Router, state: State, case: Case) -> list[PickPair]:
    def pick(catalog: Catalog) -> tuple[str | None, set[str]]:
        try:
            decision = router(state, catalog)
        except NotMeasured:
            raise
        except Exception as error:
            raise NotMeasured(f"on {case.id} the router raised {cause_of(error)}") from None
        choice = None if decision.fallback else decision.choice or NO_TOOL
        return choice, {decision.model} if decision.model else set()

    before, first_model = pick(case.catalog)
    pairs = []
    for change, offered in _variants(case):
        after, model = pick(offered) if before else (None, set())
        pairs.append(PickPair(case, change, offered, before, after, frozenset(first_model | model)))
    return pairs


def _variants(case: Case) -> Iterator[tuple[str, Catalog]]:
    """Build a step's changed catalogs. They are the same on every run, so routers can be compared."""
    catalog, chance = case.catalog, random.Random(f"changes of {case.id}")
    yield REPEAT, catalog
    if len(catalog) > 1:
        tools = list(catalog.tools)
        while tuple(tools) == catalog.tools:
            chance.shuffle(tools)
        yield REORDER, replace(catalog, tools=tuple(tools))
    spare = absent_from(catalog, DISTRACTORS)
    # A catalog that the service takes must stay one; the no-tool option counts too.
    room = MOST_OPTIONS - 1 - len(catalog) if len(catalog) < MOST_OPTIONS else _ADDED
    added = chance.sample(spare, min(_ADDED, room, len(spare)))
    if added:
        for tool in added:
            catalog = inserted(catalog, tool, chance.randint(0, len(catalog)))
        yield DISTRACT, catalog
