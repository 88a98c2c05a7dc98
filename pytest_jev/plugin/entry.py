"""What every pytest run loads: the options, and a check of whether this project has a routing suite."""

import os
import re
from pathlib import Path
from typing import Any

import pytest

_OPTIONS = (
    "router",
    "state",
    "partial",
    "record",
    "budget",
    "concurrency",
    "report",
    "accept",
    "split",
    "tag",
)
_SETTINGS_FILES = ("jev-routing.toml", "pyproject.toml")
# A table header or a key, however misspelt; not the package's name in a list of dependencies.
_SETTINGS = rb"""(?m)^\s*\[*\s*(tool\s*\.\s*["']?(pytest.)?)?jev.routing["']?\s*[].=]"""
# The folders of suites that lie under the paths given, but are not at pytest's rootdir.
_OTHER_SUITES = pytest.StashKey[set[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("routing", "tool-routing tests (pytest -m routing)").addoption
    add("--routing-router", action="append", metavar="NAME", help="only this model or router, listed or not")
    add("--routing-state", metavar="NAME", help="send conversations as states.NAME says; no baseline")
    add("--routing-partial", action="store_true", help="this CI run is meant to be partial")
    add(
        "--routing-record",
        choices=("stale", "fallbacks", "all"),
        help="first ask the model for these answers",
    )
    add("--routing-budget", metavar="USD", help="cap for this recording (default 1.00)")
    add("--routing-concurrency", metavar="N", help="requests at once while recording (default 8)")
    add("--routing-report", action="append", metavar="FILE", help="write .json, .md or .html; repeatable")
    add("--routing-accept", action="store_true", help="save this run as the baseline for later runs")
    add("--routing-split", choices=("tune", "validation"), help="run one half of `jev-routing split`")
    add("--routing-tag", action="append", metavar="TAG", help="run the steps with this tag; repeatable")


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if hasattr(config, "workerinput") or not _has_option(config):
        return None
    from pytest_jev.plugin.option_values import rerun_with_joined_values

    with_values = {f"--routing-{name}" for name in _OPTIONS if name not in ("partial", "accept")}
    return rerun_with_joined_values(config, with_values)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    given = early_config.known_args_namespace
    if given.routing_report:
        from pytest_jev.plugin.pytest_internals import without_assertion_rewriting

        with without_assertion_rewriting(early_config):
            from pytest_jev.plugin.report_files import watch_reports_early

            watch_reports_early(early_config)
    # A conftest.py may import the agent, whose prompt may read the clock as its module loads.
    may_run = "routing" in given.markexpr or not (given.markexpr or given.file_or_dir)
    if may_run and "not routing" not in given.markexpr and _sets_clock(early_config.rootpath):
        from pytest_jev.plugin.early_imports import watch_agent_imports

        watch_agent_imports(early_config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "routing: a recorded agent step, replayed by pytest-jev-routing")
    config.stash[_OTHER_SUITES] = set()
    typed = _typed_options(config)
    if typed:
        from pytest_jev.plugin.garbage import rare_searches
        from pytest_jev.plugin.pytest_internals import without_assertion_rewriting

        with rare_searches(), without_assertion_rewriting(config):
            from pytest_jev.plugin.idle_options import refuse_idle_options

        refuse_idle_options(config, typed, is_excluded=_excludes_routing(config))
    has_settings = _has_settings(config.rootpath)
    if has_settings:
        from pytest_jev.plugin.routing_fixture import PLUGIN_NAME, RoutingFixture

        config.pluginmanager.register(RoutingFixture(), PLUGIN_NAME)
    if _excludes_routing(config):
        return
    has_option, has_marker = _has_option(config), _asks_for_routing(config)
    # A project with a `routing` marker of its own, and no suite, is left alone.
    if has_option or has_settings or (has_marker and (config.rootpath / "cases").is_dir()):
        from pytest_jev.plugin.garbage import rare_searches
        from pytest_jev.plugin.pytest_internals import without_assertion_rewriting

        with rare_searches():
            with without_assertion_rewriting(config):
                from pytest_jev.plugin.activation import activate

            activate(
                config, has_marker=has_marker, has_option=has_option, other_suites=config.stash[_OTHER_SUITES]
            )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> None:
    if file_path.name in _SETTINGS_FILES:
        _note_suite(parent.config, file_path.parent)


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    if config.args_source == config.ArgsSource.ARGS:
        # A path such as svc/a/cases lies under its suite's settings, which pytest then never passes.
        for argument in config.args:
            path = (config.invocation_params.dir / argument.partition("::")[0]).resolve()
            projects = (
                at for at in (path, *path.parents) for name in _SETTINGS_FILES if (at / name).is_file()
            )
            _note_suite(config, next(projects, config.rootpath))
    if hasattr(config, "workeroutput"):
        config.workeroutput["routing_other_suites"] = sorted(config.stash[_OTHER_SUITES])


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Under xdist only the workers collect."""
    node.config.stash[_OTHER_SUITES].update(getattr(node, "workeroutput", {}).get("routing_other_suites", ()))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    folders = config.stash.get(_OTHER_SUITES, None)
    if folders and not hasattr(config, "workerinput") and not _excludes_routing(config):
        from pytest_jev.plugin.left_out import tell_of_other_suites

        tell_of_other_suites(session, sorted(folders), is_asked_for=_asks_for_routing(config))


def _note_suite(config: pytest.Config, folder: Path) -> None:
    if folder.resolve() != config.rootpath.resolve() and _has_settings(folder):
        config.stash[_OTHER_SUITES].add(str(folder.resolve()))


def _typed_options(config: pytest.Config) -> list[str]:
    ours = {f"--routing-{name}" for name in _OPTIONS}
    names = (str(argument).partition("=")[0] for argument in config.invocation_params.args)
    return [name for name in names if name in ours]


def _has_option(config: pytest.Config) -> bool:
    return any(getattr(config.option, f"routing_{name}") for name in _OPTIONS)


def _asks_for_routing(config: pytest.Config) -> bool:
    return _meaning_of_markers(config) == "asks"


def _excludes_routing(config: pytest.Config) -> bool:
    return _meaning_of_markers(config) == "excludes"


def _meaning_of_markers(config: pytest.Config) -> str:
    if "routing" not in config.option.markexpr:
        return "indifferent"
    from pytest_jev.plugin.pytest_internals import meaning_of

    return meaning_of(config.option.markexpr)


def _sets_clock(folder: Path) -> bool:
    paths = [folder / name for name in _SETTINGS_FILES if os.path.isfile(folder / name)]
    return _has_settings(folder) and any(re.search(rb"(?m)^\s*now\s*=", path.read_bytes()) for path in paths)


def _has_settings(folder: Path) -> bool:
    if os.path.isfile(folder / "jev-routing.toml"):
        return True
    try:
        text = (folder / "pyproject.toml").read_bytes().lower().removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return False
    return b"jev" in text and bool(re.search(_SETTINGS, text))
