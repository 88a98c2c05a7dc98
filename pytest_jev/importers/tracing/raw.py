"""A traced call's input and output where the tracer kept them as the program had them."""

from typing import Any

from pytest_jev.importers.messages.bodies import input_messages, output_messages, tools_listed
from pytest_jev.importers.messages.evidence import shows_tool_use
from pytest_jev.importers.messages.items import is_message, message_of, messages_of
from pytest_jev.importers.messages.parts import Message, ToolResult, result_text
from pytest_jev.importers.values import as_object, as_objects, decoded


def raw_input(value: Any) -> tuple[list[Message], Any]:
    """The messages, and the tools that were offered."""
    value = decoded(value)
    if isinstance(value, dict) and not is_message(value):
        return input_messages({"input": value.get("prompt")} | value), tools_listed(value)
    if isinstance(value, str):
        return [Message("user", value)], None
    items = as_objects(value if isinstance(value, list) else [value])
    tools = [item["content"] for item in items if _is_definition(item)]
    return list(messages_of(item for item in items if not _is_definition(item))), tools


def _is_definition(item: dict[str, Any]) -> bool:
    """Langfuse's LangChain handler lists each offered tool as one more message."""
    content = item.get("content")
    if item.get("role") != "tool" or "tool_call_id" in item or not isinstance(content, dict):
        return False
    return "name" in content or "name" in as_object(content.get("function"))


def raw_output(value: Any) -> list[Message]:
    value = decoded(value)
    items = as_objects(value)
    if items and all("toolName" in item for item in items):
        return [message_of({"role": "assistant", "tool_calls": items})]
    if any(map(is_message, items)):
        return list(messages_of(items))
    if any("type" in item for item in items):
        return [message_of({"role": "assistant", "content": items})]
    messages = output_messages(as_object(value))
    if messages or value is None:
        return messages
    return [Message("assistant", result_text(value), unread=shows_tool_use(value))]


def raw_result(value: Any) -> ToolResult | None:
    """A LangChain tool returns a whole message."""
    item = as_object(value)
    messages = messages_of([item] if is_message(item) else [])
    return next((answer for message in messages for answer in message.answers), None)
