"""The tokens and cost that a reply states."""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_jev.base.json_values import Json, amount, dig, json_object, total
from pytest_jev.providers.transport.messages import (
    Endpoint,
    Reply,
    unwrapped,
)


class Tokens(NamedTuple):
    """`input` is the whole prompt, so it includes the tokens read from the cache and written to it."""

    input: int
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


def read_tokens(reply: Reply) -> Tokens | None:
    """Read the reply's counts of tokens. Return None if it does not count its input."""
    usage = read_usage(reply)
    stated = amount(usage.get("prompt_tokens", usage.get("input_tokens")))
    if stated is None:
        return None
    output = read_count(usage.get("completion_tokens", usage.get("output_tokens")))
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    read = read_count(dig(details, "cached_tokens") or usage.get("cache_read_input_tokens"))
    written = read_count(dig(details, "cache_write_tokens") or usage.get("cache_creation_input_tokens"))
    whole = int(stated)
    if not details and "prompt_tokens" not in usage:
        # Anthropic's input_tokens leaves both out.
        whole += read + written
    read = min(read, whole)
    # Gemini's thinking shows only in the total.
    output = max(output, read_count(usage.get("total_tokens")) - whole)
    return Tokens(whole, output, read, min(written, whole - read))


def billed_usd(reply: Reply) -> float | None:
    """What the service says that it charged."""
    return amount(read_usage(reply).get("cost"))


def upstream_usd(reply: Reply) -> float:
    """What the provider charged beside OpenRouter's fee, where the user brought their own provider key."""
    usage = read_usage(reply)
    if not usage.get("is_byok"):
        return 0.0
    return amount(dig(usage, "cost_details", "upstream_inference_cost")) or 0.0


def read_usage(reply: Reply) -> Json:
    if "event-stream" in reply.headers.get("content-type", ""):
        return _read_streamed_usage(reply.body)
    usage = unwrapped(reply.data).get("usage")
    if isinstance(usage, dict):
        return usage
    return {}


def _read_streamed_usage(body: str) -> Json:
    """A user's own client may stream. Anthropic counts the input in one event and the output in another."""
    merged: Json = {}
    for line in body.split("\n"):
        if line.startswith("data:") and '"usage"' in line:
            event = json_object(line.removeprefix("data:"))
            usage = dig(event, "usage") or dig(event, "message", "usage") or dig(event, "response", "usage")
            if isinstance(usage, dict):
                merged |= {name: value for name, value in usage.items() if value is not None}
    return merged


def read_count(value: object) -> int:
    return int(amount(value) or 0)


def price_reply(reply: Reply, endpoint: Endpoint) -> float | None:
    """What the service says the request cost, what it cost when recorded, or else its tokens at the prices.

    None if none of these is known.
    """
    billed = billed_usd(reply)
    if billed is not None:
        return billed + upstream_usd(reply)
    if reply.cost_usd is not None:
        return reply.cost_usd
    tokens = read_tokens(reply)
    if tokens is not None:
        return price_tokens(tokens, endpoint)
    # A request that was turned down, with no word of any usage, was not billed.
    if reply.status >= 300:
        return 0.0
    return None


def price_tokens(tokens: Tokens, endpoint: Endpoint) -> float | None:
    input_price = endpoint.usd_per_million_input
    if input_price is None:
        return None
    cost = tokens.input * input_price + tokens.output * endpoint.usd_per_million_output
    if endpoint.usd_per_million_cached is not None:
        cost -= tokens.cache_read * (input_price - endpoint.usd_per_million_cached)
    if endpoint.usd_per_million_cache_write is not None:
        cost += tokens.cache_write * (endpoint.usd_per_million_cache_write - input_price)
    return cost / 1e6


def price_in_words(costs: Sequence[float | None]) -> str:
    usd = total(costs)
    if usd is None:
        return "unknown"
    return usd_in_words(usd)


def usd_in_words(usd: float) -> str:
    if usd < 0.0001:
        if usd > 0:
            return "under $0.0001"
        return "$0"
    return f"${usd:,.4f}".removesuffix("0").removesuffix("0")
