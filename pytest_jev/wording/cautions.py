"""What any report of a run must be read with, whatever its gates say."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_jev.base.findings import Finding, finding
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
from pytest_jev.wording.phrases import counted, listed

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
        yield finding("late-answers", advice=late)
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
