"""Where prices come from when the settings give none, and the first request that proves them."""

import json
import sys

import pytest
from scripted_apis import responses_usage
from support import choice_answer

from pytest_jev import evaluate
from pytest_jev.cassettes.spending.budget import budgeted_transport
from pytest_jev.providers import price_list
from pytest_jev.providers.price_list import with_list_prices
from pytest_jev.providers.transport.http import Attempt
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request

ANTHROPIC, LOOPBACK = "https://api.anthropic.com/v1/messages", "http://127.0.0.1/v1"
UNKNOWN = (None, 0, None, None)


def prices(url, model, tokens=0, **keys):
    endpoint = with_list_prices(Endpoint(url, model=model, **{"has_output_price": False} | keys), tokens)
    names = ("input", "output", "cached", "cache_write")
    return tuple(getattr(endpoint, f"usd_per_million_{name}") for name in names)


def test_the_list_fills_in_what_the_settings_leave_out():
    assert prices(ANTHROPIC, "claude-sonnet-5-6") == (2, 10, 0.1, 2.5)
    assert prices(ANTHROPIC, "claude-sonnet-5-6", usd_per_million_input=1) == (1, 10, 0.05, 1.25)
    assert prices(ANTHROPIC, "claude-sonnet-5-6", usd_per_million_cached=0) == (2, 10, 0, 2.5)
    assert prices(ANTHROPIC, "claude-sonnet-5-6", usd_per_million_input=0) == (0, 0, None, None)
    assert prices(ANTHROPIC, "claude-haiku-5-5", 150_000)[0] == 5 * prices(ANTHROPIC, "claude-haiku-5-5")[0]


def test_at_an_unknown_address_only_a_closed_model_has_its_makers_price():
    assert prices(LOOPBACK, "anthropic/claude-sonnet-5-6") == (2, 10, 0.1, 2.5)
    for model in ("mistral-small", "gpt-oss-20b", "deepseek-chat", "claude-of-our-own"):
        assert prices(LOOPBACK, model) == UNKNOWN


def test_cache_writes_of_the_built_in_openai_router_have_a_price(project, service, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key-0123456789")
    answer = {"type": "choice", "name": "route", "choice": "read"}
    service.answer = lambda body: {"answers": [answer], "usage": responses_usage(3000, 1000, 2000)}
    project.write(
        "pyproject.toml", f'[tool.jev-routing]\nrouter = "openai"\nrouters.openai.url = "{service.url}"'
    )
    assert "routing: warning" not in project.record().text
    assert [entry["cost_usd"] for entry in project.ledger()] == [(1000 * 0.01 + 2000 * 0.125) / 1e6] * 4


def test_a_replay_needs_no_price_list_and_an_older_cassette_keeps_the_settings_price(
    project, service, monkeypatch
):
    service.answer = lambda body: choice_answer("read", cost=None)
    project.configure(usd_per_million_input=50)
    project.record()
    cassette = json.loads(project.cassette.read_text())
    del cassette["interactions"][0]["cost_usd"]
    project.cassette.write_text(json.dumps(cassette))
    project.configure(usd_per_million_input=100)
    price_list._look_up.cache_clear()
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    assert [step.cost_usd for step in evaluate(project.root).steps] == [0.024, 0.012, 0.012, 0.012]


def test_many_at_once_wait_for_the_first_bill_even_where_a_price_is_set(project, service):
    project.cases(64)
    service.answer = lambda body: choice_answer("read", cost=0.01)
    assert project.record("--routing-budget=0.05", concurrency=64).ret == 2
    assert len(service.requests) == 5


def test_one_models_bill_says_nothing_of_another_at_the_same_address(tmp_path):
    cheap, dear = (Request(Endpoint(LOOPBACK, model=model), "{}") for model in ("cheap", "dear"))
    with budgeted_transport(tmp_path, "record", 1.0, None) as paid:
        for request, usd in ((dear, 0.3), (cheap, 0.001)):
            paid.settle(
                paid.reserve(request), request, Attempt(Reply(200, f'{{"usage": {{"cost": {usd}}}}}'))
            )
        assert [paid.reserve(cheap), paid.reserve(dear)] == pytest.approx([0.001, 0.3])


def test_a_stated_cost_of_a_cached_prompt_is_not_taken_for_the_price_of_the_next(tmp_path):
    request = Request(Endpoint(LOOPBACK, model="unlisted", cache=True), "{}")
    usage = {"cost": 0.01, "prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 1000}}
    with budgeted_transport(tmp_path, "record", 1.0, None) as paid:
        paid.settle(paid.reserve(request), request, Attempt(Reply(200, json.dumps({"usage": usage}))))
        assert paid.reserve(request) == pytest.approx(0.25)


def test_a_free_router_has_nothing_to_forecast(project):
    project.write("pyproject.toml", '[tool.jev-routing]\nrouter = "local"')
    assert project.cli("costs", "--forecast") == (
        0,
        "no step is sent to a service, so an edit costs nothing to record\n",
    )
