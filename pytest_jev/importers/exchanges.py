"""Logs of single model calls. Each repeats the history, by which the calls are joined into runs."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import accumulate, chain
from typing import Any

from pytest_jev.importers.conversation import HISTORY, NOT_OFFERED, Conversation
from pytest_jev.importers.lookalikes import EXPORT
from pytest_jev.importers.messages.bodies import (
    PROMPT_KEYS,
    after_last_step,
    input_messages,
    output_messages,
    tools_listed,
)
from pytest_jev.importers.messages.evidence import names_tool_use
from pytest_jev.importers.messages.items import messages_of
from pytest_jev.importers.messages.parts import Message
from pytest_jev.importers.messages.streams import response_from_stream
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.spool import Spool
from pytest_jev.importers.values import as_name, as_object, as_objects, decoded, first_of
from pytest_jev.model.catalog import Catalog

_REQUEST_KEYS = ("request", "responses_create_params", "request_body", "body", "kwargs", "input")
_RESPONSE_KEYS = ("response", "response_body", "completion", "output")
_FACTS = ("task_id", "instance_id", "_ng_task_index", "trial", "_ng_rollout_index", "agent", "agent_ref")
_MORE_FACTS = ("reward", "run_id", "conversation_id", "session_id", "thread_id")
# Shorter ids, such as call_1, recur in other runs.
_SHORTEST_UNIQUE_ID = 16
# So do ids that count within a run, such as functions.search:0.
_COUNTED_ID = re.compile(r"[:_.-][0-9]{1,4}$")
_FAILED = "has requests that failed or whose response holds no model output"


@dataclass(frozen=True, slots=True)
class _Exchange:
    record: Record
    said: list[Message]
    answered: list[Message]
    tools: Catalog | None


def is_exchange(data: dict[str, Any]) -> bool:
    if not any(key in data for key in _RESPONSE_KEYS) or not (request := _request(data)):
        return False
    response = _response(data)
    # A graph returns its whole state, which is a conversation.
    if any(message.role == "user" for message in messages_of(as_objects(response.get("messages")))):
        return False
    # A whole conversation may stand beside a `response` that is only its last words.
    return request is not data or bool(output_messages(response)) or "error" in response


def _request(data: dict[str, Any]) -> dict[str, Any]:
    for request in (*(as_object(_body(data[key])) for key in _REQUEST_KEYS if key in data), data):
        if any(isinstance(request.get(key), list) for key in PROMPT_KEYS):
            return request
        if isinstance(request.get("input"), str) and (request is not data or "model" in data):
            return request
    return {}


def _response(data: dict[str, Any]) -> dict[str, Any]:
    body = decoded(_body(first_of(data, *_RESPONSE_KEYS)))
    if isinstance(body, dict):
        return response_from_stream(body.get("stream")) or body
    return response_from_stream(body) or {"output": body}


def _body(side: Any) -> Any:
    """Recorders keep the payload under `body`, and vcrpy under `body.string`. The rest are Bedrock's."""
    for key in ("body", "string", "inputBodyJson", "outputBodyJson"):
        side = side.get(key, side) if isinstance(side, dict) else side
    return side


class Threads:
    def __init__(self, spool: Spool[_Exchange], reading: Reading) -> None:
        self._spool = spool
        self._reading = reading
        # What a next request would show of a run, to that run and the call that it ended on.
        self._ends: dict[bytes | str, list[tuple[int, int]]] = {}
        self._latest: dict[int, int] = {}
        self._count = 0

    def add(self, record: Record) -> None:
        data = record.data
        request, response = _request(data), _response(data)
        answered = output_messages(response)
        if not answered:
            self._reading.gap(record, _why_unanswered(response))
            return
        answered[-1].unread |= names_tool_use(data) and not any(message.calls for message in answered)
        said = input_messages(request)
        facts = as_object(request.get("metadata")) | as_object(data.get("metadata")) | data
        facts = {key: facts[key] for key in (*_FACTS, *_MORE_FACTS) if key in facts}
        known = repr([facts.get(key) for key in _MORE_FACTS[1:]]).encode()
        prints = list(accumulate([*said, *answered], _fingerprint, initial=known))
        new = after_last_step(said)
        self._count += 1
        thread = self._continued([as_name(request.get("previous_response_id"))])
        if thread is None and new:
            thread = self._continued(_ends(prints[new], said[new - 1]))
            said = said if thread is None else said[new:]
        thread = thread or self._count
        self._latest[thread] = self._count
        for key in filter(None, [*_ends(prints[-1], answered[-1]), as_name(response.get("id"))]):
            self._ends.setdefault(key, []).append((thread, self._count))
        listed = tools_listed(request)
        tools = self._reading.catalog(listed or data.get("tools") or response.get("tools"), record)
        self._spool.add(thread, _Exchange(replace(record, data=facts), said, answered, tools))

    def _continued(self, keys: Iterable[bytes | str]) -> int | None:
        for key in keys:
            while self._ends.get(key):
                thread, call = self._ends[key].pop()
                if self._latest[thread] == call:
                    return thread
        return None

    def runs(self) -> Iterator[Logged]:
        for group in self._spool.groups():
            first = next(group)
            conversation = Conversation(first.record, self._reading)
            conversation.describe(first.record.data)
            conversation.group = conversation.group or conversation.name
            for exchange in chain([first], group):
                bare = conversation.tools and not exchange.tools and not exchange.answered[0].calls
                conversation.tools = exchange.tools or conversation.tools
                conversation.add(exchange.said, HISTORY)
                conversation.add(exchange.answered, NOT_OFFERED if bare else None)
            yield conversation.finish()


def _fingerprint(before: bytes, message: Message) -> bytes:
    """Leaves out what clients rewrite between calls: instructions, results, and text beside a call."""
    if message.role not in ("user", "assistant") or (message.answers and not message.calls):
        return before
    shown = repr([call[:2] for call in message.calls] or message.text.split())
    return blake2b(before + shown.encode(), digest_size=12).digest()


def _ends(history: bytes, last: Message) -> list[bytes | str]:
    """What tells that a request goes on from this message, the surest sign first."""
    if not last.calls:
        return [history]
    call = last.calls[0]
    made = blake2b(json.dumps(call[:3], sort_keys=True).encode(), digest_size=12).digest()
    ends: list[bytes | str] = [history + made, history]
    if len(call.id) >= _SHORTEST_UNIQUE_ID and not _COUNTED_ID.search(call.id):
        # For a client that trims or rewrites the history.
        ends.append(made)
    return ends


def _why_unanswered(response: dict[str, Any]) -> str:
    held = [key for key, value in response.items() if value and isinstance(value, dict | list)]
    if not held or response.keys() & {"error", "errors", "Error", "choices", "candidates", "promptFeedback"}:
        return _FAILED
    return f"has responses in a shape that cannot be read (their keys: {', '.join(held)[:200]}); {EXPORT}"
