"""From a suite's outcomes to its results: metrics, gates and the regression gate."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_jev.analysis.gates import incomplete, judge
from pytest_jev.analysis.metrics import METRICS, View, figure
from pytest_jev.analysis.regression import regression_between, verdict_in_words
from pytest_jev.errors import InputError
from pytest_jev.evaluation.baseline import Baseline, load_baseline
from pytest_jev.evaluation.steps import Evaluator, Measured
from pytest_jev.evaluation.suite import Suite, load_suite
from pytest_jev.model.catalog import Catalog, function_definition
from pytest_jev.model.results import CatalogRecord, GateResult, Results, ToolRecord, Verdict, headline_steps
from pytest_jev.scoring.equivalence import definitions_of
from pytest_jev.settings.load import load_settings


def evaluate(
    root: str | os.PathLike[str] | None = None,
    *,
    router: str | None = None,
    state: str | None = None,
    split: str | None = None,
) -> Results:
    """Replay and judge a project's suite offline, without pytest, so under the settings' rules alone."""
    if split not in (None, "tune", "validation"):
        raise InputError(f"there is no split {split!r}; choose tune or validation")
    settings = load_settings(root).using(router, state)
    return evaluate_suite(load_suite(settings), split, None if router or state else load_baseline(settings))


def evaluate_suite(suite: Suite, split: str | None = None, baseline: Baseline | None = None) -> Results:
    evaluator, rules = Evaluator(suite), suite.settings.rules
    measured = {
        case.id: evaluator.measure(case, rules, baseline.steps.get(case.id) if baseline else None)
        for case in suite.routed
        if split in (None, case.split)
    }
    return results_of(suite, measured, definitions_of(rules), baseline)


def results_of(
    suite: Suite, measured: Mapping[str, Measured], rules: dict[str, str], baseline: Baseline | None
) -> Results:
    """`measured` holds the steps that ran. Without `baseline` there is no regression gate."""
    settings = suite.settings
    cases = [case for case in suite.routed if case.id in measured]
    outcomes = {case.id: measured[case.id].outcome for case in cases}
    catalogs = {case.catalog_key: case.catalog for case in cases}
    results = Results(
        router=settings.router,
        state=settings.state,
        menu=settings.menu,
        deadline_ms=settings.deadline_ms,
        models=tuple(sorted({step.model for step in outcomes.values() if step.model})),
        complete=bool(cases) and incomplete(len(suite.routed), list(outcomes.values())) is None,
        rules=rules,
        skipped={case.id: case.skip for case in suite.cases.values() if case.skip is not None},
        catalogs={key: _record_of(catalog) for key, catalog in catalogs.items()},
        steps=tuple(outcomes.values()),
    )
    view, headline = View(results.catalogs, settings.menu), headline_steps(results)
    results = replace(
        results,
        metrics={name: figure(name, headline, view) for name in METRICS},
        gates=tuple(judge(gate, suite.routed, outcomes, view) for gate in settings.gates),
    )
    return _against(baseline, results, len(suite.routed), list(measured.values())) if baseline else results


def _against(baseline: Baseline, results: Results, wanted: int, measured: Sequence[Measured]) -> Results:
    regression = None
    verdict: Verdict
    if baseline.results is None:
        verdict, reason = "fail", baseline.problem
    elif unsettled := incomplete(wanted, results.steps):
        verdict, reason = unsettled
    else:
        earlier = {each.outcome.id: each.earlier for each in measured if each.earlier}
        regression = regression_between(baseline.results, results, earlier)
        verdict, reason = "fail" if regression.failures else "pass", verdict_in_words(regression)
    gate = GateResult(name="regression", verdict=verdict, reason=reason)
    return replace(results, gates=(*results.gates, gate), regression=regression)


def _record_of(catalog: Catalog) -> CatalogRecord:
    tools = []
    for tool in catalog:
        definition = json.dumps(
            function_definition(tool), ensure_ascii=False, separators=(",", ":"), default=str
        )
        tokens = len(definition.encode("utf-8", "replace")) / 4
        tools.append(
            ToolRecord(name=tool.name, description=tool.description, examples=tool.examples, tokens=tokens)
        )
    return CatalogRecord(source=catalog.source, tools=tuple(tools))
