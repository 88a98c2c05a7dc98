"""Verdicts as test results, and word of a suite that was left out, since silence would read as a pass."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pytest

from pytest_jev.base.settings_file import find_settings_file
from pytest_jev.base.text import printable

NOT_RUN = "routing was not run, so its gates say nothing here; run it with: pytest -m routing"


class Notice:
    """Lines for the end of the output."""

    def __init__(self, *lines: str) -> None:
        self._lines = lines

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        for line in self._lines:
            terminalreporter.line(printable(line), yellow=True)


def describe_other_suites(config: pytest.Config, folders: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Give each suite that is not at pytest's rootdir a test's name, and say how to run it."""
    for folder in sorted(folders):
        name = os.path.relpath(folder, config.invocation_params.dir)
        is_standalone = find_settings_file(Path(folder)).is_standalone
        command = "jev-routing check" if is_standalone else "pytest -m routing --rootdir=."
        if name != ".":
            command = f"cd {shlex.quote(name)} && {command}"
        reason = f"the routing suite in {name} was not run, as it is not at pytest's rootdir; run: {command}"
        yield f"suite[{name}]", reason


def tell_of_other_suites(session: pytest.Session, folders: Sequence[str], *, is_asked_for: bool) -> None:
    lines = []
    for name, reason in describe_other_suites(session.config, folders):
        lines.append(f"warning: {reason}")
        if is_asked_for and not session.config.option.collectonly:
            log_result(session, name, "fail", reason)
    if session.testsfailed and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    session.config.pluginmanager.register(Notice(*lines))


def log_result(session: pytest.Session, name: str, verdict: str, reason: str) -> None:
    """Report a verdict as one more test, so that the last line, the exit status and JUnit agree."""
    name, reason = printable(name), printable(reason)
    node, location, hook = f"routing::{name}", ("routing", None, name), session.config.hook
    call = pytest.TestReport(node, location, {"routing": 1}, "passed", None, "call")
    if verdict == "fail":
        call.outcome, call.longrepr = "failed", reason
    elif verdict == "skip":
        call.outcome, call.longrepr = (
            "skipped",
            (str(find_settings_file(session.config.rootpath).path), 1, reason),
        )
    # A skipped gate must not turn "no tests ran" into exit status 0.
    if session.testscollected or verdict == "fail":
        session.testscollected += 1
    hook.pytest_runtest_logstart(nodeid=node, location=location)
    hook.pytest_runtest_logreport(report=call)
    hook.pytest_runtest_logreport(report=pytest.TestReport(node, location, {}, "passed", None, "teardown"))
    hook.pytest_runtest_logfinish(nodeid=node, location=location)
