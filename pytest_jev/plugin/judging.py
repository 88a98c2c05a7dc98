"""Records before the tests, and judges after them: each gate becomes one more test result."""

import os
from collections.abc import Generator, Iterator
from dataclasses import replace

import pytest

from pytest_jev.errors import RoutingError
from pytest_jev.evaluation.baseline import accept
from pytest_jev.evaluation.results import results_of
from pytest_jev.evaluation.steps import Evaluator, unmeasured
from pytest_jev.files.text import printable
from pytest_jev.model.results import GateResult, Results
from pytest_jev.plugin.steps import Graded, StepRunner, case_of, graded_on
from pytest_jev.reports.saving import save_report
from pytest_jev.reports.terminal import summary_lines

_MOST_UNMEASURED_SHOWN = 3
_COLOURS = {"PASS": "green", "FAIL": "red", "SKIP": "yellow", "warning:": "yellow"}


class Judge:
    def __init__(self, config: pytest.Config, runner: StepRunner, *, is_asked_for: bool) -> None:
        self._config = config
        self._runner = runner
        self._is_asked_for = is_asked_for
        self._graded: dict[str, Graded] = {}
        self._step_of_test: dict[str, str] = {}
        self._summary: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if step_id := getattr(report, "routing_step", None):
            self._step_of_test[report.nodeid] = step_id
        if graded := graded_on(report):
            self._graded[graded.measured.outcome.id] = graded
        elif report.failed and report.when != "teardown" and report.nodeid in self._step_of_test:
            assert self._runner.evaluator
            case = self._runner.evaluator.suite.cases[self._step_of_test[report.nodeid]]
            error = "its test broke off: a fixture raised, or its worker crashed"
            self._graded[case.id] = Graded(unmeasured(case, error), {})

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        evaluator, options = self._runner.evaluator, self._runner.options
        if evaluator is None:
            raise session.Interrupted("the routing suite cannot be loaded")
        if self._config.option.collectonly or self._config.getoption("setuponly", False):
            return (yield)
        if options.record and not session.testsfailed:
            self._record(session, evaluator, options.record)
        try:
            finished = yield
        except session.Failed:
            self._judge(session, evaluator)
            raise
        self._judge(session, evaluator)
        return finished

    def _record(self, session: pytest.Session, evaluator: Evaluator, mode: str) -> None:
        from pytest_jev.evaluation.record import record_suite

        options = self._runner.options
        cases = [case for item in session.items if (case := case_of(item))]
        try:
            record_suite(
                evaluator,
                cases,
                mode=mode,
                budget_usd=options.budget_usd,
                concurrency=options.concurrency,
                say=self._say,
            )
        except RoutingError as error:
            self._say(f"error: {error}")
            raise session.Interrupted("the recording stopped; what was answered is kept") from None
        except KeyboardInterrupt:
            raise session.Interrupted("what was answered is kept; run the same command to resume") from None

    def _say(self, line: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write_line(printable(f"routing: {line}"))
            terminal.flush()

    def _judge(self, session: pytest.Session, evaluator: Evaluator) -> None:
        suite, options = evaluator.suite, self._runner.options
        wants_results = options.accept or options.reports or (self._is_asked_for and not suite.routed)
        if not self._graded and not wants_results:
            return
        measured = {step_id: graded.measured for step_id, graded in self._graded.items()}
        rules = _merged([self._graded[case.id].rules for case in suite.routed if case.id in measured])
        results = results_of(suite, measured, rules, self._runner.baseline)
        if os.environ.get("CI") and not options.partial:
            results = replace(results, gates=tuple(map(_never_skipped, results.gates)))
        self._summary = summary_lines(results, suite, list(measured.values()))
        for gate in results.gates:
            self._log(session, f"gate[{gate.name}]", gate)
        for failure in self._save(results):
            self._summary.append(f"FAIL  {failure.name}: {failure.reason}")
            self._log(session, failure.name, failure)

    def _save(self, results: Results) -> Iterator[GateResult]:
        """Writes what was asked for, and gives a failed result for whatever could not be written."""
        options, settings = self._runner.options, self._runner.settings
        if options.accept:
            try:
                accept(settings, results)
                self._summary.append(
                    f"accepted as the baseline: commit {os.path.relpath(settings.baseline_path)}"
                )
            except RoutingError as error:
                yield GateResult(name="accept", verdict="fail", reason=f"not accepted: {error}")
        for path in options.reports:
            try:
                save_report(results, path)
                self._summary.append(f"report: {os.path.relpath(path)}")
            except RoutingError as error:
                yield GateResult(name=f"report[{path.name}]", verdict="fail", reason=str(error))

    def _log(self, session: pytest.Session, name: str, gate: GateResult) -> None:
        """A real report keeps the last line, the exit status and JUnit in step."""
        name, reason = printable(name), printable(gate.reason)
        node, location, hook = f"routing::{name}", ("routing", None, name), self._config.hook
        call = pytest.TestReport(node, location, {"routing": 1}, "passed", None, "call")
        if gate.verdict == "fail":
            call.outcome, call.longrepr = "failed", reason
        elif gate.verdict == "skip":
            call.outcome, call.longrepr = (
                "skipped",
                (str(self._config.rootpath / "pyproject.toml"), 1, reason),
            )
        session.testscollected += 1
        hook.pytest_runtest_logstart(nodeid=node, location=location)
        hook.pytest_runtest_logreport(report=call)
        hook.pytest_runtest_logreport(
            report=pytest.TestReport(node, location, {}, "passed", None, "teardown")
        )
        hook.pytest_runtest_logfinish(nodeid=node, location=location)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_terminal_summary")
    def pytest_terminal_summary_without_repeats(self) -> Generator[None, None, None]:
        """One edit can leave thousands of steps stale. The summary gives each cause once."""
        stats = self._config.pluginmanager.getplugin("terminalreporter").stats
        failed = stats.get("failed", [])
        unmeasured = [report for report in failed if str(report.longrepr).startswith("not measured: ")]
        hidden = set(map(id, unmeasured[_MOST_UNMEASURED_SHOWN:] if self._config.get_verbosity() < 1 else ()))
        if not (hidden and self._summary):
            return (yield)
        stats["failed"] = [report for report in failed if id(report) not in hidden]
        try:
            return (yield)
        finally:
            stats["failed"] = failed

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._summary:
            terminalreporter.section("routing")
        for line in self._summary:
            colour = _COLOURS.get(line.partition(" ")[0])
            terminalreporter.line(printable(line.replace("\n", " ")), **({colour: True} if colour else {}))


def _never_skipped(gate: GateResult) -> GateResult:
    if gate.verdict != "skip":
        return gate
    return replace(gate, verdict="fail", reason=f"{gate.reason}; in CI that fails without --routing-partial")


def _merged(definitions: list[dict[str, str]]) -> dict[str, str]:
    """Folders may have rules of their own, even under one name."""
    texts: dict[str, dict[str, None]] = {}
    for rules in definitions:
        for name, text in rules.items():
            texts.setdefault(name, {})[text] = None
    return {name: "; ".join(each) for name, each in texts.items()}
