"""Finds the settings in the text of a TOML file, and the lines of their keys."""

import re
import tomllib
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import bad_file
from pytest_jev.base.settings_file import OWN_FILE, PYPROJECT, PYPROJECT_TABLE, SettingsFile
from pytest_jev.base.text import MAX_DEPTH, refuse_conflict, too_deep

_MISSPELT = re.compile(r"(pytest.)?jev.routing", re.IGNORECASE)
_VALUE_REMEDY = "put text in quotes, and write true and false in lower case"
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# tomllib needs time and memory that grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}", re.MULTILINE)
_HEADER = re.compile(r"\s*+(\[\[?)([^\[\]]++)\]\]?\s*+(#|$)")
# As in tool.jev-routing.equivalence[1].chosen[2].
_LONGEST_PATH = 6

_KeyPath = tuple[str | int, ...]


def _parse(text: str, path: Path) -> dict[str, Any]:
    deep = _DEEP_KEY.search(text)
    if deep:
        raise bad_file(path, text.count("\n", 0, deep.end()) + 1, too_deep())
    try:
        return tomllib.loads(text)
    except ValueError as error:
        from pytest_jev.base.slips import slip_at

        refuse_conflict(text, path)
        at = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = int(at[1]) if at else None
        remedy = slip_at(text, line) or (_VALUE_REMEDY if "Invalid value" in str(error) else "fix it")
        raise bad_file(path, line, f"is not valid TOML: {error}; {remedy}") from None
    except RecursionError:
        raise bad_file(path, None, too_deep()) from None


def parse_settings(text: str, file: SettingsFile) -> Any:
    """The unchecked settings in the text of this file."""
    top = _parse(text, file.path)
    for parent, name in _tables_like_ours(top):
        line = text.count("\n", 0, max(text.find(parent + name), 0)) + 1
        if file.is_standalone:
            remedy = f"in {OWN_FILE}, remove that header, and leave `{parent}{name}.` out of the others"
            raise bad_file(file.path, line, f"has [{parent}{name}], which is for {PYPROJECT}; {remedy}")
        if parent + name != PYPROJECT_TABLE:
            raise bad_file(
                file.path, line, f"has [{parent}{name}], which is not read; name it [{PYPROJECT_TABLE}]"
            )
    if file.is_standalone:
        return top
    tools = top.get("tool", {})
    if not isinstance(tools, dict):
        message = f"sets `tool` to a value; it should hold tables, such as [{PYPROJECT_TABLE}]"
        raise bad_file(file.path, None, message)
    return tools.get("jev-routing", {})


def _tables_like_ours(top: dict[str, Any]) -> list[tuple[str, str]]:
    """The parent and name of each table that is [tool.jev-routing], or a misspelling of it."""
    parents = {f"{key}.": top[key] for key in top if key.lower() in ("tool", "tools")}
    return [
        (parent, name)
        for parent, names in {"": top, **parents}.items()
        if isinstance(names, dict)
        for name in filter(_MISSPELT.fullmatch, names)
    ]


def has_table(text: str, path: Path) -> bool:
    """Whether the text of a pyproject.toml holds settings of ours."""
    return bool(_MISSPELT.search(text) and _tables_like_ours(_parse(text, path)))


def can_take(text: str, addition: str) -> bool:
    """Whether the addition may follow the text. TOML opens no table twice, and extends no inline table."""
    try:
        tomllib.loads(f"{text}\n{addition}")
    except tomllib.TOMLDecodeError:
        return False
    return True


def find_line(text: str, file: SettingsFile, *location: str | int) -> int | None:
    """The line of a setting, or else that of the nearest table around it."""
    lines, wanted = _first_lines(text), (*file.prefix, *location)
    sizes = range(len(wanted), max(len(file.prefix) - 1, 0), -1)
    return next((lines[wanted[:size]] for size in sizes if wanted[:size] in lines), None)


@lru_cache(maxsize=1)
def _first_lines(text: str) -> dict[_KeyPath, int]:
    """Where each path of keys first stands. tomllib keeps no positions."""
    lines: dict[_KeyPath, int] = {}
    table: _KeyPath = ()
    arrays: Counter[_KeyPath] = Counter()
    for number, line in enumerate(text.split("\n"), 1):
        header = _HEADER.match(line)
        if header:
            table = _parts(header[2])
            if header[1] == "[[":
                arrays[table] += 1
                table = (*table, arrays[table] - 1)
            here = table
        elif "=" in line:
            here = table + _parts(line.partition("=")[0])
        else:
            continue
        for size in range(min(len(here), _LONGEST_PATH)):
            lines.setdefault(here[: size + 1], number)
    return lines


def _parts(key: str) -> _KeyPath:
    return tuple(part.strip(" \t\"'") for part in key.split(".", MAX_DEPTH))
