"""The runs of LangChain's own tracer, as LangSmith exports them."""

from typing import Any

from pytest_jev.importers.timestamps import nanoseconds
from pytest_jev.importers.tracing.span import RAW_INPUT, RAW_OUTPUT, Span
from pytest_jev.importers.values import get_first, read_name, read_object

_OPERATIONS = {"llm": "chat", "chat_model": "chat", "tool": "execute_tool"}


def read_span(data: dict[str, Any], trace: str) -> Span | None:
    """`trace` is the id of the trace that holds it, if any does."""
    if not data.keys() >= {"id", "run_type", "inputs"}:
        return None
    kind, extra = read_name(data["run_type"]), read_object(data.get("extra"))
    output: Any = data.get("outputs")
    if kind == "tool":
        output = read_object(output).get("output", output)
    attributes = {
        "gen_ai.operation.name": _OPERATIONS.get(kind, "chain"),
        "gen_ai.tool.definitions": read_object(extra.get("invocation_params")).get("tools"),
        "session.id": get_first(read_object(extra.get("metadata")), "thread_id", "session_id"),
        RAW_INPUT: data["inputs"],
        RAW_OUTPUT: output or None,
    }
    return Span(
        trace=read_name(data.get("trace_id")) or trace or read_name(data["id"]),
        id=read_name(data["id"]),
        parent=read_name(data.get("parent_run_id")),
        name=read_name(data.get("name")),
        start=nanoseconds(data.get("start_time")) or 0,
        end=nanoseconds(data.get("end_time")) or 0,
        ok=False if data.get("error") else None,
        attributes=attributes,
    )
