"""What a request cost, or is likely to."""

from collections.abc import Sequence

from pytest_jev.spending.usage import Tokens, billed_usd, tokens_of, upstream_usd
from pytest_jev.transport.messages import Endpoint, Reply, Request, estimated_tokens


def cost_of(reply: Reply, endpoint: Endpoint) -> float | None:
    """What the service says the request cost, or else its tokens at the prices. None if neither is known."""
    billed = billed_usd(reply)
    if billed is not None:
        return billed + upstream_usd(reply)
    tokens = tokens_of(reply)
    if tokens is not None:
        return cost_of_tokens(tokens, endpoint)
    # A request that was turned down, with no word of any usage, was not billed.
    if reply.status >= 300:
        return 0.0
    return None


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


def missing_prices(reply: Reply, endpoint: Endpoint) -> list[str]:
    """The settings without which this reply's tokens may be priced too low."""
    tokens = tokens_of(reply)
    if tokens is None or billed_usd(reply) is not None or not endpoint.usd_per_million_input:
        return []
    keys = []
    if tokens.output and not endpoint.has_output_price:
        keys.append("usd_per_million_output")
    if tokens.cache_write and endpoint.usd_per_million_cache_write is None:
        keys.append("usd_per_million_cache_write")
    return keys


def estimated_cost(request: Request) -> float | None:
    price = request.endpoint.usd_per_million_input
    if price is None:
        return None
    return estimated_tokens(request) * price / 1e6


def price_in_words(costs: Sequence[float | None]) -> str:
    known = [cost for cost in costs if cost is not None]
    if len(known) < len(costs):
        return "unknown (set usd_per_million_input for the router)"
    return usd_in_words(sum(known))


def usd_in_words(usd: float) -> str:
    if usd < 0.0001:
        if usd > 0:
            return "under $0.0001"
        return "$0"
    return f"${usd:,.4f}".removesuffix("0").removesuffix("0")
