"""Cassettes: vcrpy's JSON format, one exchange a line, each with its step and latency."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pytest_jev.base.errors import FileProblems, bad_file
from pytest_jev.base.text import CONFLICT_MARKER, parse_json, read_text
from pytest_jev.base.validation import require_version
from pytest_jev.cassettes.exchange import Exchange, entry_of, exchange_from

# Beside a folder's cassettes. It says how a request that has only a digest was made up.
PARTS_FILE = "request-parts.jsonl"
_VERSION_KEY = "jev_routing"
_FULL_VERSION = 1
_DIGEST_VERSION = 2
_STATED_VERSION = re.compile(rf'"{_VERSION_KEY}"\s*:\s*(\d+)')
# One case file's requests, each of which may repeat the catalog.
_MAX_CASSETTE_BYTES = 1024 * 1024 * 1024
# Inside a string these quotes would be escaped. A formatter that sorts keys puts the latency first.
_ENTRY_START = re.compile(r'\{\s*"(?:step|latency_ms)"')
_SPREAD_OVER_LINES = re.compile(r'^[ \t]+"step"', re.MULTILINE)
_MARKER = re.compile(r"([<|=>])\1{6}(?: |\r?$)")
_OURS, _THEIRS = "<", "="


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
    return Cassette(_salvaged_exchanges(text, path), str(bad_file(path, line, fault)))


def _ends_in_the_head(text: str) -> bool:
    # A crash can leave a file of zeros, and a formatter moves the white space.
    left = re.sub(r"[\0\s]+", "", text)
    return _head(_FULL_VERSION).replace(" ", "").startswith(left)


def _salvaged_exchanges(text: str, path: Path) -> list[Exchange]:
    """Those that can still be read from a cassette that is conflicted or cut short."""
    versions = [text]
    if CONFLICT_MARKER.search(text) and _SPREAD_OVER_LINES.search(text):
        versions = _sides_in_git(path) or [_side(text, _OURS), _side(text, _THEIRS)]
    exchanges = []
    known: Counter[object] = Counter()
    for version in versions:
        # What both sides hold is kept once, but a request that a step sends twice keeps both answers.
        seen: Counter[object] = Counter()
        for exchange in _whole_exchanges(version):
            key = (exchange.step, exchange.asked, exchange.reply.body, exchange.reply.latency_ms)
            seen[key] += 1
            if seen[key] > known[key]:
                exchanges.append(exchange)
        known |= seen
    return exchanges


def _whole_exchanges(text: str) -> Iterator[Exchange]:
    decoder = json.JSONDecoder()
    starts = [found.start() for found in _ENTRY_START.finditer(text)]
    for start, end in pairwise([*starts, len(text)]):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            yield exchange_from(decoder.raw_decode(text[start:end])[0])


def _sides_in_git(path: Path) -> list[str]:
    """Git merges by line, so in a formatted cassette it may join one side's request to the other's answer."""
    import subprocess

    commands = [["git", "cat-file", "--filters", f":{stage}:./{path.name}"] for stage in (2, 3)]
    try:
        sides = [subprocess.run(each, cwd=path.parent, capture_output=True, check=True) for each in commands]
    except (OSError, subprocess.CalledProcessError):
        return []
    return [side.stdout.decode("utf-8", "replace") for side in sides]


def _side(text: str, wanted: str) -> str:
    """The text with every conflict resolved for the side that follows the marker `wanted`."""
    lines, marker = [], ">"
    for line in text.split("\n"):
        found = _MARKER.match(line)
        if found:
            marker = found[1]
        elif marker in (wanted, ">"):
            lines.append(line)
    return "\n".join(lines)
