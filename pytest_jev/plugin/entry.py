"""What every pytest run loads: the options, and a check of whether this project has a routing suite."""

import re

import pytest

_ASKS_FOR_ROUTING = re.compile(r"(?<!not )(?<![\w.:-])routing(?![\w.:-])")
_OPTIONS = ("router", "state", "partial", "record", "budget", "concurrency", "report", "accept", "split")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("routing", "tool-routing tests (pytest -m routing)").addoption
    add("--routing-router", metavar="NAME", help="try another router; no regression gate")
    add("--routing-state", metavar="NAME", help="try another state; no regression gate")
    add("--routing-partial", action="store_true", help="this CI run is meant to be partial")
    add(
        "--routing-record",
        choices=("stale", "fallbacks", "all"),
        help="first ask the live router for these steps",
    )
    add("--routing-budget", metavar="USD", help="cap for this recording (default 1.00)")
    add("--routing-concurrency", metavar="N", help="requests at once while recording (default 8)")
    add("--routing-report", action="append", metavar="FILE", help="write .json, .md or .html; repeatable")
    add("--routing-accept", action="store_true", help="save this run as the regression baseline")
    add("--routing-split", choices=("tune", "validation"), help="run one half of the frozen split")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "routing: a recorded agent step, replayed by pytest-jev-routing")
    has_option = any(getattr(config.option, f"routing_{name}") for name in _OPTIONS)
    has_marker = bool(_ASKS_FOR_ROUTING.search(config.option.markexpr))
    # A project with a `routing` marker of its own, and no suite, is left alone.
    if has_option or _has_settings(config) or (has_marker and (config.rootpath / "cases").is_dir()):
        from pytest_jev.plugin.garbage import paused_collector

        with paused_collector():
            from pytest_jev.plugin.activation import activate

            activate(config, is_asked_for=has_option or has_marker)


def _has_settings(config: pytest.Config) -> bool:
    try:
        text = (config.rootpath / "pyproject.toml").read_bytes().lower()
    except OSError:
        return False
    # A table header or a key, however misspelt; not the package's name in a list of dependencies.
    pattern = rb"""(?m)^\s*\[*\s*(tool\s*\.\s*["']?(pytest.)?)?jev.routing["']?\s*[].=]"""
    return b"jev" in text and bool(re.search(pattern, text))
