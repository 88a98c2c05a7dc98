"""Claude Code transcripts: a line for each content block, with sub-agents inline or in their own files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from pytest_jev.importers.messages.items import read_message
from pytest_jev.importers.messages.parts import LoggedMessage
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import HISTORY, Conversation
from pytest_jev.importers.spool import spooling
from pytest_jev.importers.values import get_first, read_name, read_object

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")
# What the host adds to the user's messages.
HOSTS_WORDS = re.compile(
    r"<(system-reminder|command-message|local-command-\w+|ide_\w+|task-notification|bash-std\w+)>.*?(?:</\1>|\Z)"
    r"|</?command-(?:name|args)>|^\[Request interrupted by user[^\]\n]{0,40}\]",
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class _Line:
    record: Record
    session: str
    sidechain: str
    message: LoggedMessage
    response: str
    # A resumed conversation repeats the lines of the one before.
    is_repeat: bool


def is_claude_code(data: dict[str, Any]) -> bool:
    if data.get("type") in _BOOKKEEPING:
        return bool(data.keys() & {"leafUuid", "snapshot", "sessionId"})
    has_session = "sessionId" in data or "session_id" in data
    return has_session and data.get("type") in ("user", "assistant") and isinstance(data.get("message"), dict)


def read_claude_code(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    with spooling() as spool:
        chain_of: dict[str, tuple[str, str]] = {}
        session_of: dict[str, str] = {}
        for record in records:
            data = record.data
            uuid, logged = read_name(data.get("uuid")), read_object(data.get("message"))
            key = (read_name(get_first(data, "sessionId", "session_id")), _sidechain(data, chain_of))
            if uuid and chain_of.get(uuid) == key:
                continue
            chain_of[uuid] = key
            if data.get("type") not in ("user", "assistant") or logged.get("model") == "<synthetic>":
                continue
            message = read_message(logged | {"role": data["type"]})
            if message.role == "user":
                is_machines = data.get("isMeta") or data.get("isCompactSummary")
                message.text = "" if is_machines else HOSTS_WORDS.sub("", message.text).strip()
            response = read_name(logged.get("id")) or uuid
            is_repeat = bool(uuid) and session_of.setdefault(uuid, key[0]) != key[0]
            where = replace(record, data={"timestamp": data.get("timestamp")})
            spool.add(key, _Line(where, *key, message, response, is_repeat))
        for lines in spool.groups():
            yield _run(lines, reading)


def _sidechain(data: dict[str, Any], chain_of: dict[str, tuple[str, str]]) -> str:
    """What tells a sub-agent from the others: its id or, in early versions, its first line."""
    if not data.get("isSidechain"):
        return read_name(data.get("parent_tool_use_id"))
    parent = read_name(data.get("parentUuid"))
    inherited = chain_of[parent][1] if parent and parent in chain_of else ""
    return read_name(data.get("agentId")) or inherited or read_name(data.get("uuid"))


def _run(lines: Iterator[_Line], reading: Reading) -> Logged:
    first = next(lines)
    name = f"{first.session[:36]}-agent-{first.sidechain[-12:]}" if first.sidechain else first.session
    conversation = Conversation(first.record, reading, name, first.record.data["timestamp"])
    conversation.folder = "claude-code"
    conversation.agent = "claude-code-subagent" if first.sidechain else "claude-code"
    conversation.group = first.session
    steps: dict[str, int] = {}
    latest = 0
    for line in chain([first], lines):
        conversation.where = line.record
        if line.message.role != "assistant":
            conversation.add([line.message])
            continue
        if conversation.repeats_a_call(line.message):
            steps[line.response] = latest
        elif not line.response or line.response not in steps:
            steps[line.response] = latest = conversation.step(HISTORY if line.is_repeat else None)
        conversation.speak(line.message, steps[line.response])
    conversation.drop_repeated_calls()
    return conversation.finish()
