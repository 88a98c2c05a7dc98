"""The commands that the product advises, worded in one place: as `jev-routing check`, or for pytest."""

import shlex
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from pytest_jev.base.settings_file import find_settings_file
from pytest_jev.settings.load import Settings

# Set while `jev-routing check` runs.
STARTED_BY_CHECK = ContextVar("started_by_check", default=False)


@dataclass(frozen=True)
class Commands:
    """The commands for a project, which is given by its settings or by its folder."""

    project: Settings | Path

    @property
    def uses_check(self) -> bool:
        """Without a pyproject.toml, pytest may not even be on the user's PATH."""
        root = self.project if isinstance(self.project, Path) else self.project.root
        return STARTED_BY_CHECK.get() or find_settings_file(root).is_standalone

    @property
    def run(self) -> str:
        return "jev-routing check" if self.uses_check else "pytest -m routing"

    @property
    def accept(self) -> str:
        return f"{self.run} {self.option('accept')}"

    @property
    def record_and_accept(self) -> str:
        return f"{self.record()} {self.option('accept')}"

    @property
    def report(self) -> str:
        return f"{self.run} {self.option('report')}=report.html"

    def record(self, mode: str = "stale", routers: Sequence[str] = (), state: str | None = None) -> str:
        if self.uses_check and not routers and state is None:
            return f"{self.run} --record" if mode == "stale" else f"{self.run} --record={mode}"
        # Only pytest runs another router or state.
        words = ["pytest", "-m", "routing", f"--routing-record={mode}"]
        for router in routers:
            words += ["--routing-router", router]
        if state is not None:
            words += ["--routing-state", state]
        return shlex.join(words)

    def option(self, name: str) -> str:
        """The spelling of an option that both commands have: record, accept, budget or report."""
        return f"--{name}" if self.uses_check else f"--routing-{name}"
