"""The section on the steps on which several routers disagree."""

import re
from collections.abc import Mapping
from urllib.parse import urlencode

from pytest_jev.gate.misses import wrong_call
from pytest_jev.grading.answer import pick_of
from pytest_jev.grading.outcomes import Outcome, Results, headline_steps, results_by_router
from pytest_jev.reports.blocks import Badge, Cell, Link, Section, Table, section
from pytest_jev.reports.label_words import label_in_words
from pytest_jev.reports.mistakes import step_cell
from pytest_jev.wording.phrases import counted, shortened

_LONGEST_LABEL = 120


def id_prefixes(results: Results) -> dict[str, str]:
    """Give each router the start of its sections' ids. A single router's need none."""
    names = results_by_router(results)
    return {name: re.sub(r"[^A-Za-z0-9_.+-]", "-", name) + "/" if len(names) > 1 else "" for name in names}


def disagreements_section(results: Results) -> Section:
    """List the steps that some got right and some wrong, then those that all got wrong in other ways."""
    answers: dict[str, dict[str, Outcome]] = {}
    for name, each in results_by_router(results).items():
        for step in headline_steps(each):
            answers.setdefault(step.id, {})[name] = step
    shared = [steps for steps in answers.values() if len(steps) > 1]
    if not shared:
        return section("")
    split = [steps for steps in shared if len({step.hit for step in steps.values()}) > 1]
    missed = [steps for steps in shared if not any(step.hit for step in steps.values())]
    differing = [steps for steps in missed if len(set(map(pick_of, steps.values()))) > 1]
    words = (
        f"Of {counted(len(shared), 'step')}, all got {len(shared) - len(split) - len(missed):,} right, "
        f"only some got {len(split):,} right, and none got {len(missed):,} right."
    )
    if len(missed) > len(differing):
        words += (
            f" Not listed: {counted(len(missed) - len(differing), 'miss', 'misses')} on which all called "
            "the same tool, which points at a wrong label or a misleading description."
        )
    prefixes = id_prefixes(results)
    names = {
        name: prefixes[name] for name, each in results_by_router(results).items() if headline_steps(each)
    }
    rows = [_row(steps, names) for steps in (*split, *differing)]
    table = Table("", ("Request", "Expected", *names), rows, words=range(len(names) + 2), cards=True)
    return section("Disagreements", words, table)


def _row(steps: Mapping[str, Outcome], prefixes: Mapping[str, str]) -> list[Cell]:
    step = next(iter(steps.values()))
    answers = [_answer(steps[name], prefixes[name]) if name in steps else "not measured" for name in prefixes]
    return [step_cell(step), shortened(label_in_words(step), _LONGEST_LABEL), *answers]


def _answer(step: Outcome, prefix: str) -> Cell:
    pick = (pick_of(step) and wrong_call(step)) or "no usable answer"
    if step.hit:
        return Badge(f"right: {pick}", "good")
    how = ""
    if step.forbidden:
        how = ", a forbidden call"
    elif step.args_hit is False:
        how = ", wrong arguments"
    return Link(f"wrong: {pick}{how}", f"#{prefix}misses?{urlencode({'open': step.id})}", "bad")
