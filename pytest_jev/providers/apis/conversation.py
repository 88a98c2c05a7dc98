"""Messages and tools as a chat model is sent them, in the form of chat completions."""

import hashlib
import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pytest_jev.base.decision import History, Turn
from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import Json, compact_json, dig, list_in
from pytest_jev.base.run import Call
from pytest_jev.base.text import MAX_DEPTH, is_too_deep
from pytest_jev.base.tools import Tool, truncate_instructions

# Users' agents hand us messages, and are handed them, with whatever other keys their service knows.
ChatMessage = Json

# Where an assistant's message keeps the API's own blocks, reasoning included, to send them back unchanged.
OWN_BLOCKS = "provider_blocks"
# Where a tool's message says that the call failed, for the APIs that can be told.
IS_ERROR = "is_error"
_VALID_NAME = re.compile(r"[A-Za-z0-9_-]+")
# These two are part of recorded requests.
_NO_RESULT = "(no result)"
GO_ON = "Continue."
# The json module builds these anew for each call that has options, which costs more than the work.
_LENIENT_READER = json.JSONDecoder(strict=False)
_PLAIN_READER = json.JSONDecoder(parse_constant=str)
_PLAIN_WRITER = json.JSONEncoder(default=str, skipkeys=True)
_ARGUMENTS_WRITER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)


class CallPart(NamedTuple):
    """A call in a message, as a service or a user wrote it, and so not yet checked."""

    id: Any
    name: Any
    arguments: Any


@lru_cache(maxsize=4096)
def wire_name(name: str, longest: int = 64) -> str:
    """Chat APIs allow fewer names than MCP does. Recorded requests hold these aliases."""
    if len(name) <= longest and _VALID_NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:60] or "run"
    digest = hashlib.sha256(name.encode("utf-8", "backslashreplace")).hexdigest()[:10]
    return f"{stem}-{digest}"[-64:]


def described(tool: Tool) -> str:
    """Append the examples to the description, for APIs that have no place for them."""
    return tool.description + "".join(f"\nExample: {example}" for example in tool.examples)


def to_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return compact_json(content)


def write_history(history: History, longest_name: int, marks_errors: bool) -> list[ChatMessage]:
    """The run before a step, without its system prompt."""
    messages: list[ChatMessage] = []
    calls = 0
    for turn in history.turns:
        messages += write_turn(turn, calls, history.renames, longest_name, marks_errors)
        calls += len(turn.calls)
    return messages + closing_messages(history, messages)


def write_turn(
    turn: Turn, calls_before: int, renames: Mapping[str, str], longest_name: int, marks_errors: bool
) -> list[ChatMessage]:
    messages: list[ChatMessage] = []
    if turn.user:
        messages.append({"role": "user", "content": turn.user})
    entries, results = [], []
    for number, call in enumerate(turn.calls, calls_before + 1):
        # Some providers take only ids of nine letters and digits.
        call_id = f"call{number:05}"
        name = wire_name(renames.get(call.tool, call.tool), longest_name)
        entries.append(tool_call(call_id, name, _arguments_json(to_arguments_object(call.args))))
        result = result_message(call_id, call.result)
        if marks_errors and call.ok is False:
            result[IS_ERROR] = True
        results.append(result)
    if turn.text or entries:
        messages += [assistant_message(turn.text, entries), *results]
    return messages


def closing_messages(history: History, latest: Sequence[ChatMessage]) -> list[ChatMessage]:
    """What follows the `latest` messages of the earlier turns."""
    if history.user:
        return [{"role": "user", "content": history.user}]
    if not latest or latest[-1]["role"] == "assistant":
        # An API would refuse the request, or take the last message as the start of its own answer.
        return [{"role": "user", "content": GO_ON}]
    return []


def assistant_message(text: str | None, tool_calls: list[Json]) -> ChatMessage:
    message: ChatMessage = {"role": "assistant", "content": text or None}
    if tool_calls:
        message["tool_calls"] = tool_calls
    return message


def result_message(call_id: Any, result: str | None) -> ChatMessage:
    return {"role": "tool", "tool_call_id": call_id, "content": result or _NO_RESULT}


def with_call_ids(message: ChatMessage, place: int) -> ChatMessage:
    """Some servers give their calls no id, and then refuse a result without one."""
    entries = [
        entry | {"id": entry.get("id") or f"t{place:05}{at:03}"}
        for at, entry in enumerate(message["tool_calls"])
    ]
    return message | {"tool_calls": entries}


def plain_arguments(arguments: Any) -> Any:
    """Convert arguments to plain JSON values. Never return None, which means that none were given."""
    if arguments is None or arguments == {}:
        return {}
    return _PLAIN_READER.decode(_PLAIN_WRITER.encode(arguments))


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calls_in(message: ChatMessage | None) -> list[Call]:
    """Arguments that are not JSON stay as they were written."""
    return [Call(str(part.name), parsed_arguments(part.arguments)) for part in call_parts_in(message)]


def call_parts_in(message: ChatMessage | None) -> list[CallPart]:
    return [
        CallPart(dig(entry, "id"), dig(entry, "function", "name"), dig(entry, "function", "arguments"))
        for entry in list_in(dig(message, "tool_calls"))
    ]


def parsed_arguments(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        return arguments
    try:
        value = _LENIENT_READER.decode(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
    # Counting brackets is far quicker than walking the value.
    if arguments.count("{") + arguments.count("[") > MAX_DEPTH and is_too_deep(value):
        return arguments
    return value


def to_arguments_object(arguments: Any) -> Json:
    """Every API wants an object, and a log may hold a bare text or nothing."""
    value = parsed_arguments(arguments)
    if value is None:
        return {}
    if isinstance(value, dict):
        return value
    return {"input": value}


def read_message_text(message: ChatMessage) -> str:
    """Raises InputError for an image or another part that is not text."""
    content = message.get("content")
    return content if isinstance(content, str) else "\n".join(_texts_in(content))


def split_off_system(messages: Sequence[ChatMessage]) -> tuple[str, Sequence[ChatMessage]]:
    """The system prompt that opens a conversation, and the other messages."""
    count = 0
    while count < len(messages) and messages[count].get("role") in ("system", "developer"):
        count += 1
    return "\n\n".join(map(read_message_text, messages[:count])), messages[count:]


def find_own_blocks(message: ChatMessage, call_type: str, id_key: str) -> list[Any] | None:
    """The blocks that the API sent for this message, unless its calls have been changed since."""
    blocks = message.get(OWN_BLOCKS)
    if not isinstance(blocks, list):
        return None
    sent = [dig(block, id_key) for block in blocks if dig(block, "type") == call_type]
    if sent == [part.id for part in call_parts_in(message)]:
        return blocks
    return None


def _texts_in(content: Any) -> Iterator[str]:
    if isinstance(content, list):
        for part in content:
            text = dig(part, "text")
            if not isinstance(text, str):
                raise InputError('a message holds a part that is not text, which needs api = "completions"')
            yield text
    elif content is not None:
        yield to_text(content)


def _arguments_json(arguments: Json) -> str:
    # In production, arguments may hold dates and other objects.
    return _ARGUMENTS_WRITER.encode(arguments)


# Part of every recorded request that has them.
_BLOCK = '<mcp_server_instructions server="{}">\n{}\n</mcp_server_instructions>'
_ANY_BLOCK = re.compile(r"(?:\A|\n\n)" + _BLOCK.format(r'([^"]*)', "(.*?)"), re.DOTALL)


def with_server_instructions(
    messages: Sequence[ChatMessage], instructions: Mapping[str, str]
) -> list[ChatMessage]:
    parts = [
        _BLOCK.format(html.escape(server), text)
        for server, text in truncate_instructions(instructions).items()
    ]
    if messages and messages[0].get("role") == "system":
        parts, messages = [read_message_text(messages[0]), *parts], messages[1:]
    return [{"role": "system", "content": "\n\n".join(parts)}, *messages]


def split_server_instructions(system: str) -> tuple[str, dict[str, str]]:
    """A recorded system prompt without them, and each server's."""
    instructions = {html.unescape(server): text for server, text in _ANY_BLOCK.findall(system)}
    return _ANY_BLOCK.sub("", system), instructions
