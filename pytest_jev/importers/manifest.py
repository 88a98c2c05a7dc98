"""cases/.imported.json: which files an import wrote, and digests by which edits to them are told."""

import json
from pathlib import Path
from typing import NotRequired

from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from pytest_jev.files.text import parse_json, read_text, write_text
from pytest_jev.files.validation import CLOSED, require_version, validated

_VERSION = 1
_NAME = ".imported.json"


@with_config(CLOSED)
class Entry(TypedDict):
    # Of the text that the log gave, before any edit was merged in.
    text: str
    # A table's path, or how many steps a run had and its mark at the last of them.
    source: NotRequired[str]
    mark: NotRequired[tuple[int, str]]
    # For the file ("") and each step id, a digest of every key that the log gave.
    keys: NotRequired[dict[str, dict[str, str]]]


@with_config(CLOSED)
class _Shape(TypedDict):
    version: int
    files: dict[str, Entry]


def load_manifest(cases_dir: Path) -> dict[str, Entry]:
    path = cases_dir / _NAME
    if not path.exists():
        return {}
    data = parse_json(read_text(path), path)
    require_version(data, _VERSION, path)
    return validated(TypeAdapter(_Shape), data, path, lambda *_: None)["files"]


def save_manifest(cases_dir: Path, files: dict[str, Entry]) -> None:
    """A line for each file, so that imports on two branches merge."""
    lines = ",\n".join(
        f"{json.dumps(n)}:{json.dumps(files[n], separators=(',', ':'))}" for n in sorted(files)
    )
    write_text(cases_dir / _NAME, f'{{"version":{_VERSION},"files":{{\n{lines}\n}}}}\n')
