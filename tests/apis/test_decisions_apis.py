"""A `decisions` router at other services than TypeSafe's, against loopback servers."""

import pytest
from findings import found
from recording_project import in_turn
from scripted_apis import check_against_sdk, responses_usage
from support import choice_answer

SHARES = [{"value": "read", "probability": 0.9}, {"value": "write", "probability": 0.0}]
ANSWER = {"type": "choice", "name": "route", "choice": "read", "confidence": 0.8, "probabilities": SHARES}
REPLY = {"model": "gpt-6-luna", "answers": [ANSWER], "usage": responses_usage(500, 300, 100, output=0)}


@pytest.mark.parametrize("form", ["full", "digest"])
def test_openais_api_is_the_sdks_at_its_own_price(project, service, form):
    tools = [{"name": "read", "description": "Reads.", "examples": ["open it"]}, {"name": "write"}]
    project.write("cases/catalogs/tools.json", {"tools": tools})
    refusal = REPLY | {"answers": [{"type": "refusal", "name": "route"}]}
    service.answer = in_turn(refusal, then=lambda body: REPLY)
    prices = {
        "usd_per_million_input": None,
        "usd_per_million_cached": 0.01,
        "usd_per_million_cache_write": 0.125,
    }
    project.configure(f'cassette_requests = "{form}"', api="openai", model="gpt-6-luna", **prices)
    assert project.record().ret == 0
    check_against_sdk("openai", service.requests, [REPLY, refusal])
    assert project.steps("fallback") == ["refusal", None, None, None]
    assert project.steps("probabilities")[1:] == [{"read": 0.9}] * 3
    assert project.steps("cost_usd") == pytest.approx([(100 * 0.1 + 300 * 0.01 + 100 * 0.125) / 1e6] * 4)


def test_cloudflares_wrapped_reply_is_read_at_its_own_price(project, service):
    service.answer = lambda body: {"result": choice_answer("read", cost=None), "success": True, "errors": []}
    project.configure(url=f"{service.url}/ai/run/@cf/cloudflare/clef", usd_per_million_input=None)
    project.record().assert_outcomes(passed=4)
    assert project.steps("cost_usd") == pytest.approx([240 * 0.24 / 1e6] * 4)


def test_another_model_has_neither_jevs_price_nor_its_limit(project, service):
    service.answer = lambda body: choice_answer("read", cost=None)
    project.cases([{"user": "request 0 " + "word " * 60_000, "expect": ["read"]}])
    project.configure(usd_per_million_input=None)
    result = project.record("--routing-budget=2")
    assert found(result.text, "price-assumed") and found(result.text, "cost-assumed")
    assert (project.steps("choice"), project.steps("cost_usd")) == (["read"], [None])


def test_a_proxy_that_says_ok_to_everything_leaves_no_recording(project, service):
    service.answer = lambda body: {"status": "ok"}
    result = project.record("--routing-accept")
    assert result.ret == 2 and "Check the router's url and api, and any proxy" in result.text
    assert not (project.root / "cassettes").exists()


def test_stored_fallbacks_are_counted_refused_as_a_baseline_and_asked_for_again(project, service):
    service.answer = in_turn(*[{"answers": {}}] * 3)
    result = project.record("--routing-accept")
    assert result.ret == 1 and "not accepted: 3 of 4 steps fell back (invalid_answer)" in result.text
    assert "3 stored fallbacks among the fresh answers: 3 invalid_answer" in project.cli("status")[1]
    project.asked()
    assert project.record("--routing-accept", mode="fallbacks").ret == 0
    assert project.asked() == [0, 1, 2]
    assert "fallback" not in project.cli("status")[1]
