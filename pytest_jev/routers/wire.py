"""The one seam that every request to a service passes, so that it can be replayed or recorded."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pytest_jev.model.numbers import amount

# Measured for Jev: a fixed overhead, then about a token for every four bytes of English and JSON.
_OVERHEAD_TOKENS = 270
_BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_env: str | None = None
    usd_per_million_input: float | None = None
    usd_per_million_output: float = 0.0
    timeout_s: float = 30.0
    # For prompt tokens served from cache. None means the input price.
    usd_per_million_cached: float | None = None
    # Answers a request's body in process, in place of the network.
    embedded: Callable[[str], str] | None = None


@dataclass(frozen=True, slots=True)
class Request:
    endpoint: Endpoint
    body: str
    method: str = "POST"


@dataclass(frozen=True)
class Reply:
    status: int
    body: str
    latency_ms: float | None = None
    headers: dict[str, str] = field(default_factory=dict)

    @cached_property
    def data(self) -> dict[str, Any] | None:
        """The body, if it is a JSON object."""
        try:
            data = json.loads(self.body)
        except (ValueError, RecursionError):
            return None
        return data if isinstance(data, dict) else None


Line = Callable[[Request], Reply]

_line: ContextVar[Line | None] = ContextVar("line", default=None)


@contextmanager
def using(line: Line) -> Iterator[None]:
    """Send this context's requests down the line. A new thread needs `contextvars.copy_context`."""
    token = _line.set(line)
    try:
        yield
    finally:
        _line.reset(token)


def current_line() -> Line | None:
    return _line.get()


def send(request: Request) -> Reply:
    """An answer, or a reply that is this request's own failure. Raises NotMeasured for anything else."""
    if line := _line.get():
        return line(request)
    from pytest_jev.routers.network import direct_line

    return direct_line()(request)


def dig(data: Any, *keys: str | int) -> Any:
    """The value at a path through untrusted JSON, or None."""
    for key in keys:
        try:
            data = data[key] if isinstance(data, dict | list) else None  # type: ignore[index]
        except (LookupError, TypeError):
            return None
    return data


def cost_of(reply: Reply, endpoint: Endpoint) -> float | None:
    """What the service says the request cost or, where it says nothing, its tokens at the price."""
    if reply.status != 200:
        return 0.0
    usage = dig(reply.data, "usage")
    if not isinstance(usage, dict):
        return None
    if (billed := amount(usage.get("cost"))) is not None:
        # With the user's own provider key, `cost` is only OpenRouter's fee.
        upstream = (
            amount(dig(usage, "cost_details", "upstream_inference_cost")) if usage.get("is_byok") else 0
        )
        return billed + (upstream or 0)
    read = amount(usage.get("input_tokens", usage.get("prompt_tokens")))
    written = amount(usage.get("output_tokens", usage.get("completion_tokens"))) or 0
    if read is None or endpoint.usd_per_million_input is None:
        return None
    cost = read * endpoint.usd_per_million_input + written * endpoint.usd_per_million_output
    if endpoint.usd_per_million_cached is not None:
        cached = min(amount(dig(usage, "prompt_tokens_details", "cached_tokens")) or 0, read)
        cost -= cached * (endpoint.usd_per_million_input - endpoint.usd_per_million_cached)
    return cost / 1e6


def estimated_tokens(request: Request) -> int:
    return _OVERHEAD_TOKENS + len(request.body.encode("utf-8", "replace")) // _BYTES_PER_TOKEN


def estimated_cost(request: Request) -> float | None:
    price = request.endpoint.usd_per_million_input
    return None if price is None else estimated_tokens(request) * price / 1e6


def price_in_words(costs: Sequence[float | None]) -> str:
    known = [cost for cost in costs if cost is not None]
    if len(known) < len(costs):
        return "unknown (set usd_per_million_input for the router)"
    return usd_in_words(sum(known))


def usd_in_words(usd: float) -> str:
    if usd < 0.0001:
        return "under $0.0001" if usd > 0 else "$0"
    return f"${usd:,.4f}".removesuffix("0").removesuffix("0")
