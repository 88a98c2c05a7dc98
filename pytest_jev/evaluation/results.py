"""From a suite's outcomes to its results: metrics, gates and the regression gate."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pytest_jev.analysis.gates import incomplete, judge
from pytest_jev.analysis.metrics import METRICS, View, figure
from pytest_jev.analysis.regression import regression_between, verdict_in_words
from pytest_jev.evaluation.baseline import Baseline
from pytest_jev.evaluation.steps import Evaluator, Measured
from pytest_jev.evaluation.suite import Case, Suite
from pytest_jev.model.catalog import Catalog, function_definition
from pytest_jev.model.results import CatalogRecord, GateResult, Results, ToolRecord, Verdict, headline_steps
from pytest_jev.scoring.equivalence import definitions_of


def measure_suite(evaluator: Evaluator, cases: Sequence[Case], baseline: Baseline | None = None) -> Results:
    """Replays and judges these steps under the settings' rules."""
    evaluator.check_setup()
    rules, earlier = evaluator.suite.settings.rules, baseline.steps if baseline else {}
    measured = {case.id: evaluator.measure(case, rules, earlier.get(case.id)) for case in cases}
    return results_of(evaluator.suite, measured, definitions_of(rules), baseline)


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
        models_by_router=_models_by_router(settings.router, measured.values()),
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


def _models_by_router(router: str, measured: Iterable[Measured]) -> dict[str, tuple[str, ...]]:
    answered: set[tuple[str, str]] = set()
    for each in measured:
        answered.update(each.inner_models)
        if each.outcome.model and not each.inner_models:
            answered.add((router, each.outcome.model))
    models: dict[str, tuple[str, ...]] = {}
    for name, model in sorted(answered):
        models[name] = (*models.get(name, ()), model)
    return models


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
