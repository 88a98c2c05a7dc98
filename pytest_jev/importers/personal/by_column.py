"""Finds the personal data in a table within a text: Markdown, CSV, or JSON lists under a list of columns."""

import csv
import json
import re
from collections.abc import Iterator

from pytest_jev.importers.personal.by_key import classify_key, find_by_key, lower_in_place
from pytest_jev.importers.personal.by_shape import Found

# A word that a header may have, at the end of its cell.
_SIGN = re.compile(r"(?:name|dob|birth|addr|street|phone|zip)\w{0,8}+[\"']? *+(?:[|,\t\]\r\n]|\\n)")
_BETWEEN_ROWS = re.compile(r"\r?\n|\\n|\], ?(?:\[|[\"']\w+[\"']: ?\[\[)|\]")
_BEFORE_HEADER = re.compile(r".*(?:\n|\\n|\[|: ?\")", re.DOTALL)
_COLUMN = re.compile(r"[\w#]+(?:[ .-]\w+){0,3}|")
_LONGEST_HEADER = 500


def find_by_column(text: str, lowered: str) -> Iterator[Found]:
    """Each row is read as an object, with the header's cells for its keys."""
    done = 0
    for sign in _SIGN.finditer(lowered):
        if sign.start() < done:
            continue
        earliest = max(sign.start() - _LONGEST_HEADER, 0)
        before = _BEFORE_HEADER.match(text, earliest, sign.start())
        rows = _split_rows(text, before.end() if before else earliest)
        start, header = next(rows)
        done = start + len(header)
        separator = max("|\t,", key=header.count)
        keys = _split_cells(header[:_LONGEST_HEADER], separator)
        if len(keys) < 2 or not all(map(_COLUMN.fullmatch, keys)) or not any(map(classify_key, keys)):
            continue
        for start, row in rows:
            cells = _split_cells(row, separator)
            if len(cells) == len(keys):
                done = start + len(row)
                as_object = json.dumps(dict(zip(keys, cells, strict=True)), ensure_ascii=False)
                for place, found in enumerate(find_by_key(as_object, lower_in_place(as_object))):
                    yield found._replace(start=start + place)
            elif not row.startswith(("-", "+")):
                break


def _split_rows(text: str, start: int) -> Iterator[tuple[int, str]]:
    for end in _BETWEEN_ROWS.finditer(text, start):
        yield start, text[start : end.start()]
        start = end.end()
    yield start, text[start:]


def _split_cells(row: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([row], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip(" '\"*}") for cell in cells]
