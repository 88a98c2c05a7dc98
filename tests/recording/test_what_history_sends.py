"""A router with `history` is sent the run, so nothing may say that it is sent the state."""

import json

import pytest
from scripted_chat import calling, completion

STEPS = [
    {"id": "c0", "user": "request 0", "calls": [{"tool": "read", "result": "private"}]},
    {"id": "c1", "expect": ["write"]},
]


CUT_DOWN = "[tool.jev-routing.states.default]\nclip = 0"


@pytest.fixture(autouse=True)
def _run(project, service):
    service.answer = lambda _: completion(calling(("read", {})))
    project.write("cases/run.yaml", {"catalog": "tools", "steps": STEPS})


def test_a_cut_down_state_that_would_hold_nothing_back_is_refused_before_anything_is_sent(project, service):
    project.configure(tables=CUT_DOWN, kind="chat")
    recorded = project.record()
    assert recorded.ret == 4 and "history = false" in recorded.text
    for arguments in (["status"], ["try", "cases/catalogs/tools.json"]):
        status, said = project.cli(*arguments)
        assert status == 2 and "history = false" in said
    assert service.requests == []


@pytest.mark.parametrize(("history", "cause"), [(True, "disagreement"), (False, "missing input")])
def test_history_sends_the_run_and_a_cut_down_state_holds_it_back(project, service, history, cause):
    project.configure(tables="" if history else CUT_DOWN, kind="chat", history=history)
    assert project.record().ret == 0
    assert ("private" in json.dumps(service.requests)) == history
    explained = project.cli("explain", "run::c1")[1]
    assert ("the whole run so far goes to mock" in explained) == history and cause in explained
