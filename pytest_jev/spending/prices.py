"""What a request cost, or is likely to."""

from collections.abc import Sequence

from pytest_jev.model.json_values import dig
from pytest_jev.model.numbers import amount
from pytest_jev.transport.messages import Endpoint, Reply, Request, estimated_tokens

JEV_USD_PER_MILLION = 0.042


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
