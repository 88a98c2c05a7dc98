"""What a span says about a model call or a tool, in OpenTelemetry GenAI's and OpenInference's words."""

from typing import Any

from pytest_jev.importers.messages.bodies import (
    input_messages,
    output_messages,
    system_messages,
    tools_listed,
)
from pytest_jev.importers.messages.evidence import names_tool_use, shows_tool_use
from pytest_jev.importers.messages.items import is_message, read_message, read_messages
from pytest_jev.importers.messages.parts import LoggedCall, LoggedMessage, ToolResult, result_text
from pytest_jev.importers.tracing.span import RAW_INPUT, RAW_OUTPUT, Span
from pytest_jev.importers.values import decoded, get_first, read_name, read_object, read_objects

_MODEL_OPERATIONS = (
    "chat",
    "generate_content",
    "call_llm",
    "text_completion",
    "completion",
    "llm",
    "generation",
)
_KIND_KEYS = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "llm.request.type",
    "traceloop.span.kind",
    "langfuse.observation.type",
)
_ADK = "gcp.vertex.agent."


def classify_work(span: Span) -> str:
    """`model`, `tool`, `agent`, or empty for other work."""
    operation = read_name(get_first(span.attributes, *_KIND_KEYS)).lower()
    if operation in ("tool", "execute_tool"):
        return "tool"
    if operation in ("agent", "invoke_agent"):
        return "agent"
    has_output = span.attributes.keys() & {"gen_ai.completion.0.role", "gen_ai.output.messages"}
    if operation in _MODEL_OPERATIONS or (not operation and (span.name == "call_llm" or has_output)):
        return "model"
    return ""


def read_agent(span: Span) -> str:
    named = read_name(get_first(span.attributes, "gen_ai.agent.name", "agent.name", "graph.node.id"))
    return named or (span.name if classify_work(span) == "agent" else "")


def read_conversation(span: Span) -> str:
    return read_name(get_first(span.attributes, "gen_ai.conversation.id", "session.id"))


def read_result(span: Span) -> ToolResult:
    attributes = span.attributes
    keys = (
        "gen_ai.tool.call.result",
        f"{_ADK}tool_response",
        "gen_ai.output",
        "output.value",
        "traceloop.entity.output",
        RAW_OUTPUT,
    )
    result = next((attributes[key] for key in keys if attributes.get(key) is not None), None)
    in_message = _raw_result(attributes.get(RAW_OUTPUT))
    if in_message:
        return in_message._replace(tool=in_message.tool or span.name)
    return ToolResult(
        read_name(get_first(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id")),
        read_name(get_first(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name"))
        or span.name.removeprefix("execute_tool "),
        None if result is None else result_text(result),
        span.ok,
    )


def said_to_model(span: Span) -> list[LoggedMessage]:
    attributes = _with_event_details(span)
    items = (
        read_objects(attributes.get("gen_ai.input.messages"))
        or _indexed(attributes, "llm.input_messages")
        or _indexed(attributes, "gen_ai.prompt")
        or [
            {"role": name.split(".")[1]} | fields | {"content": _parts(fields.get("content"))}
            for name, fields in span.events
            if name.startswith("gen_ai.") and name.endswith(".message")
        ]
    )
    if not items:
        request = read_object(attributes.get(f"{_ADK}llm_request"))
        return input_messages(request) or _raw_input(attributes.get(RAW_INPUT))[0]
    instructions = _parts(attributes.get("gen_ai.system_instructions"))
    return [*system_messages({"system": instructions}), *read_messages(items)]


def said_by_model(span: Span) -> LoggedMessage | None:
    """Read the model's output, or return None if the span does not record it."""
    attributes = _with_event_details(span)
    message = _output(span, attributes)
    if message:
        choices = [fields for name, fields in span.events if name == "gen_ai.choice"]
        message.unread |= any(map(names_tool_use, [attributes, *choices[:1]]))
    return message


def _output(span: Span, attributes: dict[str, Any]) -> LoggedMessage | None:
    # These list alternative choices, where OpenInference lists the items of one response.
    items = (
        read_objects(attributes.get("gen_ai.output.messages"))[:1]
        or _indexed(attributes, "llm.output_messages")
        or _indexed(attributes, "gen_ai.completion")[:1]
        or [
            read_object(fields.get("message")) or {"content": _parts(fields.get("message"))}
            for name, fields in span.events
            if name == "gen_ai.choice"
        ][:1]
    )
    messages = [message for item in items for message in read_messages([item | {"role": "assistant"}])]
    for key in (f"{_ADK}llm_response", "output.value"):
        messages = messages or output_messages(read_object(attributes.get(key)))
    messages = messages or _raw_output(attributes.get(RAW_OUTPUT))
    if messages:
        whole = LoggedMessage("assistant")
        for message in messages:
            whole.extend(message)
        return whole
    output = attributes.get("gen_ai.output")
    if output is None:
        return None
    calls = [
        LoggedCall("", read_name(call["tool.name"]), decoded(call.get("tool.args")))
        for call in read_objects(output)
        if "tool.name" in call
    ]
    text = "" if calls else result_text(output)
    return LoggedMessage("assistant", text, calls, unread=shows_tool_use(decoded(output)))


def read_state(span: Span) -> list[LoggedMessage]:
    """The messages in what a graph returned."""
    output = read_object(get_first(span.attributes, RAW_OUTPUT, "output.value", "traceloop.entity.output"))
    output = read_object(output.get("outputs")) or output
    return list(read_messages(read_objects(output.get("messages"))))


def tools_offered(span: Span) -> Any:
    attributes = _with_event_details(span)
    return (
        read_objects(attributes.get("gen_ai.tool.definitions"))
        or [tool.get("json_schema", tool) for tool in _indexed(attributes, "llm.tools")]
        or _indexed(attributes, "llm.request.functions")
        or read_object(read_object(attributes.get(f"{_ADK}llm_request")).get("config")).get("tools")
        or read_object(attributes.get("llm.invocation_parameters")).get("tools")
        or _raw_input(attributes.get(RAW_INPUT))[1]
    )


def _with_event_details(span: Span) -> dict[str, Any]:
    attributes = span.attributes
    for name, fields in span.events:
        if name == "gen_ai.client.inference.operation.details":
            attributes = fields | attributes
    return attributes


def _parts(content: Any) -> Any:
    return read_objects(content) or content


def _indexed(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that was flattened into keys such as `prefix.0.message.role`."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key[len(prefix) + 1 :].split(".")
            node = tree
            for part in path:
                if not isinstance(node.get(part), dict):
                    node[part] = {}
                node = node[part]
            node[last] = value
    return read_objects(_unflattened(tree))


def _unflattened(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(key.isdecimal() for key in node):
        return [_unflattened(node[key]) for key in sorted(node, key=lambda index: (len(index), index))]
    # OpenInference names each element's type once more.
    if len(node) == 1 and node.keys() & {"message", "tool_call", "message_content", "tool"}:
        return _unflattened(*node.values())
    return {key: _unflattened(value) for key, value in node.items()}


def _raw_input(value: Any) -> tuple[list[LoggedMessage], Any]:
    """The messages and the offered tools, where the tracer kept them as the program had them."""
    value = decoded(value)
    if isinstance(value, dict) and not is_message(value):
        return input_messages({"input": value.get("prompt")} | value), tools_listed(value)
    if isinstance(value, str):
        return [LoggedMessage("user", value)], None
    items = read_objects(value if isinstance(value, list) else [value])
    tools = [item["content"] for item in items if _is_definition(item)]
    return list(read_messages(item for item in items if not _is_definition(item))), tools


def _is_definition(item: dict[str, Any]) -> bool:
    """Langfuse's LangChain handler lists each offered tool as one more message."""
    content = item.get("content")
    if item.get("role") != "tool" or "tool_call_id" in item or not isinstance(content, dict):
        return False
    return "name" in content or "name" in read_object(content.get("function"))


def _raw_output(value: Any) -> list[LoggedMessage]:
    value = decoded(value)
    items = read_objects(value)
    if items and all("toolName" in item for item in items):
        return [read_message({"role": "assistant", "tool_calls": items})]
    if any(map(is_message, items)):
        return list(read_messages(items))
    if any("type" in item for item in items):
        return [read_message({"role": "assistant", "content": items})]
    messages = output_messages(read_object(value))
    if messages or value is None:
        return messages
    return [LoggedMessage("assistant", result_text(value), unread=shows_tool_use(value))]


def _raw_result(value: Any) -> ToolResult | None:
    """A LangChain tool returns a whole message."""
    item = read_object(value)
    messages = read_messages([item] if is_message(item) else [])
    return next((answer for message in messages for answer in message.answers), None)
