"""The whole protocol, against the scripted service's own books."""

import re
from collections import Counter

import pytest
from scripted_chat import USD_PER_ROUTING, ScriptedChat, ScriptedRouter


def cells(report, model, row):
    """Off, then on."""
    return re.search(rf"^{model} \(.*?^{row} +(\S+) +(\S+)$", report, re.MULTILINE | re.DOTALL).groups()


@pytest.mark.parametrize("caching", [(), ("a", "b")], ids=["no cache", "prefix cache"])
def test_forty_runs_cost_what_the_service_billed(live, sandbox, caching):
    chat = ScriptedChat(caching)
    route = ScriptedRouter(chat)
    routed = route.requests
    live.serve(chat, route, models=("a", "b"), settings="deadline_ms = 60000")
    opt_out = [] if sandbox.bubblewrap else ["--no-sandbox"]
    assert live.command("ab", "--chat", "a", "b", "--out", "out", *opt_out) == 0

    runs = live.runs()
    assert len(runs) == 40
    assert all(run["done"] is True for run in runs)
    assert Counter(run["arm"] for run in runs[::2] if run["chat"] == "a") == {"on": 5, "off": 5}
    for model in "ab":
        arms = {False: Counter(), True: Counter()}
        for (billed_model, opening), entry in chat.books.items():
            if billed_model == model:
                arms[opening in routed].update(entry, router_usd=routed[opening] * USD_PER_ROUTING)
        expected = {
            "chat cost": [arm["usd"] for arm in arms.values()],
            "router cost": [arm["router_usd"] for arm in arms.values()],
            "cost per completed task": [(arm["usd"] + arm["router_usd"]) / 10 for arm in arms.values()],
        }
        for row, costs in expected.items():
            assert [float(cell[1:]) for cell in cells(live.out, model, row)] == pytest.approx(costs, abs=6e-7)
        shares = tuple(f"{arm['cached'] / arm['read']:.1%}" for arm in arms.values())
        assert cells(live.out, model, "prompt tokens from cache") == shares
        assert (shares != ("0.0%", "0.0%")) == bool(caching)
        assert cells(live.out, model, "retries with the catalog") == ("0", "10")
    assert re.search("^Verdict: (keep on|turn off|restrict)", live.out, re.MULTILINE)
    ledger = (live.root / ".jev-routing/ledger.jsonl").read_text().splitlines()
    assert len(ledger) == len(live.chat.requests) + len(live.router.requests)
