"""The ending of a pytest run: the verdict, the failed cases, what was edited, and the one next command."""

import shlex
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse, zip_longest
from typing import Literal, NamedTuple

import pytest

from pytest_jev.base.findings import Finding
from pytest_jev.base.text import counted, listed, printable
from pytest_jev.cassettes.replay import Staleness
from pytest_jev.cassettes.store import size_hint
from pytest_jev.gate.baseline import restore_command
from pytest_jev.gate.regression import gate_of
from pytest_jev.gate.regression_rules import flips_in_words
from pytest_jev.gate.run_status import awaits_retries, cases_in_words, only_lacks_answers, status_of
from pytest_jev.gate.untested_edits import linked_agent_findings
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    PYTHON_TESTS_GATE,
    REGRESSION_GATE,
    GateResult,
    Results,
    Verdict,
    failed_cases,
    headline_steps,
    is_missed_must,
)
from pytest_jev.runner.asking import RETRIES_SUFFIX
from pytest_jev.runner.judging import RouterRun
from pytest_jev.settings.commands import STARTED_BY_CHECK, Commands
from pytest_jev.settings.targets import Lineup
from pytest_jev.suite.suite_warnings import suite_warnings
from pytest_jev.wording.case_lines import accepted_miss_lines, case_lines, excused_lines, sorted_failures
from pytest_jev.wording.cautions import cautions, error_lines, stale_lines
from pytest_jev.wording.phrases import in_columns, routers_in_words
from pytest_jev.wording.regression_lines import (
    change_lines,
    detail_lines,
    neighbour_lines,
    step_lines,
    tool_lines,
)

_MOST_CASES = 5
_MOST_ROWS = 6
# A gate on one of these shows the tables, which say what it is to be read against.
_METRICS_OF_TABLES = ("top1_strict", "repeat_last", "coverage", "coverage_strict", "restriction")
# What the headline says for each rule of the regression gate. Failed cases are counted instead.
_BREACHES = {
    "loss": "routing got worse",
    "theft": "routing got worse",
    "drift": "accepted losses have added up",
    "lost steps": "steps of the baseline were edited or removed",
    "regraded": "most of the baseline's hits now count as misses",
    "scope": "steps have left a threshold",
    "risky": "a risky tool is wrongly called",
    "max_loss": "a loss above max_loss is not ruled out",
    "unconfirmed": "steps that flipped have not been retried",
    "untested": "a change was not tested",
}


class Flagged(NamedTuple):
    """A line that opens with a verdict."""

    flag: Verdict | Literal["partial", "not measured"]
    text: str

    def __str__(self) -> str:
        return f"{self.flag.upper()}  {self.text}"


Line = str | Flagged | Finding
# Lines that stand or fall together.
_Block = tuple[Line, ...]


def summary_lines(
    results: Results, lineup: Lineup, runs: Sequence[RouterRun], *, is_verbose: bool
) -> list[Line]:
    """`results` are the whole run's, and `runs` has each router's own."""
    lines: list[Line] = [_headline(results, runs), *_router_lines(runs)]
    cases = list(_failed_cases(runs))
    shown = cases if is_verbose else cases[:_MOST_CASES]
    lines += [line for block in shown for line in ("", *block)]
    if len(shown) < len(cases):
        lines += ["", f"and {len(cases) - len(shown):,} more; -v shows them all"]
    details = [
        line for part in (_changes, _gates, _remarks) for block in _said_once(runs, part) for line in block
    ]
    measured = {run.results.router for run in runs}
    details += [
        Flagged(g.verdict, f"{g.name}: {g.reason}")
        for g in results.gates
        if g.name == PYTHON_TESTS_GATE or (g.router and g.router not in measured)
    ]
    if details:
        lines += ["", *details]
    lines += _tables(results, runs, is_verbose)
    ending = [*_unmeasured(runs, lineup), *filter(None, [_next_command(runs, lineup)])]
    return [*lines, "", *ending] if ending else lines


def _headline(results: Results, runs: Sequence[RouterRun]) -> Flagged:
    status = status_of(results)
    if status.verdict == "partial":
        return Flagged("partial", "not every step ran, so this is no verdict on the suite")
    if status.verdict == "pass":
        if runs[0].results.is_accepting:
            return Flagged("pass", "later runs are compared with this one")
        is_compared = all(run.results.regression for run in runs)
        return Flagged("pass", "no regression since the baseline" if is_compared else status.summary)
    failing = [run for run in runs if status_of(run.results).verdict == "fail"]
    causes = [str(block[0]) for block in _said_once(runs, lambda run: ((each,) for each in _causes(run)))]
    is_unmeasured = failing and all(only_lacks_answers(run.results) for run in failing)
    return Flagged("not measured" if is_unmeasured else "fail", "; ".join(causes) or status.summary)


def _causes(run: RouterRun) -> Iterator[str]:
    results = run.results
    unmeasured = sum(step.error is not None for step in results.steps)
    if unmeasured:
        yield f"{unmeasured:,} of {counted(len(results.steps), 'step')} could not be judged"
    if run.baseline and run.baseline.is_missing and not results.is_accepting:
        yield "there is no baseline yet"
    if run.baseline and run.baseline.is_unreadable:
        yield "the baseline cannot be read"
    # A `must` step is counted below, whatever its retries say.
    yield from cases_in_words(replace(results, steps=tuple(filterfalse(is_missed_must, results.steps))))
    missed = sum(map(is_missed_must, results.steps))
    if missed:
        yield f"{counted(missed, 'must step')} missed"
    failed = [gate for gate in _own_gates(run) if gate.verdict == "fail"]
    thresholds = [gate.name for gate in failed if gate.metric]
    if thresholds:
        yield f"{counted(len(thresholds), 'threshold')} not met: {listed(thresholds, _MOST_ROWS)}"
    for gate in (gate for gate in failed if not gate.metric):
        if gate.name == REGRESSION_GATE and results.regression:
            # The cases are counted above.
            said = {"cases", *(step.verdict.kind for step in failed_cases(results) if step.verdict)}
            yield from (_BREACHES[each.rule] for each in results.regression.breaches if each.rule not in said)
        elif not (gate.name == REGRESSION_GATE and run.baseline and run.baseline.is_unreadable):
            yield f"failed: {gate.name}"


def _failed_cases(runs: Sequence[RouterRun]) -> Iterator[_Block]:
    """One block for each case, however many routers it fails on."""
    cases: dict[str, dict[str, list[str]]] = {}
    for run in runs:
        for title, *lines in map(case_lines, sorted_failures(run.results)):
            cases.setdefault(title, {})[run.results.router] = lines
    for title, by_router in cases.items():
        routers: dict[str, list[str]] = {}
        for row in zip_longest(*by_router.values()):
            for router, line in zip(by_router, row, strict=True):
                if line:
                    routers.setdefault(line, []).append(router)
        yield (
            title if len(by_router) == len(runs) else _with_routers(title, list(by_router)),
            *(
                line if len(names) == len(by_router) else _with_routers(line, names)
                for line, names in routers.items()
            ),
        )


def _router_lines(runs: Sequence[RouterRun]) -> Iterator[str]:
    for results in (run.results for run in runs):
        steps = headline_steps(results)
        known = sum(step.verdict is not None and step.verdict.kind == "known miss" for step in steps)
        line = (
            f"{routers_in_words(results)}: {sum(bool(step.hit) for step in steps):,} of "
            f"{counted(len(steps), 'step')} right"
        )
        other_identifiers = sum(bool(step.hit and step.wrong_identifier) for step in steps)
        if other_identifiers:
            line += f", but {other_identifiers:,} of those with other identifiers than the log's"
        if known:
            line += f", {counted(known, 'known miss', 'known misses')} (xfailed: wrong in the baseline too)"
        if steps:
            yield f"      {line}"


def _said_once(runs: Sequence[RouterRun], blocks_of: Callable[[RouterRun], Iterable[_Block]]) -> list[_Block]:
    """A block that is not true of every router names those of which it is."""
    routers: dict[_Block, list[str]] = {}
    for run in runs:
        for block in dict.fromkeys(blocks_of(run)):
            routers.setdefault(block, []).append(run.results.router)
    return [
        block if len(names) == len(runs) else (_with_routers(block[0], names), *block[1:])
        for block, names in routers.items()
    ]


def _with_routers(line: Line, routers: Sequence[str]) -> Line:
    if isinstance(line, Flagged):
        return line._replace(text=f"{line.text} [{listed(routers)}]")
    if isinstance(line, Finding):
        return replace(line, about=listed(routers))
    return f"{line} [{listed(routers)}]"


def _changes(run: RouterRun) -> Iterator[_Block]:
    if run.results.regression and not run.results.is_accepting:
        yield from ((line,) for line in change_lines(run.results.regression))


def _own_gates(run: RouterRun) -> Iterator[GateResult]:
    """Without those that would only repeat what is said of the cases, the steps or the baseline."""
    results, regression = run.results, run.results.regression
    for gate in results.gates:
        if gate.name != REGRESSION_GATE:
            if not gate.lacks_steps:
                yield gate
        elif regression:
            others = tuple(breach for breach in regression.breaches if breach.rule != "cases")
            if others:
                yield gate_of(replace(regression, failures=tuple(breach.words for breach in others)))
            elif not regression.breaches and not all(step.written for step in results.steps):
                yield gate
        elif not gate.lacks_steps and not (run.baseline and run.baseline.is_missing):
            yield gate


def _gates(run: RouterRun) -> Iterator[_Block]:
    regression = run.results.regression
    for gate in _own_gates(run):
        details = (
            [*tool_lines(regression), *step_lines(regression)]
            if regression and gate.name == REGRESSION_GATE
            else []
        )
        yield Flagged(gate.verdict, f"{gate.name}: {gate.reason}"), *(f"      {line}" for line in details)


def _remarks(run: RouterRun) -> Iterator[_Block]:
    results, suite = run.results, run.evaluator.suite
    yield from ((line,) for line in (*excused_lines(results, _MOST_ROWS), *neighbour_lines(results)))
    findings = [
        *(results.regression.findings if results.regression else ()),
        *cautions(results),
        *suite_warnings(suite),
    ]
    findings += linked_agent_findings(suite)
    for asker in run.evaluator.askers.values():
        findings += filter(None, [size_hint(asker.store, suite.files, suite.settings.cassette_requests)])
    yield from ((each,) for each in findings)


def _tables(results: Results, runs: Sequence[RouterRun], is_verbose: bool) -> Iterator[str]:
    # A table would push the failed cases off the screen.
    names_cases = any(sorted_failures(run.results) for run in runs)
    for own in (run.results for run in runs):
        is_gated = any(gate.metric in _METRICS_OF_TABLES for gate in own.gates)
        if is_verbose or is_gated or (not names_cases and any(step.probabilities for step in own.steps)):
            from pytest_jev.plugin.figure_tables import table_lines

            yield ""
            yield from "\n".join(line.replace("\n", " ") for line in table_lines(own)).rstrip().split("\n")
    if is_verbose and len(runs) > 1:
        from pytest_jev.wording.router_rows import router_table

        table = router_table(results)
        yield from ["", *in_columns(table, words=(0, len(table[0]) - 1))]


def _unmeasured(runs: Sequence[RouterRun], lineup: Lineup) -> Iterator[str]:
    stale: dict[str, Staleness] = {}
    faults = {}
    for step_id, each in (item for run in runs for item in run.measured.items()):
        if each.fault:
            faults[step_id] = each.fault
        if each.stale:
            stale[step_id] = each.stale.joined(stale.get(step_id))
    yield from error_lines(faults, _MOST_ROWS)
    yield from stale_lines(stale, lineup.record_command(), _MOST_ROWS)


def _next_command(runs: Sequence[RouterRun], lineup: Lineup) -> str | None:
    """None where there is nothing to do, or a line above gives the command."""
    commands, parts = Commands(lineup.settings), [run.results for run in runs]
    steps = [step for results in parts for step in results.steps]
    if any(step.error for step in steps) or any(run.baseline and run.baseline.is_unreadable for run in runs):
        return None
    missing = [
        run.evaluator.target.baseline_path
        for run in runs
        if run.baseline and run.baseline.is_missing and not run.results.is_accepting
    ]
    restore = next(filter(None, map(restore_command, missing)), None)
    if restore:
        return f"next: accepting would compare nothing, so restore the deleted baseline with: {restore}"
    if any(map(awaits_retries, parts)):
        if any(step.verdict and step.verdict.is_unusable for step in steps):
            return (
                f"next: ask again with: {lineup.record_command()} "
                "(if the replies stay unusable, your change causes that: undo it, or accept)"
            )
        # `git commit -a` leaves a new folder out, and its author's own run then passes.
        return (
            f"next: commit the {RETRIES_SUFFIX} cassettes if you have them, "
            f"or else ask for the retries with: {lineup.record_command()}"
        )
    missed = next(filter(is_missed_must, steps), None)
    if missed:
        return f"next: see why it missed with: {shlex.join(['jev-routing', 'explain', missed.id])}"
    failed = [gate for results in parts for gate in results.gates if gate.verdict == "fail"]
    if any(map(_has_misses_to_read, failed)):
        return f"next: accepting cannot pass a threshold, so read the misses with: {commands.report}"
    if missing:
        return f"next: to judge later runs against this one, accept it with: {commands.accept}"
    if any(map(failed_cases, parts)) or any(
        each.regression and each.regression.failures and not each.is_accepting for each in parts
    ):
        return f"next: fix or undo the change. If it is meant, accept it with: {commands.accept}"
    passing = {step_id for run in runs for step_id in _newly_passing(run)}
    if passing and not failed:
        cases = counted(len(passing), "new or fixed case")
        return f"next: to keep {cases} passing, accept with: {commands.accept}"
    return None


def _has_misses_to_read(gate: GateResult) -> bool:
    """A threshold can also fail for want of steps, and then its own line says what to do."""
    figure = gate.figure
    if figure is None:
        return False
    return not ((gate.max is None and figure.hits == figure.n) or (gate.min is None and figure.hits == 0))


def _newly_passing(run: RouterRun) -> Iterator[str]:
    """Until they are accepted, a fixed case may break again as a known miss, and a new one is not retried."""
    regression = run.results.regression
    if regression is None or run.results.is_accepting:
        return
    for step_id in (*regression.new, *(flip.id for flip in regression.fixed)):
        step, anchor = run.measured[step_id].outcome, run.measured[step_id].anchor
        if step.written and step.hit and DRAFT_TAG not in step.tags and not (anchor and anchor.hit):
            yield step_id


def acceptance_lines(results: Results) -> Iterator[Line]:
    """What accepting these results let through."""
    yield from accepted_miss_lines(results, _MOST_ROWS)
    regression = results.regression
    if regression and (regression.changed_answers or regression.failures or regression.changes):
        yield f"since the last baseline, {flips_in_words(len(regression.broken), len(regression.fixed))}"
        yield from (f"      accepted over a regression: {failure}" for failure in regression.failures)
        yield from (f"      {line}" for line in detail_lines(regression))


_MOST_UNMEASURED_SHOWN = 3
# pytest searches every report for each failure that it prints, which takes minutes for thousands.
_MOST_MISSES_SHOWN = 50
_COLOURS = {"pass": "green", "fail": "red", "not measured": "red"}


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self.lines: list[Line] = []
        self._config = config

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_terminal_summary")
    def pytest_terminal_summary_without_repeats(self) -> Generator[None, None, None]:
        """One edit can leave thousands of steps stale. The summary gives each cause once."""
        stats = self._config.pluginmanager.getplugin("terminalreporter").stats
        failed = stats.get("failed", [])
        unmeasured = [report for report in failed if hasattr(report, "routing_unmeasured")]
        misses = [r for r in failed if hasattr(r, "routing_step") and not hasattr(r, "routing_unmeasured")]
        hidden = {id(r) for r in (*unmeasured[_MOST_UNMEASURED_SHOWN:], *misses[_MOST_MISSES_SHOWN:])}
        if STARTED_BY_CHECK.get():
            # Its users know no pytest ids, and the summary says all that these reports do.
            hidden = {id(r) for r in failed if hasattr(r, "routing_step") or r.nodeid.startswith("routing::")}
        if not hidden or not self.lines or self._config.get_verbosity() > 0:
            return (yield)
        stats["failed"] = [report for report in failed if id(report) not in hidden]
        try:
            return (yield)
        finally:
            stats["failed"] = failed

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self.lines:
            terminalreporter.section("routing")
        for line in self.lines:
            colour = _COLOURS.get(line.flag, "yellow") if isinstance(line, Flagged) else "yellow"
            markup = {} if isinstance(line, str) else {colour: True}
            terminalreporter.line(printable(str(line).replace("\n", " ")), **markup)
