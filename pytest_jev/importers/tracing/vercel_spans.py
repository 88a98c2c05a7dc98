"""The Vercel AI SDK's telemetry, put into OpenTelemetry GenAI's words."""

from typing import Any

from pytest_jev.importers.values import get_first, read_name, read_object

_MODEL_CALLS = ("Text.doGenerate", "Text.doStream")


def gen_ai_attributes(name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Translate a span of a model call or a tool. Any other span gives nothing."""
    operation = read_name(attributes.get("ai.operationId")) or name
    if operation == "ai.toolCall":
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": attributes.get("ai.toolCall.name"),
            "gen_ai.tool.call.id": attributes.get("ai.toolCall.id"),
            "gen_ai.tool.call.result": get_first(attributes, "ai.toolCall.result", "ai.toolCall.output"),
        }
    if not (operation.startswith("ai.") and operation.endswith(_MODEL_CALLS)):
        return {}
    text = attributes.get("ai.response.text", attributes.get("ai.result.text"))
    calls = get_first(attributes, "ai.response.toolCalls", "ai.result.toolCalls")
    tools = attributes.get("ai.prompt.tools")
    found = {
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.name": attributes.get("ai.telemetry.functionId"),
        "gen_ai.input.messages": attributes.get("ai.prompt.messages"),
        "gen_ai.tool.definitions": list(map(read_object, tools)) if isinstance(tools, list) else tools,
    }
    if text is not None or calls is not None:
        found["gen_ai.output.messages"] = [{"content": text, "tool_calls": calls}]
    return {key: value for key, value in found.items() if value is not None}
