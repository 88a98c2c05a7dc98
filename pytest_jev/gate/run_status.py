"""A run's routing verdict. The exit status and every report take it from here."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pytest_jev.base.text import counted, listed
from pytest_jev.gate.regression_rules import CASE_FATES
from pytest_jev.gate.retry_rules import MOST_BROKEN_CASES
from pytest_jev.grading.outcomes import (
    REGRESSION_GATE,
    GateResult,
    Results,
    failed_cases,
    is_missed_must,
)


@dataclass(frozen=True)
class Status:
    verdict: Literal["pass", "fail", "partial"]
    # A few words, for a title.
    summary: str
    # Each cause of a failure.
    reasons: tuple[str, ...] = ()
    # Those of them that would remain if every step were measured.
    findings: tuple[str, ...] = ()


def status_of(results: Results) -> Status:
    if results.stopped is not None:
        stop = (f"The run stopped: {results.stopped}",)
        return Status("fail", "the run stopped", reasons=stop, findings=stop)
    if results.routers:
        return _status_of_all(results)
    gates = counted(len(results.gates), "gate")
    failed = [gate for gate in results.gates if gate.verdict == "fail"]
    missed = [step.id for step in results.steps if is_missed_must(step)]
    unmeasured = [step.id for step in results.steps if step.error is not None]
    summaries, reasons = list(cases_in_words(results)), [f"{gate.name}: {gate.reason}" for gate in failed]
    findings = [f"{gate.name}: {gate.reason}" for gate in failed if not gate.lacks_steps]
    if summaries and not results.regression:
        reasons, findings = [*summaries, *reasons], [*summaries, *findings]
    beyond_cases = [gate for gate in failed if not repeats_case_verdicts(gate, results)]
    if beyond_cases:
        summaries.append(f"{len(beyond_cases)} of {gates} failed")
    for ids, noun, fate in ((missed, "must step", "missed"), (unmeasured, "step", "not measured")):
        if ids:
            summaries.append(f"{counted(len(ids), noun)} {fate}")
            reasons.append(f"{summaries[-1]}: {listed(ids, 3)}")
            if ids is missed:
                findings.append(reasons[-1])
    if len(unmeasured) == len(results.steps):
        return Status("fail" if reasons else "partial", "not measured", tuple(reasons), tuple(findings))
    if reasons:
        return Status("fail", ", ".join(summaries), tuple(reasons), tuple(findings))
    if not results.complete:
        return Status("partial", "partial results")
    skipped = sum(gate.verdict == "skip" for gate in results.gates)
    if skipped:
        return Status("pass", f"{skipped} of {gates} skipped")
    return Status("pass", f"{gates} passed" if results.gates else "no gates")


def _status_of_all(results: Results) -> Status:
    """The run passes only if every router does."""
    statuses = {name: status_of(each) for name, each in results.routers.items()}
    failed = [name for name, status in statuses.items() if status.verdict == "fail"]
    others = [gate for gate in results.gates if gate.router not in statuses and gate.verdict == "fail"]
    if failed or others:
        summaries = [f"{listed(failed)} failed"] * bool(failed) + [
            f"{gate.router} was not run" if gate.router else gate.reason for gate in others
        ]
        own = [f"{gate.name}: {gate.reason}" for gate in others]
        reasons = [f"{name}: {reason}" for name in failed for reason in statuses[name].reasons]
        findings = [f"{name}: {finding}" for name in failed for finding in statuses[name].findings]
        return Status("fail", ", ".join(summaries), (*reasons, *own), (*findings, *own))
    if not results.complete:
        return Status("partial", "partial results")
    return Status("pass", f"{counted(len(statuses), 'router')} passed" if results.gates else "no gates")


def repeats_case_verdicts(gate: GateResult, results: Results) -> bool:
    """Whether this is the regression gate, and it fails only for cases whose own tests fail."""
    regression = results.regression
    if gate.name != REGRESSION_GATE or not regression or not regression.breaches:
        return False
    return all(breach.rule == "cases" for breach in regression.breaches)


def cases_in_words(results: Results) -> Iterator[str]:
    kinds = Counter(step.verdict.kind for step in failed_cases(results) if step.verdict)
    return (f"{counted(kinds[kind], 'case')} {fate}" for kind, fate in CASE_FATES.items() if kinds[kind])


def awaits_retries(results: Results) -> bool:
    """Whether a recording would ask for answers that the verdict needs."""
    kinds = Counter(step.verdict.kind for step in failed_cases(results) if step.verdict)
    if kinds["not retried"] and kinds["broken"] < MOST_BROKEN_CASES:
        return True
    return bool(results.regression and results.regression.unconfirmed)


def only_lacks_answers(results: Results) -> bool:
    """Whether a router that fails does so only for answers that are missing, and not for wrong ones."""
    if any(map(is_missed_must, results.steps)) or any(
        step.verdict and step.verdict.kind != "not retried" for step in failed_cases(results)
    ):
        return False
    if results.regression and any(
        each.rule not in ("cases", "unconfirmed") for each in results.regression.breaches
    ):
        return False
    failed = [gate for gate in results.gates if gate.verdict == "fail" and not gate.lacks_steps]
    return all(gate.name == REGRESSION_GATE and results.regression for gate in failed)
