"""A report's first lines: the verdict, why the run has it, and what it must be read with."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pytest_jev.gate.baseline import NO_BASELINE
from pytest_jev.gate.regression_rules import CASE_FATES
from pytest_jev.gate.run_status import only_lacks_answers, repeats_case_verdicts, status_of
from pytest_jev.grading.outcomes import (
    PYTHON_TESTS_GATE,
    REGRESSION_GATE,
    GateResult,
    Regression,
    Results,
    failed_cases,
    is_missed_must,
    results_by_router,
)
from pytest_jev.reports.blocks import Tone
from pytest_jev.reports.plain_names import explain_gate, gate_title
from pytest_jev.runner.step_outcomes import STALE_PREFIX
from pytest_jev.wording.cautions import cautions
from pytest_jev.wording.phrases import counted, listed
from pytest_jev.wording.regression_lines import loss_line

_MOST_LINES = 3


@dataclass(frozen=True)
class Verdict:
    word: str
    summary: str
    tone: Tone

    @property
    def text(self) -> str:
        return f"{self.word}: {self.summary}"


def state_verdict(results: Results) -> Verdict:
    """Word the verdict of a whole run, or of one router. It is "Passed" only where pytest passed."""
    if results.stopped is not None:
        return Verdict("No verdict", "the run stopped before it could be judged", "bad")
    parts = list(results_by_router(results).values())
    failing = [each for each in parts if status_of(each).verdict == "fail"]
    others = _other_failures(results)
    if not others and status_of(results).verdict != "fail":
        return _state_pass(results, parts)
    if failing and not others and all(map(_is_unmeasured, failing)):
        return Verdict("Not measured", _describe_missing_answers(failing), "open")
    summary = "; ".join(dict.fromkeys(_summarize_failure(failing)))
    return Verdict("Failed", summary or "for a reason other than the cases", "bad")


def _state_pass(results: Results, parts: list[Results]) -> Verdict:
    if status_of(results).verdict == "partial":
        return Verdict("Not judged", "only a part of the suite ran", "open")
    if parts[0].is_accepting:
        return Verdict("Passed", "this run is the new baseline", "good")
    skipped = sum(gate.verdict == "skip" for gate in results.gates)
    if skipped:
        return Verdict("Passed", f"but {counted(skipped, 'check')} did not run", "open")
    if all(each.regression for each in parts):
        against = "against today's catalog" if is_trial(results) else "since the baseline"
        return Verdict("Passed", f"no regression {against}", "good")
    if results.gates:
        return Verdict("Passed", "every threshold is met", "good")
    return Verdict("Passed", "but there is no baseline or threshold to fail", "open")


def _is_unmeasured(results: Results) -> bool:
    has_no_answer = bool(results.steps) and all(step.error for step in results.steps)
    return has_no_answer or only_lacks_answers(results)


def _describe_missing_answers(parts: list[Results]) -> str:
    steps = {step.id for each in parts for step in each.steps}
    lacking = [step for each in parts for step in each.steps if step.error]
    if not lacking:
        return "some answers changed, and have not been retried"
    what = "an up-to-date recording" if all(step.needs_recording for step in lacking) else "an answer"
    count = len({step.id for step in lacking})
    return f"{count:,} of {counted(len(steps), 'step')} {'lacks' if count == 1 else 'lack'} {what}"


def _summarize_failure(parts: list[Results]) -> Iterator[str]:
    """Say in a few words why these routers failed. A step counts once, however many of them missed it."""
    lacks_baseline = all(any(g.reason.startswith(NO_BASELINE) for g in _failed_gates(p)) for p in parts)
    if parts and lacks_baseline:
        yield NO_BASELINE
    for kind, fate in CASE_FATES.items():
        ids = {s.id for each in parts for s in failed_cases(each) if s.verdict and s.verdict.kind == kind}
        if ids:
            yield f"{counted(len(ids), 'case')} {'missed' if lacks_baseline and kind == 'new' else fate}"
    missed = {step.id for each in parts for step in each.steps if is_missed_must(step)}
    if missed:
        yield f"{counted(len(missed), 'step')} missed that must always be right"
    for each in parts:
        yield from _summarize_gates(each)
    unmeasured = {step.id for each in parts for step in each.steps if step.error is not None}
    if unmeasured:
        yield f"{counted(len(unmeasured), 'step')} not measured"


def _summarize_gates(results: Results) -> Iterator[str]:
    for gate in _failed_gates(results):
        if gate.name != REGRESSION_GATE:
            yield "a threshold was missed" if gate.metric else f"the check of {gate.name} failed"
        elif gate.reason.startswith(NO_BASELINE):
            yield NO_BASELINE
        elif results.regression is None:
            yield "the run could not be compared with a baseline"
        elif has_lost(results):
            yield "the answers got worse"
        else:
            yield "the comparison with the baseline failed"


def said_once(results: Results, describe: Callable[[Results], Iterable[str]]) -> list[str]:
    """Give each line once. One that is not true of every router names those of which it is."""
    names: dict[str, list[str]] = {}
    parts = results_by_router(results)
    for name, each in parts.items():
        for line in dict.fromkeys(describe(each)):
            names.setdefault(line, []).append(name)
    return [line if len(some) == len(parts) else f"{listed(some)}: {line}" for line, some in names.items()]


def _failed_gates(results: Results) -> list[GateResult]:
    """List a router's failed gates, without those that only repeat its cases or its missing answers."""
    return [
        gate
        for gate in results.gates
        if gate.verdict == "fail"
        and gate.router is None
        and gate.name != PYTHON_TESTS_GATE
        and not gate.lacks_steps
        and not repeats_case_verdicts(gate, results)
    ]


def _other_failures(results: Results) -> list[str]:
    """List what failed the run, and is no measured router's doing."""
    measured = results_by_router(results)
    gates = [
        gate.reason
        for gate in results.gates
        if gate.verdict == "fail" and (gate.name == PYTHON_TESTS_GATE or gate.router not in (None, *measured))
    ]
    return [*gates, *(results.origin.other_failures if results.origin else ())]


def is_trial(results: Results) -> bool:
    """Whether `try` made these results, so that no command of the suite's would act on them."""
    return results.stopped is None and results.origin is not None and results.origin.record_command is None


def has_lost(results: Results) -> bool:
    """Whether a router failed with logged steps that broke, even if only a threshold noticed."""
    regression = results.regression
    if regression is None or regression.unconfirmed or not _failed_gates(results):
        return False
    written = {step.id for step in results.steps if step.written}
    if all(flip.id in written for flip in (*regression.broken, *regression.risky)):
        return False
    return len(regression.broken) > len(regression.fixed) or bool(regression.failures)


def explain_verdict(results: Results) -> list[str]:
    """Give the reasons that the list of broken cases does not."""
    if results.stopped is not None:
        return [results.stopped]
    reasons = [*said_once(results, _explain_router), *_other_failures(results)]
    return reasons if status_of(results).verdict == "fail" else [*reasons, *said_once(results, _explain_pass)]


def _explain_router(results: Results) -> Iterator[str]:
    errors = Counter(step.error for step in results.steps if step.error is not None)
    for why, steps in errors.most_common(_MOST_LINES):
        changes = why.removeprefix(STALE_PREFIX)
        lead = "not measured" if changes == why else "recorded before this change"
        yield f"{counted(steps, 'step')} {lead}: {changes}"
    regression = results.regression
    if regression and has_lost(results):
        yield from _describe_losses(regression)
    for gate in _failed_gates(results):
        if gate.name == REGRESSION_GATE and regression:
            # A loss is judged without the written cases, so its size is not the one in the table.
            scope = "leaving out the written cases, " * any(step.written for step in results.steps)
            for breach in regression.breaches:
                if breach.rule != "cases":
                    yield scope + breach.words if breach.rule == "loss" else breach.words
        else:
            yield f"{gate_title(gate)}: {explain_gate(gate)}"


def _explain_pass(results: Results) -> Iterator[str]:
    """Say how large a loss a sample's comparison rules out, or why no comparison was made."""
    for gate in results.gates:
        is_of_a_sample = gate.verdict == "pass" and not all(step.written for step in results.steps)
        if gate.name == REGRESSION_GATE and (is_of_a_sample or gate.verdict == "skip"):
            yield f"{gate_title(gate)}: {gate.reason}"


def _describe_losses(regression: Regression) -> Iterator[str]:
    losers = [tool for tool in regression.tools if tool.lost > tool.gained]
    return (loss_line(tool, regression) for tool in losers[:_MOST_LINES])


def list_warnings(results: Results) -> list[str]:
    return said_once(results, _router_warnings)


def _router_warnings(results: Results) -> Iterator[str]:
    yield from (f"{gate.name}: {gate.warning}" for gate in results.gates if gate.warning and gate.metric)
    if results.regression:
        if results.is_accepting:
            yield from (f"Accepting lets this through: {each}" for each in results.regression.failures)
        yield from results.regression.warnings
    yield from (each.text for each in cautions(results))


def shortfall(results: Results) -> str | None:
    """Say why these results do not stand for the whole suite, if they do not."""
    if results.stopped is not None:
        return status_of(results).reasons[0]
    gaps = said_once(results, lambda each: filter(None, [_router_shortfall(each)]))
    return " ".join(gaps) or (None if results.complete else "Partial results: not every model ran.")


def _router_shortfall(results: Results) -> str | None:
    unmeasured = sum(step.error is not None for step in results.steps)
    if unmeasured == len(results.steps):
        return "Not measured: no step has an answer, so there are no figures."
    if unmeasured:
        return (
            f"Partial results: {unmeasured:,} of {len(results.steps):,} steps were not measured, "
            "and the figures leave them out."
        )
    if not results.complete:
        return f"Partial results: only {counted(len(results.steps), 'step')} of the suite ran."
    return None
