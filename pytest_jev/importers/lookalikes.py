"""What a file that cannot be imported looks like, and what to export in its place."""

import shlex
from pathlib import Path
from typing import Any

from pytest_jev.importers.columns import Columns
from pytest_jev.importers.messages.evidence import shows_tool_use
from pytest_jev.importers.values import read_object, read_objects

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
    ({"openapi"}, "an OpenAPI spec", "it holds no requests, so import a log or a test set"),
    ({"user", "expect"}, "a case file", "it needs no import, so move it into the cases folder"),
)
_AS_LINES = "export its rows as JSON Lines"
_AS_TEXT = "export the sheet as UTF-8 text, with tabs or commas between its cells"
_AS_DATA = "write its requests and their tools as JSON or YAML"
# By suffix, and else by how the file starts.
_BY_SUFFIX = (
    ((".xlsx", ".xlsm", ".xls", ".ods", ".numbers"), "a spreadsheet", _AS_TEXT),
    ((".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".go", ".sh"), "a program, which is never run", _AS_DATA),
    ((".md", ".markdown"), "Markdown", _AS_DATA),
    ((".toml",), "TOML", _AS_DATA),
    ((".xml", ".html"), "XML or HTML", _AS_DATA),
    ((".sql",), "SQL text", "load it into an SQLite database, and import that"),
)
_BY_START = (
    (b"\x1f\x8b", "compressed with gzip", "unpack it"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", "unpack it"),
    (b"PK\x03\x04", "a ZIP archive", "unpack it"),
    (b"PAR1", "a Parquet file", _AS_LINES),
    (b"ARROW1", "an Arrow file", _AS_LINES),
    (b"%PDF-", "a PDF document", _AS_DATA),
    ((b"\xff\xfe", b"\xfe\xff"), "UTF-16 text", "save it as UTF-8"),
)


def what_file_is(path: Path, start: bytes) -> str | None:
    """Say what a file that gave no records is, or return None if it may be meant as a table."""
    kinds = [(kind, remedy) for suffixes, kind, remedy in _BY_SUFFIX if path.suffix.lower() in suffixes]
    kinds += [(kind, remedy) for sign, kind, remedy in _BY_START if start.startswith(sign)]
    if b"\0" in start:
        kinds.append(("a binary file", f"if it is an agent's log, {EXPORT}"))
    if not kinds:
        return None
    return "cannot be imported. It is {}; {}".format(*kinds[0])


def looks_like(data: dict[str, Any], columns_wanted: str) -> str:
    """Say what a file looks like from its first record, and what to do about it."""
    kind, remedy = _kind_and_remedy(data, columns_wanted)
    rows = [
        item for value in data.values() for item in read_objects(value)[:1] if Columns(item).has("request")
    ]
    keys = ", ".join(list([*rows, data][0])[:_MOST_KEYS])[:200]
    return f"is in no format that can be imported. It looks like {kind} (its keys: {keys}); {remedy}"


def _kind_and_remedy(data: dict[str, Any], columns_wanted: str) -> tuple[str, str]:
    inner = [item for value in data.values() for item in read_objects(value)[:1]]
    for keys, kind, remedy in _BY_KEYS:
        if any(keys <= each.keys() for each in [data, *inner]):
            return kind, remedy
    if is_requests_by_key(data):
        return "lists of requests", "if each key is the right tool of its list, add --format table"
    if "entries" in read_object(data.get("log")):
        return "an HTTP archive", "write each model call as a line with `request` and `response`"
    if data.keys() & {"choices", "candidates", "stopReason", "stop_reason"}:
        return "model responses without their requests", "log each with its `request`, under `response`"
    rows = [columns for columns in map(Columns, [data, *inner]) if columns.has("request")]
    if rows and rows[0].likely_label():
        return "a table", f"{columns_wanted}. Try: --expected-column {shlex.quote(rows[0].likely_label())}"
    if not rows and any(map(_is_definition, [data, *read_objects(data.get("tools"))[:1]])):
        return "a catalog of tools", "give it with --catalog, beside a log"
    if rows or not any(isinstance(value, dict) or read_objects(value) for value in data.values()):
        return "a table", columns_wanted
    if shows_tool_use(data):
        remedy = EXPORT
        if any(isinstance(value, str) and " " in value for value in data.values()):
            remedy += f". If it is a test set, {columns_wanted}"
        return "a log of tool calls in a shape of its own", remedy
    return "JSON without messages, model calls or spans", f"if it is an agent's log, {EXPORT}"


def is_case_file(data: dict[str, Any]) -> bool:
    steps = read_objects(data.get("steps"))
    has_our_labels = any(step.keys() & {"expect", "expect_all", "forbid"} for step in steps)
    return has_our_labels and not any(Columns(step).has("request") for step in steps)


def is_requests_by_key(data: dict[str, Any]) -> bool:
    if not all(isinstance(value, list) for value in data.values()):
        return False
    items = [item for value in data.values() for item in value]
    return all(isinstance(item, str) for item in items) and any(" " in item for item in items)


def _is_definition(data: dict[str, Any]) -> bool:
    fields = read_object(data.get("function")) or read_object(data.get("toolSpec")) or data
    return fields.keys() >= {"name", "description"}
