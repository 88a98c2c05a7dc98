"""The files of --routing-report, which must never be left showing an earlier run."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_jev.base.errors import RoutingError
from pytest_jev.gate.results_file import REPORT_SUFFIXES
from pytest_jev.grading.outcomes import Results

_UNFINISHED = "it ended before the steps were judged; see pytest's output"


def report_paths(config: pytest.Config) -> tuple[Path, ...]:
    names = config.option.routing_report or ()
    return tuple(config.invocation_params.dir / Path(name).expanduser() for name in names)


def runs_tests(config: pytest.Config) -> bool:
    """False where pytest only lists things."""
    listing = ("collectonly", "setuponly", "setupplan", "help", "markers", "showfixtures", "cacheshow")
    return not any(config.getoption(name, False) for name in listing)


def mark_earlier_reports(config: pytest.Config, router: str) -> None:
    """Before the run, so that not even a kill leaves an earlier green in place."""
    _save_stopped([path for path in report_paths(config) if path.exists()], config, router, _UNFINISHED)


def save_stopped(
    config: pytest.Config, router: str, why: str | None, record_command: str | None = None
) -> None:
    """`record_command` is that of a run that was recording."""
    _save_stopped(report_paths(config), config, router, why or _UNFINISHED, record_command)


def _save_stopped(
    paths: Sequence[Path], config: pytest.Config, router: str, why: str, record_command: str | None = None
) -> None:
    if not paths:
        return
    from pytest_jev.reports.saving import save_report, stamped

    results = stamped(Results(router=router, complete=False, stopped=why), config.rootpath, record_command)
    for path in paths:
        # With bad settings the baseline's folder is unknown, so its name has to do.
        if path.suffix.lower() in REPORT_SUFFIXES and path.name != "baseline.json":
            # The run fails already, for a reason that this must not hide.
            with suppress(RoutingError):
                save_report(results, path)
