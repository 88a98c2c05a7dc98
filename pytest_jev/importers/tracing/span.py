"""A span, whatever tracer wrote it."""

from dataclasses import dataclass, field
from typing import Any

# Tracers without a vocabulary for messages keep a call's arguments and return value as they were.
RAW_INPUT, RAW_OUTPUT = "langfuse.observation.input", "langfuse.observation.output"


@dataclass(frozen=True, slots=True)
class Span:
    trace: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    ok: bool | None
    attributes: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
