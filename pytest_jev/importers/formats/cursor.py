"""Cursor's agent transcripts: a message a line, with calls but no results."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

from pytest_jev.importers.messages.items import read_messages
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import Conversation
from pytest_jev.importers.values import read_object, read_objects

_QUERY_START = "<user_query>"
_QUERY_END = re.compile(r"</user_query>.*", re.DOTALL)


def is_cursor(data: dict[str, Any]) -> bool:
    lines = read_objects(data.get("messages"))
    first = lines[0] if lines and len(data) == 1 else data
    return "role" in first and "content" not in first and "content" in read_object(first.get("message"))


def read_cursor(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    for _, lines in groupby(records, lambda record: record.path):
        yield _run(lines, reading)


def _run(lines: Iterator[Record], reading: Reading) -> Logged:
    first = next(lines)
    conversation = Conversation(first, reading, first.path.stem)
    conversation.folder = conversation.agent = "cursor"
    if first.path.parent.name == "subagents":
        conversation.agent = "cursor-subagent"
        conversation.group = first.path.resolve().parent.parent.name
    elif first.path.parent.name == first.path.stem:
        conversation.group = first.path.stem
    for line in chain([first], lines):
        items = read_objects(line.data.get("messages")) or [line.data]
        # Lines without a role only mark the end of a turn.
        spoken = (read_object(item.get("message")) | item for item in items if "role" in item)
        for message in read_messages(spoken):
            if message.role == "user" and _QUERY_START in message.text:
                # The rest is context that the editor attached.
                message.text = _QUERY_END.sub("", message.text.partition(_QUERY_START)[2]).strip()
            conversation.add([message])
    return conversation.finish()
