"""`ab` through each API."""

import json

import pytest
from scripted_apis import PRICES, SCRIPTED, check_against_sdk

STEPS = [
    ("write_file", {"path": "draft.txt", "content": "hi"}),
    ("write_file", {"path": "greeting.txt", "content": "hello"}),
    ("report", {"status": "done", "summary": "Greeted."}),
]


def next_step(body):
    sent = json.dumps(body.get("messages") or body.get("input"))
    name, args = STEPS[sum(path in sent for path in ("draft.txt", "greeting.txt"))]
    offered = json.dumps(body.get("tool_choice") or body["tools"])
    return (name, args) if f'"{name}"' in offered else f"I need {name}."


def serve(live, api, model):
    prices = "".join(f"{key} = {value}\n" for key, value in PRICES.items())
    live.serve(model, chat_keys=f'api = "{api}"\n{prices}')


@pytest.mark.parametrize("api", SCRIPTED)
def test_both_arms_finish_with_the_cache_on_at_the_servers_prices(live, api):
    model = SCRIPTED[api](next_step)
    serve(live, api, model)
    assert live.ab() == 0
    runs = live.runs()
    assert [run["done"] for run in runs] == [True, True] and sum(run["menus"] for run in runs) == 2
    assert sum(run["chat_usd"] for run in runs) == pytest.approx(model.usd)
    assert sum(run["cached_tokens"] for run in runs) == model.cached_tokens > 0
    check_against_sdk(api, live.chat.requests, model.replies)
    # Only the Responses API can narrow a menu and keep its tool list.
    assert (len({json.dumps(body["tools"]) for body in live.chat.requests}) == 1) == (api == "responses")
    assert ("sealed" in json.dumps(live.chat.requests[-1])) == (api != "completions")


def test_a_model_that_refuses_a_changed_tool_list_voids_its_runs_and_gets_no_verdict(live):
    model = SCRIPTED["anthropic"](next_step)

    def answer(body):
        if len(body["tools"]) == 1:
            return 400, {"error": {"message": "A thinking block is bound to a different conversation."}}
        return model(body)

    serve(live, "anthropic", answer)
    assert live.ab("--rounds", "5") == 3
    assert {run["arm"] for run in live.runs()} == {"off"}
    assert "tied to its tool list" in live.err and "voided" in live.err
    assert "turn off" not in live.out and "No verdict yet" in live.out
