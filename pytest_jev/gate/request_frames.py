"""Takes a request apart into its conversation and its frame, so that an old frame can be put back on it."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pytest_jev.base.json_values import dig, json_object
from pytest_jev.cassettes.exchange import Asked, asked_by, short_digest
from pytest_jev.grading.outcomes import RequestFrame, Requests
from pytest_jev.providers.transport.messages import Request

# What is a step's own, in each API. Every other top-level field is shared with other steps.
_CONVERSATION_KEYS = ("messages", "contents", "input", "state")
_TOOL_KEYS = ("tools", "questions")
_SYSTEM_ROLES = ("system", "developer")
_BETWEEN_VALUES = re.compile(r"[\s:,]*")
_DIGEST_LENGTH = 12
_decode = json.JSONDecoder().raw_decode


class Pieces(NamedTuple):
    """A body is these texts in a row."""

    before: tuple[str, ...]
    conversation: str
    after: tuple[str, ...]


def request_digest(request: Request) -> str:
    """Short, as a baseline holds it."""
    return shorten_asked(asked_by(request))


def shorten_asked(asked: Asked) -> str:
    return short_digest(*asked[:3], length=_DIGEST_LENGTH)


def routing_request(requests: Iterable[Request]) -> Request | None:
    """The first that offers tools to a service. A shortlist's or a guardrail's may come before it."""
    sent = [
        request for request in requests if not (request.endpoint.embedded or request.endpoint.is_preliminary)
    ]
    if len(sent) < 2:
        return next(iter(sent), None)
    return next((request for request in sent if split_body(request.body)), sent[0])


def split_body(body: str) -> Pieces | None:
    """Splits the text itself, so that however it was written, it can be put together to the same bytes.

    None unless it is a JSON object with tools and a conversation.
    """
    try:
        values = list(_values_in(body, body.index("{") + 1, "}"))
        fields = {key: value for (key, _, _), value in zip(values[::2], values[1::2], strict=True)}
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    key = next((key for key in _CONVERSATION_KEYS if key in fields), None)
    if key is None or fields.keys().isdisjoint(_TOOL_KEYS):
        return None
    conversation, start, end = fields[key]
    if isinstance(conversation, list):
        messages = _values_in(body, start + 1, "]")
        start = next((at for each, at, _ in messages if dig(each, "role") not in _SYSTEM_ROLES), end - 1)
        end -= 1
    cuts = [stop for _, _, stop in fields.values()]
    before = [0, *(cut for cut in cuts if cut < start), start]
    after = [end, *(cut for cut in cuts if cut > end), len(body)]
    return Pieces(_cut(body, before), body[start:end], _cut(body, after))


def _values_in(text: str, at: int, closing: str) -> Iterator[tuple[Any, int, int]]:
    """Each JSON value up to the closing bracket, with where it starts and ends. Keys count as values."""
    while True:
        gap = _BETWEEN_VALUES.match(text, at)
        start = gap.end() if gap else at
        if text[start] == closing:
            return
        value, at = _decode(text, start)
        yield value, start, at


def _cut(text: str, places: list[int]) -> tuple[str, ...]:
    return tuple(text[start:end] for start, end in pairwise(places))


def keep_requests(requests: Iterable[tuple[str, Request]]) -> Requests:
    """From each step's id and request."""
    digests: dict[str, str] = {}
    parts: dict[str, str] = {}
    frames: dict[RequestFrame, list[str]] = {}

    def keep(texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(parts.setdefault(text, short_digest(text, length=_DIGEST_LENGTH)) for text in texts)

    for step, request in requests:
        digests[step] = request_digest(request)
        pieces = split_body(request.body)
        if pieces:
            frame = RequestFrame(
                url=request.endpoint.url, before=keep(pieces.before), after=keep(pieces.after)
            )
            frames.setdefault(frame, []).append(step)
    return Requests(
        steps=digests,
        frames=tuple(replace(frame, steps=tuple(steps)) for frame, steps in frames.items()),
        parts={part_id: text for text, part_id in parts.items()},
    )


class Reframe:
    """Puts the baseline's frame on a step's routing request, and on its later turns."""

    def __init__(self, frame: RequestFrame, parts: dict[str, str]) -> None:
        self._url = frame.url
        self._before, self._after = (
            "".join(parts.get(each, "") for each in ids) for ids in (frame.before, frame.after)
        )
        self._todays: object = None

    def __call__(self, request: Request) -> Request:
        endpoint = request.endpoint
        pieces = None if endpoint.embedded or endpoint.is_preliminary else split_body(request.body)
        # Today's key is for today's host, and must never go to another.
        if pieces is None or urlsplit(endpoint.url)[:2] != urlsplit(self._url)[:2]:
            return request
        todays = endpoint.url, pieces.before, pieces.after
        self._todays = self._todays or todays
        body = self._before + pieces.conversation + self._after
        if todays != self._todays or (endpoint.url, request.body) == (self._url, body):
            return request
        model = dig(json_object(body), "model")
        endpoint = replace(endpoint, url=self._url, model=model if isinstance(model, str) else endpoint.model)
        return request._replace(endpoint=endpoint, content=body)
