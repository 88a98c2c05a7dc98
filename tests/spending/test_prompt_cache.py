"""Recording against services that bill by their providers' rules for the prompt cache."""

import json
import re
import threading

import pytest
from billing_apis import Billing, parts_of, words_of
from findings import found
from recording_project import number_of
from scripted_apis import check_against_sdk

from pytest_jev import evaluate
from pytest_jev.base.errors import BudgetSpent, ServiceError
from pytest_jev.providers.apis.cache_marks import add_marks, caches_by_default
from pytest_jev.providers.transport.messages import Endpoint
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import recording
from pytest_jev.settings.load import settings_at
from pytest_jev.suite.loading import load_suite

POLICY = "Follow the shop's policy. " * 200
SERVICES = {
    "anthropic": ("anthropic", "anthropic", "claude-sonnet-5-6"),
    "responses": ("responses", "openai", "gpt-6.2-sol"),
    "completions": ("completions", "openai", "gpt-6.2-sol"),
    "claude by a gateway": ("completions", "anthropic", "anthropic/claude-sonnet-5-6"),
}


def serve(project, name="anthropic", script=lambda body: ("read", {}), **keys):
    api, rules, model = SERVICES[name]
    project.service.answer = Billing(api, rules, script)
    router = {"kind": "chat", "api": api, "model": model, "history": True, "cache": True}
    project.configure(**router | {"usd_per_million_input": None} | keys)
    return project.service.answer


def runs(project, count=3, steps=3, calls=1, **head):
    (project.root / "cases/run.yaml").unlink(missing_ok=True)
    for run in range(count):
        made = [[{"tool": "read", "result": f"{run} {step} " * 200}] * calls for step in range(steps)]
        own = [{"user": f"request {run}"}, *[{}] * steps]
        project.write(
            f"cases/run-{run}.yaml",
            {"version": 1, "catalog": "tools", "context": POLICY, **head}
            | {"steps": [{"calls": each, **more} for each, more in zip(made, own, strict=False)]},
        )


def cases(project, count=6, **head):
    made = [{"id": f"c{n}", "user": f"request {n}", "expect": ["read"]} for n in range(count)]
    project.write(
        "cases/run.yaml", {"version": 1, "catalog": "tools", "context": POLICY, **head, "cases": made}
    )


def record(project, *waves, budget=1.0, mode="stale"):
    """Each wave is a slice of the steps. Gives what was said."""
    suite, said = load_suite(settings_at(project.root)), []
    with recording(suite.settings, budget, 8, said.append) as opened:
        for wave in waves or [slice(None)]:
            opened.ask_steps(Evaluator(suite), suite.routed[wave], mode)
    return "\n".join(said)


def marks_in(body):
    return len(re.findall('"cache_control"|"prompt_cache_breakpoint"', json.dumps(body)))


def dollars(after, text):
    return float(re.search(rf"{after} \$([\d.]+\d)", text)[1])


@pytest.mark.parametrize("name", SERVICES)
def test_runs_cost_the_least_that_they_can_and_the_model_reads_the_same_words(project, service, name):
    runs(project)
    billing = serve(project, name)
    said = record(project)
    assert billing.input_usd == pytest.approx(billing.least_input_usd) and not billing.unread_entries
    assert sum(entry["cost_usd"] for entry in project.ledger()) == pytest.approx(billing.usd)
    assert dollars("and saved", said) == pytest.approx(billing.plain_input_usd - billing.input_usd, abs=1e-4)
    if name != "claude by a gateway":
        check_against_sdk(name, service.requests, billing.replies)
    marked, service.requests[:] = list(service.requests), []
    serve(project, name, cache=False)
    assert record(project) == "nothing to record"
    record(project, mode="all")
    assert not any(map(marks_in, service.requests))
    assert sorted(map(str, map(words_of, marked))) == sorted(map(str, map(words_of, service.requests)))


def test_runs_go_side_by_side_and_each_in_order(project, service):
    runs(project, count=2, steps=2)
    both, billing = threading.Barrier(2, timeout=30), serve(project)

    def answer(body):
        if 1 < len(service.requests) < 4:
            both.wait()
        return billing(body)

    service.answer = answer
    record(project)
    sent = [(number_of(body), len(body["messages"])) for body in service.requests]
    assert sent[0] == (0, 1) and set(sent[1:3]) == {(0, 3), (1, 1)} and sent[3] == (1, 3)


def test_a_step_of_more_calls_than_the_look_back_still_reads_the_step_before(project):
    runs(project, count=1, calls=15)
    billing = serve(project)
    record(project)
    assert billing.input_usd == pytest.approx(billing.least_input_usd)


@pytest.mark.parametrize("name", ["anthropic", "responses"])
def test_cases_write_only_what_they_share_and_a_lone_case_writes_nothing(project, service, name):
    cases(project)
    billing = serve(project, name)
    record(project, slice(1))
    assert not billing.tokens["write"] and not marks_in(service.requests.pop())
    record(project)
    assert list(map(marks_in, service.requests)) == [1] * 5
    assert billing.tokens["read"] == 4 * billing.tokens["write"]


def test_runs_with_prompts_of_their_own_share_the_tools(project):
    project.catalog({"read": POLICY})
    for run in range(3):
        project.write(
            f"cases/{run or 'run'}.yaml",
            {
                "version": 1,
                "catalog": "tools",
                "context": f"Agent {run}",
                "cases": [{"user": "Hi", "expect": []}],
            },
        )
    billing = serve(project)
    record(project)
    assert billing.tokens["read"] == 2 * billing.tokens["write"] > 0


def test_repeats_and_turns_read_what_their_step_wrote_and_are_counted_as_one_step(project, service):
    cases(project, 2, repeat=3, lookups=["search"])
    billing = serve(project, script=lambda body: ("read" if len(body["messages"]) > 1 else "search", {}))
    said = record(project)
    assert "recording 2 of 2 steps in 6 attempts" in said and "recorded 2 of 2 steps" in said
    assert len(service.requests) == 12 and not billing.unread_entries
    assert sum(not reply["usage"]["cache_read_input_tokens"] for reply in billing.replies) == 1


def test_a_later_wave_reads_what_an_earlier_one_wrote_and_the_total_is_said(project):
    cases(project)
    billing = serve(project)
    said = record(project, slice(5), slice(5, 6))
    assert billing.tokens["read"] == 5 * billing.tokens["write"]
    assert dollars("in all,", said) == pytest.approx(billing.usd, abs=1e-4)
    assert float(re.findall(r"estimated cost \$([\d.]+)", said)[1]) < 0.002


def test_a_service_that_refuses_the_marks_is_asked_without_them_and_that_is_said_once(project, service):
    cases(project)
    billing = serve(project, "responses")
    refusal = 400, {"error": {"message": "Unknown parameter"}}
    service.answer = lambda body: refusal if "prompt_cache_options" in body else billing(body)
    said = record(project, slice(3), slice(3, 6))
    assert found(said, "cache-refused") and len(service.requests) == 7
    assert service.requests[-1]["input"][0]["content"] == POLICY and len(project.stored()) == 6


def test_a_refusal_that_the_marks_did_not_cause_fails_the_recording(project, service):
    cases(project)
    serve(project)
    service.answer = lambda body: (400, {"error": {"message": "Bad schema"}})
    with pytest.raises(ServiceError, match="Bad schema"):
        record(project)
    assert sorted(map(marks_in, service.requests)) == [0] * 6 + [1] * 6


def test_the_cap_holds_when_a_warm_cache_then_misses_every_read(project, service):
    cases(project, 40)
    billing = serve(project)
    record(project, slice(2))
    spent, answer = billing.usd, service.answer

    def forgetting(body):
        billing.forgets = len(billing.replies) > 2
        return answer(body)

    service.answer = forgetting
    with pytest.raises(BudgetSpent):
        record(project, budget=0.02)
    assert 0.015 < billing.usd - spent <= 0.02


def test_status_the_forecast_and_the_recording_agree_on_an_estimate_that_allows_for_the_cache(project):
    runs(project, count=5)
    billing = serve(project)
    estimate = dollars("estimated cost", project.cli("status")[1])
    assert dollars("estimated cost", record(project)) == estimate
    # The stand-in's answers are shorter than the estimate takes them to be.
    assert estimate - 15 * 100 * 10 / 1e6 == pytest.approx(billing.input_usd, rel=0.2)
    status, text = project.cli("costs", "--forecast")
    router, catalog, steps, requests, _, cost, uncached = text.splitlines()[2].split()
    assert (status, router, catalog, steps, requests, cost) == (
        0,
        "mock",
        "tools",
        "15",
        "15",
        f"${estimate}",
    )
    assert float(uncached[1:]) > 2 * estimate


def test_a_recording_says_at_its_start_that_the_cap_will_stop_it(project):
    cases(project, 20)
    serve(project)
    assert found(project.record("--routing-budget=0.01").text, "cap-stops-early")["steps"] == "5 steps"
    assert not found(record(project), "cap-stops-early")


def test_a_step_keeps_the_cost_that_it_was_recorded_at(project):
    cases(project, 2)
    billing = serve(project)
    record(project)
    serve(project, usd_per_million_input=1000)
    assert sum(step.cost_usd for step in evaluate(project.root).steps) == pytest.approx(billing.usd)


def test_a_mark_in_the_routers_own_body_leaves_room_and_lends_its_lifetime():
    own = {"type": "ephemeral", "ttl": "1h"}
    body = {"messages": [{"role": "user", "content": "Hi"} for _ in range(6)], "cache_control": own}
    add_marks(Endpoint("http://127.0.0.1", model="claude-opus-5"), range(1, 7), "s", body)
    assert [part.get("cache_control") for _, part in parts_of(body)] == [own, None, None, None, own, own]


@pytest.mark.parametrize(
    ("url", "model", "added"),
    [
        ("https://api.openai.com/v1", "gpt-5.6-sol", {"prompt_cache_options", "prompt_cache_breakpoint"}),
        ("https://api.openai.com/v1", "gpt-5.5", set()),
        ("https://api.openai.com/v1", "gpt-4o-mini", set()),
        ("https://openrouter.ai/api", "anthropic/claude-opus-5", {"session_id", "cache_control"}),
        ("https://openrouter.ai/api", "google/gemini-3.8-flash", {"session_id"}),
    ],
)
def test_each_model_is_sent_only_the_keys_that_it_takes(url, model, added):
    body = {"messages": [{"role": "user", "content": "Hi"}]}
    add_marks(Endpoint(url, model=model), [1], "s", body)
    assert {*body, *dict(parts_of(body))["user"]} - {"messages", "type", "text"} == added
    assert caches_by_default(url) and not caches_by_default(f"http://127.0.0.1/{url}")
