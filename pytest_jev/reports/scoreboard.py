"""The tables that put each router's figures beside its baseline's."""

from pytest_jev.grading.metrics import metrics_of
from pytest_jev.grading.outcomes import Figure, Results, results_by_router
from pytest_jev.reports.blocks import Badge, Cell, Section, StepCell, Table, section
from pytest_jev.reports.headlines import is_trial, state_verdict
from pytest_jev.reports.plain_names import model_or_router, rate_title
from pytest_jev.wording.phrases import UNKNOWN, dollars, listed, milliseconds, routers_in_words, share

_RATES = ("overall", "abstain", "forbidden", "args", "valid_args", "fallback")


def _figure_now(results: Results, metric: str) -> Figure:
    return (results.metrics or metrics_of(results)).get(metric, Figure())


def figure_before(results: Results, metric: str) -> Figure:
    """Return the baseline's figure, which is empty where the run was not compared with one."""
    return results.regression.metrics_before.get(metric, Figure()) if results.regression else Figure()


def verdicts_table(results: Results) -> Table | None:
    parts = [each for each in results_by_router(results).values() if each.steps]
    if not any(_figure_now(each, "overall").n for each in parts):
        return None
    noun = " or ".join(sorted({model_or_router(each) for each in parts}))
    header = [noun.capitalize(), "Verdict", "Right answers now", "In the baseline"]
    if is_trial(results):
        header[2:] = ["Right with the candidate", "With today's catalog"]
    rows: list[list[Cell]] = []
    for each in parts:
        verdict, now = state_verdict(each), _figure_now(each, "overall")
        rows.append(
            [
                _name_cell(each),
                Badge(verdict.word if verdict.tone == "good" else verdict.text, verdict.tone),
                now,
                figure_before(each, "overall"),
            ]
        )
    kept = [0, 1, 2] if len(parts) > 1 else [0, 2]
    note = ""
    if any(figure_before(each, "overall").n for each in parts):
        kept.append(3)
    if 3 in kept and not is_trial(results):
        note = (
            f"The baseline is the last run that was accepted. A {noun} need not get everything right: it "
            "fails if it gets worse than its own baseline, or misses a threshold that the project has set."
        )
    return Table(
        "",
        [header[at] for at in kept],
        [[row[at] for at in kept] for row in rows],
        words=range(4),
        note=note,
        cards=True,
    )


def _name_cell(results: Results) -> Cell:
    name, versions = routers_in_words(results), listed(results.models)
    return name if versions in name else StepCell(name, f"answered by {versions}")


def side_by_side_section(results: Results) -> Section:
    """Compare the routers, rate by rate. It takes two that have answers."""
    parts = [each for each in results_by_router(results).values() if _figure_now(each, "overall").n]
    if len(parts) < 2:
        return section("")
    rows: list[list[Cell]] = []
    for metric in _RATES:
        figures = [_figure_now(each, metric) for each in parts]
        if any(figure.hits if metric == "fallback" else figure.n for figure in figures):
            rows.append([rate_title(metric), *(_rate_cell(each, metric) for each in parts)])
    for metric, write in (("cost_per_step", dollars), ("latency_p95_ms", milliseconds)):
        values = [_figure_now(each, metric).value for each in parts]
        if any(value is not None for value in values):
            rows.append(
                [rate_title(metric), *(UNKNOWN if value is None else write(value) for value in values)]
            )
    header = ["What is counted", *(each.router for each in parts)]
    return section("Side by side", Table("", header, rows, words=range(len(header)), cards=True))


def _rate_cell(results: Results, metric: str) -> str:
    now, before = _figure_now(results, metric), figure_before(results, metric)
    if not before.n:
        return share(now)
    return f"{share(now)}, " + ("as before" if share(before) == share(now) else f"was {share(before)}")
