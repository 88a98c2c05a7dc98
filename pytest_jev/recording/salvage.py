"""The exchanges that can still be read from a cassette that is conflicted or cut short."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from pytest_jev.files.text import CONFLICT_MARKER
from pytest_jev.recording.exchange import Exchange, exchange_from

# Inside a string these quotes would be escaped. A formatter that sorts keys puts the latency first.
_ENTRY_START = re.compile(r'\{\s*"(?:step|latency_ms)"')
_SPREAD_OVER_LINES = re.compile(r'^[ \t]+"step"', re.MULTILINE)
_MARKER = re.compile(r"([<|=>])\1{6}(?: |\r?$)")
_OURS, _THEIRS = "<", "="


def salvaged_exchanges(text: str, path: Path) -> list[Exchange]:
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
