"""What happened in a run, and what to do about it."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_jev.base.changes import Change
from pytest_jev.gate.run_status import status_of
from pytest_jev.grading.outcomes import REGRESSION_GATE, Regression, Results, is_missed_must
from pytest_jev.reports.headlines import said_once
from pytest_jev.wording.phrases import counted, listed, shortened
from pytest_jev.wording.regression_lines import changes_by_harm, loss_line

_MOST_CAUSES = 3
_LONGEST_CHANGE = 200


@dataclass(frozen=True)
class NextStep:
    words: str
    command: str | None = None
    # A way out that is seldom the right one, and so gets no emphasis.
    is_aside: bool = False


def causes(results: Results) -> list[str]:
    """Why the run has its verdict. What was edited comes before the gates that it failed."""
    if results.routers:
        return _causes_of_all(results)
    status, regression = status_of(results), results.regression
    errors = Counter(step.error for step in results.steps if step.error is not None)
    lines = [
        f"{counted(steps, 'step')} not measured: {why}" for why, steps in errors.most_common(_MOST_CAUSES)
    ]
    if regression and _has_lost(results):
        lines += _loss_in_words(regression, _MOST_CAUSES)
    # Gates that only lack unmeasured steps would repeat the first lines.
    lines += status.findings
    if status.verdict != "fail":
        lines += [f"{gate.name}: {gate.reason}" for gate in results.gates if gate.name == REGRESSION_GATE]
    return lines


def _causes_of_all(results: Results) -> list[str]:
    """Of the routers that failed, or else of all. A line that they share stands once."""
    failed = {name: each for name, each in results.routers.items() if status_of(each).verdict == "fail"}
    lines = {name: _in_brief(each) for name, each in (failed or results.routers).items()}
    absent = [f"{gate.name}: {gate.reason}" for gate in results.gates if gate.router not in results.routers]
    return [*said_once(lines, len(results.routers)), *absent]


def _in_brief(results: Results) -> list[str]:
    """The router's own section has the rest."""
    if not (results.regression and _has_lost(results)):
        return causes(results)
    failed = [gate.name for gate in results.gates if gate.verdict == "fail"]
    failed += [f"the must step {step.id}" for step in results.steps if is_missed_must(step)]
    return [*_loss_in_words(results.regression, 1), f"Failed: {listed(failed, 5)}"]


def _has_lost(results: Results) -> bool:
    """Whether the run failed with steps that broke, even if only a threshold noticed."""
    regression = results.regression
    if regression is None or regression.unconfirmed or status_of(results).verdict != "fail":
        return False
    if len(regression.broken) > len(regression.fixed):
        return True
    return bool(regression.failures and (regression.broken or regression.risky))


def _suspects(regression: Regression) -> list[Change]:
    """The changes to tools that lost or took steps, and those that reach every step. Failing these, all."""
    flips = (*regression.broken, *regression.risky)
    involved = {name for flip in flips for name in (*flip.expected, flip.after) if name}
    changes = changes_by_harm(regression)
    likely = [c for c in changes if c.tool in involved or (c.tool is None and c.kind != "order")]
    return likely or changes


def _loss_in_words(regression: Regression, most_tools: int) -> Iterator[str]:
    suspects = _suspects(regression)[:_MOST_CAUSES]
    rest = len(regression.differences) - len(suspects)
    if suspects:
        named = "; ".join(shortened(str(_without_diff(change)), _LONGEST_CHANGE) for change in suspects)
        yield f"Changed: {named}" + f" (and {counted(rest, 'other change')})" * bool(rest)
    losers = [tool for tool in regression.tools if tool.lost > tool.gained]
    yield from (loss_line(tool, regression) for tool in losers[:most_tools])


def _without_diff(change: Change) -> Change:
    """The section on what changed has the words of these."""
    if change.kind in ("description", "examples", "instructions"):
        return replace(change, detail="")
    return change


def next_steps(results: Results) -> list[NextStep]:
    """With several routers, one list for all of them."""
    origin, parts = results.origin, list(results.routers.values()) or [results]
    steps = [step for each in parts for step in each.steps]
    # A stopped run has no commands of its own, and `check` works in every project.
    run_command = "jev-routing check"
    if origin and origin.accept_command:
        run_command = origin.accept_command.rpartition(" ")[0]
    if results.stopped is not None:
        command = origin.record_command if origin else None
        return [NextStep("Mend that, then run the suite again:", command or run_command)]
    if origin and origin.record_command is None:
        # No command of the suite's own would act on what it shows.
        return [
            NextStep(
                "This is a trial of a candidate, against today's catalog as the baseline.", is_aside=True
            )
        ]
    record_command = origin.record_command if origin else f"{run_command} --record"
    if any(step.needs_recording for step in steps):
        words = "Ask the router for the stale and missing answers, then commit the cassettes:"
        return [NextStep(words, record_command)]
    if any(step.error for step in steps):
        words = "Mend what keeps those steps from being measured, then run the suite again:"
        return [NextStep(words, run_command)]
    if any(each.regression and each.regression.unconfirmed for each in parts):
        return [NextStep("Ask the flipped steps again, to tell a loss from noise:", record_command)]
    if not results.complete:
        return [NextStep("For a verdict, run the whole suite:", run_command)]
    accept_command = (origin and origin.accept_command) or f"{run_command} --accept"
    return [*_remedies(parts), *_on_accepting(parts, accept_command)]


def _remedies(parts: Sequence[Results]) -> Iterator[NextStep]:
    losses = [each.regression for each in parts if each.regression and _has_lost(each)]
    missed = [step.id for each in parts for step in each.steps if is_missed_must(step)]
    if losses:
        yield _to_mend(losses)
    if missed:
        yield NextStep("See why a must step missed:", _explain(missed[0]))
    if any(each.regression and each.regression.lost for each in parts):
        yield NextStep('Restore the steps that are no longer measured. "What changed" lists them.')
    if any(_failed_thresholds(each) and not _has_lost(each) for each in parts):
        yield NextStep(
            "A threshold failed. Read the misses below: mend a description, or a label that is wrong."
        )


def _to_mend(losses: Sequence[Regression]) -> NextStep:
    suspects = [change for each in losses for change in _suspects(each)]
    flips = [flip for each in losses for flip in (*each.risky, *each.broken)]
    command = _explain(max(flips, key=lambda flip: flip.decisive).id)
    if not suspects:
        return NextStep("Nothing that a report records was edited, so look at the router itself:", command)
    tools = list(dict.fromkeys(change.tool or "" for change in suspects))
    what = f"the change to {listed(tools, _MOST_CAUSES)}" if all(tools) else "that change"
    return NextStep(f"Mend or undo {what}. To see how a step that broke is routed now:", command)


def _on_accepting(parts: Sequence[Results], accept_command: str) -> Iterator[NextStep]:
    """Accepting mends only the regression gate, which an accepting run does not have."""
    gated = [each for each in parts if any(gate.name == REGRESSION_GATE for gate in each.gates)]
    if not any(each.regression and each.regression.failures for each in gated):
        return
    still_red = list(dict.fromkeys(name for each in parts for name in _failed_thresholds(each)))
    if any(is_missed_must(step) for each in parts for step in each.steps):
        still_red.append("a must step")
    words = f"Only if the change is meant, make it the baseline with `{accept_command}`."
    if still_red:
        words = f"Accepting would not make this run pass: {listed(still_red, _MOST_CAUSES)} would still fail."
    yield NextStep(words, is_aside=True)


def _failed_thresholds(results: Results) -> list[str]:
    return [gate.name for gate in results.gates if gate.verdict == "fail" and gate.metric]


def _explain(step_id: str) -> str:
    return shlex.join(["jev-routing", "explain", step_id])
