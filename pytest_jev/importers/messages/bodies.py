"""The messages and tools in the body of a model call's request or response."""

from typing import Any

from pytest_jev.importers.messages.evidence import names_tool_use
from pytest_jev.importers.messages.items import is_message, message_of, messages_of
from pytest_jev.importers.messages.parts import Asked, Message, ToolResult
from pytest_jev.importers.values import as_object, as_objects, decoded, first_of

PROMPT_KEYS = ("messages", "input", "contents")
_CONTENT_KEYS = {"content", "parts", "tool_calls", "toolCalls", "function_call"}


def system_messages(request: dict[str, Any]) -> list[Message]:
    config = as_object(request.get("config")) | request
    system = first_of(config, "system", "instructions", "system_instruction", "systemInstruction")
    if isinstance(system, dict):
        system = system.get("parts")
    if not system:
        return []
    return [message_of({"role": "system", "content": system})]


def input_messages(request: dict[str, Any]) -> list[Message]:
    prompt = first_of(request, *PROMPT_KEYS)
    said = [Message("user", prompt)] if isinstance(prompt, str) else messages_of(_first_of_batch(prompt))
    return [*system_messages(request), *said]


def tools_listed(request: dict[str, Any]) -> Any:
    places = as_object(request.get("toolConfig")) | as_object(request.get("config")) | request
    return first_of(places, "tools", "functions")


def output_messages(response: dict[str, Any]) -> list[Message]:
    """Empty where the response holds nothing that is read as a model's output."""
    choices = as_objects(first_of(response, "choices", "candidates")) or _first_of_batch(
        response.get("generations")
    )
    choice = choices[0] if choices else response
    messages = _messages_in(choice, is_choice=bool(choices))
    if messages and messages[-1].role == "assistant":
        messages[-1].unread |= names_tool_use(choice) or names_tool_use(response)
        _add_grounding(choice, messages[-1])
    return messages


def _messages_in(response: dict[str, Any], *, is_choice: bool) -> list[Message]:
    items = as_objects(response.get("output")) or as_objects(response.get("messages"))
    if items and not is_choice:
        return list(messages_of(items))
    inner = first_of(as_object(response.get("output")) | response, "message", "content")
    message = inner if isinstance(inner, dict) else response
    if "role" not in message and is_message(message):
        return list(messages_of([message]))
    if message.keys() & _CONTENT_KEYS:
        return list(messages_of([message | {"role": "assistant"}]))
    return []


def _add_grounding(candidate: dict[str, Any], message: Message) -> None:
    """Gemini runs its search itself, and tells of it only beside the message."""
    grounding = as_object(first_of(candidate, "groundingMetadata", "grounding_metadata"))
    queries = first_of(grounding, "webSearchQueries", "web_search_queries")
    if queries:
        message.calls.append(Asked("", "google_search", {"queries": queries}))
        message.answers.append(ToolResult("", "google_search", None, True))
    elif any(grounding.values()):
        message.unread = True


def _first_of_batch(value: Any) -> list[dict[str, Any]]:
    """LangChain traces a call as a batch of one."""
    value = decoded(value)
    if isinstance(value, list) and value and isinstance(value[0], list):
        value = value[0]
    return as_objects(value)


def after_last_step(messages: list[Message]) -> int:
    """Where what is new in a request begins."""
    return max((i + 1 for i, message in enumerate(messages) if message.role == "assistant"), default=0)
