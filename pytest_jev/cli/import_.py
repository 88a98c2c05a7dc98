"""jev-routing import: logs and test sets to case files and catalogs."""

import argparse
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import positive_int
from pytest_jev.base.redaction import DEFAULT_CLIP, Redactor
from pytest_jev.base.renames import renamed
from pytest_jev.base.text import counted, listed, shortened
from pytest_jev.cli.agent_start import choose_agent_router
from pytest_jev.cli.output import say, warn
from pytest_jev.cli.shipped_catalog import find_owner, shipped_catalog
from pytest_jev.importers.destination import Destination
from pytest_jev.importers.discovery import find_logs
from pytest_jev.importers.formats.known import FORMATS
from pytest_jev.importers.formats.triggers import skills_near
from pytest_jev.importers.importing import Import, unread_in_words
from pytest_jev.importers.reading import Choices, Reading
from pytest_jev.importers.sampling import RARE_TAG, Sample
from pytest_jev.importers.spool import spooling
from pytest_jev.settings.editing import save_settings, with_catalog
from pytest_jev.settings.load import Settings, load_settings

_MOST_LISTED = 5
_MOST_WARNINGS = 20

_MANY_STEPS = 10_000
_FEW_STEPS = 5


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
    if args.min_per_tool and not args.sample:
        raise InputError("--min-per-tool adds to a sample; give --sample N too")
    settings = load_settings()
    columns = {"request": args.request_column, "expected": args.expected_column}
    named = {meaning: name for meaning, name in columns.items() if name}
    reading = Reading(settings.root, Redactor(args.redact, args.clip), named, args.several, not args.no_args)
    not_logs = [settings.cassettes_dir, settings.cases_dir / "catalogs", settings.split_path]
    # One file may hold both the tools and their tests.
    if args.catalog and not (Path(args.catalog) in args.paths and len(args.paths) == 1):
        not_logs.append(Path(args.catalog))
    logs = find_logs(args.paths, reading, args.format, not_logs)
    if not logs and not reading.gaps:
        raise InputError(
            f"found no logs or test sets in {', '.join(map(str, args.paths))}; name the file itself"
        )
    catalog = args.catalog
    if not catalog and list(logs) == ["triggers"]:
        catalog = _skills_of(args.paths, logs["triggers"], settings.root)
    sample = Sample(args.sample, args.min_per_tool or 0) if args.sample else None
    _import(logs, reading, settings, catalog, sample)
    say("Next: read the cases before you commit them, then run: pytest -m routing --routing-record=stale")
    return 0


def _skills_of(given: list[Path], trigger_sets: list[Path], root: Path) -> str | None:
    """The folder of skills that was given, or else the one that all the sets belong to."""
    if len(given) == 1 and any(given[0].glob("*/SKILL.md")):
        return str(given[0])
    folder, *others = {skills_near(path, root) for path in trigger_sets}
    if folder is None or others:
        return None
    return os.path.relpath(folder)


def import_trigger_sets(folders: Iterable[Path], catalog: str, settings: Settings) -> int:
    """Import every trigger set below these folders of skills, say what was done, and count the sets.

    `catalog` is what --catalog takes, such as a name in the settings. Without a set, nothing is written.
    """
    reading = Reading(settings.root, Redactor())
    paths = find_logs(folders, reading, None, [settings.cases_dir, settings.cassettes_dir]).get(
        "triggers", []
    )
    if paths:
        _import({"triggers": paths}, reading, settings, catalog, None)
    else:
        _warn(f"left out: {problem}" for problem in reading.gaps.values())
    return len(paths)


def _import(
    logs: dict[str, list[Path]],
    reading: Reading,
    settings: Settings,
    source: str | None,
    sample: Sample | None,
) -> None:
    shipped, linked = None, None
    with spooling() as staged:
        job = Import(reading, Destination(settings.cases_dir, staged), sample=sample)
        if source:
            shipped = shipped_catalog(source, settings, job.destination)
            job.catalog = catalog = shipped.catalog
            job.known_as = lambda tool: renamed(tool, settings.renames, catalog.names)
            job.agent = find_owner(catalog.name, settings)
            if shipped.source_to_link:
                linked = with_catalog(settings.root, catalog.name, shipped.source_to_link)
        job.run(logs)
    say("Read " + ", ".join(f"{counted(len(paths), 'file')} as {name}" for name, paths in logs.items()) + ".")
    for line in _summary(job, settings):
        say(line)
    if linked:
        save_settings(settings.root, linked)
        say(f"Named {source} in {settings.file.name}, so the tests read it afresh in every run.")
    elif source and shipped and shipped.is_copy:
        path = json.dumps(Path(os.path.relpath(source, settings.root)).as_posix(), ensure_ascii=False)
        warn(
            f"warning: {source} is outside the project, so the cases use a copy, and the tests will "
            f"not see it change. To test the file itself, put {shipped.catalog.name} = {path} "
            + settings.file.place("catalogs")
        )
    if shipped and shipped.agent:
        choose_agent_router(settings.root)
    _warn(_warnings(job, settings))


def _warn(lines: Iterable[str]) -> None:
    warnings = list(lines)
    for line in warnings[:_MOST_WARNINGS]:
        warn(f"warning: {line}")
    if len(warnings) > _MOST_WARNINGS:
        warn(f"... and {counted(len(warnings) - _MOST_WARNINGS, 'more warning')}")


def _summary(job: Import, settings: Settings) -> Iterator[str]:
    found, redactor, files = job.findings, job.reading.redactor, job.destination
    yield (
        f"Found {counted(found.runs, 'run')}, {counted(found.steps, 'step')} "
        f"({found.without_tool:,} without a tool, {found.several_tools:,} with several) "
        f"and {counted(found.calls.total(), 'call')} "
        f"of {counted(len(found.calls), 'tool')}."
    )
    if found.only_forbidding:
        yield f"Any tool but the forbidden ones is right on {counted(found.only_forbidding, 'step')}."
    yield from _choice_lines(job.reading.choices)
    if found.history:
        yield f"Kept {counted(found.history, 'earlier step')} as history only."
    if job.sample:
        yield from _sample_lines(job.sample, job.left_in_place)
    elif found.steps > _MANY_STEPS:
        yield "That is a lot to record and review. To keep fewer, add: --sample 2000 --min-per-tool 10"
    for reason, steps in found.skipped.most_common(_MOST_LISTED):
        yield f"Marked {counted(steps, 'step')} `skip`: {reason}."
    kinds = ", ".join(f"{kind}: {number:,}" for kind, number in redactor.redacted.most_common())
    yield (
        f"Redacted {counted(redactor.redacted.total(), 'secret')}{f' ({kinds})' if kinds else ''}; "
        f"clipped {counted(redactor.clipped, 'long text')} "
        f"by {counted(redactor.characters_clipped, 'character')}."
    )
    places = listed([os.path.relpath(settings.cases_dir / folder) for folder in files.folders], _MOST_LISTED)
    unchanged = files.case_files - files.new - files.updated
    yield f"Case files in {places}: {files.new:,} new, {files.updated:,} updated, {unchanged:,} unchanged."
    if job.catalog:
        yield f"Catalog: {job.catalog.name} ({counted(len(job.catalog), 'tool')})."


def _choice_lines(choices: Choices) -> Iterator[str]:
    if choices.any_of_several:
        yield (
            f"Any one of several tools is right on {counted(choices.any_of_several, 'step')}. "
            "If all that a row expects are needed, add: --several all"
        )
    if choices.all_of_several:
        yield (
            f"All of several tools are needed on {counted(choices.all_of_several, 'step')}. "
            "If any one will do, add: --several any"
        )
    if choices.with_arguments:
        yield (
            f"Arguments will be checked on {counted(choices.with_arguments, 'step')}, for exact values. "
            "To check names alone, add: --no-args"
        )
    if choices.null_as_no_tool:
        yield (
            f'Read {counted(choices.null_as_no_tool, "row")} whose label is null as "no tool". '
            "If one only lacks its label, mark its case `skip`."
        )
    if choices.without_label:
        yield (
            f"Found no label in {counted(choices.without_label, 'row')}. "
            'Where "no tool" is right, give the row the label `none`.'
        )
    if choices.unused_columns:
        yield f"Columns not used: {listed(list(map(shortened, choices.unused_columns)))}."
    if choices.unread_in_plain:
        yield (
            f"To read {listed(list(choices.unread_in_plain))} too, rename the column of right tools to "
            "`expected_tool`, and import again without --expected-column."
        )
    if choices.unread_assertions:
        kinds = listed([f"{kind} ({number:,})" for kind, number in choices.unread_assertions.most_common()])
        yield f"Assertions not imported, since they are code or no case can make them: {kinds}."
    if choices.saved_results:
        paths = listed(list(map(str, choices.saved_results)), _MOST_LISTED)
        yield f"Passed over the saved results of earlier runs: {paths}."


def _sample_lines(sample: Sample, left_in_place: int) -> Iterator[str]:
    drawn, added = sample.drawn, sample.added
    yield (
        f"Sampled {drawn.steps:,} of {counted(sample.whole.steps, 'step')} that can be measured, "
        f"in {drawn.groups:,} of {counted(sample.whole.groups, 'group')}."
    )
    if added.groups:
        yield (
            f"Added {counted(added.steps, 'step')} in {counted(added.groups, 'group')} for rare tools, "
            f"tagged {RARE_TAG}. They make the suite unlike the traffic."
        )
    elif sample.min_per_tool:
        yield "Added no group for rare tools."
    if sample.short:
        tools = listed(sample.short, _MOST_LISTED)
        yield f"The whole log has fewer than {sample.min_per_tool} steps for: {tools}."
    if left_in_place:
        yield (
            f"Left in place: {counted(left_in_place, 'case file')} of an earlier import that the sample "
            "does not hold. To keep the sample alone, delete the imported folder and import again."
        )


def _warnings(job: Import, settings: Settings) -> Iterator[str]:
    found = job.findings
    if found.outside:
        tools = listed([f"{tool} ({steps:,})" for tool, steps in found.outside.most_common()], _MOST_LISTED)
        yield f"not in the catalog: {tools}. Add them, or map old names {settings.file.place('renames')}"
    for name, missing in job.undescribed.items():
        yield (
            f"the catalog {name} holds only the tools that the log names, and descriptions are missing for "
            f"{missing:,}. A router chooses by description: write them in, or import with --catalog"
        )
    for path, steps in found.unread.items():
        yield f"{path}: {unread_in_words(steps)}"
    if (
        not found.calls
        and found.steps >= _FEW_STEPS
        and not (found.unread or found.actions_as_text or found.only_forbidding)
    ):
        yield "no step calls a tool. If the agent did, its log leaves the calls out, and every label is wrong"
    for path, runs in found.actions_as_text.items():
        yield (
            f"{path}: the agent seems to write its actions as text in {counted(runs, 'run')}, so their "
            "tools are not known. Log structured calls, or set `expect` there and remove any `skip`"
        )
    for path, runs in found.unprompted.items():
        yield f"{path}: no user message is logged in {counted(runs, 'run')}, so routers see no request"
    yield from job.reading.warnings
    yield from (f"left out: {problem}" for problem in job.reading.gaps.values())
