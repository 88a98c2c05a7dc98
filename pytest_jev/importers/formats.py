"""Finds the logs, tells each one's format from its content, and reads them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_jev.errors import FileProblems, Problem, bad_file
from pytest_jev.files.text import too_deep
from pytest_jev.importers.atif import is_atif, read_atif
from pytest_jev.importers.bfcl import is_bfcl, is_bfcl_answers, read_bfcl
from pytest_jev.importers.chat import is_chat, read_chats
from pytest_jev.importers.claude_code import is_claude_code, read_claude_code
from pytest_jev.importers.codex import EXEC_STREAM, is_codex, is_exec_stream, read_codex
from pytest_jev.importers.delimited import delimited_records
from pytest_jev.importers.events import is_event, is_event_header, read_events
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record, holds_json, json_records
from pytest_jev.importers.spans import has_spans
from pytest_jev.importers.tables import is_table, read_tables
from pytest_jev.importers.traces import read_traces

_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".csv", ".tsv", ".log")
# A transcript may open with many lines of bookkeeping.
_RECORDS_TRIED = 200


FORMATS: dict[str, Callable[[Iterable[Record], Reading], Iterator[Logged]]] = {
    "atif": read_atif,
    "bfcl": read_bfcl,
    "chat": read_chats,
    "claude-code": read_claude_code,
    "codex": read_codex,
    "events": read_events,
    "spans": read_traces,
    "table": read_tables,
}


def find_logs(
    paths: Iterable[Path], reading: Reading, chosen: str | None, leave_out: Iterable[Path]
) -> dict[str, list[Path]]:
    """The files of each format. A named file that is no log is refused; one in a folder is passed over."""
    logs: dict[str, list[Path]] = {}
    problems: list[Problem] = []
    seen = {path.resolve() for path in leave_out}
    for given in paths:
        for path in _files_in(given, seen) if given.is_dir() else [given]:
            if path.resolve() in seen:
                continue
            seen.add(path.resolve())
            try:
                if name := _format_of(path, reading, chosen):
                    logs.setdefault(name, []).append(path)
            except FileProblems as error:
                if path is given:
                    problems += error.problems
                else:
                    reading.gaps[path, ""] = error.problems[0]
    if problems:
        raise FileProblems(problems)
    return {name: sorted(found, key=_in_natural_order) for name, found in logs.items()}


def _files_in(folder: Path, leave_out: set[Path]) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(f for f in folders if f[0] != "." and Path(parent, f).resolve() not in leave_out)
        for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            if path.is_file() and (path.suffix.lower() in _LOG_SUFFIXES or holds_json(path)):
                yield path


def _in_natural_order(path: Path) -> list[str]:
    """Puts call-9.json before call-10.json."""
    return [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _format_of(path: Path, reading: Reading, chosen: str | None) -> str | None:
    if not path.is_file():
        cause = "is not a regular file; save it to one" if path.exists() else "does not exist; check the path"
        raise bad_file(path, None, cause)
    keys = None
    for record in islice(_records(path, reading), _RECORDS_TRIED):
        if is_bfcl_answers(record.data):
            # They are read with their questions.
            return None
        if is_exec_stream(record.data):
            raise bad_file(path, None, EXEC_STREAM)
        try:
            if name := chosen or _format_of_record(record.data, reading):
                return name
        except RecursionError:
            raise record.problem(too_deep()) from None
        keys = keys or list(record.data)
    if keys is None:
        raise bad_file(path, None, "holds no records or rows")
    raise bad_file(
        path,
        None,
        f"is in no format that can be imported (its keys: {', '.join(keys[:8])[:200]}). For a table, name "
        "its columns with --request-column and --expected-column; give a catalog with --catalog",
    )


def _format_of_record(data: dict[str, Any], reading: Reading) -> str | None:
    # The most particular first.
    signs: dict[str, Callable[[dict[str, Any]], bool]] = {
        "atif": is_atif,
        "bfcl": is_bfcl,
        "claude-code": is_claude_code,
        "codex": is_codex,
        "table": lambda row: is_table(row, reading),
        "spans": has_spans,
        "events": is_event,
        "chat": is_chat,
    }
    return next((name for name, matches in signs.items() if matches(data)), None)


def _records(path: Path, reading: Reading) -> Iterator[Record]:
    if holds_json(path):
        return json_records(path, reading.warn)
    return delimited_records(path, lambda header: is_table(header, reading) or is_event_header(header))


def read_logs(name: str, paths: list[Path], reading: Reading) -> Iterator[Logged]:
    """The files are read together, since one run may be spread over several."""
    latest = Record(paths[0], None, {})

    def records() -> Iterator[Record]:
        nonlocal latest
        for path in paths:
            for record in _records(path, reading):
                latest = record
                yield record

    try:
        yield from FORMATS[name](records(), reading)
    except RecursionError:
        raise latest.problem(too_deep()) from None
