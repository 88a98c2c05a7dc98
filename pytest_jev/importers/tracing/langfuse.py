"""Langfuse's observations, from a trace's download or from its API."""

from typing import Any

from pytest_jev.importers.timestamps import nanoseconds
from pytest_jev.importers.tracing.span import RAW_INPUT, RAW_OUTPUT, Span
from pytest_jev.importers.values import as_name, as_object, first_of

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


def span_of(data: dict[str, Any], trace: str) -> Span | None:
    """`trace` is the id of the trace that holds it, if any does."""
    start = first_of(data, "startTime", "start_time")
    if data.get("type") not in _TYPES or "id" not in data or start is None:
        return None
    attributes = {
        # What an OpenTelemetry exporter sent, and Langfuse has no field for.
        **as_object(as_object(data.get("metadata")).get("attributes")),
        "langfuse.observation.type": data["type"],
        RAW_INPUT: data.get("input"),
        RAW_OUTPUT: data.get("output"),
        "session.id": first_of(data, "sessionId", "session_id"),
        "tool_calls": first_of(data, "toolCalls", "toolCallNames", "tool_calls"),
    }
    return Span(
        trace=as_name(first_of(data, "traceId", "trace_id")) or trace,
        id=as_name(data["id"]),
        parent=as_name(first_of(data, "parentObservationId", "parent_observation_id")),
        name=as_name(data.get("name")),
        start=nanoseconds(start) or 0,
        end=nanoseconds(first_of(data, "endTime", "end_time")) or 0,
        ok=False if data.get("level") == "ERROR" else None,
        attributes=attributes,
    )
