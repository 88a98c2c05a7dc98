"""Checks the settings, and registers the parts of the plugin that this process needs."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from pytest_jev.base.errors import RoutingError
from pytest_jev.base.text import printable
from pytest_jev.base.user_code import restoring_import_path
from pytest_jev.plugin.collection import Collection
from pytest_jev.plugin.judge import Judge
from pytest_jev.plugin.last_failed import LastFailed
from pytest_jev.plugin.left_out import NOT_RUN, Notice
from pytest_jev.plugin.report_files import runs_tests, save_stopped
from pytest_jev.plugin.routing_fixture import PLUGIN_NAME, RoutingFixture
from pytest_jev.plugin.run_options import options_of
from pytest_jev.plugin.step_runner import InProcess, StepRunner
from pytest_jev.runner.judging import has_gates
from pytest_jev.settings.load import settings_at
from pytest_jev.settings.targets import lineup_of


def activate(config: pytest.Config, *, has_marker: bool, has_option: bool, other_suites: set[str]) -> None:
    """`other_suites` is filled during collection, with the folders of suites that this run cannot run."""
    # Only the xdist controller judges. Its workers send it their outcomes on the test reports.
    is_worker = hasattr(config, "workerinput")
    try:
        settings = settings_at(config.rootpath)
        lineup = lineup_of(settings, config.option.routing_router or (), config.option.routing_state)
        options = options_of(config, lineup)
    except RoutingError as error:
        if runs_tests(config) and not is_worker:
            save_stopped(config, "unknown", str(error))
        raise pytest.UsageError(printable(str(error))) from None
    fixture = config.pluginmanager.get_plugin(PLUGIN_NAME) or RoutingFixture()
    fixture.lineup = lineup
    last_failed = LastFailed(config)
    if not is_worker:
        config.pluginmanager.register(last_failed, "jev_routing_last_failed")
    is_asked_for = has_marker or has_option or last_failed.is_retrying_suite
    if is_asked_for:
        _add_to_default_paths(config, settings.cases_dir)
    elif not _reaches(config, settings.cases_dir):
        if has_gates(settings) and runs_tests(config):
            config.pluginmanager.register(Notice(NOT_RUN))
        return
    # Added early so that it runs late, after pytest's own garbage collections.
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    cleanup.enter_context(restoring_import_path())
    if is_worker or getattr(config.option, "dist", "no") != "no":
        from pytest_jev.plugin.shared_listings import share_server_listings

        share_server_listings(config, settings)
    runner = fixture.runner = StepRunner(lineup, options, is_worker=is_worker)
    config.pluginmanager.register(runner, "jev_routing_steps")
    config.pluginmanager.register(Collection(runner, cleanup, is_worker=is_worker), "jev_routing_collection")
    if hasattr(config.option, "forked"):
        config.pluginmanager.register(InProcess())
    if not is_worker and runs_tests(config):
        # A retry of other tests alone, after the suite has passed, owes no verdict.
        is_owed = has_marker and (last_failed.is_retrying_suite or not config.getoption("lf", False))
        judge = Judge(
            config,
            runner,
            last_failed,
            is_asked_for=is_asked_for,
            is_verdict_owed=is_owed,
            other_suites=other_suites if has_marker else set(),
        )
        config.pluginmanager.register(judge, "jev_routing_judge")


def _add_to_default_paths(config: pytest.Config, folder: Path) -> None:
    """`testpaths` may leave the suite out. Paths that the user typed are kept to."""
    if config.args_source != config.ArgsSource.ARGS and folder.is_dir() and not _reaches(config, folder):
        config.args.append(str(folder))


def _reaches(config: pytest.Config, folder: Path) -> bool:
    """Whether the paths that pytest was given hold any case file."""
    start, folder = config.invocation_params.dir, folder.resolve()
    if any(folder.is_relative_to((start / path).resolve()) for path in config.getoption("ignore") or ()):
        return False
    paths = [(start / arg.partition("::")[0]).resolve() for arg in config.args]
    return any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in paths)
