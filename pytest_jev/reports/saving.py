"""Stamps results with their origin, and writes them to a file in the format that its suffix names."""

import re
import subprocess
import tomllib
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pytest_jev.base.errors import InputError, RoutingError
from pytest_jev.base.json_values import dig
from pytest_jev.base.text import write_text
from pytest_jev.gate.results_file import REPORT_SUFFIXES, dump_results
from pytest_jev.grading.outcomes import Origin, Results

UNFINISHED = "it ended before the steps were judged; see the command's output"
# How a report starts in Markdown, HTML and JSON. A baseline has no origin.
_REPORT_START = re.compile(rb'\n\r?\nRouting report|: routing report of |\n "origin": \{')
_START_BYTES = 20_000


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


def withdraw_report(path: Path, root: Path) -> None:
    """Mark an earlier report as unfinished, so that a run that crashes leaves no pass. Other files stay."""
    with suppress(OSError, RoutingError):
        if path.is_file():
            with path.open("rb") as file:
                is_report = _REPORT_START.search(file.read(_START_BYTES))
            if is_report:
                save_report(
                    stamped(Results(router="unknown", complete=False, stopped=UNFINISHED), root), path
                )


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
