"""The headline rates over parts of the suite."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pytest_jev.analysis.metrics import View, figure
from pytest_jev.model.results import Figure, Outcome


class Slice(NamedTuple):
    name: str
    steps: int
    top1: Figure
    repeat_last: Figure
    coverage: Figure
    abstain: Figure


def slices(
    steps: Iterable[Outcome], view: View, names_of: Callable[[Outcome], Iterable[str | None]]
) -> list[Slice]:
    """One slice per name, largest first. A step counts in each slice that it names."""
    members: dict[str, list[Outcome]] = {}
    for step in steps:
        for name in dict.fromkeys(names_of(step)):
            if name is not None:
                members.setdefault(name, []).append(step)
    ordered = sorted(members.items(), key=lambda item: (-len(item[1]), item[0]))
    return [slice_of(name, part, view) for name, part in ordered]


def by_agent(steps: Sequence[Outcome], view: View) -> list[Slice]:
    """Where some steps name an agent, the rest get a row too, so that the rows add up."""
    unnamed = "(unnamed)" if any(step.agent for step in steps) else None
    return slices(steps, view, lambda step: [step.agent or unnamed])


def slice_of(name: str, steps: Sequence[Outcome], view: View) -> Slice:
    rates = (figure(metric, steps, view) for metric in ("top1", "repeat_last", "coverage", "abstain"))
    return Slice(name, len(steps), *rates)
