"""Logs of chat messages: a conversation in each record, a request and response in each, or a message."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from pytest_jev.importers.conversation import Conversation
from pytest_jev.importers.exchanges import Threads, is_exchange, system_messages
from pytest_jev.importers.messages.items import is_message, messages_of
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.spool import spooling
from pytest_jev.importers.values import as_name, as_objects, first_of

_MESSAGE_KEYS = (
    "messages",
    "traj",
    "history",
    "conversation",
    "conversations",
    "trajectory",
    "input",
    "items",
)
_CONVERSATION_KEYS = ("run_id", "conversation_id", "session_id", "thread_id")


def is_chat(data: dict[str, Any]) -> bool:
    return is_message(data) or is_exchange(data) or bool(_items(data))


def read_chats(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    with spooling() as exchanges, spooling() as loose:
        threads = Threads(exchanges, reading)
        for record in records:
            if is_exchange(record.data):
                threads.add(record)
            elif items := _items(record.data):
                yield _whole(record, items, reading)
            elif is_message(record.data):
                loose.add((record.path, as_name(first_of(record.data, *_CONVERSATION_KEYS))), record)
            else:
                reading.gap(record, "has records without `messages` or a request and its response")
        yield from threads.runs()
        for group in loose.groups():
            first = next(group)
            wrapper = {key: first.data.get(key) for key in _CONVERSATION_KEYS}
            yield _whole(replace(first, data=wrapper), (r.data for r in chain([first], group)), reading)


def _items(data: dict[str, Any]) -> list[dict[str, Any]]:
    for key in _MESSAGE_KEYS:
        if key in data and any(map(is_message, items := as_objects(data[key]))):
            return items
    return []


def _whole(record: Record, items: Iterable[dict[str, Any]], reading: Reading) -> Logged:
    data = record.data
    conversation = Conversation(record, reading, record.path.stem if record.alone else "")
    conversation.describe(data)
    conversation.tools = reading.catalog(first_of(data, "tools", "functions"), record)
    conversation.add(system_messages(data))
    conversation.add(messages_of(_agents_side(items)))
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
