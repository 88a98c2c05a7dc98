"""The runs of LangChain's own tracer, as LangSmith exports them."""

from typing import Any

from pytest_jev.importers.timestamps import nanoseconds
from pytest_jev.importers.tracing.span import RAW_INPUT, RAW_OUTPUT, Span
from pytest_jev.importers.values import as_name, as_object, first_of

_OPERATIONS = {"llm": "chat", "chat_model": "chat", "tool": "execute_tool"}


def span_of(data: dict[str, Any], trace: str) -> Span | None:
    """`trace` is the id of the trace that holds it, if any does."""
    if not data.keys() >= {"id", "run_type", "inputs"}:
        return None
    kind, extra = as_name(data["run_type"]), as_object(data.get("extra"))
    output: Any = data.get("outputs")
    if kind == "tool":
        output = as_object(output).get("output", output)
    attributes = {
        "gen_ai.operation.name": _OPERATIONS.get(kind, "chain"),
        "gen_ai.tool.definitions": as_object(extra.get("invocation_params")).get("tools"),
        "session.id": first_of(as_object(extra.get("metadata")), "thread_id", "session_id"),
        RAW_INPUT: data["inputs"],
        RAW_OUTPUT: output or None,
    }
    return Span(
        trace=as_name(data.get("trace_id")) or trace or as_name(data["id"]),
        id=as_name(data["id"]),
        parent=as_name(data.get("parent_run_id")),
        name=as_name(data.get("name")),
        start=nanoseconds(data.get("start_time")) or 0,
        end=nanoseconds(data.get("end_time")) or 0,
        ok=False if data.get("error") else None,
        attributes=attributes,
    )
