"""Outlines of requests. A folder's digested ones store each tool and question once, under its own digest.

Replay never reads them. They only explain why a recording is stale, and any recording or `prune` writes
them again from the requests that are fresh.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from pytest_jev.base.changes import flatten_settings
from pytest_jev.base.json_values import dig
from pytest_jev.base.text import remove, write_text
from pytest_jev.base.workdir import append_line, read_lines
from pytest_jev.cassettes.cassette_file import PARTS_FILE
from pytest_jev.cassettes.exchange import short_digest
from pytest_jev.providers.apis.registry import prompt_in, settings_of
from pytest_jev.providers.transport.chat_body import ChatBody, Link
from pytest_jev.providers.transport.messages import Reply, Request

_ID_LENGTH = 12
_CATALOGS_HELD = 64
# What a line that was edited by hand can raise.
_UNREADABLE = (LookupError, TypeError, ValueError)
# The name of the only part of a state that is no JSON object.
WHOLE_STATE = ""
# These digests only name the part that changed. Freshness rests on the digest of the whole body.
_STATE_DIGEST_LENGTH = 6
# With fewer, the request may hold a state, whose parts have names.
_MESSAGES_OF_A_RUN = 3
_OPEN_LIST = hashlib.sha256(b"[")


@dataclass(frozen=True, slots=True)
class Outline:
    """As much of a request as it takes to say how it changed."""

    model: str
    question: str
    # A JSON object of the options by name. As text, it is cheap to compare and to cache by.
    options: str
    # The name and the digest of each part of the state.
    state: tuple[tuple[str, str], ...]
    # The same for the request's other keys, such as those of a router's `body`.
    settings: dict[str, str]
    # Those keys' values, to show. None in an outline that was stored without them.
    values: dict[str, str] | None = None


def outline_of(body: str) -> Outline:
    data = Reply(200, body).data or {}
    state, question, options = prompt_in(data)
    if not isinstance(state, dict):
        state = {WHOLE_STATE: state}
    model, digests = str(data.get("model")), tuple(_digests(state).items())
    settings = settings_of(data)
    return Outline(
        model, question, json.dumps(options), digests, _digests(settings), flatten_settings(settings)
    )


def outline_of_request(request: Request) -> Outline:
    """Outline a request without reading its run's earlier messages again at each step."""
    body = request.content
    # An agent's own body may open with several system messages, which only a whole reading finds.
    if type(body) is not ChatBody or body.last.messages < _MESSAGES_OF_A_RUN:
        return outline_of(request.body)
    outline, state = outline_of(body.abridged()), _hash_of_messages(body.last).copy()
    state.update(b"]")
    return replace(outline, state=((WHOLE_STATE, state.hexdigest()[:_STATE_DIGEST_LENGTH]),))


_hashes: "WeakKeyDictionary[Link, hashlib._Hash]" = WeakKeyDictionary()


def _hash_of_messages(last: Link) -> "hashlib._Hash":
    """Of the messages' list as `_digests` writes it, up to its closing bracket."""
    unhashed, link = [], last
    while link.before and link not in _hashes:
        unhashed.append(link)
        link = link.before
    so_far = _hashes.get(link, _OPEN_LIST)
    for link in reversed(unhashed):
        message = json.loads(link.text.removeprefix(","))
        # A system prompt among the messages is the outline's question.
        if link.messages > 1 or dig(message, "role") != "system":
            comma = "" if so_far is _OPEN_LIST else ", "
            so_far = so_far.copy()
            so_far.update(f"{comma}{json.dumps(message)}".encode())
        _hashes[link] = so_far
    return so_far


def _digests(parts: dict[str, Any]) -> dict[str, str]:
    return {name: digest_of_part(part) for name, part in parts.items()}


def digest_of_part(part: Any) -> str:
    return short_digest(json.dumps(part), length=_STATE_DIGEST_LENGTH)


class RequestParts:
    """An exchange's `parts` is the id of a `request` line, and then the digests of its state's parts."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / PARTS_FILE
        self._unwritten: list[str] = []
        self._catalog_id = lru_cache(_CATALOGS_HELD)(self._add_catalog)
        self._options = lru_cache(_CATALOGS_HELD)(self._read_options)

    def outline(self, parts: str | None) -> Outline | None:
        """None where a line that it needs is lost."""
        try:
            request_id, *digests = (parts or "").split()
            request = self._lines[request_id]["request"]
            return Outline(
                request["model"],
                self._lines[request["question"]]["question"],
                self._options(request["catalog"]),
                tuple(zip(request["state"], digests, strict=True)),
                dict(request["settings"]),
                dict(request.get("values", {})) if "values" in request or not request["settings"] else None,
            )
        except _UNREADABLE:
            return None

    def add(self, outline: Outline) -> str:
        """Gives the exchange's `parts`."""
        request: dict[str, Any] = {
            "model": outline.model,
            "question": self._add_line({"question": outline.question}),
            "catalog": self._catalog_id(outline.options),
            "state": [name for name, _ in outline.state],
            "settings": outline.settings,
        }
        if outline.settings and outline.values is not None:
            request["values"] = outline.values
        return " ".join([self._add_line({"request": request}), *(digest for _, digest in outline.state)])

    def flush(self, draft: Path) -> None:
        """Before a cassette that refers to the new lines is written."""
        if not self._unwritten:
            return
        text = "\n".join(map(self._text_of, self._unwritten))
        if self.path.exists():
            append_line(self.path, text)
        else:
            write_text(self.path, f"{text}\n", draft)
        self._unwritten.clear()

    def keep_only(self, used: Iterable[str]) -> int:
        """Forget the lines that none of these `parts` needs. Gives how many went."""
        needed: set[str] = set()
        for request_id in {parts.partition(" ")[0] for parts in used}:
            try:
                request = self._lines[request_id]["request"]
                needed.update([request_id, request["question"], request["catalog"]])
                needed.update(self._lines[request["catalog"]]["catalog"])
            except _UNREADABLE:
                continue
        unused = self._lines.keys() - needed
        for line_id in unused:
            del self._lines[line_id]
        return len(unused)

    def tidy(self, draft: Path) -> None:
        """Sorted by id, so that two branches seldom add lines at one place. Conflict markers go."""
        if self._lines:
            write_text(self.path, "".join(f"{self._text_of(each)}\n" for each in sorted(self._lines)), draft)
        else:
            remove(self.path)

    @cached_property
    def _lines(self) -> dict[str, Any]:
        return {str(entry.pop("id")): entry for _, entry in read_lines(self.path) if "id" in entry}

    def _text_of(self, line_id: str) -> str:
        return json.dumps({"id": line_id, **self._lines[line_id]})

    def _add_line(self, line: dict[str, Any]) -> str:
        line_id = short_digest(json.dumps(line), length=_ID_LENGTH)
        if self._lines.get(line_id) != line:
            self._lines[line_id] = line
            self._unwritten.append(line_id)
        return line_id

    def _add_catalog(self, options: str) -> str:
        tools = [self._add_line({"tool": name, "as": option}) for name, option in json.loads(options).items()]
        return self._add_line({"catalog": tools})

    def _read_options(self, catalog_id: str) -> str:
        tools = [self._lines[tool_id] for tool_id in self._lines[catalog_id]["catalog"]]
        return json.dumps({tool["tool"]: tool["as"] for tool in tools})
