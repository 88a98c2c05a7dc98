"""The rows of a CSV or TSV file as spreadsheets save it: any common separator, a title, empty rows."""

import csv
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import bad_file
from pytest_jev.base.text import MAX_YAML_BYTES
from pytest_jev.importers.records import Record

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_END = "\ud800"


@lru_cache(maxsize=1024)
def column_name(header: str) -> str:
    """`Call ID`, `call-id` and `callId` are all `callid`."""
    return re.sub(r"[\W_]+", "", header.casefold())


def by_column_name(data: dict[str, Any]) -> dict[str, Any]:
    return {column_name(key): value for key, value in data.items()}


def delimited_records(
    path: Path,
    is_header: Callable[[dict[str, Any]], bool],
    wanted: str,
    key_of: Callable[[str], str] = column_name,
) -> Iterator[Record]:
    """Each row, by `key_of` its headers. `wanted` ends the error for a file in which no line is one."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_YAML_BYTES))
    try:
        with open(path, encoding="utf-8-sig") as file:
            top = list(islice(iter(lambda: file.readline(MAX_YAML_BYTES), ""), _LINES_ABOVE_HEADER))
            above, separator, header = _header(top, is_header, path, wanted)
            spellings = {column_name(name): key_of(name) for name in header if column_name(name)}
            keys = [spellings.get(column_name(name), "") for name in header]
            file.seek(0)
            # A quote that is never closed takes in the extra line, and so is noticed.
            lines = chain(islice(file, above + 1, None), ["\n", _END])
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            line = above + 2
            for row in rows:
                if row and row[-1] != _END and row[-1].endswith(_END):
                    raise bad_file(path, line, "opens a quote that is never closed; close it")
                if any(cell.strip() for cell in row) and row not in (header, [_END], ["```"]):
                    yield _record(path, line, keys, row, separator)
                line = above + 2 + rows.line_num
    except UnicodeDecodeError as error:
        encoding = '"CSV UTF-8"' if path.suffix.lower() == ".csv" else "UTF-8"
        raise bad_file(path, None, f"is not UTF-8 text; save it as {encoding}") from error
    except csv.Error as error:
        raise bad_file(path, None, f"is not a readable table ({error}); check its quotes") from error


def _header(
    top: list[str], is_header: Callable[[dict[str, Any]], bool], path: Path, wanted: str
) -> tuple[int, str, list[str]]:
    widest: list[str] = []
    for index, line in enumerate(top):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if is_header(dict.fromkeys(cells, "")):
                return index, separator, cells
            widest = cells if len(cells) > len(widest) and len(widest) < 2 else widest
    if not "".join(top).strip():
        raise bad_file(path, None, "is empty")
    found = f" (found: {', '.join(widest[:8])[:200]})" if len(widest) > 1 else ""
    raise bad_file(path, None, f"has no header that can be read{found}; {wanted}")


def _record(path: Path, line: int, keys: list[str], row: list[str], separator: str) -> Record:
    if any(cell.strip() for cell in row[len(keys) :]):
        raise bad_file(
            path, line, f"has more cells than the header; put text that holds {separator!r} in quotes"
        )
    data: dict[str, Any] = {}
    for name, cell in zip(keys, row, strict=False):
        if name and data.setdefault(name, cell) != cell:
            raise bad_file(path, line, f"has two columns named {name!r} that differ; rename one")
    return Record(path, line, data)
