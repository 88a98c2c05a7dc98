"""A message, and the parts of its content: text, calls and results in each API's words."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_jev.importers.messages.evidence import is_about_results, is_about_tools, is_built_like_a_call
from pytest_jev.importers.values import decoded, get_first, read_name, read_object

_CALL_TYPES = (
    "tool_use",
    "tool_call",
    "tool-call",
    "toolCall",
    "function_call",
    "server_tool_use",
    "server_tool_call",
    "mcp_tool_use",
)
_CALL_KEYS = ("function_call", "functionCall", "toolUse")
_RESULT_TYPES = ("tool_result", "tool_call_response", "tool-result")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult")
_TEXT_TYPES = ("", "text", "input_text", "output_text", "refusal")
# How the parts begin that are known to hold no call. Any other part of a model's message may.
_INERT_TYPE = re.compile(
    "think|redacted|reasoning|image|audio|video|file|document|blob|uri|source|citation|data-|compaction|step-"
)
_INERT_KEY = re.compile(
    "text|content|refusal|thought|reasoning|inline|file|image|video|document|citation|cache|guard|type"
)


class LoggedCall(NamedTuple):
    """A tool call that the model made."""

    id: str
    tool: str
    args: Any
    namespace: str = ""


class ToolResult(NamedTuple):
    """A tool's result. It names its call by id, by tool, or not at all."""

    id: str
    tool: str
    text: str | None
    ok: bool | None = None


@dataclass(slots=True)
class LoggedMessage:
    role: str
    text: str = ""
    calls: list[LoggedCall] = field(default_factory=list)
    answers: list[ToolResult] = field(default_factory=list)
    # It shows tool use that was not read as a call or a result.
    unread: bool = False
    # The ids of calls that it holds in a shape that was not read. An id that is not known is empty.
    unread_calls: list[str] = field(default_factory=list)
    # Texts in its unread fields that would tell of a call if they were names of tools.
    acted_on: list[str] = field(default_factory=list)

    def extend(self, other: "LoggedMessage") -> None:
        self.text = joined([self.text, other.text])
        self.calls += other.calls
        self.answers += other.answers
        self.unread |= other.unread
        self.unread_calls += other.unread_calls
        self.acted_on += other.acted_on


def read_part(part: Any, message: LoggedMessage) -> str:
    """Adds a call or a result to the message, or returns the part's text."""
    if not isinstance(part, dict):
        message.unread |= isinstance(part, list) and bool(part)
        if isinstance(part, str):
            return part
        return read_name(part)
    kind = read_name(part.get("type"))
    call = part if kind in _CALL_TYPES else read_object(get_first(part, *_CALL_KEYS))
    result = part if _is_result(kind) else read_object(get_first(part, *_RESULT_KEYS))
    code = read_object(get_first(part, "executableCode", "executable_code"))
    outcome = read_object(get_first(part, "codeExecutionResult", "code_execution_result"))
    if call:
        message.calls.append(read_call(call))
    elif result:
        message.answers.append(_answer(result))
    elif code:
        message.calls.append(LoggedCall("", "code_execution", code))
    elif outcome:
        is_ok = outcome.get("outcome") == "OUTCOME_OK"
        message.answers.append(ToolResult("", "code_execution", result_text(outcome.get("output")), is_ok))
    elif kind.endswith("_call"):
        message.extend(call_item(part, kind))
    else:
        if not _is_inert(part, kind):
            message.unread = True
            message.unread_calls += find_unread_call(part)
        text = get_first(part, "text", "content", "refusal")
        if kind in _TEXT_TYPES and not part.get("thought") and isinstance(text, str):
            return text
    return ""


def find_unread_call(record: dict[str, Any]) -> list[str]:
    """The id of the call in a record of an unknown shape, in a list that is empty if it holds none."""
    kind = read_name(get_first(record, "type", "role", "kind"))
    if is_about_results(kind) or not is_built_like_a_call(record):
        return []
    return [read_name(get_first(record, "tool_call_id", "call_id", "toolCallId", "toolUseId", "tool_use_id"))]


def _is_result(kind: str) -> bool:
    # The tools that a provider runs each have a type of their own, such as web_search_tool_result.
    return kind in _RESULT_TYPES or kind.endswith(("_tool_result", "_tool_call_response"))


def _is_inert(part: dict[str, Any], kind: str) -> bool:
    if kind:
        return kind in _TEXT_TYPES or bool(_INERT_TYPE.match(kind.removeprefix("output_")))
    held = [key for key, value in part.items() if isinstance(value, dict | list) and value]
    return all(map(_INERT_KEY.match, held))


def may_be_a_result(part: Any) -> bool:
    """Whether an unknown part of a user's message may be a tool's result, and not an attachment."""
    if not isinstance(part, dict):
        return False
    names = [read_name(part.get("type")), *(key for key, value in part.items() if value)]
    return any(is_about_tools(name) or is_about_results(name) for name in names)


def read_call(call: dict[str, Any]) -> LoggedCall:
    inner = read_object(get_first(call, "function", "custom")) or call
    return LoggedCall(
        read_name(get_first(call, "tool_call_id", "call_id", "toolCallId", "toolUseId", "id")),
        read_name(get_first(inner, "name", "function_name", "toolName", "function")),
        decoded(get_first(inner, "arguments", "input", "args", "server_tool_call")),
        _namespace(inner),
    )


def _namespace(call: dict[str, Any]) -> str:
    server = read_name(get_first(call, "server_name", "server_label"))
    if server:
        return f"mcp__{server}"
    return read_name(call.get("namespace"))


def _answer(part: dict[str, Any]) -> ToolResult:
    return ToolResult(
        read_name(get_first(part, "tool_use_id", "tool_call_id", "toolCallId", "toolUseId", "id")),
        read_name(get_first(part, "name", "toolName")),
        result_text(get_first(part, "content", "result", "response", "output", "server_tool_call_response")),
        succeeded(part),
    )


def succeeded(result: dict[str, Any]) -> bool | None:
    failed = get_first(result, "is_error", "isError", "error")
    if isinstance(failed, bool):
        return not failed
    if failed or result.get("status") == "error":
        return False
    return None


def call_item(item: dict[str, Any], kind: str) -> LoggedMessage:
    """An item of the Responses API, whose type ends in _call."""
    tool = read_name(item.get("name")) or kind.removesuffix("_call")
    call_id = read_name(get_first(item, "call_id", "id"))
    args = decoded(get_first(item, "arguments", "input", "action"))
    message = LoggedMessage("assistant", calls=[LoggedCall(call_id, tool, args, _namespace(item))])
    if "call_id" not in item and kind != "function_call":
        # The provider ran it, so no output item follows.
        output = get_first(item, "output", "results", "outputs")
        ok = not item.get("error") and item.get("status") != "failed"
        message.answers.append(ToolResult(call_id, tool, None if output is None else result_text(output), ok))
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
        return isinstance(part["text"], str) and (len(part) == 1 or part.get("type") in _TEXT_TYPES)
    return part.get("type") in ("image", "image_url", "input_image", "document", "audio")


def joined(texts: Iterable[str | None]) -> str:
    return "\n\n".join(text for text in texts if text)
