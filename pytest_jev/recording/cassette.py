"""Cassettes: vcrpy's JSON format, one exchange a line, each with its step and latency."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from pytest_jev.errors import FileProblems, bad_file
from pytest_jev.files.text import CONFLICT_MARKER, parse_json, read_text, write_text
from pytest_jev.files.validation import require_version
from pytest_jev.model.numbers import amount
from pytest_jev.transport.messages import Reply, Request

_VERSION_KEY, _VERSION = "jev_routing", 1
_HEAD = f'{{"version": 1, "{_VERSION_KEY}": {_VERSION}, "interactions": ['
_REASONS = {status.value: status.phrase for status in HTTPStatus}
# One case file's requests, each of which repeats the catalog.
_MAX_CASSETTE_BYTES = 1024 * 1024 * 1024

Asked = tuple[str, str, str]


@dataclass(frozen=True, slots=True, eq=False)
class Exchange:
    step: str
    # Method, URL and body: all that decides whether a recording is fresh.
    asked: Asked
    reply: Reply


@dataclass(frozen=True, slots=True)
class Cassette:
    """With `damage`, the exchanges are those that could be saved from the wreck."""

    exchanges: list[Exchange]
    damage: str | None = None


def asked_by(request: Request) -> Asked:
    return request.method, request.endpoint.url, request.body


def load_cassette(path: Path) -> Cassette:
    """Raises FileProblems for a file that must not be replaced: someone else's, or a newer format."""
    if not path.exists():
        return Cassette([])
    text = read_text(path, _MAX_CASSETTE_BYTES)
    try:
        data = parse_json(text, path)
    except FileProblems as error:
        return _salvaged(text, path, error.problems[0].line)
    require_version(data, _VERSION, path, _VERSION_KEY)
    require_version(data, 1, path)
    if not isinstance(data, dict) or _VERSION_KEY not in data:
        raise _not_ours(path)
    try:
        return Cassette([exchange_from(entry) for entry in data["interactions"]])
    except (LookupError, TypeError):
        return _salvaged(text, path, None)


def _not_ours(path: Path) -> FileProblems:
    return bad_file(
        path, 1, "was not written by pytest-jev-routing; restore it, or move it away and record again"
    )


def _salvaged(text: str, path: Path, line: int | None) -> Cassette:
    # A crash can leave a file of zeros.
    if f'"{_VERSION_KEY}"' not in text and not _HEAD.startswith(text.strip("\0 \r\n")):
        raise _not_ours(path)
    exchanges = []
    for entry in text.split("\n"):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            if entry.rstrip().endswith("["):
                require_version(json.loads(entry + "]}"), _VERSION, path, _VERSION_KEY)
            elif entry.startswith('{"step"'):
                exchanges.append(exchange_from(json.loads(entry.rstrip(",\r "))))
    if CONFLICT_MARKER.search(text):
        fault = "holds an unresolved merge conflict"
    else:
        fault = "is cut short or damaged" if text.strip() else "is empty"
    return Cassette(exchanges, str(bad_file(path, line, fault)))


def exchange_from(entry: Any) -> Exchange:
    """Raises LookupError or TypeError for anything but an entry as we write it."""
    request, response = entry["request"], entry["response"]
    step, status, body = entry["step"], response["status"]["code"], response["body"]["string"]
    asked = (request["method"], request["uri"], request["body"])
    if {type(step), type(body), *map(type, asked)} != {str} or type(status) is not int:
        raise TypeError
    headers = {name: str(response["headers"][name][0]) for name in response["headers"]}
    return Exchange(step, asked, Reply(status, body, amount(entry["latency_ms"]), headers))


def entry_of(exchange: Exchange) -> dict[str, Any]:
    (method, url, body), reply = exchange.asked, exchange.reply
    return {
        "step": exchange.step,
        "latency_ms": reply.latency_ms,
        "response": {
            "status": {"code": reply.status, "message": _REASONS.get(reply.status, "")},
            "headers": {name: [value] for name, value in reply.headers.items()},
            "body": {"string": reply.body},
        },
        "request": {
            "method": method,
            "uri": url,
            "headers": {"content-type": ["application/json"]},
            "body": body,
        },
    }


def save_cassette(path: Path, exchanges: Iterable[Exchange]) -> None:
    # ASCII only: under some locales vcrpy loads a cassette with raw UTF-8 as empty.
    lines = ",\n".join(json.dumps(entry_of(exchange)) for exchange in exchanges)
    write_text(path, f"{_HEAD}\n{lines}\n]}}\n")
