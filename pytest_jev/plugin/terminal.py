"""The summary that ends a pytest run, on one screen."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from pytest_jev.gate.baseline import ACCEPT_COMMAND
from pytest_jev.gate.free_baselines import contest
from pytest_jev.gate.regression_rules import flips_in_words
from pytest_jev.gate.run_status import status_of
from pytest_jev.gate.untested_edits import linked_agent_warnings
from pytest_jev.grading.metrics import View, by_agent, figure
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    REGRESSION_GATE,
    Outcome,
    Regression,
    Results,
    Verdict,
    headline_steps,
    is_missed_must,
    is_right_pick,
)
from pytest_jev.runner.lineup import RouterRun
from pytest_jev.settings.targets import Lineup
from pytest_jev.suite.loading import Suite, no_cases
from pytest_jev.suite.suite_warnings import suite_warnings
from pytest_jev.wording.cautions import cautions
from pytest_jev.wording.neighbour_lines import neighbour_lines, unsent_instructions
from pytest_jev.wording.phrases import (
    answering_model,
    at_most,
    between,
    clustered,
    counted,
    difference,
    dollars,
    in_columns,
    listed,
    routers_in_words,
    share,
)
from pytest_jev.wording.regression_lines import detail_lines
from pytest_jev.wording.router_rows import router_table, says_something
from pytest_jev.wording.stale_lines import error_lines, stale_lines

_HEADLINES = (
    "top1",
    "top1_strict",
    "top2",
    "repeat_last",
    "abstain",
    "overall",
    "coverage",
    "chain",
    "args",
    "valid_args",
    "forbidden",
    "fallback",
)
_MOST_ROWS = 6


class Flagged(NamedTuple):
    """A line that opens with a gate's verdict, or is a warning."""

    flag: Verdict | Literal["warning"]
    text: str

    def __str__(self) -> str:
        if self.flag == "warning":
            return f"warning: {self.text}"
        return f"{self.flag.upper()}  {self.text}"


def summary_lines(
    results: Results, lineup: Lineup, runs: Sequence[RouterRun], *, accepting: bool
) -> list[str | Flagged]:
    """`results` are the whole run's."""
    if lineup.is_list:
        return list(_of_several(results, lineup, runs, accepting))
    (run,), steps = runs, headline_steps(results)
    suite = run.evaluator.suite
    lines: list[str | Flagged] = [*_heading(results, suite), *_catalogs(results)]
    if steps:
        lines += ["", *_rates(results, steps), "", *_agents(results, steps), *neighbour_lines(results)]
    lines += [*_unmeasured(run, lineup), *_gates(results)]
    return [*lines, *(Flagged("warning", text) for text in _warnings(run))]


def _of_several(
    results: Results, lineup: Lineup, runs: Sequence[RouterRun], accepting: bool
) -> Iterator[str | Flagged]:
    """Each router's gates, then the warnings, each once, and last the table."""
    yield from _catalogs(runs[0].results)
    warned: dict[str, list[str]] = {}
    needs_baselines = not accepting and any(run.results.regression for run in runs)
    for run in runs:
        own, suite = run.results, run.evaluator.suite
        count = sum(step.error is None for step in own.steps)
        yield ""
        yield f"router {own.router}: answered by {answering_model(own)}, {_measured(count, suite)}"
        yield from neighbour_lines(own)
        yield from _unmeasured(run, lineup)
        warnings = []
        for line in _gates(own):
            if isinstance(line, Flagged) and line.flag == "warning":
                warnings.append(line.text)
            else:
                yield line
        # Else the table would say FAIL under gates that all pass.
        missed = [step.id for step in own.steps if is_missed_must(step)]
        if missed:
            yield Flagged("fail", f"{counted(len(missed), 'must step')} missed: {listed(missed, 3)}")
        warnings += _warnings(run)
        if needs_baselines and own.complete and not own.regression and run.evaluator.target.is_gated:
            warnings.append(f"it has no baseline, so no edit can fail it; make one with: {ACCEPT_COMMAND}")
        for warning in warnings:
            warned.setdefault(warning, []).append(own.router)
    yield ""
    for gate in results.gates:
        if gate.router not in results.routers:
            yield Flagged(gate.verdict, f"{gate.name}: {gate.reason}")
    for warning, routers in warned.items():
        yield Flagged("warning", warning if len(routers) == len(runs) else f"{listed(routers)}: {warning}")
    table = router_table(results)
    yield from in_columns(table, words=(0, len(table[0]) - 1))


def _unmeasured(run: RouterRun, lineup: Lineup) -> Iterator[str]:
    stale = {step_id: each.stale for step_id, each in run.measured.items() if each.stale}
    yield from stale_lines(stale, lineup.record_command(), _MOST_ROWS)
    yield from error_lines(
        {step_id: each.fault for step_id, each in run.measured.items() if each.fault}, _MOST_ROWS
    )


def _measured(count: int, suite: Suite) -> str:
    return f"{count:,} of {counted(len(suite.routed), 'step')} measured"


def _heading(results: Results, suite: Suite) -> Iterator[str]:
    variant = f"router {routers_in_words(results)}, state {results.state}, menu {results.menu}"
    yield f"{variant}; answered by {answering_model(results)}"
    count = sum(step.error is None for step in results.steps)
    facts = [_measured(count, suite)]
    if results.skipped:
        facts.append(f"{len(results.skipped):,} skipped")
    latency = results.metrics["latency_p95_ms"].value
    if latency is not None:
        cost = results.metrics["cost_per_step"].value
        facts.append(f"latency p95 {latency:,.{0 if latency >= 10 else 1}f} ms")
        facts.append("cost unknown" if cost is None else f"cost {dollars(cost)} a step")
    yield ", ".join(facts)


def _catalogs(results: Results) -> Iterator[str]:
    sources = dict.fromkeys(
        "inline in case files" if record.source == "case files" else f"{name} from {record.source}"
        for name, record in results.catalogs.items()
    )
    if sources:
        yield f"catalogs: {listed(list(sources), 4)}"


def _rates(results: Results, steps: Sequence[Outcome]) -> Iterator[str]:
    rows = [["metric", "rate", "95% interval", "clustered"]]
    for name in _HEADLINES:
        rate = results.metrics[name]
        if rate.n and says_something(name, results) and (rate.hits or name != "fallback"):
            rows.append([name, share(rate), between(rate.low, rate.high), clustered(rate)])
    yield from in_columns(rows)
    paired = contest(
        (step.group, is_right_pick(step), step.previous in step.serves)
        for step in steps
        if step.expected and step.previous is not None
    )
    if paired:
        yield f"on repeat_last's steps, top1 is {share(paired.ours)}: {difference(paired)}"


def _agents(results: Results, steps: Sequence[Outcome]) -> Iterator[str]:
    view = View(results.catalogs, results.menu)
    parts = by_agent(steps, view)
    rows = [["agent", "steps", "top1", "clustered", "repeat_last", "abstain"]] + [
        [
            part.name,
            f"{part.steps:,}",
            share(part.top1),
            clustered(part.top1),
            share(part.repeat_last),
            share(part.abstain),
        ]
        for part in parts
    ]
    if parts:
        yield from [*at_most(_MOST_ROWS + 1, list(in_columns(rows)), "agents"), ""]
    drafts = [step for step in results.steps if DRAFT_TAG in step.tags and step.error is None]
    if drafts:
        yield f"model-labelled drafts, in no figure above: overall {share(figure('overall', drafts, view))}"


def _gates(results: Results) -> Iterator[str | Flagged]:
    for gate in results.gates:
        yield Flagged(gate.verdict, f"{gate.name}: {gate.reason}")
        if gate.name == REGRESSION_GATE and results.regression:
            yield from _regression_details(results, results.regression)
        elif gate.warning:
            yield Flagged("warning", f"{gate.name}: {gate.warning}")


def _regression_details(results: Results, regression: Regression) -> Iterator[str | Flagged]:
    yield from (f"      {line}" for line in detail_lines(regression))
    if regression.failures and not regression.unconfirmed:
        others = [gate for gate in results.gates if gate.verdict == "fail" and gate.name != REGRESSION_GATE]
        if others or any(map(is_missed_must, results.steps)):
            yield "      accepting would not make this run pass, since more than this gate fails"
        else:
            yield f"      if this is meant: {ACCEPT_COMMAND}"
    yield from (Flagged("warning", warning) for warning in regression.warnings)


def _warnings(run: RouterRun) -> Iterator[str]:
    results, suite = run.results, run.evaluator.suite
    if not suite.cases:
        yield no_cases(suite.settings)
    if not suite.settings.gates:
        yield "no gates are set, so no rate can fail this run; add [[tool.jev-routing.gates]] to the settings"
    yield from cautions(results)
    yield from suite_warnings(suite)
    yield from linked_agent_warnings(suite)
    yield from unsent_instructions(results, run.evaluator.target)


def acceptance_lines(results: Results) -> Iterator[str | Flagged]:
    """What accepting these results let through, and what still fails."""
    regression = results.regression
    if regression and (regression.changed_answers or regression.failures or regression.changes):
        yield f"since the last baseline, {flips_in_words(len(regression.broken), len(regression.fixed))}"
        yield from (f"      accepted over a regression: {failure}" for failure in regression.failures)
        yield from (f"      {line}" for line in detail_lines(regression))
        yield from (Flagged("warning", warning) for warning in regression.warnings)
    for reason in status_of(results).reasons:
        yield Flagged("warning", f"accepting does not mend this, so it still fails: {reason}")
