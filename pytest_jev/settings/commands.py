"""The commands that the product advises, worded in one place."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_jev.settings.load import Settings

_PYTEST = ("pytest", "-m", "routing")


@dataclass(frozen=True)
class Commands:
    settings: Settings

    @property
    def run(self) -> str:
        return shlex.join(_PYTEST)

    @property
    def accept(self) -> str:
        return shlex.join([*_PYTEST, "--routing-accept"])

    @property
    def report(self) -> str:
        return shlex.join([*_PYTEST, "--routing-report=report.html"])

    def record(self, mode: str = "stale", routers: Sequence[str] = (), state: str | None = None) -> str:
        words = [*_PYTEST, f"--routing-record={mode}"]
        for router in routers:
            words += ["--routing-router", router]
        if state is not None:
            words += ["--routing-state", state]
        return shlex.join(words)
