"""The tokens and cost that a reply states, and what a request is likely to cost."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_jev.base.json_values import Json, amount, dig, json_object, total
from pytest_jev.providers.transport.chat_body import ChatBody
from pytest_jev.providers.transport.messages import (
    Endpoint,
    Reply,
    Request,
    estimated_tokens,
    find_price_context,
    unwrapped,
)


class Tokens(NamedTuple):
    """`input` is the whole prompt, so it includes the tokens read from the cache and written to it."""

    input: int
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


def tokens_of(reply: Reply) -> Tokens | None:
    """None if the reply does not count its input."""
    usage = _usage_of(reply)
    stated = amount(usage.get("prompt_tokens", usage.get("input_tokens")))
    if stated is None:
        return None
    output = _count(usage.get("completion_tokens", usage.get("output_tokens")))
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    read = _count(dig(details, "cached_tokens") or usage.get("cache_read_input_tokens"))
    written = _count(dig(details, "cache_write_tokens") or usage.get("cache_creation_input_tokens"))
    whole = int(stated)
    if not details and "prompt_tokens" not in usage:
        # Anthropic's input_tokens leaves both out.
        whole += read + written
    read = min(read, whole)
    # Gemini's thinking shows only in the total.
    output = max(output, _count(usage.get("total_tokens")) - whole)
    return Tokens(whole, output, read, min(written, whole - read))


def billed_usd(reply: Reply) -> float | None:
    """What the service says that it charged."""
    return amount(_usage_of(reply).get("cost"))


def upstream_usd(reply: Reply) -> float:
    """With the user's own provider key, OpenRouter charges only a fee, and the provider charges this."""
    usage = _usage_of(reply)
    if not usage.get("is_byok"):
        return 0.0
    return amount(dig(usage, "cost_details", "upstream_inference_cost")) or 0.0


def _usage_of(reply: Reply) -> Json:
    if "event-stream" in reply.headers.get("content-type", ""):
        return _streamed_usage(reply.body)
    usage = unwrapped(reply.data).get("usage")
    if isinstance(usage, dict):
        return usage
    return {}


def _streamed_usage(body: str) -> Json:
    """A user's own client may stream. Anthropic counts the input in one event and the output in another."""
    merged: Json = {}
    for line in body.split("\n"):
        if line.startswith("data:") and '"usage"' in line:
            event = json_object(line.removeprefix("data:"))
            usage = dig(event, "usage") or dig(event, "message", "usage") or dig(event, "response", "usage")
            if isinstance(usage, dict):
                merged |= {name: value for name, value in usage.items() if value is not None}
    return merged


def _count(value: object) -> int:
    return int(amount(value) or 0)


# A call or a short answer, with little thinking.
CHAT_OUTPUT_TOKENS = 100


def cost_of(reply: Reply, endpoint: Endpoint) -> float | None:
    """What the service says the request cost, what it cost when recorded, or else its tokens at the prices.

    None if none of these is known.
    """
    billed = billed_usd(reply)
    if billed is not None:
        return billed + upstream_usd(reply)
    if reply.cost_usd is not None:
        return reply.cost_usd
    tokens = tokens_of(reply)
    if tokens is not None:
        return cost_of_tokens(tokens, endpoint)
    # A request that was turned down, with no word of any usage, was not billed.
    if reply.status >= 300:
        return 0.0
    return None


def priced_today(reply: Reply, endpoint: Endpoint) -> tuple[Reply, Endpoint]:
    """A new reply with the cost that is stored beside it, and the prices that held for it."""
    from pytest_jev.providers.price_list import with_list_prices

    tokens = tokens_of(reply)
    if tokens is None:
        return reply, endpoint
    usage = _usage_of(reply)
    # The service may have used another tier than was asked for.
    context = dict(endpoint.price_context) | dict(find_price_context(unwrapped(reply.data) | usage))
    for_an_hour = _count(dig(usage, "cache_creation", "ephemeral_1h_input_tokens"))
    hour_share = min(for_an_hour / max(tokens.cache_write, 1), 1)
    endpoint = replace(endpoint, price_context=tuple(context.items()))
    endpoint = with_list_prices(endpoint, tokens.input, hour_share)
    cost = cost_of_tokens(tokens, endpoint)
    if cost is None or billed_usd(reply) is not None:
        return reply, endpoint
    return replace(reply, cost_usd=round(cost, 12)), endpoint


def cost_of_tokens(tokens: Tokens, endpoint: Endpoint) -> float | None:
    input_price = endpoint.usd_per_million_input
    if input_price is None:
        return None
    cost = tokens.input * input_price + tokens.output * endpoint.usd_per_million_output
    if endpoint.usd_per_million_cached is not None:
        cost -= tokens.cache_read * (input_price - endpoint.usd_per_million_cached)
    if endpoint.usd_per_million_cache_write is not None:
        cost += tokens.cache_write * (endpoint.usd_per_million_cache_write - input_price)
    return cost / 1e6


def saved_by_the_cache(tokens: Tokens, endpoint: Endpoint) -> float | None:
    """Below zero where writing cost more than reading saved. None if the cache's prices are unknown."""
    if not tokens.cache_read and not tokens.cache_write:
        return 0.0
    plain, as_used = cost_of_tokens(Tokens(*tokens[:2]), endpoint), cost_of_tokens(tokens, endpoint)
    if plain is None or as_used is None or (plain and endpoint.usd_per_million_cached is None):
        return None
    return plain - as_used


def estimated_cost(request: Request, cache_read: int = 0, cache_write: int = 0) -> float | None:
    from pytest_jev.providers.price_list import with_list_prices

    tokens = _expected_tokens(request)._replace(cache_read=cache_read, cache_write=cache_write)
    return cost_of_tokens(tokens, with_list_prices(request.endpoint, tokens.input))


def _expected_tokens(request: Request) -> Tokens:
    is_chat = isinstance(request.content, ChatBody)
    return Tokens(estimated_tokens(request), CHAT_OUTPUT_TOKENS if is_chat else 0)


def price_in_words(costs: Sequence[float | None]) -> str:
    usd = total(costs)
    if usd is None:
        return "unknown (set usd_per_million_input for the router)"
    return usd_in_words(usd)


def usd_in_words(usd: float) -> str:
    if usd < 0.0001:
        if usd > 0:
            return "under $0.0001"
        return "$0"
    return f"${usd:,.4f}".removesuffix("0").removesuffix("0")
