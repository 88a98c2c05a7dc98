"""What a router is given, and what it answers."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from pytest_jev.model.catalog import Catalog
from pytest_jev.model.run import Health

Fallback = Literal["deadline", "invalid_answer", "unknown_choice", "refusal", "too_long", "blocked"]


@dataclass(frozen=True, slots=True)
class State:
    """What existed before a step. Only `content` is sent to a service."""

    content: Any
    _: KW_ONLY
    previous_tool: str | None = None
    health: Mapping[str, Health] | None = None
    max_latency_ms: float | None = None

    @property
    def request(self) -> str:
        """The latest user message or, in content of another shape, all of its text."""
        if isinstance(self.content, dict) and isinstance(self.content.get("latest_message"), str):
            return str(self.content["latest_message"])
        return text_in(self.content)


@dataclass(frozen=True, slots=True)
class Decision:
    """A router's answer. `choice` is None for "no tool", whose key in `probabilities` is "no_tool"."""

    choice: str | None
    probabilities: Mapping[str, float] | None = None
    _: KW_ONLY
    confidence: float | None = None
    chain: tuple[str, ...] = ()
    fallback: Fallback | None = None
    model: str | None = None
    latency_ms: float | None = None
    cost_usd: float | None = None
    shortlist: tuple[str, ...] | None = None
    unavailable: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


Router = Callable[[State, Catalog], Decision]


def text_in(value: Any) -> str:
    """Every string in a JSON value, one a line, without the keys."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return "\n".join(filter(None, map(text_in, value)))
    return ""
