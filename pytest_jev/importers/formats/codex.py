"""Codex rollouts: Responses items, among lines that repeat them for display."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

from pytest_jev.importers.messages.items import read_messages
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import Conversation
from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

EXEC_STREAM = (
    "is the output of `codex exec --json`, which records neither the prompt nor where a model call begins "
    "and ends; import the session's rollout file from ~/.codex/sessions instead"
)
_MACHINE_MADE = re.compile(
    r"\s*(?:<(?:environment_context|user_instructions|subagent_notification|turn_aborted|user_shell_command)>"
    r"|# AGENTS\.md instructions)"
)
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?[0-9]+)$", re.MULTILINE)


def is_codex(data: dict[str, Any]) -> bool:
    return "payload" in data and data.get("type") in (
        "session_meta",
        "response_item",
        "turn_context",
        "event_msg",
    )


def is_exec_stream(data: dict[str, Any]) -> bool:
    return data.get("type") in ("thread.started", "turn.started", "item.started", "item.completed")


def read_codex(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    for _, lines in groupby(records, lambda record: record.path):
        yield _run(lines, reading)


def _run(lines: Iterator[Record], reading: Reading) -> Logged:
    first = next(lines)
    meta = read_object(first.data.get("payload")) if first.data.get("type") == "session_meta" else {}
    name = read_name(meta.get("id")) or first.path.stem
    spawn = read_object(read_object(read_object(meta.get("source")).get("subagent")).get("thread_spawn"))
    conversation = Conversation(first, reading, name, first.data.get("timestamp"))
    conversation.folder = "codex"
    conversation.agent = "codex-subagent" if spawn else "codex"
    conversation.group = read_name(spawn.get("parent_thread_id")) or name
    instructions = get_first(meta, "base_instructions", "instructions")
    conversation.instruct(read_name(read_object(instructions).get("text") or instructions))
    succeeded: dict[str, bool] = {}
    for message in read_messages(_items(chain([first], lines), succeeded)):
        for index, answer in enumerate(message.answers):
            if answer.ok is None:
                message.answers[index] = answer._replace(ok=succeeded.pop(answer.id, _ok(answer.text or "")))
        conversation.add([message])
    conversation.drop_repeated_calls()
    return conversation.finish()


def _items(lines: Iterable[Record], succeeded: dict[str, bool]) -> Iterator[dict[str, Any]]:
    for line in lines:
        payload = read_object(line.data.get("payload"))
        if line.data.get("type") == "response_item":
            if payload.get("role") == "user" and (parts := read_objects(payload.get("content"))):
                payload["content"] = [p for p in parts if not _MACHINE_MADE.match(read_name(p.get("text")))]
            yield payload
        elif payload.get("type") == "exec_command_end" and isinstance(payload.get("exit_code"), int):
            succeeded[read_name(payload.get("call_id"))] = payload["exit_code"] == 0


def _ok(output: str) -> bool | None:
    found = _EXIT_CODE.search(output.partition("Output:")[0][:300])
    if found:
        return found[1] == "0"
    code = read_object(read_object(output).get("metadata")).get("exit_code")
    if code is None:
        return None
    return bool(code == 0)
