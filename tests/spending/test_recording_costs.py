"""Budgets, the ledger, and the check against the bill."""

import json
import subprocess
import threading
from collections import Counter

import pytest
from recording_project import KEY, error, number_of
from support import choice_answer

from pytest_jev.cassettes.spending.budget import budgeted_transport
from pytest_jev.cassettes.spending.estimates import estimated_cost
from pytest_jev.providers.prices import price_reply
from pytest_jev.providers.transport.http import Attempt
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request


def costing(cost):
    return lambda body: choice_answer("read", cost=cost)


def spent(project):
    return sum(entry["cost_usd"] for entry in project.ledger())


def test_requests_in_flight_count_against_the_budget(tmp_path, service):
    """Each is held at a token a byte, which is four times its estimate."""
    request = Request(Endpoint(service.url, None, 100), "{}")
    price = estimated_cost(request)
    service.answer = costing(price)
    with budgeted_transport(tmp_path, "test", 6.5 * price, None) as line:
        line(request)
        first, second = line.reserve(request), line.reserve(request)
        third = threading.Thread(target=line, args=(request,))
        third.start()
        third.join(0.05)
        assert len(service.requests) == 1
        line.settle(first, request, Attempt(None, was_sent=False))
        third.join(30)
        assert len(service.requests) == 2 and line.spent_usd == pytest.approx(2 * second)


def test_sixteen_at_once_stop_under_the_cap_and_resume(project, service):
    project.configure(usd_per_million_input=30)
    project.cases(40)
    service.answer = costing(0.01)
    result = project.record("--routing-budget=0.105", concurrency=16)
    assert result.ret == 2 and "could pass the budget ($0.105), with $0.10 spent" in result.text
    assert "Raise --routing-budget to go on" in result.text
    assert len(project.asked()) == len(project.stored()) == 10
    project.record(concurrency=16).assert_outcomes(passed=40)
    assert len(project.asked()) == 30


def test_a_price_that_is_set_too_low_is_corrected_by_the_first_bill(project, service):
    service.answer = costing(0.4)
    assert project.record().ret == 2 and spent(project) == pytest.approx(0.8)


def test_a_budget_of_zero_sends_nothing(project):
    assert project.record("--routing-budget=0").ret == 2 and project.asked() == []


def test_the_total_budget_spans_recordings(project, service):
    project.configure(top="total_budget_usd = 0.065")
    service.answer = costing(0.01)
    project.record().assert_outcomes(passed=4)
    result = project.record(mode="all")
    assert result.ret == 2 and "could pass total_budget_usd ($0.065), with $0.06 spent" in result.text
    assert spent(project) == pytest.approx(0.06)
    assert "$0.005 left of total_budget_usd ($0.065)" in project.cli("costs")[1]


def test_without_a_stated_cost_tokens_count_at_the_price(project, service):
    project.configure(usd_per_million_input=50)
    service.answer = costing(None)
    assert "$0.048 spent" in project.record().text
    assert project.steps("cost_usd") == [0.012] * 4
    assert "4 answers are priced by tokens" in project.cli("costs")[1]


@pytest.mark.parametrize(
    ("prices", "cached_tokens", "cost"),
    [
        ({}, 800, 0.0104),
        ({"usd_per_million_cached": 1}, 800, 0.0032),
        ({"usd_per_million_cached": 0}, 5000, 0.0004),
    ],
)
def test_cached_tokens_have_their_own_price(project, service, prices, cached_tokens, cost):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    usage["prompt_tokens_details"] = {"cached_tokens": cached_tokens}
    service.answer = lambda body: {"choices": [{"message": {"content": "Done."}}], "usage": usage}
    project.configure(kind="chat", usd_per_million_input=10, usd_per_million_output=40, **prices)
    project.record()
    assert [entry["cost_usd"] for entry in project.ledger()] == pytest.approx([cost] * 4)


def test_with_the_users_own_provider_key_the_upstream_cost_is_added():
    usage = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}
    assert price_reply(Reply(200, json.dumps({"usage": usage})), Endpoint("")) == 5.25


def test_git_ignores_the_ledger_and_costs_sums_it(project, service):
    assert project.cli("costs") == (0, "nothing has been spent in this checkout\n")
    service.answer = costing(0.01)
    project.record()
    project.record("--routing-router=local")
    subprocess.run(["git", "init", "-q"], check=True)
    seen = subprocess.run(["git", "status", "-suall"], check=True, capture_output=True, text=True).stdout
    assert "cassettes/mock/default/run.json" in seen and ".jev-routing" not in seen
    status, text = project.cli("costs")
    assert status == 0 and [line.split() for line in text.splitlines()[1:]] == [
        ["record", "mock/default", "mock-1", "4", "$0.04"],
        ["total", "4", "$0.04"],
    ]


class Bill:
    """Answers steps, and look-ups of what each cost. An id's record lands after `lag[id]` look-ups."""

    def __init__(self):
        self.costs = {f"gen-{n}": 0.01 for n in range(4)}
        self.lag = Counter()

    def __call__(self, body):
        if "path" not in body:
            return choice_answer("read", cost=0.01) | {"id": f"gen-{number_of(body)}"}
        name = body["path"].removeprefix("/api/v1/generation?id=")
        self.lag[name] -= 1
        return error(404) if self.lag[name] >= 0 else {"data": {"total_cost": self.costs[name]}}


@pytest.fixture
def bill(project, service):
    service.answer = Bill()
    project.record()
    return service.answer


def test_verify_waits_for_a_late_record_and_names_a_difference(project, bill):
    bill.lag["gen-1"] = 2
    status, text = project.cli("costs", "--verify")
    assert status == 0 and "4 of 4 requests match the bill, 0 differ" in text
    bill.costs["gen-2"] = 0.03
    status, text = project.cli("costs", "--verify")
    assert status == 1 and "gen-2: ledger $0.01000000, bill $0.03000000" in text


def test_verify_tells_lag_from_a_record_that_never_came(project, bill):
    bill.lag["gen-1"] = 99
    status, text = project.cli("costs", "--verify")
    assert status == 0 and "3 of 4 requests match" in text and "1 not on the bill yet" in text
    old = [entry | {"time": "2020-01-01T00:00:00+00:00"} for entry in project.ledger()]
    project.write(".jev-routing/ledger.jsonl", "\n".join(map(json.dumps, old)))
    status, text = project.cli("costs", "--verify")
    assert status == 3 and "1 not on the bill, long after" in text


def test_verify_sends_the_key_that_paid_and_only_where_the_settings_send_it(project, service, bill):
    other = f'kind = "decisions"\nurl = "{service.url}/v1/systemone"\nmodel = "m"\nkey_env = "OTHER_KEY"'
    project.configure(tables=f"[tool.jev-routing.routers.other]\n{other}")
    assert project.cli("costs", "--verify")[0] == 0
    assert service.headers[-1]["authorization"] == f"Bearer {KEY}"
    project.configure(url=f"{service.url}/elsewhere")
    service.requests.clear()
    status, text = project.cli("costs", "--verify")
    assert status == 3 and "4 not checked" in text and service.requests == []


def test_verify_with_a_dead_key_says_so(project, service, bill):
    service.answer = lambda body: error(401)
    status, text = project.cli("costs", "--verify")
    assert status == 3 and "Check the key in MOCK_KEY" in text
