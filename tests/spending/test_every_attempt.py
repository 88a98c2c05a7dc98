"""The cap holds whatever a service or a user's router does."""

import socket
import threading
from contextlib import suppress

import pytest
from findings import found
from recording_project import in_turn
from scripted_apis import PRICES, Anthropic
from support import choice_answer

ANTHROPIC_ROUTER = """
from anthropic import Anthropic
from pytest_jev import Decision

client = Anthropic(base_url={url!r}, max_retries=0)

def route(state, catalog):
    cache = {{"type": "ephemeral"}}
    messages = [{{"role": "user", "content": state.request}}]
    reply = client.messages.create(model="claude", max_tokens=9, messages=messages, cache_control=cache)
    return Decision(reply.content[-1].name, cost_usd={cost})
"""


def billed_failure(usd):
    return {"error": {"code": 502, "message": "upstream failed"}, "usage": {"cost": usd}}


def test_attempts_that_are_billed_and_fail_count_and_stop_at_the_cap(project, service):
    service.answer = lambda body: billed_failure(0.04)
    result = project.record("--routing-budget=0.10")
    assert result.ret == 2 and "$0.08 spent ($0.08 on attempts that failed)" in result.text
    assert [entry["cost_usd"] for entry in project.ledger()] == [0.04] * len(service.requests) == [0.04] * 2


def test_a_retry_that_succeeds_is_reported_with_its_failed_attempts(project, service):
    service.answer = in_turn(billed_failure(0.01), then=lambda body: choice_answer("read", cost=0.01))
    assert "recorded 4 of 4 steps, $0.05 spent" in project.record().text


def test_an_answer_without_a_cost_counts_at_its_estimate_and_never_as_free(project, service):
    service.answer = lambda body: {"answers": choice_answer("read")["answers"]}
    project.cases(40)
    project.configure(usd_per_million_input=100)
    result = project.record("--routing-budget=0.10")
    assert result.ret == 2 and 0 < len(service.requests) < 10
    assert found(result.text, "cost-assumed")["count"] == str(len(service.requests))
    assert set(project.steps("cost_usd")) == {None}


@pytest.mark.parametrize(("budget", "requests"), [("0.04", 4), ("0.0399", 3), ("0", 0)])
def test_the_cap_may_be_reached_and_never_passed(project, service, budget, requests):
    service.answer = lambda body: choice_answer("read", cost=0.01)
    project.record(f"--routing-budget={budget}")
    assert len(service.requests) == requests


@pytest.fixture
def own_router(project, service, monkeypatch):
    def write(cost=None, **prices):
        project.write("own.py", ANTHROPIC_ROUTER.format(url=service.url, cost=cost))
        project.configure(kind="python", call="own:route", record=True, **prices)

    monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key-0123456789")
    service.answer = Anthropic()
    return write


def test_the_cost_that_a_python_router_declares_counts(project, service, own_router):
    own_router(cost=0.09)
    result = project.record("--routing-budget=0.10")
    assert (result.ret, len(service.requests)) == (2, 1) and "$0.09 spent" in result.text
    assert project.steps("cost_usd")[0] == 0.09


def test_a_python_routers_output_and_cache_are_priced(project, service, own_router):
    own_router(**PRICES)
    assert project.record().ret == 0
    assert service.answer.cached_tokens
    assert sum(entry["cost_usd"] for entry in project.ledger()) == pytest.approx(service.answer.usd)


def test_jevs_price_is_not_assumed_for_a_python_router(project, own_router):
    own_router()
    result = project.record()
    assert found(result.text, "cost-assumed")["count"] == "4" and "under $0.0001" not in result.text


def test_a_python_router_takes_its_options(project):
    project.write("own.py", "def route(state, catalog, *, always):\n    return always\n")
    project.configure(kind="python", call="own:route", tables='options = {always = "write"}')
    assert project.steps("choice") == ["write"] * 4
    project.configure(kind="python", call="own:route", tables='options = {alwyas = "write"}')
    assert "cannot take the router's options" in project.run().text


def test_the_time_limit_bounds_a_server_that_trickles_its_headers(project):
    """The server would go on for a minute, and tells how far it came."""
    lines = []

    def trickle(listener):
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\n")
            while len(lines) < 1200:
                connection.sendall(b"x-wait: 1\r\n")
                lines.append(threading.Event().wait(0.05))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = threading.Thread(target=trickle, args=(listener,), daemon=True)
        server.start()
        project.configure(url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout_s=0.3)
        result = project.record()
        server.join()
    assert result.ret == 2 and "whole answer within 0.3 s" in result.text
    assert len(lines) < 1200
