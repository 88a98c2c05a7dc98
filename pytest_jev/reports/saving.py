"""Stamps results with their origin, and writes them to a file in the format that its suffix names."""

import subprocess
import tomllib
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import dig
from pytest_jev.base.text import write_text
from pytest_jev.gate.results_file import REPORT_SUFFIXES, dump_results
from pytest_jev.grading.outcomes import Origin, Results


def save_report(results: Results, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".json":
        text = dump_results(results)
    elif suffix == ".md":
        from pytest_jev.reports.markdown import render_markdown

        text = render_markdown(results)
    elif suffix == ".html":
        from pytest_jev.reports.html import render_html

        text = render_html(results)
    else:
        raise InputError(f"{path}: a report's name must end in one of {', '.join(REPORT_SUFFIXES)}")
    write_text(path, text)


def stamped(
    results: Results, root: Path, record_command: str | None = None, accept_command: str | None = None
) -> Results:
    origin = Origin(
        project=_project_name(root),
        time=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        commit=_commit(root),
        record_command=record_command,
        accept_command=accept_command,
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
