"""Says so when a run leaves a suite out, since silence would read as a pass."""

import os
import shlex
from collections.abc import Sequence

import pytest

from pytest_jev.files.text import printable
from pytest_jev.plugin.logged_results import log_result

NOT_RUN = "routing was not run, so its gates say nothing here; run it with: pytest -m routing"


class Notice:
    """Lines for the end of the output."""

    def __init__(self, *lines: str) -> None:
        self._lines = lines

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        for line in self._lines:
            terminalreporter.line(printable(line), yellow=True)


def tell_of_other_suites(session: pytest.Session, folders: Sequence[str], *, is_asked_for: bool) -> None:
    lines = []
    for folder in folders:
        name = os.path.relpath(folder, session.config.invocation_params.dir)
        command = "pytest -m routing --rootdir=."
        if name != ".":
            command = f"cd {shlex.quote(name)} && {command}"
        reason = f"the routing suite in {name} was not run, as it is not at pytest's rootdir; run: {command}"
        lines.append(f"warning: {reason}")
        if is_asked_for and not session.config.option.collectonly:
            log_result(session, f"suite[{name}]", "fail", reason)
    if session.testsfailed and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    session.config.pluginmanager.register(Notice(*lines))
