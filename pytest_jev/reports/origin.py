"""Where and when a report was made."""

import subprocess
import tomllib
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pytest_jev.model.json_values import dig
from pytest_jev.model.results import Origin, Results


def stamped(results: Results, root: Path, record_command: str | None = None) -> Results:
    origin = Origin(
        project=_project_name(root),
        time=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        commit=_commit(root),
        record_command=record_command,
    )
    return replace(results, origin=origin)


def _project_name(root: Path) -> str:
    try:
        name = dig(tomllib.loads((root / "pyproject.toml").read_text("utf-8-sig")), "project", "name")
    except (OSError, ValueError, RecursionError):
        # The report of a run that bad settings stopped is stamped too.
        name = None
    if isinstance(name, str):
        return name
    return root.resolve().name


def _commit(root: Path) -> str | None:
    command = ["git", "describe", "--always", "--exclude=*", "--dirty= with uncommitted changes"]
    try:
        described = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return described.stdout.strip()
