"""Why steps were missed, and what the equivalence rules rescued."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal

from pytest_jev.base.run import Expectation
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.grading.answer import calls_of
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
from pytest_jev.grading.turns import forbidding_entry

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
    "fallback": "The router was late or gave no usable answer.",
    "forbidden": "The router made a call that the step forbids.",
    "arguments": "The router called the right tool, with other arguments.",
    "other calls": "The pick was right, and the rest of the answer was not.",
    "missing input": "The state lacked the request, or the result of the call before.",
    "abstained": "The router chose no tool where one was called.",
    "rhythm": "The agent called the pick within the next three steps.",
    "disagreement": "The router and the label really differ.",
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


def lateness(steps: Sequence[Outcome], results: Results) -> str | None:
    """How many answers were late, and the remedy. None when none was."""
    late = [step for step in steps if step.fallback == "deadline"]
    if not late:
        return None
    latencies = [step.latency_ms for step in late if step.latency_ms is not None]
    taken = f", taking about {median(latencies):,.0f} ms" if latencies else ""
    deadline_ms, *others = {deadline_of(results, step.agent) for step in late}
    limit = "deadline_ms" if deadline_ms is None or others else f"deadline_ms = {deadline_ms:.10g}"
    return (
        f"{len(late):,} of {len(steps):,} answers were late{taken} against {limit}, and a late answer is "
        "a miss; raise deadline_ms if your agent can wait, or use a faster router"
    )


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
    """Without those that the answer did not go against: other right tools, and other forbidden ones."""
    if miss.choice in miss.expected:
        return (miss.choice,)
    if miss.checks and miss.checks.only_forbids:
        entries = [forbidding_entry(call, miss.checks) for call in calls_of(miss)]
        return tuple({_never(entry): None for entry in entries if entry}) or labels_of(miss)
    return labels_of(miss)


def _never(entry: Expectation) -> str:
    return f"never {entry.tool}"


def mix_ups(steps: Iterable[Outcome]) -> Counter[tuple[str, str]]:
    """Answered misses by (label, pick). One with several labels counts under each."""
    misses = (step for step in steps if not step.hit and not step.fallback)
    return Counter((label, str(miss.choice)) for miss in misses for label in missed_labels(miss))
