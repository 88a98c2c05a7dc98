"""jev-routing relabel: a table of corrected labels, applied to the case files."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_jev.base.errors import FileProblems, InputError
from pytest_jev.cli.output import say
from pytest_jev.importers.corrections import Correction, apply_corrections, effective, read_corrections
from pytest_jev.settings.commands import Commands
from pytest_jev.settings.load import load_settings
from pytest_jev.settings.targets import Lineup, baseline_places, lineup_of
from pytest_jev.suite.loading import existing_suite
from pytest_jev.wording.phrases import at_most, counted

_MOST_LINES = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a CSV from the HTML report or a spreadsheet, with the columns step, expect and skip; "
        'none is "no tool", and an empty cell changes nothing',
    )


def run(args: argparse.Namespace) -> int:
    suite = existing_suite(load_settings())
    try:
        rows = read_corrections(args.file, suite)
        changes = list(filter(None, (effective(row, suite.settings.renames) for row in rows)))
        apply_corrections(changes, suite)
    except FileProblems as error:
        raise InputError(f"{error}\nno case file was changed") from error
    if not changes:
        say(f"nothing to change: the case files already say what {args.file} does")
        return 0
    edits = [change for change in changes if change.expect is not None or change.skip is not None]
    if edits:
        say("\n".join(at_most(_MOST_LINES, list(map(_in_words, edits)), "steps")))
        files = {change.case.file for change in edits}
        say(f"changed {counted(len(edits), 'step')} in {counted(len(files), 'case file')}")
    reviewed = sum(change.reviewed is not None for change in changes)
    if reviewed:
        say(f"marked {counted(reviewed, 'label')} as reviewed; no report doubts one until it changes")
    say("\n".join(_advice(changes, lineup_of(suite.settings))))
    return 0


def _in_words(change: Correction) -> str:
    case, parts = change.case, []
    if change.expect is not None:
        before, after = (", ".join(tools) or "no tool" for tools in (case.expected, change.expect))
        if case.only_forbids:
            before = "anything not forbidden"
        is_confirmed = set(change.expect) == set(case.expected) and not case.only_forbids
        parts.append(f"{before} confirmed" if is_confirmed else f"{before} -> {after}")
        if case.step.chain:
            parts.append("its `chain` is unchanged")
        if case.step.expect_all:
            parts.append("its `expect_all` is unchanged")
    if change.skip is not None:
        parts.append(f"skipped ({change.skip})" if change.skip else "measured again")
    elif case.step.skip:
        parts.append("still skipped (write no under `skip` to measure it)")
    return f"{case.id}: {'; '.join(parts)}"


def _advice(changes: Sequence[Correction], lineup: Lineup) -> Iterator[str]:
    if any(change.skip == "" for change in changes):
        yield f"a step that is measured again may need recording: {lineup.record_command()}"
    commands = Commands(lineup.settings)
    yield f"see the new figures with: {commands.run}"
    if any(change.skip for change in changes) and baseline_places(lineup.settings).paths:
        yield f"skipping a baseline's step fails the regression gate until: {commands.accept}"
