"""The sections on written cases that missed: the broken ones, the flaky ones, and the known misses."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from pytest_jev.grading.answer import Answer
from pytest_jev.grading.outcomes import CaseVerdict, Outcome, Results, is_missed_must, results_by_router
from pytest_jev.reports.blocks import CaseAnswer, CaseCard, Cases, Cell, Section, Table, Tone, section
from pytest_jev.reports.label_words import label_in_words
from pytest_jev.reports.mistakes import full_request, step_cell
from pytest_jev.wording.case_lines import answer_in_words, sorted_failures, verdict_title
from pytest_jev.wording.phrases import counted, listed, shortened

_LONGEST_TEXT = 1000
_LONGEST_CELL = 300
_MOST_UNFOLDED = 8
_NO_FAILURE = ("flaky", "near tie")

# For each case's id, the outcome under each router for which it belongs in a section.
_Found = dict[str, dict[str, Outcome]]
_Said = TypeVar("_Said", bound=Hashable)


def broken_section(results: Results) -> Section:
    found = _find(results, sorted_failures)
    kinds = {
        step.verdict.kind if step.verdict and not is_missed_must(step) else "broken"
        for steps in found.values()
        for step in steps.values()
    }
    if kinds == {"not retried"}:
        return section("Cases to retry", _cards(results, found, "open"))
    # A case that has never passed did not break.
    title = "Failed cases" if kinds <= {"new", "edited"} else "Broken cases"
    return section(title, _cards(results, found, "bad"))


def flaky_section(results: Results) -> Section:
    found = _find(results, lambda each: (step for step in _excused(each) if _is_flaky(step)))
    if not found:
        return section("")
    return section(
        "Flaky cases",
        "These were right in the baseline and missed this time, but it may be chance, so they do not fail "
        "the run. A case counts as broken only if nearly every retry misses while the old request passes.",
        _cards(results, found, "open"),
    )


def known_misses_section(results: Results) -> Section:
    found = _find(results, lambda each: (step for step in _excused(each) if not _is_flaky(step)))
    if not found:
        return section("")
    routers = len(results_by_router(results))
    rows: list[list[Cell]] = []
    for steps in found.values():
        step = next(iter(steps.values()))
        answers = _group(
            {name: shortened(answer_in_words(each), _LONGEST_CELL) for name, each in steps.items()}
        )
        said = [
            text if len(names) == routers else f"{listed(names)}: {text}" for text, names in answers.items()
        ]
        rows.append([step_cell(step), shortened(label_in_words(step), _LONGEST_CELL), "; ".join(said)])
    header, is_long = ("Request", "Expected", "Answer"), len(rows) > _MOST_UNFOLDED
    return section(
        "Known misses",
        f"{counted(len(rows), 'case')} missed, as in the baseline. A known miss does not fail the run.",
        Table("The cases" if is_long else "", header, rows, words=range(3), cards=True, folded=is_long),
    )


def _excused(results: Results) -> list[Outcome]:
    """List the cases that missed without failing. In an accepting run, that is all but the `must` steps."""
    failed = {step.id for step in sorted_failures(results)}
    return [step for step in results.steps if step.verdict and step.id not in failed]


def _is_flaky(step: Outcome) -> bool:
    return step.verdict is not None and step.verdict.kind in _NO_FAILURE


def _find(results: Results, select: Callable[[Results], Iterable[Outcome]]) -> _Found:
    found: _Found = {}
    for name, each in results_by_router(results).items():
        for step in select(each):
            found.setdefault(step.id, {})[name] = step
    return found


def _group(by_router: dict[str, _Said]) -> dict[_Said, list[str]]:
    """Put together the routers of which the same is said."""
    routers: dict[_Said, list[str]] = {}
    for name, said in by_router.items():
        routers.setdefault(said, []).append(name)
    return routers


def _cards(results: Results, found: _Found, tone: Tone) -> Cases:
    names_routers = len(results_by_router(results)) > 1
    cards = []
    for step_id, steps in found.items():
        step = next(iter(steps.values()))
        answers = _group({name: _describe(each) for name, each in steps.items()})
        cards.append(
            CaseCard(
                id=step_id,
                request=shortened(full_request(step), _LONGEST_TEXT),
                last_call=step.last_call,
                expected=label_in_words(step),
                answers=[(listed(names) if names_routers else "", each) for each, names in answers.items()],
            )
        )
    return Cases(cards, tone)


def _describe(step: Outcome) -> CaseAnswer:
    verdict = step.verdict
    calls = []
    if verdict and verdict.before:
        calls.append(("Before", _calls(verdict.before)))
    calls.append(("Now", _calls(step)))
    notes = []
    # Another tool than the expected one speaks for itself.
    if step.miss and (step.forbidden or step.repeats or step.rule or step.choice in step.expected):
        notes.append(("What is wrong", step.miss))
    if verdict and verdict.retries:
        notes.append(("Retries", _describe_retries(verdict)))
    if verdict and verdict.kind == "near tie":
        notes.append(("Near tie", "The right tool is about as likely as it was, and lost narrowly."))
    title = verdict_title(verdict) if verdict and not is_missed_must(step) else "must be right, and missed"
    return CaseAnswer(title, tuple(calls), tuple(notes))


def _describe_retries(verdict: CaseVerdict) -> str:
    times = counted(verdict.retries, "time")
    if not verdict.missed_retries:
        return f"Asked again, it was right {verdict.retries:,} of {times}."
    words = f"Asked again, it was wrong {verdict.missed_retries:,} of {times}."
    if verdict.kind == "flaky" and verdict.missed_retries == verdict.retries:
        return f"{words} But it now misses with the baseline's tools and prompt too."
    return words


def _calls(answer: Answer) -> str:
    return shortened(answer_in_words(answer), _LONGEST_TEXT)
