"""Logs of chat messages: a conversation in each record, a request and response in each, or a message."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import accumulate, chain
from typing import Any

from pytest_jev.base.json_values import list_in
from pytest_jev.base.tools import Catalog
from pytest_jev.importers.cells import split_names
from pytest_jev.importers.lookalikes import EXPORT
from pytest_jev.importers.messages.bodies import (
    PROMPT_KEYS,
    after_last_step,
    input_messages,
    output_messages,
    response_from_stream,
    system_messages,
    tools_listed,
)
from pytest_jev.importers.messages.evidence import is_built_like_a_call, names_tool_use
from pytest_jev.importers.messages.items import is_message, read_messages, rewritten
from pytest_jev.importers.messages.parts import LoggedMessage
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import HISTORY, NOT_OFFERED, UNREAD_CALL, Conversation
from pytest_jev.importers.spool import Spool, spooling
from pytest_jev.importers.values import decoded, get_first, read_name, read_object, read_objects

_MESSAGE_KEYS = (
    "messages",
    "traj",
    "history",
    "conversation",
    "conversations",
    "trajectory",
    "input",
    "items",
    "contents",
    "chat_history",
)
# Where LangGraph and tracers keep a graph's state.
_STATE_KEYS = ("values", "channel_values", "checkpoint", "state", "outputs", "output", "result", "trace")
_DEEPEST_STATE = 3
_CONVERSATION_KEYS = ("run_id", "conversation_id", "session_id", "thread_id")
_REQUEST_KEYS = ("request", "responses_create_params", "request_body", "body", "kwargs", "input")
_RESPONSE_KEYS = ("response", "response_body", "completion", "output")
_FACTS = ("task_id", "instance_id", "_ng_task_index", "trial", "_ng_rollout_index", "agent", "agent_ref")
# Shorter ids, such as call_1, recur in other runs.
_SHORTEST_UNIQUE_ID = 16
# So do ids that count within a run, such as functions.search:0.
_COUNTED_ID = re.compile(r"[:_.-][0-9]{1,4}$")
_LABEL_KEY = re.compile("expect|gold|ideal|correct|target|reference|ground.?truth|label$|should|must", re.I)
_EXPECTED_TOOLS = re.compile(
    "(?:expected|correct|gold|ideal)_?(?:tool|function)s?(?:_?(?:call|name)s?)?", re.I
)
_FAILED = "has requests that failed or whose response holds no model output"


def is_chat(data: dict[str, Any]) -> bool:
    return is_message(data) or _is_exchange(data) or bool(_items(data) or _update(data))


def is_logged_answer(data: dict[str, Any], request: str) -> bool:
    """Whether the record holds the model's answer to this request or, without one, to its last."""
    if _is_exchange(data):
        return True
    messages = list(read_messages(_items(data)))
    requests = [message.text.strip() for message in messages if message.role == "user" and message.text]
    return bool(messages) and messages[-1].role == "assistant" and (not request or request in requests[-1:])


def read_chats(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    with spooling() as exchanges, spooling() as loose, spooling() as snapshots:
        threads = _Threads(exchanges, reading)
        for record in records:
            if _is_exchange(record.data):
                threads.add(record)
            elif items := _items(record.data):
                _refuse_unread_label(record, items, reading)
                thread = _thread(items)
                if thread:
                    snapshots.add(thread, record)
                else:
                    yield _whole(record, items, reading)
            elif update := _update(record.data):
                for item in update:
                    loose.add((record.path, ""), replace(record, data=item))
            elif is_message(record.data):
                loose.add((record.path, read_name(get_first(record.data, *_CONVERSATION_KEYS))), record)
            elif is_built_like_a_call(record.data) or names_tool_use(record.data):
                reading.refuse(record, UNREAD_CALL)
            else:
                reading.gap(record, "has records without `messages` or a request and its response")
        yield from threads.runs()
        for group in snapshots.groups():
            last = max(group, key=lambda snapshot: len(_items(snapshot.data)))
            yield _whole(last, _items(last.data), reading)
        for group in loose.groups():
            first = next(group)
            wrapper = {key: first.data.get(key) for key in _CONVERSATION_KEYS}
            yield _whole(replace(first, data=wrapper), (r.data for r in chain([first], group)), reading)


def _refuse_unread_label(record: Record, items: list[dict[str, Any]], reading: Reading) -> None:
    """A test set may list messages too. Its last one is a request, and a key beside them has the answer."""
    keys = [key for key, value in record.data.items() if value and _LABEL_KEY.match(key)]
    if keys and [message.role for message in read_messages(items[-1:])] == ["user"]:
        reading.refuse(
            record,
            f"ends in a request, and `{keys[0][:60]}` seems to say what should follow, so it is a test set "
            f"and no log. If that holds the right tools, add: --expected-column {shlex.quote(keys[0][:60])}",
        )
    elif keys:
        _refuse_other_label(record, items, reading)


def _refuse_other_label(record: Record, items: list[dict[str, Any]], reading: Reading) -> None:
    """An eval's results say what was expected. Where the agent did otherwise, its calls are no label."""
    for key in filter(_EXPECTED_TOOLS.fullmatch, record.data):
        value = record.data[key]
        labels = split_names(value) if isinstance(value, str) else list_in(value)
        names = {read_name(read_object(label).get("name") or label) for label in labels} - {"", "none"}
        called = {call.tool for message in read_messages(items) for call in message.calls}
        if names and not any(tool.endswith(tuple(names)) for tool in called):
            reading.refuse(
                record,
                f"has tools under `{key}` that its messages never call; remove that key to import what the "
                "agent did, or remove the agent's answer to import what was expected",
            )


def _items(data: dict[str, Any]) -> list[dict[str, Any]]:
    for key in _MESSAGE_KEYS:
        items = read_objects(data.get(key))
        if any(map(is_message, items)):
            return items
    return _in_state(data, _DEEPEST_STATE)


def _in_state(data: dict[str, Any], depth: int) -> list[dict[str, Any]]:
    if not depth:
        return []
    for key in _STATE_KEYS:
        state = read_object(data.get(key))
        items = read_objects(state.get("messages"))
        found = items if any(map(is_message, items)) else _in_state(state, depth - 1)
        if found:
            return found
    return []


def _thread(items: list[dict[str, Any]]) -> str:
    """LangGraph saves a thread's state after every node. The id of the first message tells the thread."""
    first = (rewritten(items[0]) or [{}])[0]
    message_id = read_name(first.get("id"))
    if len(message_id) >= _SHORTEST_UNIQUE_ID:
        return message_id
    return ""


def _update(data: dict[str, Any]) -> list[dict[str, Any]]:
    """The messages that one node of a graph added, as `stream_mode="updates"` gives them."""
    if len(data) != 1:
        return []
    items = read_objects(read_object(*data.values()).get("messages"))
    if items and all(map(rewritten, items)):
        return items
    return []


def _whole(record: Record, items: Iterable[dict[str, Any]], reading: Reading) -> Logged:
    data = record.data
    conversation = Conversation(record, reading, record.path.stem if record.alone else "")
    conversation.describe(data)
    conversation.may_repeat_calls = True
    conversation.tools = reading.catalog(tools_listed(data), record)
    conversation.add(system_messages(data))
    conversation.add(read_messages(_agents_side(items)))
    if names_tool_use(data):
        conversation.doubt_all_unless_called()
    conversation.drop_repeated_calls()
    return conversation.finish()


def _agents_side(items: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Leave out tau2's scripted greeting and its simulated user's tools, and SWE-agent's demonstrations."""
    for index, item in enumerate(items):
        is_scripted = index == 0 and item.get("role") == "assistant" and item.get("raw_data", True) is None
        if not (is_scripted or item.get("is_demo")):
            parts = read_objects(item.get("tool_messages")) or [item]
            yield from (
                part for part in parts if (part.get("role"), part.get("requestor")) != ("tool", "user")
            )


@dataclass(frozen=True, slots=True)
class _Exchange:
    record: Record
    said: list[LoggedMessage]
    answered: list[LoggedMessage]
    tools: Catalog | None


def _is_exchange(data: dict[str, Any]) -> bool:
    if not any(key in data for key in _RESPONSE_KEYS) or not (request := _request(data)):
        return False
    response = _response(data)
    # A graph returns its whole state, which is a conversation.
    if any(message.role == "user" for message in read_messages(read_objects(response.get("messages")))):
        return False
    # A whole conversation may stand beside a `response` that is only its last words.
    return request is not data or bool(output_messages(response)) or "error" in response


def _request(data: dict[str, Any]) -> dict[str, Any]:
    for request in (*(read_object(_body(data[key])) for key in _REQUEST_KEYS if key in data), data):
        if any(isinstance(request.get(key), list) for key in PROMPT_KEYS):
            return request
        if isinstance(request.get("input"), str) and (request is not data or "model" in data):
            return request
    return {}


def _response(data: dict[str, Any]) -> dict[str, Any]:
    body = decoded(_body(get_first(data, *_RESPONSE_KEYS)))
    if isinstance(body, dict):
        return response_from_stream(body.get("stream")) or body
    return response_from_stream(body) or {"output": body}


def _body(side: Any) -> Any:
    """Recorders keep the payload under `body`, and vcrpy under `body.string`. The rest are Bedrock's."""
    for key in ("body", "string", "inputBodyJson", "outputBodyJson"):
        side = side.get(key, side) if isinstance(side, dict) else side
    return side


class _Threads:
    """Logs of single model calls. Each repeats the history, by which the calls are joined into runs."""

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
            leave_out = self._reading.refuse if is_built_like_a_call(response) else self._reading.gap
            leave_out(record, _why_unanswered(response))
            return
        answered[-1].unread |= names_tool_use(data) and not any(message.calls for message in answered)
        said = input_messages(request)
        facts = read_object(request.get("metadata")) | read_object(data.get("metadata")) | data
        facts = {key: facts[key] for key in (*_FACTS, "reward", *_CONVERSATION_KEYS) if key in facts}
        known = repr([facts.get(key) for key in _CONVERSATION_KEYS]).encode()
        prints = list(accumulate([*said, *answered], _fingerprint, initial=known))
        new = after_last_step(said)
        self._count += 1
        thread = self._continued([read_name(request.get("previous_response_id"))])
        if thread is None and new:
            thread = self._continued(_ends(prints[new], said[new - 1]))
            said = said if thread is None else said[new:]
        thread = thread or self._count
        self._latest[thread] = self._count
        for key in filter(None, [*_ends(prints[-1], answered[-1]), read_name(response.get("id"))]):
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
                conversation.where = exchange.record
                bare = conversation.tools and not exchange.tools and not exchange.answered[0].calls
                conversation.tools = exchange.tools or conversation.tools
                conversation.add(exchange.said, HISTORY)
                conversation.add(exchange.answered, NOT_OFFERED if bare else None)
            yield conversation.finish()


def _fingerprint(before: bytes, message: LoggedMessage) -> bytes:
    """Leaves out what clients rewrite between calls: instructions, results, and text beside a call."""
    if message.role not in ("user", "assistant") or (message.answers and not message.calls):
        return before
    shown = repr([call[:2] for call in message.calls] or message.text.split())
    return blake2b(before + shown.encode(), digest_size=12).digest()


def _ends(history: bytes, last: LoggedMessage) -> list[bytes | str]:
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
