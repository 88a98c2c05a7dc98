"""Our table in the text of a pyproject.toml, and the lines of its keys."""

import json
import re
import tomllib
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import bad_file
from pytest_jev.base.slips import slip_at
from pytest_jev.base.text import MAX_DEPTH, refuse_conflict, too_deep

TABLE = "tool.jev-routing"
_MISSPELT = re.compile(r"(pytest.)?jev.routing", re.IGNORECASE)
_VALUE_REMEDY = "put text in quotes, and write true and false in lower case"
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# tomllib needs time and memory that grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}", re.MULTILINE)
_HEADER = re.compile(r"\s*+(\[\[?)([^\[\]]++)\]\]?\s*+(#|$)")
# As in tool.jev-routing.equivalence[1].chosen[2].
_LONGEST_PATH = 6

_KeyPath = tuple[str | int, ...]


def table_in(text: str, path: Path) -> Any:
    deep = _DEEP_KEY.search(text)
    if deep:
        raise bad_file(path, text.count("\n", 0, deep.end()) + 1, too_deep())
    try:
        top = tomllib.loads(text)
    except ValueError as error:
        refuse_conflict(text, path)
        at = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = int(at[1]) if at else None
        remedy = slip_at(text, line) or (_VALUE_REMEDY if "Invalid value" in str(error) else "mend it")
        raise bad_file(path, line, f"is not valid TOML: {error}; {remedy}") from None
    except RecursionError:
        raise bad_file(path, None, too_deep()) from None
    tools = top.get("tool", {})
    if not isinstance(tools, dict):
        raise bad_file(path, None, f"sets `tool` to a value; it should hold tables, such as [{TABLE}]")
    for parent, names in [("", top), *((f"{key}.", top[key]) for key in top if isinstance(top[key], dict))]:
        for name in filter(_MISSPELT.fullmatch, names):
            if parent.lower() in ("", "tool.", "tools.") and parent + name != TABLE:
                line = text.count("\n", 0, max(text.find(parent + name), 0)) + 1
                raise bad_file(path, line, f"has [{parent}{name}], which is not read; name it [{TABLE}]")
    return tools.get("jev-routing", {})


def header_of(*keys: str) -> str:
    """Of a table within ours."""
    written = [k if re.fullmatch(r"[A-Za-z0-9_-]+", k) else json.dumps(k, ensure_ascii=False) for k in keys]
    return f"[{'.'.join([TABLE, *written])}]"


def has_table(text: str) -> bool:
    return "jev-routing" in tomllib.loads(text).get("tool", {})


def can_take(text: str, addition: str) -> bool:
    """TOML lets no table be opened twice, and no inline table be added to."""
    try:
        tomllib.loads(f"{text}\n{addition}")
    except tomllib.TOMLDecodeError:
        return False
    return True


def line_in(text: str, *location: str | int) -> int | None:
    """The line that says the most of a key's path under our table."""
    lines, wanted = _first_lines(text), ("tool", "jev-routing", *location)
    return next((lines[wanted[:size]] for size in range(len(wanted), 1, -1) if wanted[:size] in lines), None)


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
