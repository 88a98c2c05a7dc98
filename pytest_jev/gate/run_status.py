"""A run's routing verdict. The exit status and every report take it from here."""

from dataclasses import dataclass
from typing import Literal

from pytest_jev.base.words import counted, listed
from pytest_jev.grading.outcomes import (
    Results,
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
    summaries, reasons = [], [f"{gate.name}: {gate.reason}" for gate in failed]
    findings = [f"{gate.name}: {gate.reason}" for gate in failed if not gate.lacks_steps]
    if failed:
        summaries.append(f"{len(failed)} of {gates} failed")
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
            f"{gate.router} was not run" for gate in others
        ]
        own = [f"{gate.name}: {gate.reason}" for gate in others]
        reasons = [f"{name}: {reason}" for name in failed for reason in statuses[name].reasons]
        findings = [f"{name}: {finding}" for name in failed for finding in statuses[name].findings]
        return Status("fail", ", ".join(summaries), (*reasons, *own), (*findings, *own))
    if not results.complete:
        return Status("partial", "partial results")
    return Status("pass", f"{counted(len(statuses), 'router')} passed" if results.gates else "no gates")
