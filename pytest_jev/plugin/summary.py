"""The `routing` section that ends the output."""

from collections.abc import Generator

import pytest

from pytest_jev.base.text import printable
from pytest_jev.plugin.terminal import Flagged, Line
from pytest_jev.settings.commands import STARTED_BY_CHECK

_MOST_UNMEASURED_SHOWN = 3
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
        hidden = {id(report) for report in unmeasured[_MOST_UNMEASURED_SHOWN:]}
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
