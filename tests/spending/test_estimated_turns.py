"""An estimate allows for turns, and says where a system prompt would let the tools be cached."""

import re

import pytest
from billing_apis import Billing
from findings import found
from recording_project import number_of

TOOLS = {f"tool_{n}": f"Does job number {n}. " * 40 for n in range(30)} | {"read": "Read.", "search": "Look."}


def serve(project, rules="openai", looks_up=lambda number: True, **head):
    """The model looks something up, and then makes its call."""

    def script(body):
        is_first = "(no result)" not in str(body) and "'ok'" not in str(body)
        return "search" if is_first and looks_up(number_of(body)) else "read", {}

    api, model = {"openai": ("responses", "gpt-6.2-sol"), "anthropic": ("anthropic", "claude-sonnet-5-6")}[
        rules
    ]
    project.service.answer = Billing(api, rules, script, seconds=0)
    project.configure(kind="chat", api=api, model=model, history=True, cache=True, usd_per_million_input=None)
    project.catalog(TOOLS)
    cases = [{"id": f"c{n}", "user": f"request {n}", "expect": ["read"]} for n in range(20)]
    project.write("cases/run.yaml", {"version": 1, "catalog": "tools", **head, "cases": cases})
    return project.service.answer


def estimate_in(text):
    return float(re.search(r"estimated cost \$([\d.]+\d)", text)[1])


def test_a_first_estimate_allows_for_a_turn_of_lookups(project, service):
    billing = serve(project, lookups=["search"])
    status = estimate_in(project.cli("status")[1])
    forecast = project.cli("costs", "--forecast")[1].splitlines()[2].split()
    assert estimate_in(project.record().text) == status == float(forecast[5][1:])
    assert len(service.requests) == int(forecast[3]) == 40
    assert billing.usd <= status <= 1.2 * billing.usd
    assert billing.input_usd < 0.7 * billing.plain_input_usd
    recorded = project.cli("costs", "--forecast")[1].splitlines()[2].split()
    assert float(recorded[5][1:]) == pytest.approx(status, rel=0.1)


def test_a_later_estimate_counts_the_turns_that_each_step_took(project, service):
    billing = serve(project, looks_up=lambda number: number < 8, lookups=["search"])
    project.record()
    first_usd = billing.usd
    project.catalog(TOOLS | {"read": "Read it."})
    assert estimate_in(project.record().text) == pytest.approx(1.1 * (billing.usd - first_usd), rel=0.1)


def test_the_saving_of_a_shared_system_prompt_is_named_and_comes_true(project):
    serve(project)
    hint = found(project.record("--routing-budget=0").text, "tools-not-cached")
    assert found(project.cli("costs", "--forecast")[1], "tools-not-cached") == hint
    billing = serve(project, context="You run a shop.")
    assert not found(project.record().text, "tools-not-cached")
    assert billing.usd <= float(hint["shared"][1:]) < float(hint["now"][1:]) / 4


def test_claude_caches_the_tools_without_a_system_prompt(project):
    serve(project, "anthropic")
    assert not found(project.record("--routing-budget=0").text, "tools-not-cached")
