"""The cap holds for a model without a price, and for one that thinks at length."""

import threading
import time

import pytest
from findings import found
from recording_project import KEY
from scripted_apis import responses_usage

CALL = {"type": "tool_use", "id": "t", "name": "read", "input": {}}


def claude(input_tokens, output_tokens=20, **usage):
    usage |= {"input_tokens": input_tokens, "output_tokens": output_tokens}
    return {"type": "message", "content": [CALL], "stop_reason": "tool_use", "usage": usage}


@pytest.fixture
def name_model(project, service, monkeypatch):
    def name(model, keys=""):
        monkeypatch.setenv(f"{model.partition(':')[0].upper()}_API_KEY", KEY)
        table = f'[tool.jev-routing.routers."{model}"]\nurl = "{service.url}"\n{keys}'
        project.write("pyproject.toml", f'[tool.jev-routing]\nrouter = "{model}"\n{table}')

    return name


def booked(project):
    return sum(entry["cost_usd"] for entry in project.ledger())


def test_a_model_without_a_price_stops_at_the_cap_and_is_never_shown_as_free(project, service, name_model):
    name_model("anthropic:claude-unreleased")
    project.cases(300)
    service.answer = lambda body: claude(10_000)
    result = project.record(concurrency=8)
    assert (result.ret, len(service.requests)) == (2, 5)
    assert booked(project) == pytest.approx(5 * (10_000 * 15 + 20 * 75) / 1e6)
    assert "$0 spent" not in result.text and found(result.text, "cost-assumed")["count"] == "5"
    assert set(project.steps("cost_usd")) == {None}
    assert "assumed" in project.cli("costs")[1]


def test_the_assumed_price_is_named_before_anything_is_sent(project, service, name_model):
    name_model("anthropic:claude-unreleased")
    assert found(project.record("--routing-budget=0").text, "price-assumed")["input"] == "$15.00"
    assert not service.requests


def test_a_model_that_is_set_free_is_not_capped(project, service, name_model):
    name_model("anthropic:claude-unreleased", "usd_per_million_input = 0")
    service.answer = lambda body: claude(10_000)
    said = project.record("--routing-budget=0").text
    assert len(service.requests) == 4 and not found(said, "price-assumed") and booked(project) == 0


def test_output_and_cache_writes_without_a_price_count_dearly(project, service, name_model):
    name_model("anthropic:claude-unreleased", "usd_per_million_input = 1")
    service.answer = lambda body: claude(1000, 500, cache_creation_input_tokens=2000)
    assert found(project.record().text, "output-price-assumed")
    assert booked(project) == pytest.approx(4 * (1000 + 500 * 10 + 2000 * 2) / 1e6)


class Thinker:
    """Answers briefly once, and then thinks for `tokens` tokens, or for as many as it is allowed."""

    def __init__(self, tokens):
        self.bills, self.most_at_once = [], 0
        self._tokens, self._at_once, self._lock = tokens, 0, threading.Lock()

    def __call__(self, body):
        with self._lock:
            tokens = min(self._tokens, body["max_tokens"]) if self.bills else 20
            self.bills.append((300 * 2 + tokens * 10) / 1e6)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(0.05)
        with self._lock:
            self._at_once -= 1
        return claude(300, tokens)


@pytest.mark.parametrize(("cap", "tokens"), [(0.10, 3300), (0.10, 99_000), (0.6, 99_000), (1.0, 9000)])
def test_long_thinking_passes_the_cap_by_one_request_at_most(project, service, name_model, cap, tokens):
    name_model("anthropic:claude-sonnet-5-6")
    project.cases(40)
    service.answer = thinker = Thinker(tokens)
    assert project.record(f"--routing-budget={cap}", concurrency=16).ret == 2
    assert cap / 2 < sum(thinker.bills) <= cap + max(thinker.bills)
    assert booked(project) == pytest.approx(sum(thinker.bills))


@pytest.mark.parametrize(("cap", "is_one_at_a_time"), [(0.15, True), (1.0, False)])
def test_requests_go_one_at_a_time_only_near_the_cap(project, service, name_model, cap, is_one_at_a_time):
    name_model("anthropic:claude-sonnet-5-6")
    project.cases(12)
    service.answer = thinker = Thinker(20)
    project.record(f"--routing-budget={cap}", concurrency=8)
    assert len(thinker.bills) == 12 and (thinker.most_at_once == 1) is is_one_at_a_time


def test_a_recording_says_why_it_sends_one_request_at_a_time(project, service, name_model):
    name_model("anthropic:claude-sonnet-5-6")
    service.answer = Thinker(20)
    assert found(project.record("--routing-budget=0.1", concurrency=4).text, "one-at-a-time")
    assert not found(project.record(mode="all", concurrency=4).text, "one-at-a-time")


def test_cache_writes_that_last_an_hour_have_their_own_price(project, service, name_model):
    name_model("anthropic:claude-sonnet-5-6")
    kinds = {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 8000}
    service.answer = lambda body: claude(0, 0, cache_creation_input_tokens=10_000, cache_creation=kinds)
    project.record()
    assert booked(project) == pytest.approx(4 * (2000 * 2.5 + 8000 * 4) / 1e6)


@pytest.mark.parametrize(("served", "price"), [("priority", 4), (None, 4), ("default", 2)])
def test_the_service_tier_that_answered_sets_the_price(project, service, name_model, served, price):
    name_model("openai:gpt-6.2-sol", 'body = {service_tier = "priority"}')
    usage = responses_usage(10_000, 0, 0, output=0)
    service.answer = lambda body: {"output": [], "service_tier": served, "usage": usage}
    project.record()
    assert booked(project) == pytest.approx(4 * price / 100)
