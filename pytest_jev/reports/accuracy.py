"""The sections on how often the router is right: thresholds, rates, simple guesses and breakdowns."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pytest_jev.gate.misses import cascade, labels_of
from pytest_jev.grading.metrics import RATES, Slice, by_agent, slice_of, slices
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    STRICT,
    Figure,
    GateResult,
    Outcome,
    Results,
    Verdict,
    only_forbids,
)
from pytest_jev.reports.blocks import Badge, Cell, Plot, Prose, Section, StepCell, Table, plot_rate, section
from pytest_jev.reports.plain_names import explain_gate, gives_probabilities, rate_title
from pytest_jev.reports.scoreboard import figure_before
from pytest_jev.reports.study.figures import Study
from pytest_jev.reports.study.tool_health import shortlist_recall
from pytest_jev.wording.phrases import (
    UNKNOWN,
    clustered,
    counted,
    difference,
    dollars,
    milliseconds,
)
from pytest_jev.wording.router_rows import says_something

_SHORTLIST_TITLE = "The planner's shortlist has a right tool"
_BADGES: dict[Verdict, Badge] = {
    "fail": Badge("missed", "bad"),
    "skip": Badge("not checked", "open"),
    "pass": Badge("met", "good"),
}


def shows(study: Study, metric: str) -> bool:
    """Whether the metric says something for this router."""
    return says_something(metric, replace(study.results, metrics=study.metrics))


def gates_section(results: Results) -> Section:
    """List the thresholds, the failed ones first. The head of the report has the other gates."""
    gates = sorted((g for g in results.gates if g.metric), key=lambda gate: list(_BADGES).index(gate.verdict))
    header = ("Threshold", "Verdict", "Why", "Interval and limit")
    return section("Thresholds", Table("", header, list(map(_gate_row, gates)), words=range(3), stacks=True))


def _gate_row(gate: GateResult) -> list[Cell]:
    figure = gate.figure if gate.figure and gate.metric in RATES else Figure()
    name = f"{rate_title(gate.metric)} ({gate.name})" if gate.metric in RATES else gate.name
    badge = _BADGES["skip" if gate.lacks_steps else gate.verdict]
    return [name, badge, Prose(explain_gate(gate)), plot_rate(figure, _limits([gate]))]


def _limits(gates: Sequence[GateResult]) -> list[float]:
    return [value for gate in gates for value in (gate.min, gate.max) if value is not None]


def unmeasured_section(results: Results) -> Section:
    errors = {step.id: step.error for step in results.steps if step.error is not None}
    return section(
        "Left out",
        _by_reason("Steps that were not measured", errors, folded=False),
        _by_reason("Steps that were skipped", results.skipped, folded=True),
    )


def _by_reason(title: str, reasons: dict[str, str], folded: bool) -> Table:
    example = {reason: step_id for step_id, reason in reversed(reasons.items())}
    counts = Counter(reasons.values()).most_common()
    rows: list[list[Cell]] = [
        [StepCell(counted(n, "step"), f"such as {example[why]}"), Prose(why)] for why, n in counts
    ]
    return Table(
        f"{title} ({len(reasons):,})", ("Steps", "Why"), rows, words=(0, 1), folded=folded, cards=True
    )


def accuracy_section(study: Study) -> Section:
    figures = {name: study.metrics[name] for name in ("overall", *RATES)}
    if not gives_probabilities(study.results) and not any(
        g.metric == "repeat_last" for g in study.results.gates
    ):
        del figures["repeat_last"]
    is_compared = bool(figure_before(study.results, "overall").n)
    figures["shortlist_recall"] = shortlist_recall(study.steps)
    rows: list[list[Cell]] = []
    for name, figure in figures.items():
        # A gate with filters is over other steps, so its limit does not belong on this row.
        gates = [gate for gate in study.results.gates if gate.metric == name and gate.figure == figure]
        is_repeat = name.endswith("_strict") and figure == figures[name.removesuffix("_strict")]
        is_idle = name in RATES and not shows(study, name)
        if figure.n and not is_idle and (gates or not is_repeat):
            title, key = (rate_title(name), name) if name in RATES else (_SHORTLIST_TITLE, UNKNOWN)
            before = [figure_before(study.results, name)] * is_compared
            plot = plot_rate(figure, _limits(gates))
            rows.append([title, *before, figure, clustered(figure), plot, key])
    rates = ("Baseline", "Now") if is_compared else ("Rate",)
    header = ("What is counted", *rates, "95% interval", "", "Name in the settings")
    state = study.results.state
    latency, cost = study.metrics["latency_p95_ms"], study.metrics["cost_per_step"]
    return section(
        "Accuracy",
        Table("", header, rows, words=(0, len(header) - 1)),
        f"Answer time, 95th percentile: {_known(latency, milliseconds(latency.value or 0), study)}. "
        f"Cost per step: {_known(cost, dollars(cost.value), study)}.",
        _baselines_table(study) if gives_probabilities(study.results) else None,
        _cascade_table(study),
        None if state == "default" else f"Each conversation was sent as the settings' states.{state} says.",
    )


def _known(figure: Figure, text: str, study: Study) -> str:
    if not figure.n:
        return "not measured"
    if figure.n == len(study.steps):
        return text
    return f"{text} (known for {counted(figure.n, 'step')})"


def _baselines_table(study: Study) -> Table:
    ends = [
        abs(end or 0) for each in study.baselines.values() for end in (each.difference, each.low, each.high)
    ]
    reach = math.ceil(max([0.1, *ends]) * 10) / 10
    rows: list[list[Cell]] = [
        [
            name,
            each.theirs,
            each.ours,
            f"{each.only_theirs:,} / {each.only_ours:,}",
            difference(each),
            Plot(each.difference, (None, None), (each.low, each.high), [0], (-reach, reach)),
        ]
        for name, each in study.baselines.items()
    ]
    return Table(
        "Against simple guesses, on the same steps",
        (
            "Guess",
            "The guess is right",
            "The router is right",
            "Only the guess is right / only the router",
            "The router's lead (95% interval)",
            "",
        ),
        rows,
    )


def _cascade_table(study: Study) -> Table | None:
    stages = cascade(study.steps, study.results.rules)
    if len(stages) < 2 or not stages[0][1].n:
        return None
    rows: list[list[Cell]] = [[STRICT, "the same name", stages[0][1], UNKNOWN, plot_rate(stages[0][1])]]
    for (_, before), (rule, figure) in pairwise(stages):
        allows = study.results.rules.get(rule, "")
        gained = f"+{(figure.hits or 0) - (before.hits or 0):,}"
        allows = "a Python predicate" if allows.startswith("python ") else allows
        rows.append([f"+ {rule}", allows, figure, gained, plot_rate(figure)])
    return Table(
        "What the equivalence rules add",
        ("Rule", "Allows", "Right tool", "Hits added", ""),
        rows,
        words=(0, 1),
    )


def slices_section(study: Study) -> Section:
    steps, view = study.steps, study.view
    has_suspects = any(step.suspect for step in steps)
    kinds = {
        "all steps": steps,
        "without suspect steps": [step for step in steps if not step.suspect] if has_suspects else [],
        "with several tools": [step for step in steps if len(step.expected) > 1],
    }
    parts = [slice_of(name, part, view) for name, part in kinds.items() if part]
    parts += slices(steps, view, lambda step: [step.split and f"split: {step.split}"])
    note = "A step is suspect when one of its calls failed or got no result." if has_suspects else ""
    return section(
        "Breakdown",
        _slice_table("", "Steps", parts, study, note=note),
        _slice_table("By expected tool", "Expected", slices(steps, view, _expected_names), study),
        _slice_table("By agent", "Agent", by_agent(steps, view), study),
        _slice_table("By tag", "Tag", slices(steps, view, lambda step: step.tags), study),
    )


def _expected_names(step: Outcome) -> tuple[str, ...]:
    """A step that forbids several tools gets one row, since a miss is not the fault of each."""
    return (", ".join(labels_of(step)),) if only_forbids(step) else labels_of(step)


def drafts_section(study: Study) -> Section:
    drafts = [step for step in study.results.steps if step.error is None and DRAFT_TAG in step.tags]
    if not drafts:
        return section("")
    by_tool = slices(drafts, study.view, labels_of)
    return section(
        "Drafted steps",
        f"Steps tagged {DRAFT_TAG} were drafted from the catalog, not taken from real use. "
        "They count in no other section, unless a gate names the tag.",
        _slice_table("", "Label", [slice_of("all drafts", drafts, study.view), *by_tool], study),
    )


def _slice_table(title: str, kind: str, parts: Sequence[Slice], study: Study, note: str = "") -> Table:
    """Build a table of slices, without the columns that would be empty or would repeat top1."""
    wanted = ("repeat_last", "abstain") if gives_probabilities(study.results) else ("abstain",)
    metrics = [name for name in wanted if any(getattr(p, name).n for p in parts)]
    if shows(study, "coverage"):
        metrics.append("coverage")
    if any(step.checks for step in study.results.steps):
        metrics.append("overall")
    rows: list[list[Cell]] = [
        [
            p.name,
            f"{p.steps:,}",
            p.top1,
            clustered(p.top1),
            plot_rate(p.top1),
            *(getattr(p, name) for name in metrics),
        ]
        for p in parts
    ]
    header = (kind, "Count", rate_title("top1"), "95% interval", "", *map(rate_title, metrics))
    return Table(title, header, rows, note=note, folded=len(parts) == 1 and bool(title))
