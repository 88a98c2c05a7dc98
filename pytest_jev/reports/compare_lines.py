"""Several saved results side by side, for a terminal."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations

from pytest_jev.gate.free_baselines import contest
from pytest_jev.gate.misses import cascade
from pytest_jev.grading.metrics import View, figure, rate
from pytest_jev.grading.outcomes import STRICT, Figure, Half, Outcome, Results, headline_steps, is_right_pick
from pytest_jev.reports.blocks import Cell, Table, text_rows
from pytest_jev.reports.plain_names import gives_probabilities, model_or_router
from pytest_jev.wording.phrases import (
    UNKNOWN,
    answering_model,
    clustered,
    counted,
    difference,
    dollars,
    in_columns,
    listed,
    routers_in_words,
    share,
)

# Each variant's outcomes, of the same steps in the same order.
Aligned = Mapping[str, Sequence[Outcome]]


def variant_lines(
    variants: Mapping[str, Results], shared: Aligned, regressed: Collection[str]
) -> Iterator[str]:
    """Set the results side by side, and compare each with the first."""
    for name, results in variants.items():
        setup = [f"{model_or_router(results)} {routers_in_words(results)}"]
        # The other settings matter only where they set the results apart.
        setup += [
            f"{key} {getattr(results, key)}"
            for key in ("state", "menu")
            if len({getattr(each, key) for each in variants.values()}) > 1
        ]
        yield f"{name}: {', '.join(setup)}; answered by {answering_model(results)}"
    reference = next(iter(variants))
    if not shared[reference]:
        return
    yield f"\nOn the {counted(len(shared[reference]), 'step')} that all of them measured:"
    yield from _table_lines(_figures_table(variants, shared))
    if variants[reference].rules:
        yield "\nThe right tool, by exact name and then with each equivalence rule:"
        yield from _table_lines(_cascade_table(variants[reference], shared))
    yield ""
    yield from _choice_lines(shared, regressed)
    for one, other in combinations(variants, 2):
        if is_same_setup(variants[one], variants[other]):
            yield from _agreement_lines(one, other, shared)


def _figures_table(variants: Mapping[str, Results], shared: Aligned) -> Table:
    reference = next(iter(variants))
    rows: list[list[Cell]] = []
    for name, steps in shared.items():
        view = View(variants[name].catalogs, variants[name].menu)
        lead = contest(
            (step.group, is_right_pick(step), is_right_pick(first))
            for step, first in zip(steps, shared[reference], strict=True)
            if step.expected
        )
        rows.append(
            [
                name,
                figure("top1", steps, view),
                difference(lead) if lead and name != reference else UNKNOWN,
                figure("overall", steps, view),
                figure("coverage", steps, view),
                dollars(figure("cost_per_step", steps, view).value),
            ]
        )
    header = ["", "right tool", "against the first (95%)", "right answers", "right tool in menu", "cost/step"]
    if not any(map(gives_probabilities, variants.values())):
        del header[-2]
        for row in rows:
            del row[-2]
    return Table("", header, rows)


def _cascade_table(reference: Results, shared: Aligned) -> Table:
    stages = [STRICT, *reference.rules]
    figures = {name: dict(cascade(steps, reference.rules)) for name, steps in shared.items()}
    rows: list[list[Cell]] = [[name, *map(each.__getitem__, stages)] for name, each in figures.items()]
    return Table("", ("", STRICT, *(f"+ {rule}" for rule in reference.rules)), rows)


def _choice_lines(shared: Aligned, regressed: Collection[str]) -> Iterator[str]:
    tune, validation = top1_on("tune", shared), top1_on("validation", shared)
    winners, confirmed = leaders(tune), leaders(validation)
    if not winners:
        yield "To have a winner named, run `jev-routing split` and save the results again."
        return
    rows: list[list[Cell]] = [[name, tune[name], validation[name]] for name in shared]
    yield from _table_lines(Table("", ("", "right tool on tune", "on validation"), rows))
    if len(winners) > 1:
        yield f"No winner on tune: {listed(winners)} tie."
    elif winners[0] in regressed:
        yield f"No winner is named: {winners[0]} leads on tune, but it has a regression."
    else:
        beside = f"; on validation it has {share(validation[winners[0]])}" if confirmed else ""
        yield f"Winner on tune: {winners[0]}, with {share(tune[winners[0]])}{beside}."
    if not confirmed:
        yield "The validation half was not measured."
    elif set(winners).isdisjoint(confirmed):
        yield f"The validation half would have chosen another: {listed(confirmed)}."


def _agreement_lines(one: str, other: str, shared: Aligned) -> Iterator[str]:
    answers = [[(s.choice, s.probabilities, s.latency_ms) for s in shared[name]] for name in (one, other)]
    same = agreement(shared[one], shared[other])
    if same.n:
        interval = "" if same.clustered_low is None else f" (95%: {clustered(same)})"
        yield f"\nThe router agrees with itself on {share(same)} of picks in {one} and {other}{interval}."
        if answers[0] == answers[1]:
            yield "Every answer is identical: if both replay one recording, this says nothing about noise."


def _table_lines(table: Table) -> Iterator[str]:
    return (f"  {line}" for line in in_columns(text_rows(table)[0]))


def aligned(variants: Mapping[str, Results]) -> Aligned:
    found = {
        name: {(step.id, step.fingerprint): step for step in headline_steps(results)}
        for name, results in variants.items()
    }
    shared = [key for key in next(iter(found.values())) if all(key in steps for steps in found.values())]
    return {name: [steps[key] for key in shared] for name, steps in found.items()}


def top1_on(half: Half, variants: Aligned) -> dict[str, Figure]:
    """Work out top1 on one half. Results saved before the split take their halves from the others."""
    halves = {
        step.id: step.split
        for steps in variants.values()
        for step in steps
        if step.split not in (None, "new")
    }
    return {
        name: rate(
            (step.group, is_right_pick(step))
            for step in steps
            if step.expected and halves.get(step.id) == half
        )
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
