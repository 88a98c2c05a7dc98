"""One shape for the messages of OpenAI chat and Responses, Anthropic, Gemini and OpenTelemetry."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_jev.importers.values import as_name, as_object, as_objects, decoded, first_of

_ROLES = {
    "developer": "system",
    "human": "user",
    "model": "assistant",
    "ai": "assistant",
    "function": "tool",
    "tool-response": "tool",
}
_CALL_PARTS = ("tool_use", "tool_call", "tool-call")
_RESULT_PARTS = ("tool_result", "tool_call_response", "tool-result")
_TEXT_PARTS = ("", "text", "input_text", "output_text", "refusal")


class Asked(NamedTuple):
    """A tool call that the model made."""

    id: str
    tool: str
    args: Any


class Answer(NamedTuple):
    """A tool's result. It names its call by id, by tool, or not at all."""

    id: str
    tool: str
    text: str | None
    ok: bool | None = None


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    calls: list[Asked] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    kind = as_name(item.get("type"))
    is_item = kind.endswith(("_call", "_call_output")) and ("call_id" in item or "action" in item)
    # A plain event log may also have a `type` of tool_call.
    return "role" in item or kind == "reasoning" or (is_item and kind not in ("tool_call", "model_call"))


def messages_of(items: Iterable[dict[str, Any]]) -> Iterator[Message]:
    """An unbroken stretch of model-made Responses items comes out as one message."""
    held: Message | None = None
    in_stretch = False
    for item in items:
        kind = as_name(item.get("type"))
        is_call = kind.endswith("_call") and "role" not in item
        message = _call_item(item, kind) if is_call else message_of(item)
        is_item = is_call or kind == "reasoning" or (kind == "message" and "stop_reason" not in item)
        if held and held.role == message.role == "assistant" and is_item and (in_stretch or is_call):
            held.text = joined([held.text, message.text])
            held.calls += message.calls
            held.answers += message.answers
        else:
            if held:
                yield held
            held = message
        in_stretch = is_item
    if held:
        yield held


def message_of(item: dict[str, Any]) -> Message:
    kind = as_name(item.get("type"))
    if kind == "reasoning":
        return Message("assistant")
    if kind.endswith("_output") and "role" not in item:
        return Message(
            "tool", answers=[Answer(as_name(item.get("call_id")), "", result_text(item.get("output")))]
        )
    role = as_name(item.get("role") or kind).lower()
    message = Message(_ROLES.get(role, role))
    content = first_of(item, "content", "parts", "contents", "refusal")
    texts = [_read_part(part, message) for part in (content if isinstance(content, list) else [content])]
    if message.role == "tool" and not message.answers:
        ids = first_of(item, "tool_call_id", "tool_call_ids", "call_id", "id")
        text = "" if content is None else result_text(content)
        message.answers = [
            Answer(as_name(call_id), as_name(item.get("name")), text, _ok(item))
            for call_id in (ids if isinstance(ids, list) else [ids])
        ]
        return message
    message.text = joined(texts)
    calls = as_objects(item.get("tool_calls")) or as_objects([item.get("function_call")])
    # Some frameworks write a call both as a part and under tool_calls.
    message.calls = [_asked(call) for call in calls] or message.calls
    return message


def _read_part(part: Any, message: Message) -> str:
    """Adds a call or a result to the message, or returns the part's text."""
    if not isinstance(part, dict):
        return as_name(part) if not isinstance(part, str) else part
    kind = as_name(part.get("type"))
    if kind in _CALL_PARTS:
        message.calls.append(_asked(part))
    elif call := as_object(first_of(part, "function_call", "functionCall", "toolUse")):
        message.calls.append(_asked(call))
    elif kind in _RESULT_PARTS:
        message.answers.append(_answer(part))
    elif result := as_object(first_of(part, "function_response", "functionResponse", "toolResult")):
        message.answers.append(_answer(result))
    elif kind in _TEXT_PARTS and not part.get("thought"):
        text = first_of(part, "text", "content", "refusal")
        return text if isinstance(text, str) else ""
    return ""


def _asked(call: dict[str, Any]) -> Asked:
    inner = as_object(first_of(call, "function", "custom")) or call
    return Asked(
        as_name(first_of(call, "tool_call_id", "call_id", "toolCallId", "toolUseId", "id")),
        as_name(first_of(inner, "name", "function_name", "toolName", "function")),
        decoded(first_of(inner, "arguments", "input", "args")),
    )


def _answer(part: dict[str, Any]) -> Answer:
    return Answer(
        as_name(first_of(part, "tool_use_id", "toolCallId", "toolUseId", "id")),
        as_name(first_of(part, "name", "toolName")),
        result_text(first_of(part, "content", "result", "response", "output")),
        _ok(part),
    )


def _ok(result: dict[str, Any]) -> bool | None:
    failed = first_of(result, "is_error", "isError", "error")
    if isinstance(failed, bool):
        return not failed
    return False if failed or result.get("status") == "error" else None


def _call_item(item: dict[str, Any], kind: str) -> Message:
    tool = as_name(item.get("name")) or kind.removesuffix("_call")
    call_id = as_name(first_of(item, "call_id", "id"))
    message = Message("assistant")
    message.calls.append(Asked(call_id, tool, decoded(first_of(item, "arguments", "input", "action"))))
    if "call_id" not in item and kind != "function_call":
        # The provider ran it, so no output item follows.
        output = first_of(item, "output", "results", "outputs")
        ok = not item.get("error") and item.get("status") != "failed"
        message.answers.append(Answer(call_id, tool, None if output is None else result_text(output), ok))
    return message


def result_text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content and all(map(_is_content_part, content)):
        return joined(part["text"] if "text" in part else f"[{part['type']}]" for part in content)
    return json.dumps(content, ensure_ascii=False)


def _is_content_part(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    if "text" in part:
        return isinstance(part["text"], str) and (len(part) == 1 or part.get("type") in _TEXT_PARTS)
    return part.get("type") in ("image", "image_url", "input_image", "document", "audio")


def joined(texts: Iterable[str | None]) -> str:
    return "\n\n".join(text for text in texts if text)
