"""cases/.imported.jsonl: which files an import wrote, and digests by which edits to them are told."""

import json
from pathlib import Path
from typing import NotRequired

from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from pytest_jev.files.text import parse_json, read_text, refuse_conflict, write_text
from pytest_jev.files.validation import CLOSED, require_version, validated

_VERSION = 1


@with_config(CLOSED)
class Entry(TypedDict):
    # Under the cases folder.
    file: str
    # Of the text that the log gave, before any edit was merged in.
    text: str
    # A table's path, or how many steps a run had and its mark at the last of them.
    source: NotRequired[str]
    mark: NotRequired[tuple[int, str]]
    # How many --redact patterns were given. The patterns may be secrets themselves.
    patterns: NotRequired[int]
    # For the file ("") and each step id, a digest of every key that the log gave.
    keys: NotRequired[dict[str, dict[str, str]]]


_ENTRY = TypeAdapter(Entry)


class Manifest:
    """A line for each file, so that imports on two branches merge. Lines stay text until needed."""

    def __init__(self, cases_dir: Path) -> None:
        self._path = path = cases_dir / ".imported.jsonl"
        self._lines: dict[str, str] = {}
        text = read_text(path) if path.exists() else ""
        refuse_conflict(text, path)
        for number, line in enumerate(text.splitlines(), 1):
            data = parse_json(line, path, number) if line.strip() else {"version": _VERSION}
            require_version(data, _VERSION, path)
            if data != {"version": _VERSION}:
                entry = validated(_ENTRY, data, path, lambda *_, at=number: at)
                self._lines[entry["file"]] = line

    def get(self, file: str) -> Entry | None:
        if file in self._lines:
            return _ENTRY.validate_json(self._lines[file])
        return None

    def set(self, entry: Entry) -> None:
        self._lines[entry["file"]] = json.dumps(entry, separators=(",", ":"))

    def save(self) -> None:
        lines = [json.dumps({"version": _VERSION}), *(self._lines[file] for file in sorted(self._lines)), ""]
        write_text(self._path, "\n".join(lines))
