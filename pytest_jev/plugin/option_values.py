"""Keeps pytest from taking the value of one of our options for a path to test.

pytest chooses its rootdir and settings before it loads any plugin. It then reads `--routing-report ../r.html`
as an unknown option and a path, which moves the rootdir once the file exists. Joined by "=", they are one.
"""

import os
import shlex
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import pytest


def rerun_with_joined_values(config: pytest.Config, options: Collection[str]) -> int | None:
    """Start pytest afresh if a value may have moved its rootdir, and return the exit status."""
    started = config.invocation_params
    typed, added = list(map(str, started.args)), shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    words = [*added, *typed]
    values = [value for name, value in pairwise(words) if name in options and not value.startswith("-")]
    if not any(_may_move_rootdir(config, started.dir / value) for value in values):
        return None
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_ADDOPTS", shlex.join(_join_values(added, options)))
        return int(pytest.main(list(_join_values(typed, options)), list(started.plugins or ())))


def _may_move_rootdir(config: pytest.Config, path: Path) -> bool:
    if not os.path.exists(path):
        return False
    folder = config.invocation_params.dir.resolve()
    # A lone path under the current folder changes nothing, unless it has settings of its own.
    is_harmless = path.resolve().is_relative_to(folder) and folder.is_relative_to(config.rootpath.resolve())
    return bool(config.option.file_or_dir) or not is_harmless


def _join_values(words: Sequence[str], options: Collection[str]) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        yield f"{word}={next(remaining, '')}" if word in options else word
