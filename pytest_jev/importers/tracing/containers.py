"""Spans in one shape, out of OTLP, Tempo, Jaeger, Langfuse, LangSmith and the SDKs' own dumps."""

from collections.abc import Iterator
from typing import Any

from pytest_jev.importers.timestamps import nanoseconds
from pytest_jev.importers.tracing import langfuse, langsmith
from pytest_jev.importers.tracing import vercel_spans as vercel
from pytest_jev.importers.tracing.span import Span
from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

_CONTAINERS = (
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "spans",
    "data",
    "trace",
    "result",
    "observations",
    "children",
    "child_runs",
)
_TRACE_KEYS = ("traceId", "traceID", "trace_id", "context.trace_id")
_SPAN_KEYS = ("spanId", "spanID", "span_id", "context.span_id")
_PARENT_KEYS = ("parentSpanId", "parentSpanID", "parent_span_id", "parent_id", "parentId")


def spans_in(data: dict[str, Any], trace: str = "") -> Iterator[Span]:
    """`trace` is the id of the record around them, for spans that do not name their trace."""
    ids = read_object(get_first(data, "context", "spanContext")) | data
    is_span = data.keys() & {"attributes", "tags", "startTimeUnixNano", "start_time"}
    if is_span and get_first(ids, *_SPAN_KEYS) is not None and get_first(ids, *_TRACE_KEYS) is not None:
        yield _span(data, ids)
        return
    own = langfuse.read_span(data, trace) or langsmith.read_span(data, trace)
    if own:
        yield own
    trace = own.trace if own else read_name((read_object(data.get("trace")) or data).get("id")) or trace
    for key in _CONTAINERS:
        inner = data.get(key)
        for child in read_objects([inner] if isinstance(inner, dict) else inner):
            yield from spans_in(child, trace)


def _span(data: dict[str, Any], ids: dict[str, Any]) -> Span:
    attributes = _attributes(get_first(data, "attributes", "tags"))
    name = read_name(get_first(data, "name", "operationName"))
    parents = [
        *read_objects(data.get("references")),
        read_object(get_first(data, "parent", "parentSpanContext")),
    ]
    start = _time(
        get_first(data, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
    )
    end = _time(get_first(data, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    if not end and isinstance(data.get("duration"), int):
        end = start + data["duration"] * 1000
    return Span(
        trace=_id(get_first(ids, *_TRACE_KEYS), 32),
        id=_id(get_first(ids, *_SPAN_KEYS), 16),
        parent=_id(get_first(data, *_PARENT_KEYS) or get_first(parents[0], *_SPAN_KEYS), 16),
        name=name,
        start=start,
        end=end,
        ok=_ok(data, attributes),
        attributes=vercel.gen_ai_attributes(name, attributes) | attributes,
        events=[
            (read_name(get_first(event, "name", "event_name")), _attributes(event.get("attributes")))
            for event in read_objects(get_first(data, "events", "span_events"))
        ],
    )


def _id(value: Any, digits: int) -> str:
    if isinstance(value, int):
        return f"{value:0{digits}x}"
    return read_name(value).removeprefix("0x")


def _time(value: Any) -> int:
    # JavaScript writes [seconds, nanoseconds].
    if isinstance(value, list) and len(value) == 2 and all(isinstance(part, int) for part in value):
        value = value[0] * 10**9 + value[1]
    return nanoseconds(value) or 0


def _ok(data: dict[str, Any], attributes: dict[str, Any]) -> bool | None:
    status = read_object(data.get("status")) | {"tag": attributes.get("otel.status_code")}
    code = read_name(get_first(status, "code", "status_code", "tag") or data.get("status_code")).upper()
    has_error = attributes.get("error.type") or attributes.get("error") is True
    if code == "2" or code.endswith("ERROR") or has_error:
        return False
    if code == "1" or code.endswith("OK"):
        return True
    return None


def _attributes(attributes: Any) -> dict[str, Any]:
    if isinstance(attributes, list):
        return {read_name(pair.get("key")): _plain(pair.get("value")) for pair in read_objects(attributes)}
    return read_object(attributes)


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_plain(item) for item in read_objects(read_object(inner).get("values"))]
    if kind.startswith("kvlist"):
        return _attributes(read_object(inner).get("values", []))
    return inner
