"""What to do about a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_jev.gate.baseline import NO_BASELINE
from pytest_jev.gate.run_status import awaits_retries
from pytest_jev.grading.outcomes import (
    REGRESSION_GATE,
    GateResult,
    Results,
    failed_cases,
    is_missed_must,
    results_by_router,
)
from pytest_jev.reports.headlines import has_lost, is_trial


@dataclass(frozen=True)
class NextStep:
    words: str
    command: str | None = None
    # A way out that is seldom the right one, and so gets no emphasis.
    is_aside: bool = False


def next_steps(results: Results) -> list[NextStep]:
    origin, parts = results.origin, list(results_by_router(results).values())
    steps = [step for each in parts for step in each.steps]
    # Without an origin the project is unknown, and `check` works in every one.
    record_command = origin.record_command if origin else "jev-routing check --record"
    accept_command = (origin and origin.accept_command) or "jev-routing check --accept"
    if results.stopped is not None:
        return [NextStep("Fix that, then run the tests again.", record_command if origin else None)]
    if is_trial(results):
        words = "This is a trial, which changed nothing. Below, today's catalog is called the baseline."
        return [NextStep(words, is_aside=True)]
    if any(step.needs_recording for step in steps):
        words = "The tests replay recorded answers, and fail until these are recorded. Run this, and commit:"
        return [NextStep(words, record_command)]
    if any(step.error for step in steps):
        return [NextStep("Fix what keeps those steps from being measured, then run the tests again.")]
    if any(map(awaits_retries, parts)):
        return [NextStep("The tests fail until retries tell a break from chance. Run this:", record_command)]
    if not results.complete:
        return [NextStep("For a verdict on the whole suite, run all of it.")]
    return list(_remedies(parts, accept_command))


def _remedies(parts: Sequence[Results], accept_command: str) -> Iterator[NextStep]:
    # An accepting run is not held to the baseline.
    gated = [each for each in parts if not each.is_accepting]
    compared = [each.regression for each in gated if each.regression]
    has_failed_cases = any(map(failed_cases, parts))
    has_missed_must = any(is_missed_must(step) for each in parts for step in each.steps)
    has_missed_threshold = any(g.verdict == "fail" and g.metric for each in parts for g in each.gates)
    if has_failed_cases or has_missed_must or any(map(has_lost, gated)):
        is_edited = any(regression.differences for regression in compared)
        yield NextStep(
            "Fix or undo the edit that is shown below, and record again."
            if is_edited
            else "Read the wrong answers below, and fix a description or the case."
        )
    elif has_missed_threshold:
        yield NextStep("Read the misses below, and fix a description or a wrong label.")
    if any(regression.lost for regression in compared):
        yield NextStep('Restore the steps that are no longer measured. "Changed steps" lists them.')
    uncompared = [
        g.reason for each in gated if not each.regression for g in each.gates if _is_failed_comparison(g)
    ]
    if not all(reason.startswith(NO_BASELINE) for reason in uncompared):
        # Accepting over a baseline that cannot be read would compare nothing.
        return
    if not (uncompared or has_failed_cases or any(regression.failures for regression in compared)):
        return
    words = f"If the change is meant, make it the new baseline with `{accept_command}`."
    if uncompared:
        words = f"To judge later runs against this one, make it the baseline with `{accept_command}`."
    if has_missed_threshold or has_missed_must:
        obstacle = "a threshold" if has_missed_threshold else "a step that must always be right"
        words = f"Accepting this run as the baseline would not make it pass: {obstacle} would still fail."
    yield NextStep(words, is_aside=not uncompared)


def _is_failed_comparison(gate: GateResult) -> bool:
    return gate.name == REGRESSION_GATE and gate.verdict == "fail"
