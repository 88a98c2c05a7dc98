"""The files of --routing-report, which never show an earlier run, or a pass for a run that failed."""

from argparse import Namespace
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_jev.base.errors import RoutingError
from pytest_jev.base.text import counted, listed
from pytest_jev.gate.results_file import REPORT_SUFFIXES
from pytest_jev.gate.run_status import status_of
from pytest_jev.grading.outcomes import Results
from pytest_jev.plugin.pytest_internals import meaning_of

_PLUGIN_NAME = "jev_routing_reports"
_LISTING_OPTIONS = ("collectonly", "setuponly", "setupplan", "help", "markers", "showfixtures", "cacheshow")


class ReportFiles:
    """Saves the reports with whatever else failed the run, and again if more fails after that."""

    def __init__(self) -> None:
        self._saved: dict[Path, Results] = {}
        self._own_failures: list[str] = []
        self._failed_tests: dict[str, None] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failed_tests[report.nodeid] = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # The results have the verdicts of steps, gates and tests with the `routing` fixture.
        if not report.failed or hasattr(report, "routing_step") or hasattr(report, "routing_test"):
            return
        if not report.nodeid.startswith("routing::"):
            self._failed_tests[report.nodeid] = None
        elif not report.nodeid.startswith(("routing::gate[", "routing::verdict")):
            self._own_failures.append(str(report.longrepr))

    def save(self, results: Results, path: Path, exit_status: int = 0) -> None:
        from pytest_jev.reports.saving import save_report

        assert results.origin
        failures = list(self._own_failures)
        if self._failed_tests:
            tests = list(self._failed_tests)
            failures.append(f"{counted(len(tests), 'other test')} failed: {listed(tests, 3)}")
        if exit_status and not failures and status_of(results).verdict == "pass":
            failures.append(f"pytest exited with status {exit_status}; see its output")
        results = replace(results, origin=replace(results.origin, other_failures=tuple(failures)))
        if path not in self._saved or self._saved[path].origin != results.origin:
            save_report(results, path)
            self._saved[path] = results

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """Other plugins may still fail the run, as pytest-cov does for too little coverage."""
        try:
            return (yield)
        finally:
            self._save_again(int(session.exitstatus))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Generator[None, int, int]:
        """pytest may also crash as it shuts down, as on an unraisable exception under `-W error`."""
        exit_status: int = pytest.ExitCode.TESTS_FAILED
        try:
            exit_status = yield
            return exit_status
        finally:
            self._save_again(int(exit_status or 0))

    def _save_again(self, exit_status: int) -> None:
        for path, results in list(self._saved.items()):
            with suppress(RoutingError):
                self.save(results, path, exit_status)


def watch_reports(config: pytest.Config, paths: Sequence[Path]) -> ReportFiles:
    """Return the run's one `ReportFiles`. The first call withdraws the reports of an earlier run."""
    from pytest_jev.reports.saving import withdraw_report

    reports: ReportFiles | None = config.pluginmanager.get_plugin(_PLUGIN_NAME)
    if reports is None:
        reports = ReportFiles()
        config.pluginmanager.register(reports, _PLUGIN_NAME)
        for path in paths:
            withdraw_report(path, config.rootpath)
    return reports


def watch_reports_early(config: pytest.Config) -> None:
    """Start before any conftest.py is imported or the options are checked, since either may end the run."""
    given = config.known_args_namespace
    if runs_tests(config, given) and meaning_of(given.markexpr or "routing") != "excludes":
        watch_reports(config, report_paths(config, given))


def report_paths(config: pytest.Config, given: Namespace | None = None) -> tuple[Path, ...]:
    names = (given or config.option).routing_report or ()
    return tuple(config.invocation_params.dir / Path(name).expanduser() for name in names)


def runs_tests(config: pytest.Config, given: Namespace | None = None) -> bool:
    """Whether pytest runs tests, and does not only list things."""
    return not any(getattr(given or config.option, name, False) for name in _LISTING_OPTIONS)


def save_stopped(
    config: pytest.Config, router: str, why: str | None, record_command: str | None = None
) -> None:
    """Write reports that say why the run stopped. `record_command` resumes one that was recording."""
    paths = report_paths(config)
    if not paths:
        return
    from pytest_jev.reports.saving import UNFINISHED, save_report, stamped

    stopped = Results(router=router, complete=False, stopped=why or UNFINISHED)
    results = stamped(stopped, config.rootpath, record_command)
    for path in paths:
        # With bad settings the baseline's folder is unknown, so its name has to do.
        if path.suffix.lower() in REPORT_SUFFIXES and path.name != "baseline.json":
            # The run fails already, for a reason that this must not hide.
            with suppress(RoutingError):
                save_report(results, path)
