"""Gemini CLI's saved chats: one JSON document, or JSON Lines that amend earlier lines."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from pytest_jev.base.json_values import list_in
from pytest_jev.importers.messages.items import read_message
from pytest_jev.importers.messages.parts import LoggedMessage, ToolResult, result_text
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import Conversation
from pytest_jev.importers.spool import spooling
from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

_OUTCOMES = {"success": True, "error": False, "cancelled": False}
_MACHINE_MADE = ("<session_context>", "This is the Gemini CLI. We are setting up")


def is_gemini_cli(data: dict[str, Any]) -> bool:
    entries = [data, *read_objects(data.get("messages"))]
    return data.keys() >= {"sessionId", "projectHash"} or any(e.get("type") == "gemini" for e in entries)


def read_gemini_cli(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    with spooling() as spool:
        for path, lines in groupby(records, lambda record: record.path):
            head, entries = _replayed(line.data for line in lines)
            is_subagent = head.get("kind") == "subagent"
            session = read_name(head.get("sessionId")) or path.stem
            spool.add((session, is_subagent and path), Record(path, None, head | {"messages": entries}))
        for copies in spool.groups():
            # Resuming an old chat copies it into a new file.
            yield _run(max(copies, key=lambda copy: len(copy.data["messages"])), reading)


def _replayed(lines: Iterable[dict[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The chat as the CLI would resume it. An entry that is written again replaces the earlier one."""
    head: dict[str, Any] = {}
    entries: dict[str, dict[str, Any]] = {}
    for line in lines:
        fields = read_object(line.get("$set")) or line
        if "$rewindTo" in line:
            while entries and entries.popitem()[0] != read_name(line["$rewindTo"]):
                pass
        elif "$patch" in line:
            _patch(read_object(line["$patch"]), entries)
        elif "type" in line and "$set" not in line:
            entries[read_name(line.get("id")) or f"#{len(entries)}"] = line
        else:
            head |= fields
            if "messages" in fields:
                listed = enumerate(read_objects(head.pop("messages")))
                entries = {read_name(entry.get("id")) or f"#{index}": entry for index, entry in listed}
    return head, list(entries.values())


def _patch(patch: dict[str, Any], entries: dict[str, dict[str, Any]]) -> None:
    for update in [patch, *read_objects(patch.get("updates"))]:
        entry = entries.get(read_name(update.get("id")))
        if entry is None:
            continue
        entry.update((key, value) for key, value in update.items() if key not in ("toolCalls", "updates"))
        calls = read_objects(entry.get("toolCalls"))
        by_id = {read_name(call.get("id")): call for call in calls}
        for call in read_objects(update.get("toolCalls")):
            if read_name(call.get("id")) in by_id:
                by_id[read_name(call.get("id"))].update(call)
            elif call.get("name"):
                entry["toolCalls"] = calls = [*calls, call]
    for entry_id in list_in(patch.get("removeIds")):
        entries.pop(read_name(entry_id), None)


def _run(record: Record, reading: Reading) -> Logged:
    head = record.data
    session = read_name(head.get("sessionId")) or record.path.stem
    conversation = Conversation(record, reading, session, head.get("startTime"))
    conversation.folder = conversation.agent = "gemini-cli"
    conversation.group = session
    if head.get("kind") == "subagent":
        conversation.agent = "gemini-cli-subagent"
        # Its folder is named after the chat that started it.
        conversation.group = record.path.resolve().parent.name
    for entry in head["messages"]:
        if entry.get("type") == "user":
            message = read_message({"role": "user", "content": entry.get("content")})
            if not message.text.lstrip().startswith(_MACHINE_MADE):
                conversation.add([message])
        # A fork of the CLI gives the model's entries a type of its own.
        elif entry.get("type") in ("gemini", "qwen") or entry.get("toolCalls"):
            conversation.add([_step(entry)])
    return conversation.finish()


def _step(entry: dict[str, Any]) -> LoggedMessage:
    message = read_message(entry | {"role": "assistant", "type": ""})
    message.answers = [
        ToolResult(
            read_name(call.get("id")),
            read_name(call.get("name")),
            _result(call),
            _OUTCOMES.get(read_name(call.get("status"))),
        )
        for call in read_objects(entry.get("toolCalls"))
    ]
    return message


def _result(call: dict[str, Any]) -> str | None:
    result = call.get("result")
    for part in read_objects(result if isinstance(result, list) else [result]):
        response = read_object(read_object(part.get("functionResponse")).get("response"))
        if response:
            return result_text(get_first(response, "output", "error") or response)
    if result is None:
        return None
    return result_text(result)
