"""What any report of a run must be read with, whatever its gates say."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_jev.gate.misses import lateness
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    MODEL_LABELLED_TAG,
    Outcome,
    Results,
    ended_at,
    mixed_versions,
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


def cautions(results: Results) -> Iterator[str]:
    steps = [step for step in results.steps if step.error is None]
    late = lateness(steps, results)
    if late and sum(step.fallback == "deadline" for step in steps) >= _LATE_SHARE * len(steps):
        yield late
    yield from _mangled_replies(steps)
    if mixed_versions(results):
        yield "the answers come from mixed model versions; --routing-record=all renews them"
    yield from _on_checks(results, steps)
    drafted = sum(MODEL_LABELLED_TAG in step.tags and DRAFT_TAG not in step.tags for step in steps)
    if drafted:
        yield (
            f"a model drafted {drafted:,} of the {counted(len(steps), 'step')}, and such steps flatter the "
            "descriptions that they came from; add your users' own requests"
        )
    quoted = [step for step in steps if step.quoted]
    if quoted:
        held_out = sum(step.split == "validation" for step in quoted)
        leak = f", and drop the examples that quote {counted(held_out, 'step')} there" if held_out else ""
        yield (
            f"the catalog quotes the request of {counted(len(quoted), 'step')} as an example, which flatters "
            f'the router; gate on the validation half, with split = "validation"{leak}'
        )


def _on_checks(results: Results, steps: Sequence[Outcome]) -> Iterator[str]:
    unchecked = sum(step.unchecked for step in steps)
    if unchecked:
        router = router_of(results, next(step.agent for step in steps if step.unchecked))
        yield f"{counted(unchecked, 'check')} of arguments could not be made, since {router} gives only names"
    unusable = list({tool: None for step in steps for tool in step.unusable_schemas})
    if unusable:
        yield (
            f"the parameters of {listed(unusable, _MOST_NAMED)} are no usable JSON Schema, or have a $ref "
            "that leads outside them, so valid_args leaves those calls out"
        )
    other = [step.id for step in steps if step.has_other_args]
    if other:
        yield (
            f"{counted(len(other), 'must step')} passed with other arguments than its `calls`, which are "
            f"not checked; for that, write expect: [{{tool: ..., args: ...}}]: {listed(other, _MOST_NAMED)}"
        )
    early = [step.id for step in steps if step.must and only_forbids(step) and ended_at(step)]
    if early:
        yield (
            f"{counted(len(early), 'must step')} that only forbids ended at another call, and a forbidden "
            f"one might have come next; to go on, list it under `lookups`: {listed(early, _MOST_NAMED)}"
        )


def _mangled_replies(steps: Sequence[Outcome]) -> Iterator[str]:
    invalid = [step for step in steps if step.flaw or step.fallback == "invalid_answer"]
    if invalid:
        kinds = Counter(FLAWS.get(step.flaw or "", "malformed") for step in invalid)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        named = listed([step.id for step in invalid], _MOST_NAMED)
        yield f"{counted(len(invalid), 'step')} had an invalid answer: {counts}; see {named}"
    cut = [step.id for step in steps if step.prompt_cut]
    if cut:
        yield (
            f"on {counted(len(cut), 'step')}, such as {cut[0]}, the server counted far fewer tokens than it "
            "was sent. Either it cut the prompt to fit its context (raise Ollama's OLLAMA_CONTEXT_LENGTH), "
            "or the model's template has no place for tools. Mend that, and run with --routing-record=all"
        )
