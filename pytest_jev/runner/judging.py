"""From a suite's outcomes to its results: metrics, gates, the regression gate, and all routers as one."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_jev.base.decision import State, split_host_version
from pytest_jev.base.findings import finding
from pytest_jev.base.json_values import tokens_in
from pytest_jev.base.text import counted
from pytest_jev.base.tools import Tool, function_definition
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.comparison import Measured
from pytest_jev.gate.pairing import collect_regraded
from pytest_jev.gate.regression import gate_of, regression_between, with_findings
from pytest_jev.gate.thresholds import incomplete, judge
from pytest_jev.gate.untested_edits import (
    group_instructions,
    profile_agent,
    untested_instructions,
    untested_settings,
    with_logged_instructions,
)
from pytest_jev.grading.equivalence import definitions_of
from pytest_jev.grading.metrics import metrics_of
from pytest_jev.grading.outcomes import (
    REGRESSION_GATE,
    SERVER_INSTRUCTIONS,
    AgentRecord,
    CatalogRecord,
    Flip,
    GateResult,
    Regression,
    Results,
    ToolRecord,
    mixed_versions,
)
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.request_edits import add_request_edits, find_request_edits
from pytest_jev.settings.commands import Commands
from pytest_jev.settings.load import Settings
from pytest_jev.settings.targets import BaselinePlaces, Lineup, Target, baseline_places
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.named_catalogs import Offer
from pytest_jev.suite.steps import Case


def measure_suite(evaluator: Evaluator, cases: Sequence[Case], baseline: Baseline | None = None) -> Results:
    """Replays and judges these steps under the settings' rules."""
    evaluator.check_setup()
    rules = evaluator.suite.settings.rules
    measured = {case.id: evaluator.measure(case, rules, baseline) for case in cases}
    results = results_of(evaluator, measured, definitions_of(rules), baseline)
    if evaluator.own_router:
        return replace(results, reads=None, stand_in=False)
    return results


def results_of(
    evaluator: Evaluator,
    measured: Mapping[str, Measured],
    rules: dict[str, str],
    baseline: Baseline | None,
    *,
    accepting: bool = False,
    needs_every_gate: bool = False,
) -> Results:
    """`measured` holds the steps that ran. Without `baseline` there is no regression gate.

    A run that is being accepted is compared with the baseline, but not gated on it. With
    `needs_every_gate`, a gate that lacks some of its steps fails in place of being skipped.
    """
    suite, target = evaluator.suite, evaluator.target
    results = replace(unjudged_results(suite, target, measured, rules), is_accepting=accepting)
    if baseline and baseline.results and results.complete:
        regression = regression_of(evaluator, baseline, results, measured, accepting=accepting)
        results = replace(results, regression=regression)
    gates = [judge(gate, suite.routed, results) for gate in target.gates]
    if baseline and not accepting and target.is_gated:
        gates.append(_regression_gate(baseline, results, len(suite.routed)))
    mixed = mixed_versions(results)
    if mixed:
        reason = (
            f"the answers come from mixed model versions ({', '.join(mixed)}); "
            f"run: {target.record_command('all')}"
        )
        gates.append(GateResult(name="models", verdict="fail", reason=reason))
    if needs_every_gate:
        gates = list(map(never_skipped, gates))
    if baseline and not target.is_gated:
        gates.append(GateResult(name=REGRESSION_GATE, verdict="skip", reason=baseline.problem))
    return replace(results, gates=tuple(gates))


def unjudged_results(
    suite: Suite, target: Target, measured: Mapping[str, Measured], rules: dict[str, str]
) -> Results:
    settings = suite.settings
    cases = [case for case in suite.routed if case.id in measured]
    steps = tuple(measured[case.id].outcome for case in cases)
    offers = {case.catalog_key: (case.catalog, target.of_agent(case.agent)) for case in cases}
    results = Results(
        router=target.router,
        state=target.state,
        menu=settings.menu,
        deadline_ms=target.deadline_ms,
        models=tuple(sorted({step.model for step in steps if step.model})),
        models_by_router=_models_by_router(target, measured.values()),
        reads=_reads_of(target),
        stand_in=_is_stand_in(settings, target.router)
        and (not cases or any(target.of_agent(case.agent).router == target.router for case in cases)),
        is_deterministic=not any(each.calls_a_model for each in target.routers),
        complete=bool(cases) and incomplete(len(suite.routed), steps) is None,
        rules=rules,
        skipped={case.id: case.skip for case in suite.cases.values() if case.skip is not None},
        catalogs={
            key: _record_of(suite.neighbours.offer(catalog, own), profile_agent(suite, key, own))
            for key, (catalog, own) in offers.items()
        },
        agents=_agent_records(suite, target),
        steps=steps,
    )
    return replace(results, metrics=metrics_of(results))


def _reads_of(target: Target) -> tuple[str, ...]:
    reads = {field for table in target.tables for field in table.reads}
    if any(table.sends_server_instructions() for table in target.tables):
        reads.add(SERVER_INSTRUCTIONS)
    return tuple(sorted(reads))


def _agent_records(suite: Suite, target: Target) -> dict[str, AgentRecord]:
    texts: dict[str, dict[str, str]] = {name: {} for name in suite.settings.agents}
    for file in suite.logged_contexts:
        for case in suite.files.get(file, ())[:1]:
            texts.setdefault(case.agent_name, {})[file] = suite.context(file)
    records = {}
    for name, by_file in texts.items():
        records[name] = AgentRecord(instructions=group_instructions(by_file))
        if name in target.agents_routers:
            own = target.of_agent(name)
            records[name] = replace(
                records[name],
                router=own.router,
                deadline_ms=own.deadline_ms,
                reads=_reads_of(own),
                stand_in=_is_stand_in(suite.settings, own.router),
            )
    return records


def regression_of(
    evaluator: Evaluator,
    baseline: Baseline,
    after: Results,
    measured: Mapping[str, Measured],
    *,
    accepting: bool = False,
) -> Regression:
    """An accepted run is described by its first answers, if it lacks some that would confirm them."""

    def with_requests(flips: Sequence[Flip]) -> tuple[Flip, ...]:
        return tuple(replace(flip, request=_request_of(suite.cases[flip.id])) for flip in flips)

    assert baseline.results
    suite, settings = evaluator.suite, evaluator.suite.settings
    edits = find_request_edits(evaluator, baseline)
    untested, findings = untested_instructions(suite, evaluator.target, baseline.results, evaluator.state)
    untested += untested_settings(suite, evaluator.target, baseline.results, edits)
    found = regression_between(
        with_logged_instructions(baseline.results, after, suite),
        with_logged_instructions(after, baseline.results, suite),
        collect_regraded(measured, settings.renames),
        risky=settings.risky,
        max_loss=settings.max_loss,
        gates=evaluator.target.gates,
        routers=baseline.routers,
        record_command=evaluator.target.record_command(),
        untested=untested,
    )
    if accepting and found.unconfirmed:
        first = {
            key: replace(each, retried=None, at_baseline_deadline=None) for key, each in measured.items()
        }
        return regression_of(evaluator, baseline, after, first)
    differences = add_request_edits(found.differences, edits)
    found = replace(
        found,
        differences=differences,
        changes=tuple(map(str, differences)),
        broken=with_requests(found.broken),
        fixed=with_requests(found.fixed),
        risky=with_requests(found.risky),
    )
    if found.broken and not found.unconfirmed:
        obstacles = Counter(
            each.obstacle for each in measured.values() if each.obstacle and not each.outcome.repeats
        )
        findings += [
            finding("flips-not-retried", flips=counted(n, "flip"), why=why) for why, n in obstacles.items()
        ]
    return with_findings(found, findings)


def _request_of(case: Case) -> str:
    if case.step.state is not None:
        return State(case.step.state).request
    if case.run.independent:
        return case.step.user or ""
    said = (case.run.steps[index].user for index in range(case.index, -1, -1))
    return next(filter(None, said), "")


def _regression_gate(baseline: Baseline, results: Results, wanted: int) -> GateResult:
    if results.regression:
        return gate_of(results.regression)
    if baseline.results is None:
        return GateResult(name=REGRESSION_GATE, verdict="fail", reason=baseline.problem)
    nothing = f"none of the baseline's {len(baseline.steps):,} steps is measured; restore the cases"
    verdict, reason = incomplete(wanted, results.steps) or ("fail", nothing)
    return GateResult(
        name=REGRESSION_GATE,
        verdict=verdict,
        reason=reason,
        lacks_steps=any(step.error for step in results.steps),
    )


def never_skipped(gate: GateResult) -> GateResult:
    if gate.verdict != "skip":
        return gate
    return replace(gate, verdict="fail", reason=f"{gate.reason}; in CI that fails without --routing-partial")


def _is_stand_in(settings: Settings, router: str) -> bool:
    """A router that calls others is one when those that make its pick are."""
    table = settings.routers[router]
    pickers = list(table.inner_routers())
    shortlist = table.shortlist_router()
    if shortlist in pickers:
        pickers.remove(shortlist)
    if not pickers:
        return table.is_stand_in
    return all(_is_stand_in(settings, name) for name in pickers)


def _models_by_router(target: Target, measured: Iterable[Measured]) -> dict[str, tuple[str, ...]]:
    answered: set[tuple[str, str]] = set()
    for each in measured:
        answered.update(each.inner_models)
        if each.outcome.model and not each.inner_models:
            # A host updates itself every few days, and that must not force a new recording.
            model, _ = split_host_version(each.outcome.model)
            answered.add((target.of_agent(each.outcome.agent).router, model))
    models: dict[str, tuple[str, ...]] = {}
    for name, model in sorted(answered):
        models[name] = (*models.get(name, ()), model)
    return models


def _record_of(offer: Offer, agent_profile: dict[str, str]) -> CatalogRecord:
    catalog = offer.catalog
    tools = tuple(_tool_record(tool, offer.neighbours.get(tool.name)) for tool in catalog)
    return CatalogRecord(
        source=catalog.source,
        tools=tools,
        instructions=dict(catalog.instructions),
        agent_profile=agent_profile,
    )


def _tool_record(tool: Tool, neighbour: str | None) -> ToolRecord:
    definition = function_definition(tool)
    text = json.dumps(definition, ensure_ascii=False, separators=(",", ":"), default=str)
    # Through JSON, since keys of several types cannot be sorted.
    schema = json.loads(text)["function"]["parameters"]
    parameters = json.dumps(schema, sort_keys=True)
    return ToolRecord(
        name=tool.name,
        description=tool.description,
        examples=tool.examples,
        tokens=tokens_in(text),
        parameters=hashlib.sha256(parameters.encode()).hexdigest()[:12],
        priority=tool.priority,
        neighbour=neighbour,
        schema=None if tool.parameters is None else schema,
        kind=tool.kind,
        server=tool.server,
    )


@dataclass(frozen=True)
class RouterRun:
    evaluator: Evaluator
    # The steps that ran, by id.
    measured: Mapping[str, Measured]
    results: Results
    baseline: Baseline | None = None


def has_gates(settings: Settings) -> bool:
    return bool(settings.gates or settings.require_baseline or baseline_places(settings).paths)


def drop_old_baselines(lineup: Lineup, before: BaselinePlaces) -> list[Path]:
    """After an accept, which has written each router's in its own place."""
    kept = {target.baseline_path for target in lineup.targets}
    old = [path for path in (*before.paths.values(), *before.departed) if path not in kept]
    for path in old:
        path.unlink(missing_ok=True)
    return old


def merge_router_results(
    lineup: Lineup, parts: Mapping[str, Results], *, accepting: bool = False, needs_every_gate: bool = False
) -> Results:
    """The run's results, from each router's own. A single router's stand as the run's."""
    gates = []
    if lineup.is_gated and not accepting:
        for path, name in baseline_places(lineup.settings).departed.items():
            reason = (
                f"{name} has a baseline, {os.path.relpath(path)}, and no router has taken its place in the "
                f"settings; put it back or, if this is meant: {Commands(lineup.settings).accept}"
            )
            gates.append(GateResult(name=f"routers[{name}]", verdict="fail", reason=reason, router=name))
    for name in lineup.left_out:
        reason = f"{name} was not selected, and a partial run never passes"
        skipped = GateResult(name=f"routers[{name}]", verdict="skip", reason=reason, router=name)
        gates.append(never_skipped(skipped) if needs_every_gate else skipped)
    first = next(iter(parts.values()))
    if not lineup.is_list:
        return replace(first, gates=(*first.gates, *gates))
    own = [
        replace(gate, name=f"{gate.name}[{name}]", router=name)
        for name, part in parts.items()
        for gate in part.gates
    ]
    return Results(
        router=lineup.name,
        state=first.state,
        menu=first.menu,
        models=tuple(sorted({model for part in parts.values() for model in part.models})),
        complete=not lineup.left_out and all(part.complete for part in parts.values()),
        rules=first.rules,
        gates=(*own, *gates),
        skipped=first.skipped,
        routers=dict(parts),
    )
