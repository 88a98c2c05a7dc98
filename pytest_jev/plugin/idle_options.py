"""Refuses a --routing-* option that was typed and cannot act, since the run would pass without it."""

from collections.abc import Iterator

import pytest

from pytest_jev.plugin.left_out import Notice
from pytest_jev.plugin.report_files import runs_tests, save_stopped

_OF_A_RECORDING = ("--routing-budget", "--routing-concurrency")
_THAT_WRITE = ("--routing-record", "--routing-accept")
_OF_ONE_VALUE = ("--routing-state", "--routing-split")
# Without a step, a report still says that nothing was measured, and accepting fails.
_THAT_NEED_A_STEP = ("--routing-record", "--routing-router", "--routing-tag", *_OF_ONE_VALUE)


def refuse_idle_options(config: pytest.Config, typed: list[str], *, is_excluded: bool) -> None:
    """`typed` are the options' names on the command line. Those in addopts also serve other runs."""
    if hasattr(config, "workerinput") or config.option.help:
        return
    fault = next(_faults(config, typed, is_excluded), None)
    if fault:
        if runs_tests(config):
            save_stopped(config, "unknown", fault)
        raise pytest.UsageError(fault)
    waiting = [name for name in typed if name in _THAT_NEED_A_STEP]
    # A shard of a CI run, or a retry, may hold no step.
    may_be_empty = config.option.routing_partial or config.getoption("lf", False)
    if waiting and runs_tests(config) and not may_be_empty:
        config.pluginmanager.register(_StepWatch(waiting[0]))


def _faults(config: pytest.Config, typed: list[str], is_excluded: bool) -> Iterator[str]:
    for name in typed:
        value = config.getoption(name)
        if is_excluded:
            yield (
                f"{name} cannot act, since -m {config.option.markexpr!r} leaves the routing tests out; "
                "add -m routing, which also overrides a -m in addopts"
            )
        if value == "" or (isinstance(value, list) and "" in value):
            yield f"{name} is empty; give it a value, or drop it"
        if name in _OF_A_RECORDING and not config.option.routing_record:
            yield f"{name} cannot act, since nothing is being recorded; add --routing-record=stale"
        if name in _THAT_WRITE and not runs_tests(config):
            yield f"{name} cannot act while pytest only lists things, as with --collect-only; drop either"
        if name in _OF_ONE_VALUE and typed.count(name) > 1:
            yield f"{name} takes one value, and only the last would act; make a run for each"


class _StepWatch:
    """Goes by the reports, since under xdist only the workers know what was selected."""

    def __init__(self, option: str) -> None:
        self._option = option
        self._has_seen_a_step = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_seen_a_step |= hasattr(report, "routing_step") or hasattr(report, "routing_test")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and not self._has_seen_a_step:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
            line = f"ERROR: {self._option} could not act: no step was selected; check -m, -k and the paths"
            session.config.pluginmanager.register(Notice(line))
