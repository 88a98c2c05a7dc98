"""Grades one answer against one step's label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_jev.model.catalog import NO_TOOL
from pytest_jev.model.results import STRICT, Outcome
from pytest_jev.model.run import Call
from pytest_jev.scoring.equivalence import Predicate, serving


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
    return serving(options, label, rules) if label else {NO_TOOL: STRICT}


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
    is_late = deadline_ms is not None and latency_ms is not None and latency_ms > deadline_ms
    return fallback or ("deadline" if is_late else None)


def regraded(
    earlier: Outcome,
    offered: Sequence[str],
    label: Sequence[Call],
    rules: Sequence[Predicate],
    renames: Mapping[str, str],
    deadline_ms: float,
) -> Outcome:
    """An earlier answer under today's label, rules, names and deadline."""
    choice = earlier.choice and renamed(earlier.choice, renames, offered)
    probabilities = earlier.probabilities
    if probabilities and renames:
        merged: dict[str, float] = {}
        for name, probability in probabilities.items():
            name = renamed(name, renames, offered)
            merged[name] = merged.get(name, 0) + probability
        probabilities = merged
    options = [name for name in {*(probabilities or ()), choice} if name and name != NO_TOOL]
    serves = right_options(options, label, rules)
    # A late answer kept its pick, so today's deadline can judge it afresh.
    fallback = fallback_under(deadline_ms, None if choice else earlier.fallback, earlier.latency_ms)
    rule = None if fallback else serves.get(choice or "")
    return replace(
        earlier,
        choice=choice,
        probabilities=probabilities,
        serves=serves,
        fallback=fallback,
        hit=bool(rule),
        rule=rule,
    )
