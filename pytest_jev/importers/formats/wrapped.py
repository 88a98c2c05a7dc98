"""Messages that each sit in a wrapper, among other records, as pi, Droid and Continue save them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from pytest_jev.importers.formats.claude_code import HOSTS_WORDS
from pytest_jev.importers.messages.evidence import is_about_tools, names_tool_use
from pytest_jev.importers.messages.items import is_message, read_messages
from pytest_jev.importers.messages.parts import LoggedMessage, find_unread_call, read_call, result_text
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import Conversation
from pytest_jev.importers.spool import spooling
from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

_CONTENT_KEYS = {"content", "parts", "tool_calls", "toolCalls"}
_SESSION_KEYS = ("sessionId", "session_id", "conversation_id", "conversationId", "thread_id", "run_id")
# A stream of events shows a message several times, and whole only at its end.
_PREVIEWS = ("_start", "_update", "_delta", "turn_end")
_UNFINISHED = ("error", "aborted")
_FAILED = ("errored", "canceled")
_ABANDONED = "has a branch of the conversation that was given up; only the last branch is read"
# What stands for a record that tells of a tool, and is no message.
_TOOL_USE = {"role": "tool", "content": ""}


@dataclass(frozen=True, slots=True)
class _Entry:
    record: Record
    session: str
    id: str
    parent: str
    items: list[dict[str, Any]]


def holds_messages(data: dict[str, Any]) -> bool:
    """Responses alone are no conversation, and an ADK session's events are of several agents."""
    messages = (_message_in(wrapper) for wrapper in _wrappers(data) if "author" not in wrapper)
    return any(message.role == "user" for message in read_messages(filter(None, messages)))


def _wrappers(data: dict[str, Any]) -> list[dict[str, Any]]:
    """A document lists them under a key, and a line is one."""
    if not _message_in(data):
        for value in data.values():
            if isinstance(value, list) and any(map(_message_in, read_objects(value))):
                return read_objects(value)
    return [data]


def _message_in(wrapper: dict[str, Any]) -> dict[str, Any]:
    inner = {key: read_object(value) for key, value in wrapper.items()}
    keys = [
        key
        for key, each in inner.items()
        if is_message(each) and ("role" not in each or each.keys() & _CONTENT_KEYS)
    ]
    if "message" in keys:
        return inner["message"]
    if len(keys) == 1:
        return inner[keys[0]]
    return {}


def read_wrapped(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    for _, lines in groupby(records, lambda record: record.path):
        with spooling() as spool:
            parents: dict[str, dict[str, str]] = {}
            last: dict[str, str] = {}
            for entry in _entries(lines):
                spool.add(entry.session, entry)
                parents.setdefault(entry.session, {})[entry.id] = entry.parent
                if entry.items:
                    last[entry.session] = entry.id
            for session, entries in zip(parents, spool.groups(), strict=True):
                if session in last:
                    yield _run(entries, _branch(last[session], parents[session]), reading)


def _entries(lines: Iterable[Record]) -> Iterator[_Entry]:
    session = ""
    for line in lines:
        is_header = read_name(line.data.get("type")) in ("session", "session_start")
        session = (
            read_name(get_first(line.data, *_SESSION_KEYS) or (line.data.get("id") if is_header else ""))
            or session
        )
        for wrapper in _wrappers(line.data):
            parent = read_name(get_first(wrapper, "parentId", "parent_id"))
            where = replace(line, data={"timestamp": line.data.get("timestamp")}, alone=True)
            yield _Entry(where, session, read_name(wrapper.get("id")), parent, _items(wrapper))


def _items(wrapper: dict[str, Any]) -> list[dict[str, Any]]:
    kind, message = read_name(wrapper.get("type")), _message_in(wrapper)
    if kind.endswith(_PREVIEWS) or message.get("role") == "thinking":
        return []
    if not message:
        return _items_beside_messages(wrapper, kind)
    states = read_objects(wrapper.get("toolCallStates"))
    if states and not message.get("toolCalls"):
        message = message | {"toolCalls": [state.get("toolCall") for state in states]}
    return [message, *(_result(state) for state in states if state.get("output") is not None)]


def _items_beside_messages(record: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    """OpenHands keeps each call and each result in a record of its own."""
    call = read_call(read_object(record.get("tool_call")))
    if call.tool and call.id:
        thought = {"type": "message", "role": "assistant", "content": record.get("thought")}
        made = {"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": call.args}
        return [thought, made] if record.get("thought") else [made]
    if record.get("tool_call_id") and record.keys() & {"observation", "error"}:
        outcome = read_object(record.get("observation")) or record
        content = get_first(outcome, "content", "error") or record.get("observation")
        is_error = get_first(outcome, "is_error", "error")
        return [
            {"role": "tool", "tool_call_id": record["tool_call_id"], "content": content, "is_error": is_error}
        ]
    if find_unread_call(record) and (is_about_tools(kind) or names_tool_use(record)):
        return [record | {"role": "unread tool call"}]
    if is_about_tools(kind) or names_tool_use(record):
        return [_TOOL_USE]
    return []


def _result(state: dict[str, Any]) -> dict[str, Any]:
    """Continue keeps a call's result beside the message that made it."""
    texts = [result_text(item.get("content")) for item in read_objects(state["output"])]
    return {
        "role": "tool",
        "toolCallId": state.get("toolCallId"),
        "content": "\n\n".join(texts) or state["output"],
        "isError": state.get("status") in _FAILED,
    }


def _branch(last: str, parents: dict[str, str]) -> set[str]:
    """The ids from the last message back to the first. A user who goes back starts another branch."""
    branch: set[str] = set()
    while last and last not in branch:
        branch.add(last)
        last = parents.get(last, "")
    return branch


def _run(entries: Iterator[_Entry], branch: set[str], reading: Reading) -> Logged:
    first = next(entries)
    name = first.session or first.record.path.stem
    conversation = Conversation(first.record, reading, name, first.record.data["timestamp"])
    conversation.may_repeat_calls = True
    items = (item for entry in _on_branch(first, entries, branch, reading) for item in entry.items)
    for message in read_messages(item for item in items if not _is_unfinished(item)):
        if message.role == "user":
            message.text = HOSTS_WORDS.sub("", message.text).strip()
        if message != LoggedMessage("assistant"):
            conversation.add([message])
    conversation.drop_repeated_calls()
    return conversation.finish()


def _on_branch(first: _Entry, rest: Iterator[_Entry], branch: set[str], reading: Reading) -> Iterator[_Entry]:
    yield first
    abandoned: set[str] = set()
    for entry in rest:
        is_aside = entry.id and entry.id not in branch and entry.parent in branch
        # The results of parallel calls may share a parent.
        if entry.parent in abandoned or (is_aside and not any(m.answers for m in read_messages(entry.items))):
            abandoned.add(entry.id or entry.parent)
            if entry.items:
                reading.gap(entry.record, _ABANDONED)
        else:
            yield entry


def _is_unfinished(item: dict[str, Any]) -> bool:
    """A model call that failed or was stopped before it called anything chose nothing."""
    return item.get("stopReason") in _UNFINISHED and not any(each.calls for each in read_messages([item]))
