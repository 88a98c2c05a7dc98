"""What a run's figures must be read with: steps that were not measured, and answers that may mislead."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pytest_jev.base.changes import Change
from pytest_jev.base.findings import Finding, finding
from pytest_jev.cassettes.replay import Staleness
from pytest_jev.gate.misses import lateness
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    MODEL_LABELLED_TAG,
    Outcome,
    Results,
    ended_at,
    only_forbids,
    router_of,
)
from pytest_jev.providers.prices import price_in_words
from pytest_jev.wording.phrases import at_most, counted, listed, shortened

# A few late answers are ordinary, and the `fallback` rate has them.
_LATE_SHARE = 0.05
_MOST_NAMED = 3
FLAWS = {
    "malformed": "malformed",
    "cut_off": "cut off",
    "at_cap": "cut off at the cap on output",
    "rejected_call": "with a call that the service could not parse",
    "call_as_text": "with a call written as text",
    "unknown_end": "ended for an unknown reason",
    "empty": "empty though tokens were spent (the server may have dropped a call)",
}


def cautions(results: Results) -> Iterator[Finding]:
    steps = [step for step in results.steps if step.error is None]
    late = lateness(steps, results)
    if late and sum(step.fallback == "deadline" for step in steps) >= _LATE_SHARE * len(steps):
        yield late
    invalid = [step for step in steps if step.flaw or step.fallback == "invalid_answer"]
    if invalid:
        kinds = Counter(FLAWS.get(step.flaw or "", "malformed") for step in invalid)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        named = listed([step.id for step in invalid], _MOST_NAMED)
        yield finding("invalid-answers", steps=counted(len(invalid), "step"), kinds=counts, ids=named)
    yield from _on_checks(results, steps)
    drafted = sum(MODEL_LABELLED_TAG in step.tags and DRAFT_TAG not in step.tags for step in steps)
    if drafted:
        yield finding("drafted-steps", drafted=f"{drafted:,}", steps=counted(len(steps), "step"))
    quoted = [step for step in steps if step.quoted]
    if quoted:
        held_out = sum(step.split == "validation" for step in quoted)
        leak = f", and drop the examples that quote {counted(held_out, 'step')} there" if held_out else ""
        yield finding("quoted-requests", steps=counted(len(quoted), "step"), leak=leak)


def _on_checks(results: Results, steps: Sequence[Outcome]) -> Iterator[Finding]:
    unchecked = sum(step.unchecked for step in steps)
    if unchecked:
        router = router_of(results, next(step.agent for step in steps if step.unchecked))
        yield finding("arguments-unchecked", checks=counted(unchecked, "check"), router=router)
    unusable = list({tool: None for step in steps for tool in step.unusable_schemas})
    if unusable:
        yield finding("schemas-unusable", tools=listed(unusable, _MOST_NAMED))
    early = [
        step.id
        for step in steps
        if step.must and only_forbids(step) and not step.gives_arguments and ended_at(step)
    ]
    if early:
        yield finding(
            "forbid-ended-early", steps=counted(len(early), "must step"), ids=listed(early, _MOST_NAMED)
        )


_LONGEST_CAUSE = 400


def stale_lines(stale: Mapping[str, Staleness], command: str, most: int) -> Iterator[str]:
    """`stale` is by step id."""
    if not stale:
        return
    yield f"{counted(len(stale), 'step')} with a stale or missing recording:"
    yield from _grouped({step_id: _condensed(each.causes) for step_id, each in stale.items()}, most)
    refused = {step_id: [each.refusal] for step_id, each in stale.items() if each.refusal}
    if refused:
        yield f"the service would refuse {counted(len(refused), 'request')}, which will not be sent:"
        yield from _grouped(refused, most)
    costs = [each.cost_usd for each in stale.values() if not each.refusal]
    if costs:
        yield f"to record them (estimated cost {price_in_words(costs)}): {command}"


def error_lines(errors: Mapping[str, str], most: int) -> Iterator[str]:
    if errors:
        yield f"{counted(len(errors), 'step')} that cannot be measured:"
        yield from _grouped({step_id: [error] for step_id, error in errors.items()}, most)


def _grouped(causes: Mapping[str, Sequence[str]], most: int) -> Iterator[str]:
    steps: dict[str, list[str]] = {}
    for step_id, each in causes.items():
        for cause in each:
            steps.setdefault(cause, []).append(step_id)
    lines = [
        f"{shortened(cause, _LONGEST_CAUSE)} ({ids[0] if len(ids) == 1 else counted(len(ids), 'step')})"
        for cause, ids in sorted(steps.items(), key=lambda item: -len(item[1]))
    ]
    return (f"  {line}" for line in at_most(most, lines, "causes"))


def _condensed(causes: Sequence[Change]) -> list[str]:
    """A release of a server may add and remove dozens of tools, which take one line each way."""
    names: dict[str, list[str]] = {}
    rest = []
    for cause in causes:
        if cause.tool and cause.kind in ("added", "removed"):
            names.setdefault(cause.kind, []).append(cause.tool)
        else:
            rest.append(str(cause))
    return [
        f"tool {tools[0]} {how}" if len(tools) == 1 else f"{len(tools)} tools {how}: {listed(tools, 10)}"
        for how, tools in names.items()
    ] + rest
