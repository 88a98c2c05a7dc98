"""The objects of a file, one at a time, whether it is JSON Lines, or a JSON or YAML document."""

import codecs
import json
import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import FileProblems, Problem, bad_file
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.strict_yaml import Document, as_json, parse_yaml
from pytest_jev.base.text import MAX_FILE_BYTES, MAX_YAML_BYTES, MEGABYTE, parse_json, read_text
from pytest_jev.importers.messages.items import is_message

_JSON_START = re.compile(rb'\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[{\[\]]|$))')
_BETWEEN_VALUES = re.compile(r"\s*")
_NOT_DATA = (b"#", b"//", b"```")
_TITLE_LINES = 5
_REQUEST_KEY = re.compile("request|query|prompt|input|question", re.IGNORECASE)
_LABEL_KEY = re.compile("expect|forbid|(?:must|should).?(?:not|call|trigger)", re.IGNORECASE)
_LINE_SUFFIXES = (".jsonl", ".ndjson")
_LIST_KEYS = ("simulations", "runs", "trajectories", "interactions", "records", "events", "rows", "cases")


@dataclass(frozen=True, slots=True)
class Record:
    path: Path
    line: int | None
    data: dict[str, Any]
    # Whether the file holds nothing else, as when an agent writes a file for each run or call.
    alone: bool = False
    # The keys and indexes that lead to it in a document, by which its line is found when one is needed.
    place: tuple[str | int, ...] = ()

    def inner(self, data: dict[str, Any], *place: str | int) -> "Record":
        return replace(self, data=data, place=(*self.place, *place))

    def located(self, message: str) -> Problem:
        line = self.line
        if line is None and self.place:
            line = Document(None, read_text(self.path)).line(*self.place)
        return Problem(self.path, line, message)

    def problem(self, message: str) -> Exception:
        return FileProblems([self.located(message)])


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def holds_json(path: Path) -> bool:
    with open(path, "rb") as file:
        start = file.read(4096).removeprefix(codecs.BOM_UTF8)
    return bool(_JSON_START.match(start)) or path.suffix.lower() in (".json", *_LINE_SUFFIXES)


def json_records(path: Path, warn: Callable[[Finding], None]) -> Iterator[Record]:
    for line, value, alone in json_values(path, warn):
        keys = _keys_of_records(value) if alone else []
        for key in keys:
            yield from _records_in(value[key], Record(path, line, {}, alone, (key,)))
        if not keys:
            yield from _records_in(value, Record(path, line, {}, alone))


def _keys_of_records(document: Any) -> list[str]:
    if not isinstance(document, dict) or is_message(document) or "messages" in document:
        return []
    lists = {key: value[0].keys() for key, value in document.items() if is_list_of_objects(value)}
    keys = [key for key in _LIST_KEYS if key in lists][:1]
    if keys in (["cases"], ["rows"]):
        # A test set may have more of them under another key, such as edge_cases.
        columns = lists.pop(keys[0])
        keys += [key for key, other in lists.items() if _are_rows(other, columns)]
    return keys


def _are_rows(keys: Set[str], columns: Set[str]) -> bool:
    """Whether objects with these keys have a label, or are like the rows that have these columns."""
    shared = keys & columns
    is_alike = len(shared) > max(1, len(columns) / 2) or any(map(_REQUEST_KEY.search, shared))
    return is_alike or any(map(_LABEL_KEY.match, keys))


def _records_in(value: Any, whole: Record) -> Iterator[Record]:
    if isinstance(value, list) and sum(map(is_message, value)) * 2 > len(value):
        value = {"messages": value}
    if isinstance(value, dict):
        yield whole.inner(value)
        return
    for index, item in enumerate(value if isinstance(value, list) else [value]):
        data = item if isinstance(item, dict) else {"messages": item}
        record = Record(whole.path, whole.line, data, place=(*whole.place, index))
        if not isinstance(item, dict | list):
            raise record.problem("holds a value that is not a JSON object; remove it")
        yield record


def is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def json_values(path: Path, warn: Callable[[Finding], None]) -> Iterator[tuple[int | None, Any, bool]]:
    """Yield each value of the file, with its line and whether the file holds nothing else."""
    if is_yaml(path):
        document = parse_yaml(read_text(path, MAX_YAML_BYTES), path).data
        if isinstance(document, dict | list):
            yield None, with_json_types(document), True
        return
    lines = _lines(path)
    following = next(lines, None)
    first = True
    while following:
        (number, line), following = following, next(lines, None)
        try:
            value = json.loads(line.rstrip(b", \t\r\n").decode())
        except (ValueError, RecursionError) as error:
            if line.lstrip().startswith(_NOT_DATA):
                continue
            if first and number < _TITLE_LINES and following and _is_title(line, following[1]):
                warn(finding("title-line", path=path, line=number))
                continue
            if first:
                yield from _documents(path)
            elif following is None and _is_torn(line, error):
                warn(finding("torn-line", path=path, line=number))
            elif isinstance(error, UnicodeDecodeError):
                raise bad_file(path, number, "is not UTF-8 text; save it as UTF-8") from error
            else:
                parse_json(line.decode(), path, number)
            return
        yield number, value, first and not following and path.suffix.lower() not in _LINE_SUFFIXES
        first = False


def with_json_types(value: Any) -> Any:
    """Turn YAML's literals into JSON's. An id stays text, since 1.10 is another id than 1.1."""
    if isinstance(value, list):
        return list(map(with_json_types, value))
    if not isinstance(value, dict):
        return as_json(value)
    typed = {key: with_json_types(item) for key, item in value.items()}
    if isinstance(typed.get("id"), float):
        typed["id"] = str(value["id"])
    return typed


def _is_torn(line: bytes, error: Exception) -> bool:
    """A line that was written to its end and is still not JSON is mistyped, not torn."""
    is_whole = line.endswith((b"}\n", b"}\r\n")) and line.count(b"{") == line.count(b"}")
    return line.lstrip()[:1] in b"{[" and isinstance(error, ValueError) and not is_whole


def _is_title(line: bytes, following: bytes) -> bool:
    return not line.lstrip().startswith((b"{", b"[")) and following.startswith(b"{")


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with open(path, "rb") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_FILE_BYTES + 1), b""), 1):
            if len(line) > MAX_FILE_BYTES:
                limit = f"{MAX_FILE_BYTES // MEGABYTE} MB"
                raise bad_file(path, number, f"is over the limit of {limit} a line; write one record a line")
            # Files joined with cat keep each one's BOM.
            line = line.removeprefix(codecs.BOM_UTF8)
            if line and not line.isspace():
                yield number, line


def _documents(path: Path) -> Iterator[tuple[int | None, Any, bool]]:
    """One indented document or, as console exporters print them, several in a row."""
    text = read_text(path)
    start, line, first = len(text) - len(text.lstrip()), 1, True
    counted = 0
    while start < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            # For its message. The empty lines keep the line numbers.
            parse_json("\n" * (line - 1) + text[start:], path)
            raise
        gap = _BETWEEN_VALUES.match(text, end)
        start = gap.end() if gap else end
        alone = first and start == len(text)
        yield None if alone else line, value, alone
        first = False
