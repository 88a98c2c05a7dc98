"""Writes results to a file, in the format that its suffix names."""

from pathlib import Path

from pytest_jev.errors import InputError
from pytest_jev.files.results import dump_results
from pytest_jev.files.text import write_text
from pytest_jev.model.results import Results

REPORT_SUFFIXES = (".json", ".md", ".html")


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
