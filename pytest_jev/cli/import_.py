"""jev-routing import: logs and labelled tables to case files and catalogs."""

import argparse
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pytest_jev.catalogs.files import load_catalog
from pytest_jev.cli.options import positive_int
from pytest_jev.cli.output import say, warn
from pytest_jev.cli.shipped_catalog import CATALOGS_TABLE, link, name_to_link, setting
from pytest_jev.errors import InputError
from pytest_jev.evaluation.catalogs import find_catalog
from pytest_jev.importers.destination import Destination
from pytest_jev.importers.discovery import find_logs
from pytest_jev.importers.formats.known import FORMATS
from pytest_jev.importers.importing import Import
from pytest_jev.importers.reading import Reading
from pytest_jev.importers.spool import spooling
from pytest_jev.model.catalog import Catalog
from pytest_jev.redaction import DEFAULT_CLIP, Redactor
from pytest_jev.scoring.grading import renamed
from pytest_jev.settings.load import Settings, load_settings

_MOST_LISTED = 5
_MOST_WARNINGS = 20

# How the cases reach a given catalog: by a name that it has, by a new setting, or through a copy.
_Tie = Literal["named", "link", "copy"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a log, a labelled table, or a folder of them")
    add("--catalog", metavar="FILE|NAME", help="the tools that your agent ships; wins over the log's own")
    add("--format", choices=sorted(FORMATS), help="default: told from the content")
    add("--request-column", metavar="NAME", help="a table's column of requests (default: request)")
    add("--expected-column", metavar="NAME", help="a table's column of right tools (default: expected)")
    add(
        "--redact",
        action="append",
        default=[],
        metavar="REGEX",
        help="also redact this, besides keys, tokens and passwords; repeatable",
    )
    add(
        "--clip",
        type=positive_int,
        default=DEFAULT_CLIP,
        metavar="N",
        help="keep N characters of each result, argument and reply (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    columns = {"request": args.request_column, "expected": args.expected_column}
    reading = Reading(
        settings.root, Redactor(args.redact, args.clip), {k: name for k, name in columns.items() if name}
    )
    not_logs = [settings.cassettes_dir, settings.cases_dir / "catalogs", settings.split_path]
    logs = find_logs(
        args.paths, reading, args.format, not_logs + ([Path(args.catalog)] if args.catalog else [])
    )
    if not logs and not reading.gaps:
        raise InputError(f"found no logs in {', '.join(map(str, args.paths))}; name a JSON, JSONL or CSV log")
    tie: _Tie = "named"
    with spooling() as staged:
        job = Import(reading, Destination(settings.cases_dir, staged))
        if args.catalog:
            catalog, tie = _given_catalog(args.catalog, settings, job.destination)
            job.catalog = catalog
            job.known_as = lambda tool: renamed(tool, settings.renames, catalog.names)
        job.run(logs)
    say("Read " + ", ".join(f"{_many(len(paths), 'file')} as {name}" for name, paths in logs.items()) + ".")
    for line in _summary(job, settings):
        say(line)
    if tie == "link":
        link(catalog.name, Path(args.catalog), settings)
        say(f"Named {args.catalog} in pyproject.toml, so the tests read that file itself.")
    elif tie == "copy":
        warn(
            f"warning: the cases use a copy of {args.catalog}, so the tests will not see it change. To test "
            f"the file itself, put {setting(catalog.name, Path(args.catalog), settings)} under "
            f"{CATALOGS_TABLE} in pyproject.toml"
        )
    warnings = list(_warnings(job))
    for line in warnings[:_MOST_WARNINGS]:
        warn(f"warning: {line}")
    if len(warnings) > _MOST_WARNINGS:
        warn(f"... and {_many(len(warnings) - _MOST_WARNINGS, 'more warning')}")
    say("Next: read the cases before you commit them, then run: pytest -m routing --routing-record=stale")
    return 0


def _given_catalog(given: str, settings: Settings, destination: Destination) -> tuple[Catalog, _Tie]:
    path = Path(given)
    if not path.is_file():
        if catalog := find_catalog(settings, given):
            return catalog, "named"
        raise InputError(
            f"--catalog {given} is not a file, a catalog in {_shown(settings.cases_dir / 'catalogs')} "
            "or a name under [tool.jev-routing.catalogs]; check the spelling"
        )
    catalog = load_catalog(path)
    for name, source in settings.catalogs.items():
        if (settings.root / source).resolve() == path.resolve():
            return replace(catalog, name=name), "named"
    if path.resolve().parent == (settings.cases_dir / "catalogs").resolve():
        return catalog, "named"
    if linked := name_to_link(path, settings):
        return replace(catalog, name=linked), "link"
    return replace(catalog, name=destination.given_catalog(path.stem, catalog, settings.catalogs)), "copy"


def _summary(job: Import, settings: Settings) -> Iterator[str]:
    found, redactor, files = job.findings, job.reading.redactor, job.destination
    yield (
        f"Found {_many(found.runs, 'run')}, {_many(found.steps, 'step')} "
        f"({found.without_tool:,} without a tool, {found.several_tools:,} with several) "
        f"and {_many(found.calls.total(), 'call')} "
        f"of {_many(len(found.calls), 'tool')}."
    )
    if found.history:
        yield f"Kept {_many(found.history, 'earlier step')} as history only."
    for reason, steps in found.skipped.most_common(_MOST_LISTED):
        yield f"Marked {_many(steps, 'step')} `skip`: {reason}."
    kinds = ", ".join(f"{kind}: {number:,}" for kind, number in redactor.redacted.most_common())
    yield (
        f"Redacted {_many(redactor.redacted.total(), 'secret')}{f' ({kinds})' if kinds else ''}; "
        f"clipped {_many(redactor.clipped, 'long text')} "
        f"by {_many(redactor.characters_clipped, 'character')}."
    )
    places = _listed([_shown(settings.cases_dir / folder) for folder in files.folders])
    unchanged = files.case_files - files.new - files.updated
    yield f"Case files in {places}: {files.new:,} new, {files.updated:,} updated, {unchanged:,} unchanged."
    if job.catalog:
        yield f"Catalog: {job.catalog.name} ({_many(len(job.catalog), 'tool')})."


def _warnings(job: Import) -> Iterator[str]:
    found = job.findings
    if found.outside:
        tools = _listed([f"{tool} ({steps:,})" for tool, steps in found.outside.most_common()])
        yield f"not in the catalog: {tools}. Add them, or map old names under [tool.jev-routing.renames]"
    for name, missing in job.undescribed.items():
        yield (
            f"the catalog {name} holds only the tools that the log names, and descriptions are missing for "
            f"{missing:,}. A router chooses by description: write them in, or import with --catalog"
        )
    for path, runs in found.actions_as_text.items():
        yield (
            f"{path}: the agent seems to write its actions as text in {_many(runs, 'run')}, so steps "
            'that ran tools are labelled "no tool". Set `expect` on them, or log structured calls'
        )
    for path, runs in found.unprompted.items():
        yield f"{path}: no user message is logged in {_many(runs, 'run')}, so routers see no request"
    yield from job.reading.warnings
    yield from (f"left out: {problem}" for problem in job.reading.gaps.values())


def _many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _shown(path: Path) -> str:
    return os.path.relpath(path)
