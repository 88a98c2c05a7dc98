"""What the budget holds back for a request, before its cost is known."""

import json
import threading

import pytest

from pytest_jev.base.errors import BudgetSpent
from pytest_jev.cassettes.spending.budget import budgeted_transport
from pytest_jev.providers.transport.http import Attempt
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request

URL = "http://127.0.0.1/decide"
# 1,000 tokens by the estimate.
BODY = "x" * 2920


@pytest.fixture
def budget(tmp_path):
    with budgeted_transport(tmp_path, "record", 1.0, None) as paid:
        yield paid


def request_of(usd):
    return Request(Endpoint(URL, usd_per_million_input=usd and usd * 1000), BODY)


def bill(budget, request, usd, status=200):
    reply = Reply(status, json.dumps({"usage": {"cost": usd}}))
    budget.settle(budget.reserve(request), request, Attempt(reply))


def test_attempts_without_an_answer_use_up_the_budget(budget):
    request = request_of(0.4)
    for _ in range(2):
        budget.settle(budget.reserve(request), request, Attempt(None))
    with pytest.raises(BudgetSpent, match=r"\$0.80 set aside"):
        budget.reserve(request)


def test_an_attempt_that_timed_out_counts_at_the_most_that_it_can_cost(budget):
    """The model may have thought to its limit."""
    priced = Endpoint(URL, usd_per_million_input=1, usd_per_million_output=50, has_output_price=True)
    request = Request(priced, '{"max_tokens": 12000}')
    for _ in range(2):
        budget.settle(budget.reserve(request), request, Attempt(None, timed_out=True))
    with pytest.raises(BudgetSpent, match=r"\$1.20\d* set aside"):
        budget.reserve(request)


def test_the_dearest_bill_so_far_sets_the_estimate(budget):
    request = request_of(0.01)
    bill(budget, request, 0.2)
    bill(budget, request, 0.05)
    assert budget.reserve(request) == pytest.approx(0.2)


def test_a_cheap_failure_does_not_lower_the_estimate(budget):
    request = request_of(0.2)
    bill(budget, request, 0.001, status=502)
    assert budget.reserve(request) == pytest.approx(0.2)


def test_a_cheap_model_does_not_price_a_dear_one_at_the_same_address(budget):
    bill(budget, request_of(0.01), 0.01)
    assert budget.reserve(request_of(0.5)) == pytest.approx(0.5)


def test_without_a_price_a_second_request_waits_for_the_first_bill(budget):
    request, estimates = request_of(None), []
    held = budget.reserve(request)
    second = threading.Thread(target=lambda: estimates.append(budget.reserve(request)), daemon=True)
    second.start()
    # Only gives it the chance to go too early.
    second.join(0.1)
    budget.settle(held, request, Attempt(Reply(200, '{"usage": {"cost": 0.3}}')))
    second.join(30)
    assert estimates == [pytest.approx(0.3)]
