"""Changes the settings in pyproject.toml, and keeps its comments and layout."""

import codecs
import re
import tomllib
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from pytest_jev.base.errors import bad_file
from pytest_jev.base.json_values import dig
from pytest_jev.base.text import cannot_write, read_text
from pytest_jev.settings.pyproject import TABLE, can_take, header_of

_HEADER = re.compile(r"""^[ \t]*\[\s*tool\s*\.\s*["']?jev-routing["']?\s*\].*""", re.MULTILINE)


def with_catalog(root: Path, name: str, source: str | list[str]) -> bytes:
    """The project's pyproject.toml with one more name under `catalogs`."""
    return _with_source(root, ("catalogs",), name, source)


def with_agent(root: Path, name: str, source: str | list[str]) -> bytes:
    """The same with the `source` of an agent."""
    return _with_source(root, ("agents", name), "source", source)


def _with_source(root: Path, table: tuple[str, ...], name: str, source: str | list[str]) -> bytes:
    path = root / "pyproject.toml"
    before = read_text(path) if path.exists() else ""
    text = before.replace("\r\n", "\n")
    header, entry = header_of(*table), tomlkit.dumps({name: source})
    if can_take(text, header):
        # At the end, where it cannot come between a comment and the table that it is about.
        text = "\n\n".join(filter(None, [text.rstrip("\n"), f"{header}\n{entry}"]))
    else:
        text = _edited(text, table, name, source)
    if not _holds(text, (*table, name), source):
        raise bad_file(path, None, f"cannot be edited safely; add {entry.strip()} under {header}")
    return _as_saved(text, before, path)


def with_keys(root: Path, keys: Mapping[str, Any]) -> bytes:
    """The project's pyproject.toml with these keys in our table."""
    path = root / "pyproject.toml"
    before = read_text(path)
    text, entries = before.replace("\r\n", "\n"), tomlkit.dumps(keys)
    if can_take(text, f"[{TABLE}]"):
        text = "\n\n".join(filter(None, [text.rstrip("\n"), f"[{TABLE}]\n{entries}"]))
    else:
        text = _HEADER.sub(lambda header: f"{header[0]}\n{entries.rstrip()}", text, count=1)
    if not can_take(text, "") or not keys.items() <= dig(tomllib.loads(text), *TABLE.split(".")).items():
        raise bad_file(path, None, f"cannot be edited safely; add under [{TABLE}]:\n{entries}")
    return _as_saved(text, before, path)


def _as_saved(text: str, before: str, path: Path) -> bytes:
    """With the file's own line ends and byte order mark."""
    mark = codecs.BOM_UTF8 if before and path.read_bytes().startswith(codecs.BOM_UTF8) else b""
    return mark + text.replace("\n", "\r\n" if "\r\n" in before else "\n").encode()


def save_settings(root: Path, content: bytes) -> None:
    """In place, so that the file keeps its mode and any link to it."""
    path = root / "pyproject.toml"
    try:
        with open(path, "r+b" if path.exists() else "wb") as file:
            file.write(content)
            file.truncate()
    except OSError as error:
        raise cannot_write(path, error) from error


def _edited(text: str, keys: tuple[str, ...], name: str, source: str | list[str]) -> str:
    document = tomlkit.parse(text)
    table: MutableMapping[str, Any] = document
    for key in (*TABLE.split("."), *keys):
        if key not in table:
            table[key] = tomlkit.inline_table()
        table = table[key]
    table[name] = source
    return tomlkit.dumps(document)


def _holds(text: str, keys: tuple[str, ...], source: str | list[str]) -> bool:
    try:
        return bool(dig(tomllib.loads(text), *TABLE.split("."), *keys) == source)
    except tomllib.TOMLDecodeError:
        return False
