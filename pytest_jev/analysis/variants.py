"""Several results of one suite, on the steps that all of them measured."""

from collections.abc import Mapping, Sequence

from pytest_jev.analysis.metrics import rate
from pytest_jev.model.results import Figure, Half, Outcome, Results, headline_steps

# Each variant's outcomes, of the same steps in the same order.
Aligned = Mapping[str, Sequence[Outcome]]


def aligned(variants: Mapping[str, Results]) -> Aligned:
    found = {
        name: {(step.id, step.fingerprint): step for step in headline_steps(results)}
        for name, results in variants.items()
    }
    shared = [key for key in next(iter(found.values())) if all(key in steps for steps in found.values())]
    return {name: [steps[key] for key in shared] for name, steps in found.items()}


def top1_on(half: Half, variants: Aligned) -> dict[str, Figure]:
    """Results saved before the split was frozen take their halves from the others."""
    halves = {
        step.id: step.split
        for steps in variants.values()
        for step in steps
        if step.split not in (None, "new")
    }
    return {
        name: rate((step.group, step.hit) for step in steps if step.expected and halves.get(step.id) == half)
        for name, steps in variants.items()
    }


def leaders(figures: Mapping[str, Figure]) -> list[str]:
    """The names with the highest rate: several in a tie, none without steps."""
    best = max(figure.value or 0 for figure in figures.values())
    return [name for name, figure in figures.items() if figure.value == best]


def is_same_setup(one: Results, other: Results) -> bool:
    """Whether the two can be recordings of the same requests."""
    return all(
        getattr(one, field) == getattr(other, field) for field in ("router", "state", "models", "catalogs")
    )


def agreement(one: Sequence[Outcome], other: Sequence[Outcome]) -> Figure:
    """How often the picks are the same, where both gave one."""
    return rate(
        (a.group, a.choice == b.choice)
        for a, b in zip(one, other, strict=True)
        if a.choice is not None and b.choice is not None
    )
