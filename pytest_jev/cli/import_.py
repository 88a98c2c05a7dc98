"""jev-routing import: logs and test sets to case files and catalogs."""

import argparse
import json
import os
from collections.abc import Iterable
from pathlib import Path

from pytest_jev.base.errors import InputError
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.json_values import positive_int
from pytest_jev.base.redaction import DEFAULT_CLIP, Redactor
from pytest_jev.base.renames import renamed
from pytest_jev.base.text import counted
from pytest_jev.cli.agent_start import choose_agent_router
from pytest_jev.cli.output import say, warn
from pytest_jev.cli.shipped_catalog import find_owner, shipped_catalog
from pytest_jev.importers.destination import Destination
from pytest_jev.importers.discovery import find_logs, find_skill_tests, find_skills_catalog
from pytest_jev.importers.formats.known import FORMATS
from pytest_jev.importers.import_summary import list_findings, list_left_out, summarize
from pytest_jev.importers.importing import Import, NothingToTest
from pytest_jev.importers.reading import Reading
from pytest_jev.importers.sampling import RARE_TAG, Sample
from pytest_jev.importers.spool import spooling
from pytest_jev.settings.commands import Commands
from pytest_jev.settings.editing import save_settings, with_catalog
from pytest_jev.settings.load import Settings, load_settings
from pytest_jev.settings.targets import baseline_routers

_MOST_WARNINGS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="a log, a test set, or a folder of them or of skills",
    )
    add(
        "--catalog",
        metavar="SOURCE",
        help="the tools that your agent ships, in place of the log's own: "
        "a file, a folder of skills, module:attr or a catalog's name",
    )
    add("--sample", type=positive_int, metavar="N", help="keep about N steps, as whole groups")
    add(
        "--min-per-tool",
        type=positive_int,
        metavar="K",
        help=f"add groups to the sample, tagged {RARE_TAG}, until each tool has K steps",
    )
    add("--format", choices=sorted(FORMATS), help="default: told from the content")
    add(
        "--request-column",
        metavar="NAME",
        help="a table's column of requests, or a dotted path to it "
        "(default: request, query, prompt, input or question)",
    )
    add(
        "--expected-column",
        metavar="NAME",
        help="a table's column of right tools, or a dotted path to it "
        "(default: expected, expected_tool or expected_tools)",
    )
    add(
        "--several",
        choices=("all", "any"),
        help="which of a row's several tools must be called (default: any for names, all for objects)",
    )
    add("--no-args", action="store_true", help="leave a test set's arguments unchecked")
    add(
        "--redact",
        action="append",
        default=[],
        metavar="REGEX",
        help="also redact this, besides secrets and the patterns of the setting `redact`; repeatable",
    )
    add(
        "--keep-personal", action="store_true", help="leave names, emails and other personal data as they are"
    )
    add(
        "--clip",
        type=positive_int,
        default=DEFAULT_CLIP,
        metavar="N",
        help="keep N characters of each result, argument and reply (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    if args.min_per_tool and not args.sample:
        raise InputError("--min-per-tool adds to a sample; give --sample N too")
    settings = load_settings()
    columns = {"request": args.request_column, "expected": args.expected_column}
    named = {meaning: name for meaning, name in columns.items() if name}
    redactor = Redactor([*settings.redact, *args.redact], args.clip)
    reading = Reading(settings.root, redactor, named, args.several, not args.no_args)
    not_logs = [settings.cassettes_dir, settings.cases_dir / "catalogs", settings.split_path]
    # One file may hold both the tools and their tests.
    if args.catalog and not (Path(args.catalog) in args.paths and len(args.paths) == 1):
        not_logs.append(Path(args.catalog))
    logs = find_logs(args.paths, reading, args.format, not_logs)
    if not logs and not reading.gaps:
        raise InputError(
            f"found no logs or test sets in {', '.join(map(str, args.paths))}; name the file itself"
        )
    catalog = args.catalog or find_skills_catalog(args.paths, logs, settings.root)
    sample = Sample(args.sample, args.min_per_tool or 0) if args.sample else None
    _import(logs, reading, settings, catalog, sample, keeps_personal=args.keep_personal)
    commands = Commands(settings)
    # Accepting over a baseline would also accept whatever broke since.
    record = commands.record() if baseline_routers(settings) else commands.record_and_accept
    say(f"Next: read the cases before you commit them, then run: {record}")
    return 0


def import_skill_tests(folders: Iterable[Path], catalog: str, settings: Settings) -> None:
    """Import every test set of the skills below these folders, and say what was done.

    `catalog` is what --catalog takes, such as a name in the settings. Without a set, nothing is written.
    """
    reading = Reading(settings.root, Redactor(settings.redact))
    logs = find_skill_tests(folders, reading, [settings.cases_dir, settings.cassettes_dir])
    if not logs:
        _report(list_left_out(reading))
        return
    try:
        _import(logs, reading, settings, catalog, None, keeps_personal=False)
    except NothingToTest as error:
        _report(finding("left-out", problem=problem) for problem in error.problems)


def _import(
    logs: dict[str, list[Path]],
    reading: Reading,
    settings: Settings,
    source: str | None,
    sample: Sample | None,
    *,
    keeps_personal: bool,
) -> None:
    shipped, linked = None, None
    with spooling() as staged:
        destination = Destination(settings.root, settings.cases_dir, staged)
        job = Import(reading, destination, sample=sample, keeps_personal=keeps_personal)
        if source:
            shipped = shipped_catalog(source, settings, destination)
            job.catalog = catalog = shipped.catalog
            job.known_as = lambda tool: renamed(tool, settings.renames, catalog.names)
            job.agent = find_owner(catalog.name, settings)
            job.output_tools = shipped.agent.output_tools if shipped.agent else frozenset()
            if shipped.source_to_link:
                linked = with_catalog(settings.root, catalog.name, shipped.source_to_link)
        job.run(logs)
    for line in summarize(job, logs, settings.cases_dir):
        say(line)
    if linked:
        save_settings(settings.root, linked)
        say(f"Named {source} in {settings.file.name}, so the tests read it afresh in every run.")
    elif source and shipped and shipped.is_copy:
        path = json.dumps(Path(os.path.relpath(source, settings.root)).as_posix(), ensure_ascii=False)
        setting = f"{shipped.catalog.name} = {path} {settings.file.place('catalogs')}"
        reading.report(finding("catalog-copied", source=source, setting=setting))
    if shipped and shipped.agent:
        choose_agent_router(settings.root)
    _report(list_findings(job))


def _report(findings: Iterable[Finding]) -> None:
    warnings = []
    for found in findings:
        if found.severity == "note":
            say(str(found))
        else:
            warnings.append(found)
    for found in warnings[:_MOST_WARNINGS]:
        warn(str(found))
    if len(warnings) > _MOST_WARNINGS:
        warn(f"... and {counted(len(warnings) - _MOST_WARNINGS, 'more warning')}")
