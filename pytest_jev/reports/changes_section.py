"""The section on one router's steps whose answers changed since the baseline."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pytest_jev.gate.pairs import Subject, subjects_missed
from pytest_jev.grading.answer import Answer
from pytest_jev.grading.outcomes import Flip, Outcome, Regression, Results, ToolChange
from pytest_jev.reports.blocks import FlipRow, Flips, Section, Table, section
from pytest_jev.reports.label_words import label_in_words
from pytest_jev.reports.mistakes import situation, step_cell
from pytest_jev.wording.case_lines import answer_in_words
from pytest_jev.wording.phrases import listed, shortened

_LONGEST_ANSWER = 400
_NO_ANSWER = "no usable answer"


def changes_section(results: Results) -> Section:
    """A written case that broke is left out of the lists, since the report opens with it."""
    regression = results.regression
    if regression is None:
        return section("")
    steps = {step.id: step for step in results.steps}
    flipped = {flip.id for flip in regression.broken}
    risky = [flip for flip in regression.risky if flip.id not in flipped]
    return section(
        "Changed steps",
        _expected_tools_table(regression, steps),
        _forbidden_tools_table(regression),
        Flips("Steps that broke", "broke", _rows(regression.broken, steps)),
        Flips("Risky calls on other steps", "risky", _rows(risky, steps)),
        Flips("Steps that were fixed", "fixed", _rows(regression.fixed, steps)),
        Table("No longer measured", ("Step", "Why"), list(regression.lost.items()), words=(0, 1)),
    )


def _rows(flips: Sequence[Flip], steps: Mapping[str, Outcome]) -> list[FlipRow]:
    rows = []
    for flip in sorted(flips, key=lambda flip: not flip.decisive):
        step = steps.get(flip.id)
        if step and not step.verdict:
            before = answer_in_words(Answer(choice=flip.before, calls=flip.calls_before))
            rows.append(
                FlipRow(
                    flip,
                    step,
                    label=label_in_words(step),
                    about=step_cell(step, flip.request),
                    before=shortened(before, _LONGEST_ANSWER) if flip.before else _NO_ANSWER,
                    now=shortened(answer_in_words(step), _LONGEST_ANSWER),
                    evidence=_describe_evidence(flip),
                )
            )
    return rows


def _describe_evidence(flip: Flip) -> str:
    if flip.held is not None:
        return "confirmed on retry" if flip.held else "not confirmed on retry"
    return "near tie" if flip.probabilities_after and not (flip.decisive or flip.miss) else ""


def flips_table(block: Flips) -> Table:
    """Lay the flips out as a table, for a format in which no row opens."""
    header = ["Step", "Request", "Expected", "Before", "Now", "Why it missed", "Evidence"]
    rows = [
        [
            row.flip.id,
            situation(row.step, row.flip.request),
            row.label,
            _with_probability(row.before, row.flip.before, row.flip.probabilities_before),
            _with_probability(row.now, row.flip.after, row.flip.probabilities_after),
            row.flip.miss or "",
            row.evidence,
        ]
        for row in block.flips
    ]
    kept = [at for at in range(len(header)) if any(row[at] for row in rows)]
    header, *rows = ([row[at] for at in kept] for row in (header, *rows))
    return Table(block.title, header, rows, words=range(len(header)))


def _with_probability(answer: str, pick: str | None, probabilities: dict[str, float] | None) -> str:
    return f"{answer} ({probabilities.get(pick, 0):.0%})" if pick and probabilities else answer


def _counts(tool: ToolChange) -> list[str]:
    return [tool.name, *(f"{count:,}" for count in (tool.steps, tool.lost, tool.gained))]


def _expected_tools_table(regression: Regression, steps: Mapping[str, Outcome]) -> Table:
    broken = [steps[flip.id] for flip in regression.broken if flip.id in steps]
    rows = []
    for tool in regression.tools:
        if not tool.is_forbidden:
            lost = [step for step in broken if Subject(tool.name) in subjects_missed(step)]
            instead = Counter(map(_done_instead, lost)).most_common()
            rows.append([*_counts(tool), listed([f"{what} ({count:,})" for what, count in instead], 3)])
    header = ("Tool", "Steps that expect it", "Turned wrong", "Turned right", "Done instead")
    return Table("Where a tool is expected", header, rows, words=(0, 4))


def _forbidden_tools_table(regression: Regression) -> Table:
    rows = [_counts(tool) for tool in regression.tools if tool.is_forbidden]
    header = ("Tool", "Steps that forbid it", "Now call it", "No longer call it")
    return Table("Where a tool is forbidden", header, rows)


def _done_instead(step: Outcome) -> str:
    if step.fallback or step.choice is None:
        return _NO_ANSWER
    if step.args_hit is False or step.wrong_identifier:
        return "wrong arguments"
    return "other calls" if step.choice in step.expected else step.choice
