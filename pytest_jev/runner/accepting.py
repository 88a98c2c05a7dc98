"""Accepting a run: it becomes the baseline, and the anchor moves only where it must."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pytest_jev.base.errors import InputError
from pytest_jev.base.text import write_text
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.comparison import Measured
from pytest_jev.gate.misses import lateness
from pytest_jev.gate.pairing import collect_regraded
from pytest_jev.gate.regrading import is_same_answer, under_new_names
from pytest_jev.gate.regression import reanchored
from pytest_jev.gate.results_file import dump_baseline
from pytest_jev.grading.answer import Answer, fields_of
from pytest_jev.grading.metrics import metrics_of
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    AnchoredAnswer,
    Outcome,
    Results,
    headline_steps,
    mixed_versions,
)
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.settings.commands import Commands
from pytest_jev.settings.targets import Target
from pytest_jev.suite.steps import is_written


def accept(
    evaluator: Evaluator, measured: Mapping[str, Measured], results: Results, baseline: Baseline | None
) -> None:
    """Writes `results` over `baseline`. Raises RoutingError for results that cannot serve as one."""
    target = evaluator.target
    require_acceptable(results, baseline, Commands(evaluator.suite.settings))
    if baseline is None or baseline.results is None:
        baseline, anchor = Baseline(None), []
    else:
        moved = reanchored(
            baseline.results,
            results,
            collect_regraded(measured, target.settings.renames),
            routers=baseline.routers,
        )
        anchor = list(_kept_anchor(evaluator, measured, baseline, moved))
    same_catalogs = baseline.results is not None and baseline.results.catalogs == results.catalogs
    steps = [
        _stored(
            replace(step, written=is_written(evaluator.suite.cases[step.id].run)),
            baseline.steps.get(step.id),
            target.of_agent(step.agent),
            same_catalogs,
        )
        for step in results.steps
    ]
    accepted = replace(
        results, steps=tuple(steps), gates=(), regression=None, origin=None, is_accepting=False
    )
    accepted = replace(accepted, metrics=metrics_of(accepted))
    requests = evaluator.requests(evaluator.suite.routed)
    write_text(target.baseline_path, dump_baseline(accepted, anchor, requests))
    for asker in evaluator.askers.values():
        # Both were kept for the old baseline: to compare with it, and to go back to it.
        asker.retry_store.delete()
        asker.store.drop_replaced_answers()
        asker.python_test_store.drop_replaced_answers()


def require_acceptable(results: Results, baseline: Baseline | None, commands: Commands) -> None:
    if baseline and baseline.is_unreadable:
        raise InputError(f"nothing could be compared with the baseline. {baseline.problem}")
    if not results.complete:
        raise InputError("only a run in which every step ran and was measured can be accepted")
    if not headline_steps(results):
        raise InputError(
            "every step is a draft, and against such a baseline any edit would pass; "
            f"review the drafts and remove the tag {DRAFT_TAG}"
        )
    mixed = mixed_versions(results)
    if mixed:
        raise InputError(
            f"the answers come from mixed model versions ({', '.join(mixed)}); "
            f"first run: {commands.record('all')}"
        )
    fallbacks = [step.fallback for step in results.steps if step.fallback]
    if 2 * len(fallbacks) > len(results.steps):
        remedy = f"fix the router, then ask again with: {commands.record('fallbacks')}"
        late = lateness(results.steps, results)
        if late and 2 * fallbacks.count("deadline") > len(fallbacks):
            remedy = late.text
        causes = ", ".join(sorted(set(fallbacks)))
        raise InputError(
            f"{len(fallbacks):,} of {len(results.steps):,} steps fell back ({causes}), "
            f"and against such a baseline any edit would pass; {remedy}"
        )


def _kept_anchor(
    evaluator: Evaluator, measured: Mapping[str, Measured], baseline: Baseline, moved: set[str]
) -> Iterator[AnchoredAnswer]:
    """The anchor's answers that differ from today's. A skipped step keeps its own until it is back."""
    suite, target = evaluator.suite, evaluator.target
    for case in suite.cases.values():
        answer = baseline.anchor_of(case, suite)
        if answer is None or case.id in moved:
            continue
        # Under today's names, since the settings may drop a rename once it is accepted.
        today = measured[case.id].outcome if case.id in measured else None
        answer = under_new_names(answer, case.catalog.names, suite.settings.renames, today)
        if today and is_same_answer(answer, today, target.of_agent(case.agent).deadline_ms):
            continue
        yield AnchoredAnswer(id=case.id, fingerprint=case.fingerprint, **fields_of(answer, Answer))


def _stored(step: Outcome, earlier: Outcome | None, target: Target, same_catalogs: bool) -> Outcome:
    """The step as the baseline holds it. An answer that is accepted again keeps its line."""
    latency_ms, cost_usd = step.latency_ms, step.cost_usd
    if not target.is_recorded and not step.fallback:
        # It is timed anew in every run.
        latency_ms = None
    if earlier and earlier.model == step.model and is_same_answer(earlier, step, target.deadline_ms):
        latency_ms = earlier.latency_ms
        if same_catalogs and earlier.cost_usd is not None:
            cost_usd = earlier.cost_usd
    step = replace(step, request="", last_call="", failure=None, state=None, reviewed=False, verdict=None)
    return replace(step, latency_ms=latency_ms, cost_usd=cost_usd)
