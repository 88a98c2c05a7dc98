"""Writes chat requests in pieces, to the very bytes of the whole. A run's earlier turns are written once."""

import json
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from pytest_jev.base.decision import History, Turn
from pytest_jev.base.json_values import Json, compact_json, dig
from pytest_jev.base.tools import Catalog, Tool, truncate_skill
from pytest_jev.providers.apis.anthropic import Messages
from pytest_jev.providers.apis.completions import Completions
from pytest_jev.providers.apis.conversation import (
    ChatMessage,
    closing_messages,
    described,
    wire_name,
    write_turn,
)
from pytest_jev.providers.apis.interface import ChatApi
from pytest_jev.providers.apis.responses import Responses
from pytest_jev.providers.transport.chat_body import ChatBody, Link
from pytest_jev.providers.transport.seam import current_transport

T = TypeVar("T")

# Runs are replayed one after another, and recorded a few at a time.
_RUNS_HELD = 16
_CATALOGS_HELD = 16
_SYSTEM_KEYS = ("system", "instructions")
_ROLES_THAT_TAKE_MARKS = ("system", "developer", "user", "tool")

# A recorded request is read by the first API that knows it, so the loosest comes last.
CHAT_APIS: dict[str, ChatApi] = {
    "anthropic": Messages(),
    "responses": Responses(),
    "completions": Completions(),
}


def build_body(
    api: ChatApi,
    model: str,
    messages: Sequence[ChatMessage],
    catalog: Catalog,
    extra: Json,
    after: Link | None,
) -> ChatBody:
    """Build a request's body. `after` stands for all that comes before the messages."""
    # One tool holds the place of all.
    request = api.request(model, messages, catalog.tools[:1]) | extra
    last = _linked(request[api.messages_key], after or _write_start(api, request))
    keys = list(request)
    tools = _write_tools(api, catalog) if catalog else ""
    ending = "".join(
        f",{compact_json(key)}:{tools if key == 'tools' else compact_json(request[key])}"
        for key in keys[keys.index(api.messages_key) + 1 :]
    )
    return ChatBody(last, f"]{ending}}}", tools)


def run_before(
    api: ChatApi, model: str, system: str | None, extra: Json, history: History, *, is_final: bool = False
) -> tuple[Link, list[ChatMessage]]:
    """Return what is written of the run before a step, and the messages after that.

    With `is_final`, no turn will be added to the request, so all of its messages are written.
    """
    renames = frozenset(history.renames.items())
    run = _written_run(api, model, system, compact_json(extra), _Same(history.shared_turns), renames)
    point = run.at(history)
    messages = (*point.open, *closing_messages(history, point.open))
    if is_final:
        return run.write(messages, point.settled), []
    return point.settled, list(messages)


class _Same(Generic[T]):
    """A key that is equal only for the very same value, and keeps that value's id from being used again."""

    def __init__(self, value: T) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _write_tools(api: ChatApi, catalog: Catalog) -> str:
    # A live agent may change a tool's parameters in place.
    if current_transport() is None:
        return _written_tools.__wrapped__(api, _Same(catalog))
    return _written_tools(api, _Same(catalog))


@lru_cache(_CATALOGS_HELD)
def _written_tools(api: ChatApi, catalog: _Same[Catalog]) -> str:
    tools = [
        Tool(wire_name(tool.name, api.longest_name), described(truncate_skill(tool)), tool.parameters)
        for tool in catalog.value
    ]
    return compact_json(api.request("", (), tools)["tools"])


def _write_start(api: ChatApi, request: Json) -> Link:
    keys = list(request)
    head = {key: request[key] for key in keys[: keys.index(api.messages_key)]}
    text = compact_json(head | {api.messages_key: []}).removesuffix("]}")
    return Link(text, None, takes_mark=any(key in head for key in _SYSTEM_KEYS))


def _linked(items: Sequence[Any], link: Link) -> Link:
    for item in items:
        comma = "," if link.messages else ""
        link = Link(comma + compact_json(item), link, takes_mark=_takes_mark(item))
    return link


def _takes_mark(item: Any) -> bool:
    if dig(item, "type") == "function_call_output":
        return bool(item.get("output"))
    return dig(item, "role") in _ROLES_THAT_TAKE_MARKS and bool(item.get("content"))


def _says_something(message: ChatMessage) -> bool:
    return message["role"] == "tool" or "tool_calls" in message or bool(message["content"].strip())


class _Point(NamedTuple):
    """A run after some of its turns. An API may yet join later messages to the `open` ones."""

    settled: Link
    open: tuple[ChatMessage, ...] = ()
    calls: int = 0


class _WrittenRun:
    def __init__(self, api: ChatApi, start: Link) -> None:
        self._api = api
        self._points = [_Point(start)]
        self._writing = threading.Lock()
        self._last_written: tuple[Link, tuple[ChatMessage, ...], Link] | None = None

    def at(self, history: History) -> _Point:
        with self._writing:
            points = self._points
            for turn in history.shared_turns[len(points) - 1 : history.turn_count]:
                points.append(self._next(points[-1], turn, history))
            return points[history.turn_count]

    def _next(self, point: _Point, turn: Turn, history: History) -> _Point:
        api = self._api
        new = write_turn(turn, point.calls, history.renames, api.longest_name, api.marks_errors)
        messages, calls = (*point.open, *new), point.calls + len(turn.calls)
        answers = [at for at, message in enumerate(new, len(point.open)) if message["role"] == "assistant"]
        if answers and self._parts_cleanly(messages, answers[0]):
            settled = self.write(messages[: answers[0]], point.settled)
            return _Point(settled, messages[answers[0] :], calls)
        return _Point(point.settled, messages, calls)

    def _parts_cleanly(self, messages: Sequence[ChatMessage], at: int) -> bool:
        """Anthropic's API drops a blank answer, and joins the messages of one side."""
        if not at or messages[at - 1]["role"] == "assistant":
            return False
        return all(_says_something(message) for message in messages[at - 1 : at + 1])

    def write(self, messages: tuple[ChatMessage, ...], after: Link) -> Link:
        """The messages that end one step's request come again in the next step's, and are written once."""
        last = self._last_written
        if last and last[:2] == (after, messages):
            return last[2]
        link = _linked(self._api.request("", messages, ())[self._api.messages_key], after)
        self._last_written = after, messages, link
        return link


@lru_cache(_RUNS_HELD)
def _written_run(
    api: ChatApi,
    model: str,
    system: str | None,
    extra: str,
    turns: _Same[Sequence[Turn]],
    renames: frozenset[tuple[str, str]],
) -> _WrittenRun:
    """Return the cached run for these arguments, which together decide its bytes."""
    messages = [{"role": "system", "content": system}] if system else []
    opening = api.request(model, messages, ()) | json.loads(extra)
    return _WrittenRun(api, _linked(opening[api.messages_key], _write_start(api, opening)))
