"""Checks the settings, and registers the parts of the plugin that this process needs."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from pytest_jev.errors import RoutingError
from pytest_jev.files.objects import restoring_import_path
from pytest_jev.files.text import printable
from pytest_jev.plugin.collection import Collection
from pytest_jev.plugin.judging import Judge
from pytest_jev.plugin.options import options_of
from pytest_jev.plugin.steps import StepRunner
from pytest_jev.settings.load import settings_at


def activate(config: pytest.Config, *, is_asked_for: bool) -> None:
    try:
        settings = settings_at(config.rootpath).using(
            config.option.routing_router, config.option.routing_state
        )
        options = options_of(config, settings)
    except RoutingError as error:
        raise pytest.UsageError(printable(str(error))) from None
    folder = settings.cases_dir
    has_paths = config.args_source == config.ArgsSource.ARGS
    if is_asked_for and not has_paths and folder.is_dir() and not _reaches(config, folder):
        config.args.append(str(folder))
    if config.option.markexpr.strip() == "not routing" or not (is_asked_for or _reaches(config, folder)):
        return
    # Only the xdist controller judges. Its workers send it their outcomes on the test reports.
    is_worker = hasattr(config, "workerinput")
    # Added early so that it runs late, after pytest's own garbage collections.
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    cleanup.enter_context(restoring_import_path())
    runner = StepRunner(settings, options, is_worker=is_worker)
    config.pluginmanager.register(runner, "jev_routing_steps")
    config.pluginmanager.register(Collection(runner, cleanup, is_worker=is_worker), "jev_routing_collection")
    if not is_worker:
        config.pluginmanager.register(Judge(config, runner, is_asked_for=is_asked_for), "jev_routing_judge")


def _reaches(config: pytest.Config, folder: Path) -> bool:
    """Whether the paths that pytest was given hold any case file."""
    paths = [(config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args]
    return any(
        path.is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(path) for path in paths
    )
