"""Runs a project's routing tests in this process, whether or not the project is set up for pytest."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path

import pytest

from pytest_jev.base.errors import InputError
from pytest_jev.settings.commands import STARTED_BY_CHECK
from pytest_jev.settings.load import settings_at
from pytest_jev.suite.loading import case_paths, no_cases

# What marks each file as pytest's. An empty text is in every file.
_PYTEST_FILES = {
    "pytest.ini": b"",
    ".pytest.ini": b"",
    "pytest.toml": b"",
    ".pytest.toml": b"",
    "pyproject.toml": b"[tool.pytest",
    "tox.ini": b"[pytest]",
    "setup.cfg": b"[tool:pytest]",
}
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")
# The `routing` fixture among a function's parameters, or the marker.
_USES_ROUTING = re.compile(rb"def \w+\([^)]*\brouting\b|mark\.routing\b")
_NEVER_TESTS = ("node_modules", "build", "dist", "venv", "__pycache__")
_CACHE = Path(".jev-routing", "pytest")
_EMPTY_INI = Path(__file__).with_name("empty.ini")


def run_routing_tests(root: Path, options: Sequence[str]) -> int:
    """Run `pytest -m routing` with these options on the project in `root`, and return its exit status."""
    arguments = ["-m", "routing", f"--rootdir={root}", *options]
    # pytest warns that it cannot rewrite the asserts of our package, which is imported by now.
    arguments += ["-W", "ignore:Module already imported so cannot be rewritten"]
    if _has_pytest_settings(root):
        # Only from there does pytest use `testpaths`.
        with chdir(root):
            return _run_pytest(arguments)
    # Settings in a folder above are another project's, and a stray test_*.py may not even import.
    arguments += ["-c", str(_EMPTY_INI), f"--confcutdir={root}", "-o", f"cache_dir={root / _CACHE}"]
    return _run_pytest([*arguments, *map(str, _find_paths(root))])


def _run_pytest(arguments: list[str]) -> int:
    token = STARTED_BY_CHECK.set(True)
    try:
        return int(pytest.main(arguments))
    finally:
        STARTED_BY_CHECK.reset(token)


def _has_pytest_settings(root: Path) -> bool:
    files = {root / name: mark for name, mark in _PYTEST_FILES.items()}
    return any(path.is_file() and mark in path.read_bytes() for path, mark in files.items())


def _find_paths(root: Path) -> list[Path]:
    """The folder of cases, and each Python file that has routing tests."""
    try:
        settings = settings_at(root)
        paths = [settings.cases_dir] if case_paths(settings.cases_dir) else []
    except InputError:
        # The plugin gives the same error, and also marks the reports of an earlier run as out of date.
        return [root]
    paths += _find_python_tests(root)
    if not paths:
        raise InputError(no_cases(settings).text)
    return [path for path in dict.fromkeys(paths) if not any(other in path.parents for other in paths)]


def _find_python_tests(root: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(root):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NEVER_TESTS)
        for path in (Path(parent, name) for name in sorted(names) if _TEST_FILE.fullmatch(name)):
            if path.is_file() and _USES_ROUTING.search(path.read_bytes()):
                # Any test below a conftest.py may use `routing` through one of its fixtures.
                yield path.parent if path.name == "conftest.py" else path
