"""A run's routing verdict. The exit status and every report take it from here."""

from dataclasses import dataclass
from typing import Literal

from pytest_jev.model.results import Results
from pytest_jev.model.words import counted, listed


@dataclass(frozen=True)
class Status:
    verdict: Literal["pass", "fail", "partial"]
    # A few words, for a title.
    summary: str
    # Each cause of a failure.
    reasons: tuple[str, ...] = ()


def status_of(results: Results) -> Status:
    if results.stopped is not None:
        return Status("fail", "the run stopped", (f"The run stopped: {results.stopped}",))
    gates = counted(len(results.gates), "gate")
    failed = [gate for gate in results.gates if gate.verdict == "fail"]
    missed = [step.id for step in results.steps if step.must and False in (step.hit, step.chain_hit)]
    unmeasured = [step.id for step in results.steps if step.error is not None]
    summaries, reasons = [], [f"{gate.name}: {gate.reason}" for gate in failed]
    if failed:
        summaries.append(f"{len(failed)} of {gates} failed")
    for ids, noun, fate in ((missed, "must step", "missed"), (unmeasured, "step", "not measured")):
        if ids:
            summaries.append(f"{counted(len(ids), noun)} {fate}")
            reasons.append(f"{summaries[-1]}: {listed(ids, 3)}")
    if len(unmeasured) == len(results.steps):
        return Status("fail" if reasons else "partial", "not measured", tuple(reasons))
    if reasons:
        return Status("fail", ", ".join(summaries), tuple(reasons))
    if not results.complete:
        return Status("partial", "partial results")
    skipped = sum(gate.verdict == "skip" for gate in results.gates)
    if skipped:
        return Status("pass", f"{skipped} of {gates} skipped")
    return Status("pass", f"{gates} passed" if results.gates else "no gates")
