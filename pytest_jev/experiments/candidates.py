"""Measures other versions of one catalog against today's answers, and changes no committed file."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from pytest_jev.base.errors import InputError, NotMeasured
from pytest_jev.base.tools import Catalog
from pytest_jev.base.words import counted
from pytest_jev.cassettes.spending.pool import Say
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.pairing import Regraded
from pytest_jev.gate.regression import gate_of, regression_between
from pytest_jev.gate.thresholds import judge
from pytest_jev.grading.outcomes import DRAFT_TAG, Regression, Results
from pytest_jev.runner.confirming import confirm_flips
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.judging import measure_suite, regression_of
from pytest_jev.runner.record import Recording, candidate_evaluator, recording
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import Case, Suite


@dataclass(frozen=True)
class Comparison:
    """Today's catalog and a candidate, on the same steps."""

    today: Catalog
    candidate: Catalog
    before: Results
    after: Results
    regression: Regression

    def as_results(self) -> Results:
        """The candidate's results, with the comparison in place of the regression gate."""
        gate = gate_of(self.regression, is_complete=self.after.complete)
        return replace(self.after, regression=self.regression, gates=(*self.after.gates, gate))


def catalog_to_replace(suite: Suite, name: str | None) -> Catalog:
    if name is not None:
        suite.require_catalogs([name])
        return suite.catalogs[name]
    if not suite.catalogs:
        raise InputError("every step lists its own tools, so there is no catalog to replace")
    if len(suite.catalogs) > 1:
        raise InputError(f"say which catalog to replace, with --catalog: {', '.join(suite.catalogs)}")
    return next(iter(suite.catalogs.values()))


def steps_on(suite: Suite, catalog: Catalog, half: str | None = None) -> list[Case]:
    """The steps that the catalog can change, drafts apart."""
    if half and suite.split is None:
        raise InputError("there are no tune and validation halves yet; run `jev-routing split` first")
    cases = [case for case in suite.routed if case.catalog_key == catalog.name and DRAFT_TAG not in case.tags]
    cases = [case for case in cases if half in (None, case.split)]
    if not cases:
        where = f" in the {half} half; run `jev-routing split --assign-new`" if half else ", drafts apart"
        raise InputError(f"no step uses the catalog {catalog.name}{where}")
    return cases


def targets_on(suite: Suite, target: Target, catalog: Catalog) -> list[Target]:
    """The routers that answer for the agents that have this catalog."""
    agents = dict.fromkeys(case.agent for case in suite.routed if case.catalog_key == catalog.name)
    return list({part.router: part for part in map(target.of_agent, agents)}.values()) or [target]


def sample_of_groups(cases: Sequence[Case], steps: int) -> list[Case]:
    """Whole groups in a fixed random order, so that a larger sample holds a smaller one and its answers."""
    sizes = Counter(case.group for case in cases)
    chosen, total = set(), 0
    for group in sorted(sizes, key=lambda group: random.Random(group).random()):
        if total >= steps:
            break
        chosen.add(group)
        total += sizes[group]
    return [case for case in cases if case.group in chosen]


def foresee(judges: Sequence["CandidateJudge"], candidate: Catalog, cases: Sequence[Case]) -> None:
    """Checks every router's key, and gives the cost of them all, before the first is paid."""
    first = judges[0]
    suite = first.suite.with_catalogs({first.today.name: candidate})
    cases = [suite.cases[case.id] for case in cases]
    wanted = {candidate_evaluator(suite, judge.target): cases for judge in judges if not judge.is_free}
    if wanted:
        with recording(suite.settings, first.left_usd, first.concurrency, first.say) as opened:
            opened.foresee(wanted)


class CandidateJudge:
    """One budget covers every candidate that it asks about. `routers` is how many share the gate's levels."""

    def __init__(
        self,
        suite: Suite,
        target: Target,
        today: Catalog,
        budget_usd: float,
        concurrency: int,
        say: Say,
        *,
        routers: int = 1,
    ) -> None:
        self.suite = suite
        self.target = target
        self.today = today
        self.left_usd = budget_usd
        self.concurrency = concurrency
        self.say = say
        self._routers = routers
        self._evaluator = candidate_evaluator(suite, target)
        self.asked = targets_on(suite, target, today)

    @property
    def is_free(self) -> bool:
        """Whether we send no request for the router."""
        endpoints = [table.endpoint() for target in self.asked for table in target.tables]
        return all(endpoint is None or endpoint.embedded for endpoint in endpoints)

    def todays_results(self, cases: Sequence[Case]) -> Results:
        results = measure_suite(self._evaluator, cases)
        errors = [step for step in results.steps if step.error]
        if errors:
            remedy = (
                ""
                if self.is_free
                else f". If recordings are stale or missing, run: {self.target.record_command()}"
            )
            raise NotMeasured(
                f"today's catalog has no answer on {counted(len(errors), 'step')}, such as {errors[0].id}: "
                f"{errors[0].error}{remedy}"
            )
        return results

    def compare(self, before: Results, candidate: Catalog, *, confirming: bool = False) -> Comparison:
        """On the steps of `before`. With `confirming`, a router with confirm_flips is asked again."""
        suite = self.suite.with_catalogs({self.today.name: candidate})
        cases = [suite.cases[step.id] for step in before.steps if suite.cases[step.id].skip is None]
        evaluator = candidate_evaluator(suite, self.target)
        with nullcontext() if self.is_free else self._recording() as opened:
            if opened:
                opened.ask_steps(evaluator, cases)
            after = measure_suite(evaluator, cases)
            if confirming:
                regression = self._as_the_gate_would(opened, evaluator, before, after)
            else:
                settings, names = suite.settings, Regraded(renames=suite.settings.renames)
                regression = regression_between(
                    before, after, names, risky=settings.risky, max_loss=settings.max_loss
                )
        # Again, so that a threshold that fails can name the loss as its cause.
        gates = [
            judge(gate, suite.routed, replace(after, regression=regression))
            for gate in evaluator.target.gates
        ]
        return Comparison(self.today, candidate, before, replace(after, gates=tuple(gates)), regression)

    def _as_the_gate_would(
        self, opened: Recording | None, evaluator: Evaluator, before: Results, after: Results
    ) -> Regression:
        requests = None
        if any(target.confirms_flips for target in self.asked):
            requests = self._evaluator.requests(self.suite.cases[step.id] for step in before.steps)
        baseline, suite = Baseline(before, requests=requests, routers=self._routers), evaluator.suite
        rules = suite.settings.rules
        measured = {step.id: evaluator.measure(suite.cases[step.id], rules, baseline) for step in after.steps}
        judged = partial(regression_of, evaluator, baseline, after)
        regression = judged(measured)
        if opened and regression.unconfirmed:
            regression = judged(confirm_flips(opened, evaluator, baseline, measured, judged))
        if regression.unconfirmed:
            raise NotMeasured(
                f"the router failed when {regression.unconfirmed[0]} was asked again; try again"
            )
        return regression

    @contextmanager
    def _recording(self) -> Iterator[Recording]:
        with recording(self.suite.settings, max(self.left_usd, 0), self.concurrency, self.say) as opened:
            yield opened
        self.left_usd -= opened.paid.used_usd
