"""Langfuse's observations, from a trace's download or from its API."""

from typing import Any

from pytest_jev.importers.timestamps import nanoseconds
from pytest_jev.importers.tracing.span import RAW_INPUT, RAW_OUTPUT, Span
from pytest_jev.importers.values import get_first, read_name, read_object

_TYPES = (
    "GENERATION",
    "SPAN",
    "EVENT",
    "AGENT",
    "TOOL",
    "CHAIN",
    "RETRIEVER",
    "EVALUATOR",
    "EMBEDDING",
    "GUARDRAIL",
)


def read_span(data: dict[str, Any], trace: str) -> Span | None:
    """`trace` is the id of the trace that holds it, if any does."""
    start = get_first(data, "startTime", "start_time")
    if data.get("type") not in _TYPES or "id" not in data or start is None:
        return None
    attributes = {
        # What an OpenTelemetry exporter sent, and Langfuse has no field for.
        **read_object(read_object(data.get("metadata")).get("attributes")),
        "langfuse.observation.type": data["type"],
        RAW_INPUT: data.get("input"),
        RAW_OUTPUT: data.get("output"),
        "session.id": get_first(data, "sessionId", "session_id"),
        "tool_calls": get_first(data, "toolCalls", "toolCallNames", "tool_calls"),
    }
    return Span(
        trace=read_name(get_first(data, "traceId", "trace_id")) or trace,
        id=read_name(data["id"]),
        parent=read_name(get_first(data, "parentObservationId", "parent_observation_id")),
        name=read_name(data.get("name")),
        start=nanoseconds(start) or 0,
        end=nanoseconds(get_first(data, "endTime", "end_time")) or 0,
        ok=False if data.get("level") == "ERROR" else None,
        attributes=attributes,
    )
