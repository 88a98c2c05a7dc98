"""What a request is likely to cost, the most that it can cost, and what its answer counts as."""

from typing import NamedTuple

from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.json_values import BYTES_A_TOKEN, amount, json_object, total
from pytest_jev.providers.apis.quirks import find_output_limit
from pytest_jev.providers.price_list import with_assumed_prices, with_list_prices
from pytest_jev.providers.prices import (
    Tokens,
    billed_usd,
    price_reply,
    price_tokens,
    read_tokens,
    usd_in_words,
)
from pytest_jev.providers.transport.chat_body import ChatBody
from pytest_jev.providers.transport.messages import (
    Endpoint,
    Reply,
    Request,
    estimated_tokens,
)

# A call or a short answer, with little thinking.
CHAT_OUTPUT_TOKENS = 100
# What a turn adds to the conversation: a call and its result.
_TURN_TOKENS = 150
# The most that a current model writes for a request that sets no limit.
_MOST_OUTPUT_TOKENS = 128_000
# What a chat model is taken to have thought, where its answer does not count its tokens.
_UNCOUNTED_THINKING_TOKENS = 1000
# For a stated cost whose parts are unknown: the steepest cache prices that we know, with input at 1.
_STEEPEST = Endpoint(
    "",
    usd_per_million_input=1,
    usd_per_million_output=5,
    usd_per_million_cached=0.05,
    usd_per_million_cache_write=1.25,
)


class Estimate(NamedTuple):
    """A request's cost at the prices that are set, listed or assumed, with nothing read from the cache."""

    likely_usd: float
    most_usd: float


class CostModel:
    """Corrects the estimates for one model by what its answers have cost so far."""

    def __init__(self) -> None:
        self.has_bill = False
        # The largest ratio of a bill to its estimate. Long answers raise it, and so do wrong prices.
        self._bill_ratio = 1.0
        # The largest ratio of a bill to the price of its tokens. Only wrong prices raise it.
        self._price_ratio = 1.0
        # The dearest bill of a model whose price was set to nothing.
        self._least_usd = 0.0
        self._is_declared = False

    def likely_usd(self, estimate: Estimate) -> float:
        return max(estimate.likely_usd * self._bill_ratio, self._least_usd)

    def most_usd(self, estimate: Estimate) -> float:
        return max(estimate.most_usd * self._price_ratio, self.likely_usd(estimate))

    def learn(
        self, request: Request, reply: Reply, priced: Endpoint, usd: float, *, is_declared: bool = False
    ) -> None:
        """Take in a bill. A cost that the router declares replaces what was assumed for the same answer."""
        usd = _cost_without_cache(usd, reply, priced)
        likely_usd, tokens = _likely_usd(request), read_tokens(reply)
        token_usd = _price_uncached(tokens, priced) if tokens else likely_usd
        has_price = priced.usd_per_million_input is not None
        if not self.has_bill or (is_declared and not self._is_declared):
            self._bill_ratio, self._price_ratio = 0.0, float(has_price)
        self.has_bill = True
        self._is_declared |= is_declared
        if self._is_declared and not is_declared and not has_price:
            return
        if not likely_usd:
            self._least_usd = max(self._least_usd, usd)
            return
        self._bill_ratio = max(self._bill_ratio, usd / likely_usd)
        is_guess = tokens is None and price_reply(reply, priced) is None and not is_declared
        self._price_ratio = max(self._price_ratio, 1 if is_guess or not token_usd else usd / token_usd)


def estimate_hold(request: Request) -> Estimate:
    # No tokenizer makes more than a token of a byte.
    most = Tokens(BYTES_A_TOKEN * estimated_tokens(request), _find_output_limit(request))
    return Estimate(_likely_usd(request), _price_uncached(most, request.endpoint))


def estimated_cost(
    request: Request, cache_read: int = 0, cache_write: int = 0, *, later_turns: int = 0, later_read: int = 0
) -> float | None:
    """Estimate a request and the turns that follow it, each of which sends all of it again.

    `later_read` is how much of it those turns read from the cache. Return None where the price is unknown.
    """
    tokens = _likely_tokens(request)._replace(cache_read=cache_read, cache_write=cache_write)
    listed = with_list_prices(request.endpoint, tokens.input)
    if listed.usd_per_million_input is None:
        return None
    later = [
        Tokens(tokens.input + turn * _TURN_TOKENS, tokens.output, max(cache_read, later_read))
        for turn in range(1, later_turns + 1)
    ]
    priced = with_assumed_prices(listed)
    return total(price_tokens(each, priced) for each in [tokens, *later])


def count_cost(request: Request, reply: Reply, priced: Endpoint) -> float:
    """Return what an answer counts against the cap: its cost, with a dear guess for each unknown part."""
    tokens, known_usd = read_tokens(reply), price_reply(reply, priced)
    if known_usd is not None and (tokens is None or billed_usd(reply) is not None):
        return known_usd
    if tokens is None:
        output = len(reply.body) // BYTES_A_TOKEN + _UNCOUNTED_THINKING_TOKENS if _may_write(request) else 0
        return _price_uncached(Tokens(estimated_tokens(request), output), priced)
    assumed = with_assumed_prices(priced, writes_cache=True)
    if not _lacks_price(tokens, priced):
        return known_usd or 0.0
    return price_tokens(tokens, assumed) or 0.0


def find_assumed_prices(request: Request, model: str) -> Finding | None:
    listed = with_list_prices(request.endpoint)
    assumed = with_assumed_prices(listed)
    input_usd, output_usd = assumed.usd_per_million_input or 0, assumed.usd_per_million_output
    if listed.usd_per_million_input is None:
        return finding(
            "price-assumed", model=model, input=usd_in_words(input_usd), output=usd_in_words(output_usd)
        )
    if output_usd != listed.usd_per_million_output:
        return finding("output-price-assumed", model=model, output=usd_in_words(output_usd))
    return None


def _lacks_price(tokens: Tokens, priced: Endpoint) -> bool:
    return (
        priced.usd_per_million_input is None
        or (tokens.output > 0 and not priced.has_output_price)
        or (tokens.cache_write > 0 and priced.usd_per_million_cache_write is None)
    )


def _likely_tokens(request: Request) -> Tokens:
    return Tokens(
        estimated_tokens(request), CHAT_OUTPUT_TOKENS if isinstance(request.content, ChatBody) else 0
    )


def _likely_usd(request: Request) -> float:
    return _price_uncached(_likely_tokens(request), request.endpoint)


def _may_write(request: Request) -> bool:
    """A user's own client may be asking a chat model too."""
    api = request.endpoint.api
    return api is None or api.is_chat


def _find_output_limit(request: Request) -> int:
    if not _may_write(request):
        return 0
    body = json_object(request.delivered_body()) or {}
    limit = find_output_limit(body) or _MOST_OUTPUT_TOKENS
    return int(limit * (amount(body.get("n")) or 1))


def _price_uncached(tokens: Tokens, endpoint: Endpoint) -> float:
    """Price tokens with nothing read from the cache, and all written to it if that costs more."""
    priced = with_assumed_prices(with_list_prices(endpoint, tokens.input), writes_cache=endpoint.cache)
    plain = Tokens(tokens.input, tokens.output)
    written = plain._replace(cache_write=tokens.input)
    return max(price_tokens(each, priced) or 0.0 for each in (plain, written))


def _cost_without_cache(usd: float, reply: Reply, priced: Endpoint) -> float:
    """Return what an answer that cost `usd` would have cost, had the cache held none of its prompt."""
    tokens = read_tokens(reply)
    if tokens is None or not (tokens.cache_read or priced.cache):
        return usd
    if billed_usd(reply) is None:
        return max(usd, _price_uncached(tokens, priced))
    if not priced.usd_per_million_cached:
        priced = _STEEPEST
    used_usd = price_tokens(tokens, priced)
    if not used_usd:
        return usd
    return usd * _price_uncached(tokens, priced) / used_usd
