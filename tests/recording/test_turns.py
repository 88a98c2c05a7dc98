"""Turns and repeats through each chat API, against a loopback model that follows a script."""

import json
import re
from pathlib import Path

import pytest
from scripted_apis import SCRIPTED, check_against_sdk
from shop import record, write_shop
from support import Service, choice_answer

from pytest_jev import evaluate
from pytest_jev.base.errors import BudgetSpent, ServiceError

pytestmark = pytest.mark.usefixtures("command")
EXAMPLE = """\
lookups:
  find_order: '{"order": 77, "item": "lamp"}'
  "list_*": "[]"
cases:
  - user: Refund the lamp that I bought on Monday
    expect: [{tool: refund, args: {order: 77}}]
  - user: Refund order 77, it came broken
    expect: [{tool: refund, args_schema: {required: [reason], properties: {reason: {pattern: "(?i)broke"}}}}]
  - user: Where is my invoice?
    expect: [get_invoice, no_tool]
  - user: I am angry
    forbid: [refund, "delete_*"]
    repeat: 5
    must: true
  - user: Cancel my plan, and mail me the last invoice
    expect_all: [cancel_plan, {tool: send_invoice, result: sent}]
    in_order: true
    only: true
"""
LAMP = "cases:\n- {user: Refund the lamp, expect: refund%s}"
LOOKING = LAMP % ", lookups: {find_order: item 77}"


def shopkeeper(body):
    said = json.dumps(body.get("messages") or body["input"])
    if '"refund"' in said or "send_invoice" in said:
        return "Done."
    if "Refund the lamp" in said:
        return ("refund", {"order": 77}) if "item" in said else ("find_order", {"words": "lamp"})
    if "came broken" in said:
        return "refund", {"order": 77, "reason": "Broken"}
    if "Cancel" in said:
        return "send_invoice" if "cancel_plan" in said else "cancel_plan", {}
    return "I see."


def chat(url, api="completions"):
    keys = f'kind = "chat", api = "{api}", url = "{url}", model = "m", usd_per_million_input = 2'
    return f'router = "m"\ncassette_requests = "digest"\nrouters.m = {{{keys}}}\n'


def stored():
    return json.loads(Path("cassettes/m/default/shop.json").read_text())["interactions"]


@pytest.mark.parametrize("api", SCRIPTED)
def test_the_example_records_and_replays_with_the_server_stopped(api, command):
    model = SCRIPTED[api](shopkeeper)
    with Service(model) as service:
        write_shop(EXAMPLE, chat(service.url, api))
        record()
    assert [step.hit for step in evaluate().steps] == [True] * 5
    assert len(service.requests) == len(stored()) == 2 + 1 + 1 + 5 + 3
    check_against_sdk(api, service.requests, model.replies)
    second = next(text for text in map(json.dumps, service.requests) if "item" in text)
    first = next(text for text in map(json.dumps, model.replies) if "find_order" in text)
    assert second.count(re.search(r'"call_\d+"', first)[0]) == 2
    assert ("sealed" in second) is (api != "completions")
    output = command("explain", "shop::1")[1]
    assert 'turn 1: find_order(words="lamp") -> {"order": 77' in output and "turn 2: refund" in output
    assert "answer 5: hit" in command("explain", "shop::4")[1]


@pytest.mark.parametrize("api", SCRIPTED)
def test_only_new_turns_and_attempts_are_asked_for_and_unused_ones_pruned(api, command):
    with Service(SCRIPTED[api](shopkeeper)) as service:

        def asked_for(cases):
            write_shop(cases, chat(service.url, api))
            service.requests.clear()
            record()
            assert evaluate().complete
            return len(service.requests)

        assert [asked_for(LAMP % ""), asked_for(LOOKING)] == [1, 1]
        checked = LOOKING.replace("expect: refund", "expect: [{tool: refund, args: {order: 1}}]")
        assert asked_for(checked) == 0
        # A forbidden call may follow the right one, so the model gets one more turn.
        assert asked_for(f"forbid: cancel_plan\n{checked}") == 1
        assert [asked_for(f"repeat: {repeat}\n{LOOKING}") for repeat in (2, 4, 3)] == [2, 4, 0]
        write_shop(LAMP % "", chat(service.url, api))
    assert command("prune")[0] == 0 and len(stored()) == 1 and evaluate().complete


@pytest.mark.parametrize("api", SCRIPTED)
def test_a_forbidden_call_fails_its_case_after_another_call(api):
    answers = iter([("get_invoice", {}), ("list_orders", {}), ("refund", {"order": 1})])
    with Service(SCRIPTED[api](lambda body: next(answers))) as service:
        write_shop("cases:\n- {user: I am angry, forbid: [delete_account, refund]}", chat(service.url, api))
        record()
    (step,) = evaluate().steps
    assert (step.hit, step.forbidden, step.turns) == (False, True, (1, 1, 1))


def test_a_files_lookup_result_is_given_to_a_call_that_expect_all_expects():
    with Service(SCRIPTED["completions"](shopkeeper)) as service:
        case = "{user: Refund the lamp, expect_all: [find_order, refund]}"
        write_shop(f"lookups: {{find_order: item 77}}\ncases:\n- {case}", chat(service.url))
        record()
    assert service.requests[1]["messages"][-1]["content"] == "item 77" and evaluate().steps[0].hit


def test_each_attempt_keeps_its_own_answer():
    answers = iter([("refund", {}), "No.", ("refund", {})])
    with Service(SCRIPTED["completions"](lambda body: next(answers))) as service:
        write_shop(LAMP % ", repeat: 3", chat(service.url))
        record()
    assert [attempt.choice for attempt in evaluate().steps[0].repeats] == ["refund", "no_tool", "refund"]


def test_a_recording_that_stops_between_turns_resumes_there():
    model = SCRIPTED["completions"](shopkeeper)
    with Service(lambda body: (401, {"error": "no"}) if model.replies else model(body)) as service:
        write_shop(LOOKING, chat(service.url))
        with pytest.raises(ServiceError):
            record()
        assert evaluate().steps[0].needs_recording
        service.answer = model
        with pytest.raises(BudgetSpent):
            record(budget_usd=0)
        record()
    assert len(model.replies) == 2 and evaluate().steps[0].hit


def test_renewing_that_stops_between_turns_keeps_the_whole_old_answer():
    model = SCRIPTED["completions"](shopkeeper)
    with Service(model) as service:
        write_shop(LOOKING, chat(service.url))
        record()
        before = stored()
        # The new first turn has another call id, so the old second turn does not follow from it.
        service.answer = lambda body: (401, {"error": "no"}) if len(model.replies) == 3 else model(body)
        with pytest.raises(ServiceError):
            record(mode="all")
        assert len(service.requests) == 4
        record()
    assert len(service.requests) == 4 and stored() == before and evaluate().steps[0].hit


def test_reasoning_that_was_recorded_unsealed_is_not_sent_back():
    model = SCRIPTED["responses"](shopkeeper)

    def answer(body):
        reply = model(body)
        if "include" not in body:
            del reply["output"][0]["encrypted_content"]
        return reply

    with Service(answer) as service:
        for cases in (LAMP % "", LOOKING):
            write_shop(cases, chat(service.url, "responses"))
            record()
    kinds = [item.get("type") for item in service.requests[1]["input"]]
    assert kinds == [None, "function_call", "function_call_output"]


def test_a_call_without_an_id_is_given_one():
    model = SCRIPTED["completions"](shopkeeper)
    model.call_id = lambda: ""
    with Service(model) as service:
        write_shop(LOOKING, chat(service.url))
        record()
    *_, call, result = service.requests[1]["messages"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"] != ""


def test_a_decisions_model_takes_turns_by_its_state():
    def answer(body):
        return choice_answer("refund" if "recent_calls" in body["state"] else "find_order")

    with Service(answer) as service:
        write_shop(
            LOOKING, f'router = "m"\nrouters.m = {{kind = "decisions", url = "{service.url}", model = "m"}}'
        )
        record()
    assert service.requests[1]["state"]["recent_calls"] == [{"tool": "find_order", "result": "item 77"}]
    assert (evaluate().steps[0].choice, evaluate().steps[0].cost_usd) == ("refund", 0.00002)


def test_a_miss_says_why_in_pytests_output_also_from_a_worker(pytester):
    with Service(SCRIPTED["completions"](lambda body: ("refund", {"order": "\x1b[2J"}))) as service:
        write_shop(
            "repeat: 2\ncases:\n- {user: Hi, must: true, expect: [{tool: refund, args: {order: 77}}]}",
            chat(service.url),
        )
        record()
    output = pytester.runpytest("-m", "routing", "-n", "1").stdout.str()
    assert 'missed: refund was called with order="\\u001b[2J", not 77, in 2 of 2 answers' in output
