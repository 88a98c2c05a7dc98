"""The sections on what went wrong: misses by cause, confusion, and the catalog's weak spots."""

from collections import Counter

from pytest_jev.base.decision import State
from pytest_jev.gate.misses import CAUSES, cause_of_miss, mix_ups, wrong_call
from pytest_jev.grading.outcomes import Outcome, confidence_of, offered_tools
from pytest_jev.reports.blocks import Bar, Cell, HeatMap, Section, StepCell, Table, section
from pytest_jev.reports.label_words import label_in_words
from pytest_jev.reports.plain_names import cause_title
from pytest_jev.reports.study.figures import Study
from pytest_jev.reports.study.tool_health import look_alikes, never_picked, unexercised
from pytest_jev.wording.phrases import UNKNOWN, counted, listed, shortened
from pytest_jev.wording.regression_lines import neighbour_lines

_MOST_IN_HEAT_MAP = 16
_MOST_NAMED = 60
# With fewer misses, their list says it all.
_FEWEST_TO_TALLY = 6
_LONGEST_REQUEST = 160
MISS_HEADER = ("Step", "Request", "Expected", "Called", "Cause", "Confidence")


def causes_section(study: Study) -> Section:
    causes = Counter(cause_of_miss(step) for step in study.steps if not step.hit)
    if not causes:
        return section("Misses", "No step missed.", _unsteady_table(study), _chains_table(study))
    rows: list[list[Cell]] = [
        [cause_title(cause), meaning, f"{causes[cause]:,}", Bar([("bad", causes[cause] / causes.total())])]
        for cause, meaning in CAUSES.items()
        if causes[cause]
    ]
    counts = mix_ups(study.steps) if causes.total() >= _FEWEST_TO_TALLY else Counter()
    pairs = [(label, pick, f"{n:,}") for (label, pick), n in counts.most_common()]
    return section(
        "Misses",
        f"{causes.total():,} of {counted(len(study.steps), 'step')} missed. Not every miss fails a run.",
        Table("", ("Cause", "Meaning", "Misses", ""), rows, words=(0, 1)),
        *neighbour_lines(study.results),
        _heat_map(counts),
        Table(
            "Confusions, commonest first", ("Expected", "Called", "Misses"), pairs, words=(0, 1), folded=True
        ),
        _unsteady_table(study),
        _chains_table(study),
    )


def _unsteady_table(study: Study) -> Table:
    rows: list[list[Cell]] = [
        [
            step_cell(step),
            f"{step.repeat_misses.count(None)} of {len(step.repeat_misses)}",
            listed(list(dict.fromkeys(filter(None, step.repeat_misses))), 2),
        ]
        for step in study.steps
        if step.hit and any(step.repeat_misses)
    ]
    header = ("Step", "Answers that hit", "Why the others missed")
    return Table("Repeated steps that hit, but not every time", header, rows, words=range(3), cards=True)


def _chains_table(study: Study) -> Table:
    rows = [
        (step.id, " > ".join(step.expected_chain), " > ".join(step.chain) or step.choice or UNKNOWN)
        for step in study.steps
        if step.chain_hit is False
    ]
    return Table("Wrong chains", ("Step", "Label", "Answer"), rows, words=range(3), folded=True)


def _heat_map(counts: Counter[tuple[str, str]]) -> HeatMap | None:
    by_label: Counter[str] = Counter()
    by_pick: Counter[str] = Counter()
    for (label, pick), count in counts.items():
        by_label[label] += count
        by_pick[pick] += count
    labels = [label for label, _ in by_label.most_common(_MOST_IN_HEAT_MAP)]
    picks = [pick for pick, _ in by_pick.most_common() if any(counts[label, pick] for label in labels)]
    del picks[_MOST_IN_HEAT_MAP:]
    rows = [(label, [counts[label, pick] for pick in picks]) for label in labels]
    rows = [row for row in rows if any(row[1])]
    note = "Each number counts misses. Choose one to list them."
    if any(label == pick for label, pick in counts):
        note += " Where the expected tool was called, its arguments or other calls were wrong."
    if max(len(by_label), len(by_pick)) > _MOST_IN_HEAT_MAP:
        note += f" Only the {_MOST_IN_HEAT_MAP} rows and columns with most misses are shown."
    if not rows:
        return None
    return HeatMap("What was called in place of what", picks, rows, note)


def catalog_section(study: Study) -> Section:
    tools = offered_tools(study.steps, study.results.catalogs)
    idle = {
        "No step tests": unexercised(study.steps, tools),
        "Never picked": never_picked(study.steps, tools),
    }
    rows = [
        (
            p.first,
            p.second,
            f"{p.taken_by_first:,} / {p.taken_by_second:,}",
            f"{p.similarity:.2f}",
            listed(p.shared_words),
        )
        for p in look_alikes(study.steps, tools)
    ]
    sources = [
        study.results.catalogs[key].source for key in dict.fromkeys(step.catalog for step in study.steps)
    ]
    named = [source or "inline lists" for source in dict.fromkeys(sources)]
    return section(
        "Catalog",
        f"{counted(len(tools), 'tool')}, from {listed(named, 5)}.",
        *(f"{what} ({len(names):,}): {listed(names, _MOST_NAMED)}." for what, names in idle.items() if names),
        None if any(idle.values()) else "Every tool is tested by a step, and every tool was picked.",
        Table(
            "Similar descriptions, whose tools are mistaken for each other",
            ("Tool", "Look-alike", "Wrong picks of each", "Similarity, 0 to 1", "Shared words"),
            rows,
            words=(0, 1, 4),
        ),
    )


def miss_row(miss: Outcome) -> list[str]:
    confidence = confidence_of(miss)
    return [
        miss.id,
        situation(miss, full_request(miss)),
        label_in_words(miss),
        pick_or_fallback(miss),
        ": ".join(filter(None, [cause_title(cause_of_miss(miss)), miss.miss])),
        UNKNOWN if confidence is None else f"{confidence:.2f}",
    ]


def pick_or_fallback(miss: Outcome) -> str:
    if miss.fallback:
        return f"fallback: {miss.fallback}"
    return wrong_call(miss) or UNKNOWN


def full_request(step: Outcome) -> str:
    """Return the user's request: all of it where the state was kept, and else its start."""
    if step.state is None:
        return step.request
    return State(step.state).request or step.request


def step_cell(step: Outcome, request: str = "") -> StepCell:
    """Name a step by its request or, since a conversation's steps share that, by the call before it."""
    request = shortened(request or step.request, _LONGEST_REQUEST)
    if step.last_call:
        return StepCell(f"after {step.last_call}", f"{step.id} \u00b7 {request}")
    return StepCell(request, step.id)


def situation(step: Outcome, request: str) -> str:
    """Describe a step on one line: the call before it, if any, and the request."""
    if step.last_call:
        return f"after {shortened(step.last_call, 130)} (asked: {shortened(request, 80)})"
    return shortened(request, _LONGEST_REQUEST)
