"""Changes the settings file, and keeps its comments and layout."""

import codecs
import re
import tomllib
from collections.abc import Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from pytest_jev.base.errors import bad_file
from pytest_jev.base.json_values import dig
from pytest_jev.base.settings_file import find_settings_file
from pytest_jev.base.text import cannot_write, read_text
from pytest_jev.base.validation import ServerCommand
from pytest_jev.catalogs.source_kinds import is_one_server
from pytest_jev.settings.pyproject import can_take

_HEADER = re.compile(r"""^[ \t]*\[\s*tool\s*\.\s*["']?jev-routing["']?\s*\].*""", re.MULTILINE)


def with_catalog(root: Path, name: str, source: str | Sequence[str]) -> bytes:
    """The content of the settings file with one more name under `catalogs`."""
    return _with_source(root, ("catalogs",), name, source)


def with_keys(root: Path, keys: Mapping[str, Any]) -> bytes:
    """The content of the settings file with these top-level settings added."""
    file = find_settings_file(root)
    text, entries = _read(file.path), tomlkit.dumps(keys)
    if file.is_standalone:
        # After a header they would belong to its table.
        text = entries + ("\n" if text.startswith(("[", "#")) else "") + text
    elif can_take(text, file.header()):
        text = _append(text, f"{file.header()}\n{entries}")
    else:
        text = _HEADER.sub(lambda header: f"{header[0]}\n{entries.rstrip()}", text, count=1)
    if not all(_has_value(text, (*file.prefix, key), value) for key, value in keys.items()):
        raise bad_file(file.path, None, f"cannot be edited safely; add {file.place()}:\n{entries}")
    return _encode(text, file.path)


def save_settings(root: Path, content: bytes) -> None:
    """Write the settings file in place, so that it keeps its mode and any link to it."""
    path = find_settings_file(root).path
    try:
        with open(path, "r+b" if path.exists() else "wb") as file:
            file.write(content)
            file.truncate()
    except OSError as error:
        raise cannot_write(path, error) from error


def _with_source(root: Path, table: tuple[str, ...], name: str, source: str | Sequence[str]) -> bytes:
    file = find_settings_file(root)
    sources = tomlkit.array()
    sources.extend(map(_toml_source, [source] if isinstance(source, str) else source))
    value = sources[0] if len(sources) == 1 else sources
    text, header = _read(file.path), file.header(*table)
    entry = f"{tomlkit.key(name).as_string().strip()} = {value.as_string()}"
    if can_take(text, header):
        # At the end, where it cannot come between a comment and the table that it is about.
        text = _append(text, f"{header}\n{entry}\n")
    else:
        text = _set_key(text, (*file.prefix, *table), name, value)
    if not _has_value(text, (*file.prefix, *table, name), value.unwrap()):
        raise bad_file(file.path, None, f"cannot be edited safely; add {entry} under {header}")
    return _encode(text, file.path)


def _toml_source(source: str) -> Any:
    if not is_one_server(source):
        return tomlkit.item(source)
    server = tomlkit.inline_table()
    server["command" if isinstance(source, ServerCommand) else "url"] = str(source)
    return server


def _read(path: Path) -> str:
    return read_text(path).replace("\r\n", "\n") if path.exists() else ""


def _append(text: str, table: str) -> str:
    return "\n\n".join(filter(None, [text.rstrip("\n"), table]))


def _encode(text: str, path: Path) -> bytes:
    """Encode the text with the file's own line ends and byte order mark."""
    before = path.read_bytes() if path.exists() else b""
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    return mark + text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()


def _set_key(text: str, keys: tuple[str, ...], name: str, value: Any) -> str:
    document = tomlkit.parse(text)
    table: MutableMapping[str, Any] = document
    for key in keys:
        if key not in table:
            table[key] = tomlkit.inline_table()
        table = table[key]
    table[name] = value
    return tomlkit.dumps(document)


def _has_value(text: str, keys: tuple[str, ...], value: object) -> bool:
    try:
        return bool(dig(tomllib.loads(text), *keys) == value)
    except tomllib.TOMLDecodeError:
        return False
