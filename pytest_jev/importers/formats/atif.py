"""The Agent Trajectory Interchange Format."""

from collections.abc import Iterable, Iterator
from typing import Any

from pytest_jev.importers.messages.evidence import names_tool_use
from pytest_jev.importers.messages.items import read_message
from pytest_jev.importers.messages.parts import ToolResult, result_text
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import HISTORY, WRITTEN, Conversation
from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

_FOLDED = "the log folds several model calls into this entry"


def is_atif(data: dict[str, Any]) -> bool:
    return read_name(data.get("schema_version")).upper().startswith("ATIF")


def read_atif(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    for record in records:
        yield from _runs(record.data, record, reading, None)


def _runs(data: dict[str, Any], record: Record, reading: Reading, parent: Logged | None) -> Iterator[Logged]:
    entries, agent = read_objects(data.get("steps")), read_object(data.get("agent"))
    name = read_name(get_first(data, "trajectory_id", "session_id")) or record.path.stem
    conversation = Conversation(record, reading, name, entries[0].get("timestamp") if entries else None)
    conversation.agent = read_name(agent.get("name"))
    conversation.folder = parent.folder if parent else conversation.agent or conversation.folder
    conversation.group = (parent.run.group or "") if parent else ""
    conversation.tools = reading.catalog(agent.get("tool_definitions"), record)
    has_user = False
    for entry in entries:
        source = read_name(entry.get("source"))
        role = "assistant" if source == "agent" else source
        message = read_message(
            {"role": role, "content": entry.get("message"), "tool_calls": entry.get("tool_calls")}
        )
        message.unread |= role == "assistant" and names_tool_use(entry)
        has_user = has_user or role == "user"
        model_calls = entry.get("llm_call_count")
        is_history = bool(entry.get("is_copied_context")) or model_calls == 0
        # After the first request, system entries are events and not instructions.
        if (role == "system" and has_user) or (role == "assistant" and is_history and not message.calls):
            continue
        if message.calls:
            message.answers = [
                ToolResult(read_name(result.get("source_call_id")), "", result_text(result.get("content")))
                for result in read_objects(read_object(entry.get("observation")).get("results"))
            ]
            message.answers.sort(key=lambda answer: not answer.id)
        is_folded = isinstance(model_calls, int) and model_calls > 1
        if is_history:
            conversation.add([message], HISTORY)
        elif is_folded:
            conversation.add([message], _FOLDED)
        else:
            conversation.add([message])
        if (
            role == "assistant"
            and not message.unread
            and read_object(entry.get("observation")).get("results")
        ):
            conversation.doubt(WRITTEN)
    logged = conversation.finish()
    yield logged
    for embedded in read_objects(data.get("subagent_trajectories")):
        yield from _runs(embedded, record, reading, logged)
