"""Why steps were missed, and what the equivalence rules rescued."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal

from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.run import Expectation
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.grading.answer import calls_of
from pytest_jev.grading.checks import forbidding_entry
from pytest_jev.grading.metrics import rate
from pytest_jev.grading.outcomes import (
    STRICT,
    Figure,
    Outcome,
    Results,
    confidence_of,
    deadline_of,
    only_forbids,
)

Cause = Literal[
    "fallback",
    "forbidden",
    "arguments",
    "other calls",
    "missing input",
    "abstained",
    "rhythm",
    "disagreement",
]

# In the order tried: a miss has the first cause that fits.
CAUSES: dict[Cause, str] = {
    "fallback": "The answer was late, or could not be used.",
    "forbidden": "It called a tool that the step forbids.",
    "arguments": "It called the right tool, with the wrong arguments.",
    "other calls": "Its first call was right, and the rest of the answer was not.",
    "missing input": "It was not sent the request, or the result of the call before.",
    "abstained": "It called no tool, where one was expected.",
    "rhythm": "It picked a tool that the logged agent called up to three steps later.",
    "disagreement": "It called another tool than the expected one.",
}


def cause_of_miss(miss: Outcome) -> Cause:
    if miss.fallback:
        return "fallback"
    if miss.forbidden:
        return "forbidden"
    if miss.args_hit is False:
        return "arguments"
    if miss.rule or only_forbids(miss):
        return "other calls"
    if miss.missing_input:
        return "missing input"
    if miss.choice == NO_TOOL:
        return "abstained"
    if miss.choice in miss.upcoming:
        return "rhythm"
    return "disagreement"


def lateness(steps: Sequence[Outcome], results: Results) -> Finding | None:
    """How many answers were late, and the remedy. None when none was."""
    late = [step for step in steps if step.fallback == "deadline"]
    if not late:
        return None
    latencies = [step.latency_ms for step in late if step.latency_ms is not None]
    taken = f", taking about {median(latencies):,.0f} ms" if latencies else ""
    deadline_ms, *others = {deadline_of(results, step.agent) for step in late}
    limit = "deadline_ms" if deadline_ms is None or others else f"deadline_ms = {deadline_ms:.10g}"
    return finding("late-answers", late=f"{len(late):,}", answers=f"{len(steps):,}", taken=taken, limit=limit)


def most_confident_misses(steps: Iterable[Outcome]) -> list[Outcome]:
    misses = [step for step in steps if step.hit is False]
    return sorted(misses, key=lambda step: (step.fallback is not None, -(confidence_of(step) or 0)))


def cascade(steps: Sequence[Outcome], rules: Iterable[str]) -> list[tuple[str, Figure]]:
    """`top1` under strict names, then with each rule added in turn."""
    with_tool = [step for step in steps if step.expected]
    allowed: set[str] = set()
    stages = []
    for rule in dict.fromkeys([STRICT, *rules, *(step.rule for step in with_tool if step.rule)]):
        allowed.add(rule)
        stages.append((rule, rate((step.group, step.rule in allowed) for step in with_tool)))
    return stages


def labels_of(step: Outcome) -> tuple[str, ...]:
    """The names that a step is counted and filtered under."""
    if step.checks and step.checks.only_forbids:
        return tuple(dict.fromkeys(map(_never, step.checks.forbid)))
    return step.expected or (NO_TOOL,)


def missed_labels(miss: Outcome) -> tuple[str, ...]:
    """Return the labels that a miss went against. A forbidden call after the right one is not that one's."""
    offences = tuple({_never(entry): None for _, entry in _offences(miss)})
    if only_forbids(miss) or (offences and miss.rule):
        return offences or labels_of(miss)
    return (*((miss.choice,) if miss.choice in miss.expected else labels_of(miss)), *offences)


def wrong_call(miss: Outcome) -> str | None:
    """Return the tool to blame for a miss: the pick, unless only a later, forbidden call was wrong."""
    if only_forbids(miss) or miss.rule:
        return next((tool for tool, _ in _offences(miss)), miss.choice)
    return miss.choice


def _offences(miss: Outcome) -> list[tuple[str, Expectation]]:
    """List each forbidden call's tool, with the entry of `forbid` that it matches."""
    if not miss.checks:
        return []
    entries = ((call.tool, forbidding_entry(call, miss.checks)) for call in calls_of(miss))
    return [(tool, entry) for tool, entry in entries if entry]


def _never(entry: Expectation) -> str:
    return f"never {entry.tool}"


def mix_ups(steps: Iterable[Outcome]) -> Counter[tuple[str, str]]:
    """Answered misses by (label, pick). One with several labels counts under each."""
    misses = (step for step in steps if not step.hit and not step.fallback)
    return Counter((label, str(wrong_call(miss))) for miss in misses for label in missed_labels(miss))
