"""One shape for the messages of OpenAI chat and Responses, Anthropic, Bedrock, Gemini and OpenTelemetry."""

from collections.abc import Iterable, Iterator
from typing import Any

from pytest_jev.importers.messages import langchain_messages as langchain
from pytest_jev.importers.messages import pydantic_ai_messages as pydantic_ai
from pytest_jev.importers.messages import typed_messages, vercel
from pytest_jev.importers.messages.evidence import (
    find_names_acted_on,
    is_about_results,
    is_about_tools,
    shows_tool_use,
)
from pytest_jev.importers.messages.parts import (
    LoggedCall,
    LoggedMessage,
    ToolResult,
    call_item,
    find_unread_call,
    joined,
    may_be_a_result,
    read_call,
    read_part,
    result_text,
    succeeded,
)
from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

KNOWN_ROLES = ("system", "user", "assistant", "tool")
_ROLES = {
    "developer": "system",
    "human": "user",
    "model": "assistant",
    "ai": "assistant",
    "function": "tool",
    "tool-response": "tool",
    "toolresult": "tool",
    "tool_result": "tool",
}
_WORDS_AND_THOUGHTS = ("content", "parts", "thought", "thinking", "reasoning", "annotations", "images")
_LISTS_TOOLS = "mcp_list_tools"
# The frameworks' own shapes. Each rewrites one item as chat messages, or gives None if it is not its own.
SHAPES = (
    langchain.plain_messages,
    pydantic_ai.plain_messages,
    vercel.plain_messages,
    typed_messages.plain_messages,
)


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    kind = read_name(item.get("type"))
    is_item = kind.endswith(("_call", "_call_output")) and ("call_id" in item or "action" in item)
    # A plain event log may also have a `type` of tool_call.
    if "role" in item or kind == "reasoning" or (is_item and kind not in ("tool_call", "model_call")):
        return True
    return rewritten(item) is not None


def read_messages(items: Iterable[dict[str, Any]]) -> Iterator[LoggedMessage]:
    """An unbroken stretch of model-made Responses items comes out as one message."""
    held: LoggedMessage | None = None
    in_stretch = is_thinking = False
    for item in _plain(items):
        kind = read_name(item.get("type"))
        message = read_message(item)
        is_call = "role" not in item and bool(message.calls or message.unread) and kind != "message"
        is_item = is_call or kind == "reasoning" or (kind == "message" and "stop_reason" not in item)
        goes_on = is_thinking or (is_item and (in_stretch or is_call))
        if held and held.role == message.role == "assistant" and goes_on:
            held.extend(message)
        else:
            if held:
                yield held
            held = message
        in_stretch, is_thinking = is_item, kind == "reasoning" and held == LoggedMessage("assistant")
    if held:
        yield held


def _plain(items: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for item in items:
        messages = rewritten(item)
        if messages is None:
            yield item
        else:
            yield from messages


def read_message(item: dict[str, Any]) -> LoggedMessage:
    kind = read_name(item.get("type"))
    if kind == "reasoning":
        return LoggedMessage("assistant")
    if "role" not in item and kind.endswith("_call"):
        return call_item(item, kind)
    if "role" not in item and kind.endswith("_output"):
        answer = ToolResult(read_name(item.get("call_id")), "", result_text(item.get("output")))
        return LoggedMessage("tool", answers=[answer])
    # Gemini lets a request leave out the user's role.
    role = read_name(item.get("role") or kind).lower() or ("user" if "parts" in item else "")
    message = LoggedMessage(_ROLES.get(role, role))
    content = get_first(item, "content", "parts", "contents", "refusal")
    if content is None and isinstance(item.get("message"), dict):
        content = get_first(item["message"], "content", "parts")
    parts = content if isinstance(content, list) else [content]
    texts = [read_part(part, message) for part in parts]
    if message.role == "tool" and not message.answers:
        return LoggedMessage("tool", answers=_answers(item, content))
    message.text = joined(texts)
    _add_listed_calls(item, message)
    if message.role == "assistant":
        if not message.calls:
            message.unread |= shows_tool_use(item) or is_about_tools(kind) or _is_mute(item, message)
            message.acted_on += find_names_acted_on(item)
    elif message.role in KNOWN_ROLES:
        message.unread &= any(map(may_be_a_result, parts)) and not message.answers
    else:
        return _read_unknown_role(item, message)
    return message


def _is_mute(item: dict[str, Any], message: LoggedMessage) -> bool:
    """A model that said nothing did something else, which a list under an unknown key may tell."""
    lists = [key for key, value in item.items() if isinstance(value, list) and read_objects(value)]
    return not message.text and not all(key.startswith(_WORDS_AND_THOUGHTS) for key in lists)


def _answers(item: dict[str, Any], content: Any) -> list[ToolResult]:
    ids = get_first(item, "tool_call_id", "tool_call_ids", "toolCallId", "tool_use_id", "call_id", "id")
    text = "" if content is None else result_text(content)
    return [
        ToolResult(read_name(call_id), read_name(get_first(item, "name", "toolName")), text, succeeded(item))
        for call_id in (ids if isinstance(ids, list) else [ids])
    ]


def _add_listed_calls(item: dict[str, Any], message: LoggedMessage) -> None:
    """Some frameworks write a call both as a part and under tool_calls. A provider's own is only a part."""
    listed = _listed_calls(item) or _listed_calls(read_object(item.get("additional_kwargs")))
    if listed:
        answered = {answer.id for answer in message.answers} - {call.id for call in listed}
        message.calls = [call for call in message.calls if call.id in answered] + listed


def _listed_calls(fields: dict[str, Any]) -> list[LoggedCall]:
    calls = read_objects(get_first(fields, "tool_calls", "toolCalls")) or read_objects(
        [fields.get("function_call")]
    )
    return list(map(read_call, calls))


def _read_unknown_role(item: dict[str, Any], message: LoggedMessage) -> LoggedMessage:
    """A message of an unknown role may be a call or a result in a shape that is not read."""
    role = message.role
    if role == _LISTS_TOOLS:
        return LoggedMessage("tool")
    if "role" not in item and not is_about_results(role) and (is_about_tools(role) or shows_tool_use(item)):
        return LoggedMessage("assistant", unread=True, unread_calls=find_unread_call(item))
    message.unread_calls += find_unread_call(item)
    message.unread = is_about_tools(role) or is_about_results(role) or shows_tool_use(item)
    return message


def rewritten(item: dict[str, Any]) -> list[dict[str, Any]] | None:
    for shape in SHAPES:
        messages = shape(item)
        if messages is not None:
            return messages
    return None
