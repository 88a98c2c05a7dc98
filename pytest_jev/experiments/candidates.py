"""Measures other versions of one catalog against today's answers, and changes no committed file."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from pytest_jev.base.errors import InputError, NotMeasured
from pytest_jev.base.text import counted
from pytest_jev.base.tools import Catalog
from pytest_jev.cassettes.spending.pool import Say
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.pairing import Regraded
from pytest_jev.gate.regression import gate_of, is_worse, regression_between
from pytest_jev.gate.run_status import awaits_retries
from pytest_jev.gate.thresholds import judge
from pytest_jev.grading.equivalence import definitions_of
from pytest_jev.grading.outcomes import DRAFT_TAG, GateResult, Regression, Results, is_missed_must
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.judging import measure_suite, regression_of, unjudged_results
from pytest_jev.runner.record import Recording, candidate_evaluator, recording
from pytest_jev.runner.retrying import Retrier
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case


@dataclass(frozen=True)
class Comparison:
    """Today's catalog and a candidate, on the same steps."""

    today: Catalog
    candidate: Catalog
    before: Results
    after: Results
    regression: Regression

    @property
    def failed_thresholds(self) -> list[GateResult]:
        """Those that today's catalog passes, and the candidate does not."""
        gates = zip(self.before.gates, self.after.gates, strict=False)
        return [new for old, new in gates if new.verdict == "fail" and new.figure and old.verdict == "pass"]

    @property
    def is_worse(self) -> bool:
        missed_before = {step.id for step in self.before.steps if is_missed_must(step)}
        missed = any(is_missed_must(step) and step.id not in missed_before for step in self.after.steps)
        return missed or bool(self.failed_thresholds) or is_worse(self.regression, self.after)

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

    def compare(self, before: Results, candidate: Catalog, *, retrying: bool = False) -> Comparison:
        """On the steps of `before`. With `retrying`, the verdict is the one that the gate would give."""
        suite = self.suite.with_catalogs({self.today.name: candidate})
        cases = [suite.cases[step.id] for step in before.steps if suite.cases[step.id].skip is None]
        evaluator = candidate_evaluator(suite, self.target)
        with nullcontext() if self.is_free else self._recording() as opened:
            if opened:
                opened.ask_steps(evaluator, cases)
            if retrying:
                after, regression = self._judge_like_the_gate(opened, evaluator, cases, before)
            else:
                after, settings = measure_suite(evaluator, cases), suite.settings
                regression = regression_between(
                    before,
                    after,
                    Regraded(renames=settings.renames),
                    risky=settings.risky,
                    max_loss=settings.max_loss,
                )
        # Again, so that a threshold that fails can name the loss as its cause.
        gates = [
            judge(gate, suite.routed, replace(after, regression=regression))
            for gate in evaluator.target.gates
        ]
        return Comparison(self.today, candidate, before, replace(after, gates=tuple(gates)), regression)

    def _judge_like_the_gate(
        self, opened: Recording | None, evaluator: Evaluator, cases: Sequence[Case], before: Results
    ) -> tuple[Results, Regression]:
        suite, rules = evaluator.suite, evaluator.suite.settings.rules
        requests = self._evaluator.requests(self.suite.cases[step.id] for step in before.steps)
        baseline = Baseline(before, requests=requests, routers=self._routers)
        measured = {case.id: evaluator.measure(case, rules, baseline) for case in cases}
        if opened:
            retrier = Retrier(opened, evaluator, baseline)
            measured = retrier.retry_cases(measured, lambda _: rules)
            measured = retrier.confirm_flips(
                measured, unjudged_results(suite, self.target, measured, {}), lambda _: rules
            )
        after = unjudged_results(suite, self.target, measured, definitions_of(rules))
        regression = regression_of(evaluator, baseline, after, measured)
        if awaits_retries(replace(after, regression=regression)):
            raise NotMeasured("the router gave no usable answer to a retry; try again")
        return after, regression

    @contextmanager
    def _recording(self) -> Iterator[Recording]:
        with recording(self.suite.settings, max(self.left_usd, 0), self.concurrency, self.say) as opened:
            yield opened
        self.left_usd -= opened.paid.used_usd
