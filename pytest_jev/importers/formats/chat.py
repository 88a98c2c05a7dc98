"""Logs of chat messages: a conversation in each record, a request and response in each, or a message."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from pytest_jev.importers.conversation import Conversation
from pytest_jev.importers.exchanges import Threads, is_exchange
from pytest_jev.importers.messages.bodies import system_messages, tools_listed
from pytest_jev.importers.messages.evidence import names_tool_use
from pytest_jev.importers.messages.items import is_message, messages_of
from pytest_jev.importers.messages.shapes import rewritten
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.spool import spooling
from pytest_jev.importers.values import as_name, as_object, as_objects, first_of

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
_SHORTEST_UNIQUE_ID = 16
_CONVERSATION_KEYS = ("run_id", "conversation_id", "session_id", "thread_id")


def is_chat(data: dict[str, Any]) -> bool:
    return is_message(data) or is_exchange(data) or bool(_items(data) or _update(data))


def read_chats(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    with spooling() as exchanges, spooling() as loose, spooling() as snapshots:
        threads = Threads(exchanges, reading)
        for record in records:
            if is_exchange(record.data):
                threads.add(record)
            elif items := _items(record.data):
                thread = _thread(items)
                if thread:
                    snapshots.add(thread, record)
                else:
                    yield _whole(record, items, reading)
            elif update := _update(record.data):
                for item in update:
                    loose.add((record.path, ""), replace(record, data=item))
            elif is_message(record.data):
                loose.add((record.path, as_name(first_of(record.data, *_CONVERSATION_KEYS))), record)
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


def _items(data: dict[str, Any]) -> list[dict[str, Any]]:
    for key in _MESSAGE_KEYS:
        items = as_objects(data.get(key))
        if any(map(is_message, items)):
            return items
    return _in_state(data, _DEEPEST_STATE)


def _in_state(data: dict[str, Any], depth: int) -> list[dict[str, Any]]:
    if not depth:
        return []
    for key in _STATE_KEYS:
        state = as_object(data.get(key))
        items = as_objects(state.get("messages"))
        found = items if any(map(is_message, items)) else _in_state(state, depth - 1)
        if found:
            return found
    return []


def _thread(items: list[dict[str, Any]]) -> str:
    """LangGraph saves a thread's state after every node. The id of the first message tells the thread."""
    first = (rewritten(items[0]) or [{}])[0]
    message_id = as_name(first.get("id"))
    if len(message_id) >= _SHORTEST_UNIQUE_ID:
        return message_id
    return ""


def _update(data: dict[str, Any]) -> list[dict[str, Any]]:
    """The messages that one node of a graph added, as `stream_mode="updates"` gives them."""
    if len(data) != 1:
        return []
    items = as_objects(as_object(*data.values()).get("messages"))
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
    conversation.add(messages_of(_agents_side(items)))
    if names_tool_use(data):
        conversation.doubt_all_unless_called()
    return conversation.finish()


def _agents_side(items: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Without tau2's scripted greeting and its simulated user's tools, and SWE-agent's demonstrations."""
    for index, item in enumerate(items):
        is_scripted = index == 0 and item.get("role") == "assistant" and item.get("raw_data", True) is None
        if not (is_scripted or item.get("is_demo")):
            parts = as_objects(item.get("tool_messages")) or [item]
            yield from (
                part for part in parts if (part.get("role"), part.get("requestor")) != ("tool", "user")
            )
