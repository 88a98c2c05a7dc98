"""Each API's account of its tokens, and what they cost."""

import json

import pytest

from pytest_jev.providers.prices import Tokens, price_reply, read_tokens
from pytest_jev.providers.transport.messages import Endpoint, Reply

PRICED = Endpoint(
    "http://127.0.0.1/",
    usd_per_million_input=3,
    usd_per_million_output=15,
    usd_per_million_cached=0.3,
    usd_per_million_cache_write=3.75,
)
DETAILS = {"cached_tokens": 600, "cache_write_tokens": 300}
ANTHROPIC_CACHE = {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}
OPENAI = {"input_tokens": 1000, "output_tokens": 20, "input_tokens_details": DETAILS}
# One request, as each service counts it.
BODIES = {
    "chat": {"usage": {"prompt_tokens": 1000, "completion_tokens": 20, "prompt_tokens_details": DETAILS}},
    "responses and decisions": {"usage": OPENAI},
    "anthropic": {"usage": {"input_tokens": 100, "output_tokens": 20, **ANTHROPIC_CACHE}},
    "anthropic through a chat gateway": {
        "usage": {"prompt_tokens": 1000, "completion_tokens": 20, **ANTHROPIC_CACHE}
    },
    "cloudflare": {"result": {"usage": OPENAI}, "success": True},
}


def reply(body, status=200):
    return Reply(status, json.dumps(body))


@pytest.mark.parametrize("api", BODIES)
def test_every_kind_of_token_has_its_own_price(api):
    assert read_tokens(reply(BODIES[api])) == Tokens(input=1000, output=20, cache_read=600, cache_write=300)
    by_hand = 100 * 3 + 20 * 15 + 600 * 0.3 + 300 * 3.75
    assert price_reply(reply(BODIES[api]), PRICED) == pytest.approx(by_hand / 1e6)


@pytest.mark.parametrize("api", BODIES)
def test_cached_tokens_without_a_price_cost_what_input_does(api):
    endpoint = Endpoint("http://127.0.0.1/", usd_per_million_input=3)
    assert price_reply(reply(BODIES[api]), endpoint) == pytest.approx(0.003)


@pytest.mark.parametrize(
    ("usage", "status", "cost"),
    [
        ({"cost": 0.5, "input_tokens": 10}, 200, 0.5),
        ({"cost": 0, "input_tokens": 10}, 200, 0),
        ({"cost": 0.5}, 500, 0.5),
        ({"input_tokens": 1e6}, 400, 3),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 200, 2.1),
        ({"cost": 0.1, "cost_details": {"upstream_inference_cost": 2}}, 200, 0.1),
        ({"input_tokens": 1e6, "cache_read_input_tokens": None, "output_tokens": "many"}, 200, 3),
        ({"prompt_tokens": 1e6, "prompt_tokens_details": dict.fromkeys(DETAILS, 5e6)}, 200, 0.3),
        ({"cost": -1, "input_tokens": float("nan")}, 200, None),
        ("lots", 200, None),
        (None, 201, None),
        (None, 300, 0),
        (None, 429, 0),
    ],
)
def test_what_a_reply_costs(usage, status, cost):
    assert price_reply(reply({"usage": usage}, status), PRICED) == pytest.approx(cost)


def test_tokens_without_a_price_have_an_unknown_cost():
    assert price_reply(reply(BODIES["chat"]), Endpoint("http://127.0.0.1/")) is None
