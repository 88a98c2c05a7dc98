"""Records before the tests, and judges after them: each gate becomes one more test result."""

import os
from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pytest

from pytest_jev.base.errors import RoutingError
from pytest_jev.base.text import counted, listed
from pytest_jev.gate.comparison import Measured
from pytest_jev.gate.run_status import repeats_case_verdicts, status_of
from pytest_jev.grading.outcomes import PYTHON_TESTS_GATE, GateResult, Results
from pytest_jev.plugin.last_failed import LastFailed
from pytest_jev.plugin.left_out import NOT_RUN, Notice, describe_other_suites, log_result
from pytest_jev.plugin.report_files import save_stopped, watch_reports
from pytest_jev.plugin.step_runner import Reported, ReportedSteps, StepRunner
from pytest_jev.plugin.terminal import Flagged, Summary, acceptance_lines, summary_lines
from pytest_jev.runner.judging import (
    RouterRun,
    drop_old_baselines,
    has_gates,
    merge_router_results,
    results_of,
)
from pytest_jev.settings.commands import Commands
from pytest_jev.settings.targets import baseline_places
from pytest_jev.suite.loading import Suite

if TYPE_CHECKING:
    from pytest_jev.plugin.run_recorder import RunRecorder


class Judge:
    """With `is_verdict_owed`, the gates are judged even if no step was selected."""

    def __init__(
        self,
        config: pytest.Config,
        runner: StepRunner,
        last_failed: LastFailed,
        *,
        is_asked_for: bool,
        is_verdict_owed: bool,
        other_suites: set[str],
    ) -> None:
        self._config = config
        self._runner = runner
        self._last_failed = last_failed
        self._is_asked_for = is_asked_for
        self._is_verdict_owed = is_verdict_owed
        self._other_suites = other_suites
        self._is_judged = False
        self._recorder: RunRecorder | None = None
        self._reported = ReportedSteps(config)
        self._summary = Summary(config)
        config.pluginmanager.register(self._reported)
        config.pluginmanager.register(self._summary)
        if runner.options.reports:
            watch_reports(config, runner.options.reports)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        suite, options = self._runner.suite, self._runner.options
        assert suite
        if options.record and not session.testsfailed:
            from pytest_jev.plugin import run_recorder as recorder

            self._recorder = recorder.RunRecorder(session, self._runner)
            self._recorder.record(options.record)
        try:
            finished = yield
        except session.Failed:
            self._judge(session, suite)
            raise
        else:
            self._judge(session, suite)
        finally:
            self._finish_recording()
        return finished

    def _finish_recording(self) -> None:
        if self._recorder:
            self._recorder.finish()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """pytest ends a run this way after errors in collection, and for `pytest.exit`, too."""
        self._runner.stopped = self._runner.stopped or str(excinfo.value) or "it was interrupted"

    def pytest_sessionfinish(self) -> None:
        runner = self._runner
        if not self._is_judged:
            mode = runner.options.record
            command = runner.lineup.record_command(mode) if mode else None
            save_stopped(self._config, runner.lineup.name, runner.stopped, command)

    def _judge(self, session: pytest.Session, suite: Suite) -> None:
        runner, options = self._runner, self._runner.options
        reported = {router: self._reported.graded(router, suite) for router in runner.evaluators}
        python_tests = self._reported.python_tests
        if python_tests and not suite.cases:
            # Such a project has no baseline or gate to judge: each test is its own verdict.
            runner.stopped = (
                "there are no case files to report on; the tests in Python have their own results"
            )
            return
        is_owed = self._is_verdict_owed or (self._is_asked_for and not suite.routed)
        if not (any(reported.values()) or is_owed or options.accept or options.reports):
            if has_gates(suite.settings):
                self._config.pluginmanager.register(Notice(NOT_RUN))
            return
        runs = {router: self._run_of(router, steps) for router, steps in reported.items()}
        self._finish_recording()
        parts = {router: run.results for router, run in runs.items()}
        results = merge_router_results(
            runner.lineup, parts, accepting=options.accept, needs_every_gate=options.needs_every_gate
        )
        gates = results.gates
        failed = [test for test, has_failed in python_tests.items() if has_failed]
        if failed:
            reason = f"{counted(len(failed), 'test')} in Python failed: {listed(failed, 3)}"
            results = replace(
                results, gates=(*gates, GateResult(name=PYTHON_TESTS_GATE, verdict="fail", reason=reason))
            )
        is_verbose = self._config.get_verbosity() > 0
        self._summary.lines = summary_lines(
            results, runner.lineup, list(runs.values()), is_verbose=is_verbose
        )
        # A case's own test has failed already, and one break should not count as two failures.
        repeats = {
            gate.reason for each in parts.values() for gate in each.gates if repeats_case_verdicts(gate, each)
        }
        for gate in gates:
            if gate.reason not in repeats:
                log_result(session, f"gate[{gate.name}]", gate.verdict, gate.reason)
        self._note_status(session, suite, results)
        unrun = dict(describe_other_suites(self._config, self._other_suites))
        # They fail here, before anything is accepted or reported, and so need no word at the end.
        self._other_suites.clear()
        for name, reason in unrun.items():
            self._fail(session, name, reason)
        if options.accept and unrun:
            self._fail(
                session,
                "accept",
                "not accepted: the paths given also reach another suite; add --ignore for its folder",
            )
        elif options.accept:
            self._accept(session, runs)
        self._save_reports(session, results)
        self._is_judged = True

    def _run_of(self, router: str, steps: Mapping[str, Reported]) -> RouterRun:
        options = self._runner.options
        evaluator, baseline = self._runner.evaluators[router], self._runner.baselines[router]
        measured: Mapping[str, Measured] = {step_id: each.measured for step_id, each in steps.items()}
        if self._recorder:
            measured = self._recorder.confirm_flips(router, measured)
        results = results_of(
            evaluator,
            measured,
            _merged([each.rules for each in steps.values()]),
            baseline,
            accepting=options.accept,
            needs_every_gate=options.needs_every_gate,
        )
        return RouterRun(evaluator, measured, results, baseline)

    def _note_status(self, session: pytest.Session, suite: Suite, results: Results) -> None:
        status = status_of(results)
        if status.verdict == "fail":
            self._last_failed.note_failure(suite, self._reported.test_of_step)
            if not session.testsfailed:
                # A hook or a mark has turned the failures of the steps themselves into something else.
                self._fail(session, "verdict", "; ".join(status.reasons))
        elif status.verdict == "pass" and self._runner.lineup.is_gated:
            self._last_failed.note_pass()

    def _accept(self, session: pytest.Session, runs: Mapping[str, RouterRun]) -> None:
        from pytest_jev.runner.accepting import accept, require_acceptable

        lineup = self._runner.lineup
        places = baseline_places(lineup.settings)
        try:
            # All or none, so that the baselines are always of one catalog.
            for router in runs:
                require_acceptable(runs[router].results, runs[router].baseline, Commands(lineup.settings))
            for run in runs.values():
                accept(run.evaluator, run.measured, run.results, run.baseline)
        except RoutingError as error:
            cause = f"{router}: {error}" if len(runs) > 1 else error
            self._fail(session, "accept", f"not accepted: {cause}")
            return
        for run in runs.values():
            path = os.path.relpath(run.evaluator.target.baseline_path)
            self._summary.lines += [
                f"accepted as the baseline: commit {path}",
                *acceptance_lines(run.results),
            ]
        for old in drop_old_baselines(lineup, places):
            self._summary.lines.append(
                f"removed {os.path.relpath(old)}, which no router is judged against any more"
            )

    def _save_reports(self, session: pytest.Session, results: Results) -> None:
        reports, settings = self._runner.options.reports, self._runner.settings
        if not reports:
            return
        from pytest_jev.reports.saving import stamped

        # Once, so that all of a run's reports name the same time and commit.
        results = stamped(
            results, settings.root, self._runner.lineup.record_command(), Commands(settings).accept
        )
        for report in reports:
            try:
                watch_reports(self._config, reports).save(results, report)
                self._summary.lines.append(f"report: {os.path.relpath(report)}")
            except RoutingError as error:
                self._fail(session, f"report[{report.name}]", str(error))

    def _fail(self, session: pytest.Session, name: str, reason: str) -> None:
        lines = self._summary.lines
        if lines and isinstance(lines[0], Flagged) and lines[0].flag == "pass":
            lines[0] = Flagged("fail", "not accepted" if name == "accept" else f"failed: {name}")
        lines.append(Flagged("fail", f"{name}: {reason}"))
        log_result(session, name, "fail", reason)


def _merged(definitions: list[dict[str, str]]) -> dict[str, str]:
    """Folders may have rules of their own, even under one name."""
    texts: dict[str, dict[str, None]] = {}
    for rules in definitions:
        for name, text in rules.items():
            texts.setdefault(name, {})[text] = None
    return {name: "; ".join(each) for name, each in texts.items()}
