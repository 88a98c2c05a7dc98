"""Several routers held against each other: their table, and the steps on which they disagree."""

from collections.abc import Mapping
from urllib.parse import urlencode

from pytest_jev.grading.answer import pick_of
from pytest_jev.grading.outcomes import Outcome, Results, headline_steps
from pytest_jev.reports.blocks import Badge, Cell, Link, Section, Table, section
from pytest_jev.reports.headlines import status
from pytest_jev.reports.label_words import label_in_words
from pytest_jev.reports.mistakes import step_cell
from pytest_jev.reports.outline import id_prefix
from pytest_jev.wording.phrases import counted, shortened
from pytest_jev.wording.router_rows import router_table

_LONGEST_LABEL = 120


def routers_table(results: Results) -> Table:
    """The verdict stands beside the name, where a narrow screen still shows it."""
    header, *rows = router_table(results)
    cells: list[list[Cell]] = [
        [Link(name, f"#{id_prefix(name)}verdict"), Badge(word, status(results.routers[name]).tone), *figures]
        for name, *figures, word in rows
    ]
    return Table("", [header[0], header[-1], *header[1:-1]], cells, words=(0, 1))


def disagreements_section(results: Results) -> Section:
    """First the steps that some hit and some missed, then those that all missed in different ways."""
    answers: dict[str, dict[str, Outcome]] = {}
    for name, each in results.routers.items():
        for step in headline_steps(each):
            answers.setdefault(step.id, {})[name] = step
    shared = [steps for steps in answers.values() if len(steps) > 1]
    if not shared:
        return section("")
    split = [steps for steps in shared if len({step.hit for step in steps.values()}) > 1]
    missed = [steps for steps in shared if not any(step.hit for step in steps.values())]
    differing = [steps for steps in missed if len(set(map(pick_of, steps.values()))) > 1]
    words = (
        f"Of {counted(len(shared), 'step')}, {len(shared) - len(split) - len(missed):,} got only hits, "
        f"{len(split):,} both hits and misses, and {len(missed):,} only misses."
    )
    if len(missed) > len(differing):
        words += (
            f" Not listed: {counted(len(missed) - len(differing), 'miss', 'misses')} with the same pick from "
            "every router, which points at the label or a description."
        )
    names = [name for name, each in results.routers.items() if headline_steps(each)]
    rows = [_row(steps, names) for steps in (*split, *differing)]
    table = Table("", ("Step", "Label", *names), rows, words=range(len(names) + 2), cards=True)
    return section("Disagreements", words, table)


def _row(steps: Mapping[str, Outcome], names: list[str]) -> list[Cell]:
    step = next(iter(steps.values()))
    answers = [_answer(steps[name], name) if name in steps else "not measured" for name in names]
    return [step_cell(step), shortened(label_in_words(step), _LONGEST_LABEL), *answers]


def _answer(step: Outcome, router: str) -> Cell:
    pick = pick_of(step) or "a fallback"
    if step.hit:
        return Badge(f"hit: {pick}", "good")
    how = ""
    if step.forbidden:
        how = ", a forbidden call"
    elif step.args_hit is False:
        how = ", other arguments"
    return Link(f"miss: {pick}{how}", f"#{id_prefix(router)}misses?{urlencode({'open': step.id})}", "bad")
