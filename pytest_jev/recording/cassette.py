"""Cassettes: vcrpy's JSON format, one exchange a line, each with its step and latency."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_jev.errors import FileProblems, bad_file
from pytest_jev.files.text import CONFLICT_MARKER, parse_json, read_text
from pytest_jev.files.validation import require_version
from pytest_jev.recording.exchange import Exchange, entry_of, exchange_from
from pytest_jev.recording.salvage import salvaged_exchanges

_VERSION_KEY = "jev_routing"
_FULL_VERSION = 1
_DIGEST_VERSION = 2
_STATED_VERSION = re.compile(rf'"{_VERSION_KEY}"\s*:\s*(\d+)')
# One case file's requests, each of which may repeat the catalog.
_MAX_CASSETTE_BYTES = 1024 * 1024 * 1024


class Cassette(NamedTuple):
    """With `damage`, the exchanges are those that could still be read."""

    exchanges: list[Exchange]
    damage: str | None = None


def load_cassette(path: Path) -> Cassette:
    """Raises FileProblems for a file that must not be replaced: someone else's, or a newer format."""
    if not path.exists():
        return Cassette([])
    text = read_text(path, _MAX_CASSETTE_BYTES)
    try:
        data = parse_json(text, path)
    except FileProblems as error:
        return _damaged(text, path, error.problems[0].line)
    require_version(data, _DIGEST_VERSION, path, _VERSION_KEY)
    require_version(data, 1, path)
    if not isinstance(data, dict) or _VERSION_KEY not in data:
        raise _not_ours(path)
    try:
        return Cassette([exchange_from(entry) for entry in data["interactions"]])
    except (LookupError, TypeError):
        return _damaged(text, path, None)


def dump_cassette(exchanges: Sequence[Exchange]) -> str:
    """ASCII only: under some locales vcrpy loads a cassette with raw UTF-8 as empty."""
    version, separators = _FULL_VERSION, (", ", ": ")
    if any(exchange.body is None for exchange in exchanges):
        version, separators = _DIGEST_VERSION, (",", ":")
    lines = ",\n".join(json.dumps(entry_of(exchange), separators=separators) for exchange in exchanges)
    return f"{_head(version)}\n{lines}\n]}}\n"


def _head(version: int) -> str:
    return f'{{"version": 1, "{_VERSION_KEY}": {version}, "interactions": ['


def _not_ours(path: Path) -> FileProblems:
    return bad_file(
        path, 1, "was not written by pytest-jev-routing; restore it, or move it away and record again"
    )


def _damaged(text: str, path: Path, line: int | None) -> Cassette:
    if f'"{_VERSION_KEY}"' not in text and not _ends_in_the_head(text):
        raise _not_ours(path)
    for version in _STATED_VERSION.findall(text):
        require_version({_VERSION_KEY: version}, _DIGEST_VERSION, path, _VERSION_KEY)
    if CONFLICT_MARKER.search(text):
        fault = "holds an unresolved merge conflict"
    elif text.strip():
        fault = "is cut short or damaged"
    else:
        fault = "is empty"
    return Cassette(salvaged_exchanges(text, path), str(bad_file(path, line, fault)))


def _ends_in_the_head(text: str) -> bool:
    # A crash can leave a file of zeros, and a formatter moves the white space.
    left = re.sub(r"[\0\s]+", "", text)
    return _head(_FULL_VERSION).replace(" ", "").startswith(left)
