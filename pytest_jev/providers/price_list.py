"""List prices from genai-prices, for what the settings leave out. It is imported only when needed."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pytest_jev.base.forking import delaying_forks
from pytest_jev.providers.transport.messages import Endpoint

# No one runs these on a machine of their own, so the maker's price is the best guess at any address.
_CLOSED_MODEL = re.compile(r"(~?[\w-]+/)?(?P<name>(claude-|gpt-\d|gemini-|jev-).*)")


def with_list_prices(endpoint: Endpoint, input_tokens: int = 0) -> Endpoint:
    """The endpoint with today's prices for a prompt of this size. A price that is set stays."""
    input_price = None if endpoint.is_price_assumed else endpoint.usd_per_million_input
    read, written = endpoint.usd_per_million_cached, endpoint.usd_per_million_cache_write
    is_whole = endpoint.has_output_price and None not in (input_price, read, written)
    if is_whole or input_price == 0 or not endpoint.model:
        return endpoint
    listed = _listed(endpoint.url, endpoint.model)
    listed_input = _price(listed, "input_mtok", input_tokens)
    if listed_input is None:
        return endpoint
    if input_price is None:
        input_price = listed_input

    def for_the_cache(name: str) -> float:
        """Providers price the cache as a multiple of input."""
        price = _price(listed, name, input_tokens)
        if price is None or not listed_input:
            return input_price
        return price * (input_price / listed_input)

    output = endpoint.usd_per_million_output
    if not endpoint.has_output_price:
        output = _price(listed, "output_mtok", input_tokens) or 0.0
    return replace(
        endpoint,
        usd_per_million_input=input_price,
        usd_per_million_output=output,
        usd_per_million_cached=for_the_cache("cache_read_mtok") if read is None else read,
        usd_per_million_cache_write=for_the_cache("cache_write_mtok") if written is None else written,
        has_output_price=True,
        is_price_assumed=False,
    )


@lru_cache(maxsize=64)
def _listed(url: str, model: str) -> Any:
    """genai-prices' `ModelPrice`, or None."""
    with delaying_forks():
        from genai_prices import Usage, calc_price

    lookups: list[tuple[str, str | None]] = [(model, url)]
    closed = _CLOSED_MODEL.fullmatch(model)
    if closed:
        lookups.append((closed["name"], None))
    for name, address in lookups:
        try:
            return calc_price(Usage(input_tokens=0), name, provider_api_url=address).model_price
        except LookupError:
            continue
    return None


def _price(listed: Any, name: str, input_tokens: int) -> float | None:
    """Past a tier's start, all of a request's tokens have the tier's price."""
    price = getattr(listed, name, None)
    if price is None:
        return None
    if not hasattr(price, "tiers"):
        return float(price)
    passed = [tier.price for tier in price.tiers if input_tokens > tier.start]
    return float(passed[-1] if passed else price.base)
