"""Grades one answer against one step's label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from pytest_jev.model.catalog import NO_TOOL
from pytest_jev.model.results import STRICT, AnchoredAnswer, Outcome
from pytest_jev.model.run import Call
from pytest_jev.scoring.equivalence import Predicate, serving

_Answer = TypeVar("_Answer", bound=Outcome | AnchoredAnswer)


def renamed(name: str, renames: Mapping[str, str], offered: Sequence[str]) -> str:
    """Today's name for a tool. One that is still offered keeps its own."""
    for _ in renames:
        if name in offered or name not in renames:
            break
        name = renames[name]
    return name


def right_options(
    options: Sequence[str], label: Sequence[Call], rules: Sequence[Predicate]
) -> dict[str, str]:
    if label:
        return serving(options, label, rules)
    return {NO_TOOL: STRICT}


def options_per_tool(
    options: Sequence[str], label: Sequence[Call], rules: Sequence[Predicate]
) -> tuple[tuple[str, ...], ...]:
    tools = dict.fromkeys(call.tool for call in label)
    if len(tools) < 2:
        return ()
    return tuple(tuple(serving(options, [c for c in label if c.tool == tool], rules)) for tool in tools)


def follows_chain(chain: Sequence[str], expected: Sequence[str], rules: Sequence[Predicate]) -> bool:
    return len(chain) == len(expected) and all(
        chosen in serving([chosen], [Call(wanted)], rules)
        for chosen, wanted in zip(chain, expected, strict=True)
    )


def fallback_under(deadline_ms: float | None, fallback: str | None, latency_ms: float | None) -> str | None:
    if fallback or deadline_ms is None or latency_ms is None:
        return fallback
    if latency_ms > deadline_ms:
        return "deadline"
    return None


def under_new_names(answer: _Answer, offered: Sequence[str], renames: Mapping[str, str]) -> _Answer:
    if not renames:
        return answer
    probabilities: dict[str, float] = {}
    for old_name, probability in (answer.probabilities or {}).items():
        name = renamed(old_name, renames, offered)
        probabilities[name] = probabilities.get(name, 0) + probability
    choice = answer.choice and renamed(answer.choice, renames, offered)
    return replace(answer, choice=choice, probabilities=probabilities or None)


def fallback_today(earlier: Outcome | AnchoredAnswer, deadline_ms: float) -> str | None:
    """A late answer kept its pick, so today's deadline can judge it afresh."""
    return fallback_under(deadline_ms, None if earlier.choice else earlier.fallback, earlier.latency_ms)


def is_same_answer(earlier: Outcome | AnchoredAnswer, today: Outcome, deadline_ms: float) -> bool:
    return (
        earlier.choice == today.choice
        and earlier.probabilities == today.probabilities
        and fallback_today(earlier, deadline_ms) == today.fallback
    )


def regraded(
    earlier: Outcome | AnchoredAnswer,
    today: Outcome,
    label: Sequence[Call],
    rules: Sequence[Predicate],
    deadline_ms: float,
) -> Outcome:
    """An earlier answer to today's step, under today's label, rules and deadline."""
    # Its options may include tools that are no longer offered.
    options = [name for name in {*(earlier.probabilities or ()), earlier.choice} if name and name != NO_TOOL]
    serves = right_options(options, label, rules)
    fallback = fallback_today(earlier, deadline_ms)
    rule = None if fallback else serves.get(earlier.choice or "")
    return Outcome(
        id=today.id,
        expected=today.expected,
        choice=earlier.choice,
        probabilities=earlier.probabilities,
        serves=serves,
        fallback=fallback,
        hit=bool(rule),
        rule=rule,
    )
