"""The prices that the settings leave out: list prices from genai-prices, or else dear ones that we assume."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pytest_jev.base.forking import delaying_forks
from pytest_jev.base.json_values import dig
from pytest_jev.providers.prices import billed_usd, price_tokens, read_count, read_tokens, read_usage
from pytest_jev.providers.transport.messages import (
    Endpoint,
    PriceContext,
    Reply,
    find_price_context,
    unwrapped,
)

# No one runs these on a machine of their own, so the maker's price is the best guess at any address.
# A gateway puts the maker before a slash, and Bedrock before a dot.
_CLOSED_MODEL = re.compile(r"(~?[\w-]+/|([a-z]+\.){1,2})?(?P<name>(claude-|gpt-\d|gemini-|jev-).*)")

# Above every current general model of Anthropic, Google and OpenAI, though not their "pro" models.
ASSUMED_INPUT_USD, ASSUMED_OUTPUT_USD = 15.0, 75.0
_ASSUMED_CACHED_USD = 1.5
# Where only the input has a price, these are the steepest multiples of it that providers charge.
_OUTPUT_MULTIPLE, _CACHE_WRITE_MULTIPLE = 10, 2


def with_list_prices(endpoint: Endpoint, input_tokens: int = 0, hour_share: float = 0.0) -> Endpoint:
    """Fill in today's list prices for a prompt of this size. A price that is set stays.

    `hour_share` is the share of cache writes that are kept for an hour, which costs more.
    """
    input_price = None if endpoint.is_price_assumed else endpoint.usd_per_million_input
    read, written = endpoint.usd_per_million_cached, endpoint.usd_per_million_cache_write
    is_whole = endpoint.has_output_price and None not in (input_price, read, written)
    if is_whole or input_price == 0 or not endpoint.model:
        return endpoint
    listed = _look_up(endpoint.url, endpoint.model, endpoint.price_context)
    listed_input = _tier_price(listed, "input_mtok", input_tokens)
    if listed_input is None:
        return endpoint
    if input_price is None:
        input_price = listed_input

    def scale_to_input(name: str) -> float:
        """Providers price the cache as a multiple of input."""
        price = _tier_price(listed, name, input_tokens)
        if price is None or not listed_input:
            return input_price
        return price * (input_price / listed_input)

    if written is None:
        written = scale_to_input("cache_write_mtok")
        written += hour_share * max(scale_to_input("cache_write_1h_mtok") - written, 0)
    output = endpoint.usd_per_million_output
    if not endpoint.has_output_price:
        output = _tier_price(listed, "output_mtok", input_tokens) or 0.0
    return replace(
        endpoint,
        usd_per_million_input=input_price,
        usd_per_million_output=output,
        usd_per_million_cached=scale_to_input("cache_read_mtok") if read is None else read,
        usd_per_million_cache_write=written,
        has_output_price=True,
        is_price_assumed=False,
    )


def with_assumed_prices(endpoint: Endpoint, *, writes_cache: bool = False) -> Endpoint:
    """Fill in a dear price for each one that is still unknown, so that a cap holds for any model."""
    input_price, output = endpoint.usd_per_million_input, ASSUMED_OUTPUT_USD
    read, written = endpoint.usd_per_million_cached, endpoint.usd_per_million_cache_write
    if input_price is None:
        input_price, read = ASSUMED_INPUT_USD, _ASSUMED_CACHED_USD if read is None else read
    else:
        output = _OUTPUT_MULTIPLE * input_price
    if written is None and writes_cache:
        written = _CACHE_WRITE_MULTIPLE * input_price
    return replace(
        endpoint,
        usd_per_million_input=input_price,
        usd_per_million_output=endpoint.usd_per_million_output if endpoint.has_output_price else output,
        usd_per_million_cached=read,
        usd_per_million_cache_write=written,
        has_output_price=True,
    )


def priced_today(reply: Reply, endpoint: Endpoint) -> tuple[Reply, Endpoint]:
    """Return the reply with the cost to store beside it, and the prices that held for it."""
    tokens = read_tokens(reply)
    if tokens is None:
        return reply, endpoint
    usage = read_usage(reply)
    # The service may have used another tier than was asked for.
    context = dict(endpoint.price_context) | dict(find_price_context(unwrapped(reply.data) | usage))
    for_an_hour = read_count(dig(usage, "cache_creation", "ephemeral_1h_input_tokens"))
    hour_share = min(for_an_hour / max(tokens.cache_write, 1), 1)
    endpoint = replace(endpoint, price_context=tuple(context.items()))
    endpoint = with_list_prices(endpoint, tokens.input, hour_share)
    cost = price_tokens(tokens, endpoint)
    if cost is None or billed_usd(reply) is not None:
        return reply, endpoint
    return replace(reply, cost_usd=round(cost, 12)), endpoint


@lru_cache(maxsize=64)
def _look_up(url: str, model: str, context: PriceContext) -> Any:
    """Return genai-prices' `ModelPrice`, or None for a model that it lacks."""
    with delaying_forks():
        from genai_prices import Usage, calc_price

    lookups: list[tuple[str, str | None]] = [(model, url)]
    closed = _CLOSED_MODEL.fullmatch(model)
    if closed:
        lookups.append((closed["name"], None))
    if url == "host://claude-code":
        # Of the listed services, only OpenRouter has aliases like Claude Code's "sonnet".
        lookups.append((f"~anthropic/claude-{model}-latest", "https://openrouter.ai/api/v1"))
    for name, address in lookups:
        try:
            return calc_price(
                Usage(input_tokens=0), name, provider_api_url=address, price_context=dict(context)
            ).model_price
        except LookupError:
            continue
    return None


def _tier_price(listed: Any, name: str, input_tokens: int) -> float | None:
    """Past a tier's start, all of a request's tokens have the tier's price."""
    price = getattr(listed, name, None)
    if price is None:
        return None
    if not hasattr(price, "tiers"):
        return float(price)
    passed = [tier.price for tier in price.tiers if input_tokens > tier.start]
    return float(passed[-1] if passed else price.base)
