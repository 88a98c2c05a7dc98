"""Finds the logs and test sets, tells each one's format from its content, and reads them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import FileProblems, Problem, bad_file
from pytest_jev.base.text import too_deep
from pytest_jev.importers.case_folders import is_case_folders_file
from pytest_jev.importers.formats.bfcl import is_bfcl_answers
from pytest_jev.importers.formats.codex import EXEC_STREAM, is_exec_stream
from pytest_jev.importers.formats.events import is_call_event, is_event_header
from pytest_jev.importers.formats.gemini_cli import is_gemini_cli
from pytest_jev.importers.formats.known import FORMATS, TEST_SETS
from pytest_jev.importers.formats.promptfoo import is_promptfoo
from pytest_jev.importers.formats.table_rows import holds_rows, is_table, is_table_header
from pytest_jev.importers.formats.triggers import is_saved_result, is_trigger
from pytest_jev.importers.formats.wrapped import holds_messages
from pytest_jev.importers.lookalikes import looks_like
from pytest_jev.importers.opening import file_records, is_sqlite, read_start
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record, holds_json, is_yaml
from pytest_jev.importers.skill_folders import skill_file_above, skills_near

_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".csv", ".tsv", ".log", ".yaml", ".yml")
# A transcript may open with many lines of bookkeeping.
_RECORDS_TRIED = 200
_SIGN_OF_TESTS = re.compile(
    rb"should.?(?:not.?)?trigger|expected.?(?:tool|skill|call|owner|route)|skill-used|tool-call-f1|trajectory:"
    rb"|tool_used|skill-invocation|ToolCorrectness|TrajectoryMatch",
    re.IGNORECASE,
)
_SIGN_OF_SKILLS = re.compile(rb"expected.?skill|skill-used|skill-invocation|tool: Skill", re.IGNORECASE)
_NAMES_OF_SETS = ("evals", "eval", "tests", "cases", "test_cases", "test-cases")
_BYTES_TRIED = 65_536
_SAVED_RESULTS = "holds the results of a run of a trigger set; import the set itself"


def find_logs(
    paths: Iterable[Path], reading: Reading, chosen: str | None, leave_out: Iterable[Path]
) -> dict[str, list[Path]]:
    """The files of each format. A named file that is no log is refused; one in a folder is passed over."""
    logs: dict[str, list[Path]] = {}
    problems: list[Problem] = []
    seen = {path.resolve() for path in leave_out}
    for given in paths:
        files = _files_in(given, seen) if given.is_dir() else [given]
        for path in files:
            if path.resolve() in seen:
                continue
            seen.add(path.resolve())
            if path is not given:
                reading.found_in_folders.add(path)
            try:
                name = _detect_format(path, reading, chosen, is_named=path is given)
                if name:
                    logs.setdefault(name, []).append(path)
            except FileProblems as error:
                if path is given:
                    problems += error.problems
                elif not _is_a_bystander(path, given):
                    reading.gaps[path, ""] = error.problems[0]
    if problems:
        raise FileProblems(problems)
    return {name: sorted(found, key=_in_natural_order) for name, found in logs.items()}


def find_skill_tests(
    folders: Iterable[Path], reading: Reading, leave_out: Iterable[Path]
) -> dict[str, list[Path]]:
    """The test sets below these folders that lie in a skill's folder, or are about skills."""
    logs = find_logs(folders, reading, None, leave_out)
    found = {
        name: [path for path in paths if skill_file_above(path) or _is_about_skills(name, path)]
        for name, paths in logs.items()
        if name in TEST_SETS
    }
    return {name: paths for name, paths in found.items() if paths}


def find_skills_catalog(given: list[Path], logs: dict[str, list[Path]], root: Path) -> str | None:
    """For test sets of skills alone: the folder of skills that was given, or that they all belong to."""
    sets = [(name, path) for name, paths in logs.items() for path in paths]
    if not sets or not all(name in TEST_SETS for name, _ in sets):
        return None
    if len(given) == 1 and any(given[0].glob("*/SKILL.md")):
        return str(given[0])
    if not all(_is_about_skills(name, path) for name, path in sets):
        return None
    folder, *others = {skills_near(path, root) for _, path in sets}
    return None if folder is None or others else os.path.relpath(folder)


def _is_about_skills(name: str, path: Path) -> bool:
    return (
        name == "triggers"
        or is_case_folders_file(path)
        or bool(_SIGN_OF_SKILLS.search(read_start(path, _BYTES_TRIED)))
    )


def _files_in(folder: Path, leave_out: set[Path]) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "."
            and name != "node_modules"
            and Path(parent, name).resolve() not in leave_out
            # It holds an earlier copy of a skill, with that copy's tests.
            and name != "skill-snapshot"
        )
        paths = [Path(parent, name) for name in sorted(names) if name[0] != "."]
        if case_files := list(filter(is_case_folders_file, paths)):
            # The folder is one case, and its other files are that case's fixtures.
            folders.clear()
            yield case_files[0]
            continue
        for path in paths:
            if path.is_file() and (
                path.suffix.lower() in _LOG_SUFFIXES or holds_json(path) or is_sqlite(path)
            ):
                yield path
        # Skills are often installed as links.
        for link in (Path(parent, name) for name in folders):
            if link.is_symlink() and (link / "SKILL.md").is_file():
                yield from _files_in(link, leave_out | {link.resolve()})


def _is_a_bystander(path: Path, folder: Path) -> bool:
    """Most YAML files, and most files of a skill, were never meant for an import, and need no word."""
    skill = skill_file_above(path)
    is_likely_other = is_yaml(path) or (skill is not None and skill.is_relative_to(os.path.abspath(folder)))
    if "trigger" in path.name.lower() or (skill and path.stem.lower() in _NAMES_OF_SETS):
        return False
    return is_likely_other and not _SIGN_OF_TESTS.search(read_start(path, _BYTES_TRIED))


def _in_natural_order(path: Path) -> list[str]:
    """Puts call-9.json before call-10.json."""
    return [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _detect_format(path: Path, reading: Reading, chosen: str | None, *, is_named: bool) -> str | None:
    if not path.is_file():
        cause = "is not a regular file; save it to one" if path.exists() else "does not exist; check the path"
        raise bad_file(path, None, cause)
    first = None
    records = islice(_records(path, reading), _RECORDS_TRIED)
    for record in records:
        if is_bfcl_answers(record.data):
            # They are read with their questions.
            return None
        if is_exec_stream(record.data):
            raise bad_file(path, None, EXEC_STREAM)
        try:
            name = chosen or _detect_record_format(record.data, reading)
            if name == "events" and not chosen:
                name = _detect_event_format(record, records)
        except RecursionError as error:
            raise record.problem(too_deep()) from error
        if name == "triggers" and is_saved_result(record.data):
            if is_named:
                raise bad_file(path, None, _SAVED_RESULTS)
            reading.choices.saved_results.append(path)
            return None
        if name and is_yaml(path) and not is_named and name not in TEST_SETS:
            return None
        if name:
            return name
        first = first or record.data
    if first is None:
        raise bad_file(path, None, "holds no records or rows")
    raise bad_file(path, None, looks_like(first, _columns_wanted(reading)))


def _detect_record_format(data: dict[str, Any], reading: Reading) -> str | None:
    named = reading.columns
    # The user's names for a table's columns are a sign that its own matchers cannot know.
    formats = {name: known for name, known in FORMATS.items() if name != "table" or not named}
    found = next((name for name, known in formats.items() if known.matches and known.matches(data)), None)
    if named and (found not in TEST_SETS or "expected" in named):
        may_hold_rows = found is None or found in TEST_SETS
        if is_table(data, named) or (may_hold_rows and holds_rows(data, named)):
            return "table"
    return found or next((name for name, known in formats.items() if known.holds and known.holds(data)), None)


def _detect_event_format(first: Record, rest: Iterator[Record]) -> str:
    """Transcripts also have lines with a time and the type `user`, and only later lines tell them apart."""
    lines = [first.data]
    # A broken line is refused when the log is read.
    with suppress(FileProblems):
        for record in rest:
            lines.append(record.data)
    if any(map(is_gemini_cli, lines)):
        return "gemini-cli"
    if any(map(holds_messages, lines)) and not any(map(is_call_event, lines)):
        return "wrapped"
    return "events"


def _columns_wanted(reading: Reading) -> str:
    missing = [f"--{meaning}-column" for meaning in ("request", "expected") if meaning not in reading.columns]
    if not reading.columns:
        return f"name its columns of requests and of right tools with {' and '.join(missing)}"
    names = " and ".join(f"`{name}`" for name in reading.columns.values())
    return f"check the spelling of {names}" + "".join(f", or add {option}" for option in missing)


def _records(path: Path, reading: Reading) -> Iterator[Record]:
    def is_header(cells: dict[str, Any]) -> bool:
        return is_table_header(cells, reading.columns) or any(
            fits(cells) for fits in (is_event_header, is_trigger, is_promptfoo)
        )

    return file_records(path, reading.report, is_header, f"if it is a table, {_columns_wanted(reading)}")


def read_logs(name: str, paths: list[Path], reading: Reading) -> Iterator[Logged]:
    """The files are read together, since one run may be spread over several."""
    latest = Record(paths[0], None, {})

    def records() -> Iterator[Record]:
        nonlocal latest
        for path in paths:
            # Each test set stands alone, but a broken log may hold a part of another file's run.
            with reading.refusing(path) if name in TEST_SETS else nullcontext():
                for record in _records(path, reading):
                    latest = record
                    yield record

    try:
        yield from FORMATS[name].read(records(), reading)
    except RecursionError as error:
        raise latest.problem(too_deep()) from error
