"""What a file that cannot be imported looks like, and what to export in its place."""

from typing import Any

from pytest_jev.importers.messages.evidence import shows_tool_use
from pytest_jev.importers.values import as_object, as_objects

EXPORT = "export it as OpenAI chat messages with `tool_calls`, or as OpenTelemetry GenAI spans"
_MOST_KEYS = 8
# The keys that give a file away, what it is, and what to do.
_BY_KEYS = (
    ({"mapping", "title"}, "a ChatGPT export", "it holds no calls of your own tools, so log your agent's"),
    ({"resourceLogs"}, "OpenTelemetry logs", "export the traces, with message content on the spans"),
    ({"resourceMetrics"}, "OpenTelemetry metrics", "export the traces, with message content on the spans"),
    ({"span_data"}, "an OpenAI Agents trace", "save `result.to_input_list()` of each run"),
    ({"author", "content"}, "a Google ADK session", "add the session to an eval set, and import that"),
    ({"htmlPath"}, "a Langfuse trace without its observations", "download the trace, or export observations"),
    ({"observations"}, "a Langfuse trace without its observations", "download it with them"),
    ({"mcpServers"}, "the settings of MCP servers", "make a catalog of it with `jev-routing catalog pull`"),
    ({"from", "value"}, "ShareGPT turns", EXPORT),
    ({"source", "content", "type"}, "AutoGen messages", EXPORT),
)


def looks_like(data: dict[str, Any]) -> str:
    """For a file's first record."""
    kind, remedy = _kind_and_remedy(data)
    keys = ", ".join(list(data)[:_MOST_KEYS])[:200]
    return f"is in no format that can be imported. It looks like {kind} (its keys: {keys}); {remedy}"


def _kind_and_remedy(data: dict[str, Any]) -> tuple[str, str]:
    inner = [item for value in data.values() for item in as_objects(value)[:1]]
    for keys, kind, remedy in _BY_KEYS:
        if any(keys <= each.keys() for each in [data, *inner]):
            return kind, remedy
    if "entries" in as_object(data.get("log")):
        return "an HTTP archive", "write each model call as a line with `request` and `response`"
    if data.keys() & {"choices", "candidates", "stopReason", "stop_reason"}:
        return "model responses without their requests", "log each with its `request`, under `response`"
    if any(map(_is_definition, [data, *as_objects(data.get("tools"))[:1]])):
        return "a catalog of tools", "give it with --catalog, beside a log"
    if not any(isinstance(value, dict | list) for value in data.values()):
        return "a table", "name its columns with --request-column and --expected-column"
    if shows_tool_use(data):
        return "a log of tool calls in a shape of its own", EXPORT
    return "JSON without messages, model calls or spans", f"if it is an agent's log, {EXPORT}"


def _is_definition(data: dict[str, Any]) -> bool:
    fields = as_object(data.get("function")) or as_object(data.get("toolSpec")) or data
    return fields.keys() >= {"name", "description"}
