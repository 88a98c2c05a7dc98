"""Reads a case of `claude plugin eval`, which is a folder: prompt.md or case.yaml, and graders/*.md."""

import re
from pathlib import Path
from typing import Any

from pytest_jev.base.strict_yaml import parse_yaml
from pytest_jev.base.text import MAX_SETTINGS_BYTES, read_text
from pytest_jev.importers.records import Record, with_json_types
from pytest_jev.importers.values import read_object, read_objects

_PROMPT, _CASE = "prompt.md", "case.yaml"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


def is_case_folders_file(path: Path) -> bool:
    if path.name not in (_PROMPT, _CASE):
        return False
    has_both = path.with_name(_PROMPT).is_file() and path.with_name(_CASE).is_file()
    return has_both or any(path.with_name("graders").glob("*.md"))


def read_case_folder(path: Path) -> Record:
    """One record of all the files, with the keys that case.yaml would have."""
    case: dict[str, Any] = {}
    if (file := path.with_name(_CASE)).is_file():
        case = _parse(read_text(file, MAX_SETTINGS_BYTES), file)
    if (file := path.with_name(_PROMPT)).is_file():
        front, body = _read_markdown(file)
        case |= front | {"prompt": body}
    graders = [_read_markdown(file)[0] for file in sorted(path.with_name("graders").glob("*.md"))]
    return Record(path, None, case | {"graders": read_objects(case.get("graders")) + graders}, alone=True)


def _read_markdown(path: Path) -> tuple[dict[str, Any], str]:
    text = read_text(path, MAX_SETTINGS_BYTES).replace("\r\n", "\n")
    parts = _FRONT_MATTER.fullmatch(text)
    if not parts:
        return {}, text.strip()
    # The empty line keeps the file's line numbers.
    return _parse("\n" + parts[1], path), parts[2].strip()


def _parse(text: str, path: Path) -> dict[str, Any]:
    return read_object(with_json_types(parse_yaml(text, path).data))
