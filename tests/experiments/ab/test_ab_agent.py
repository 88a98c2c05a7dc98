import sys

import pytest
from findings import found
from scripted_chat import calling, completion, saying, step_of, tools_in
from support import choice_answer

from pytest_jev.base.run import Call
from pytest_jev.providers.chat_replies import call_written_in

LOOK = calling(("read_file", {"path": "."}))
SOLVE = calling(("write_file", {"path": "greeting.txt", "content": "hello"}))
REPORT = calling(("report", {"status": "done"}))


def playing(*messages):
    return lambda body: completion(messages[min(step_of(body), len(messages) - 1)])


def counts(run, *keys):
    return [run[key] for key in keys]


def test_a_menu_answered_without_a_tool_is_retried_once(live):
    live.serve(playing(LOOK, saying("Nothing to do.")))
    assert live.ab() == 0
    on, off = live.runs()
    assert [len(tools_in(body)) for body in live.chat.requests] == [5, 1, 5, 5, 5]
    assert live.chat.requests[1]["messages"] == live.chat.requests[2]["messages"]
    assert counts(on, "steps", "menus", "retries", "done") == [2, 1, 1, False]
    assert counts(off, "steps", "menus", "retries", "ended") == [2, 0, 0, "answered without a tool"]
    assert "Verdict: insufficient sample" in live.out


def test_a_call_written_as_text_and_outside_the_menu_is_made_and_counted(live):
    text = 'So: {"name": "write_file", "arguments": {"path": "greeting.txt", "content": "hello"}}'
    live.serve(playing(LOOK, saying(text), REPORT))
    live.ab()
    on, off = live.runs()
    assert counts(on, "done", "recovered", "outside_menu", "retries") == [True, 1, 2, 0]
    assert counts(off, "done", "recovered", "outside_menu") == [True, 1, 0]
    *_, call, result = live.chat.requests[-1]["messages"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "read", "arguments": {"path": "a"}}\n</tool_call>',
        '```json\n{\n  "tool": "read", "parameters": {"path": "a"}}\n```',
        '{"type": "function", "function": {"name": "read", "arguments": "{\\"path\\": \\"a\\"}"}}',
        'I will read({"path": "a"}) now',
        '<function=read>{"path": "a"}</function>',
    ],
)
def test_forms_of_a_call_in_text(text):
    assert call_written_in(text, {"read"}) == Call("read", {"path": "a"})


@pytest.mark.parametrize(
    "text", ["I read it.", '{"name": "read"}', '{"name": "eat", "args": {}}', '{"a":' * 5000], ids=range(4)
)
def test_text_that_is_no_call(text):
    assert call_written_in(text, {"read"}) is None


def test_saying_done_or_editing_the_tests_is_not_doing_it(live):
    live.serve(playing(calling(("write_file", {"path": "tests/run.sh", "content": "true"})), REPORT))
    live.ab()
    assert [counts(run, "done", "ended") for run in live.runs()] == [[False, "reported done"]] * 2
    assert found(live.out, "no-task-completed")


def test_step_limit(live):
    live.serve(playing(LOOK))
    live.ab("--max-steps", "3")
    assert [counts(run, "steps", "ended") for run in live.runs()] == [[3, "step limit"]] * 2


def test_tools_stay_in_the_folder_and_tell_of_mistakes(live):
    live.write("other/notes.txt", "private")
    outside = live.root / "other"
    attempts = [
        (
            "terminal",
            {"command": f"ln -s {outside} link; ln -s {outside}/notes.txt note; mkfifo pipe"},
            "status 0",
        ),
        ("read_file", {"path": f"{outside}/notes.txt"}, "outside the project"),
        ("read_file", {"path": "note"}, "outside the project"),
        ("read_file", {"path": ".."}, "outside the project"),
        ("write_file", {"path": "link/notes.txt", "content": "x"}, "outside the project"),
        ("search_workspace", {"query": "private"}, "No line"),
        ("search_workspace", {"query": "HELLO"}, "tests/run.sh:1: grep"),
        ("read_file", {"path": "/workspace/tests/run.sh"}, "grep -q"),
        ("read_file", {"path": "pipe"}, "neither a file nor a folder"),
        ("read_file", {"path": "absent"}, "No such file"),
        ("read_file", {"path": "a\0"}, "null"),
        ("terminal", ["ls"], "takes a JSON object"),
        ("fly", {}, "There is no tool fly"),
    ]
    live.serve(
        playing(calling(*[attempt[:2] for attempt in attempts]), calling(("report", {"status": "Blocked"})))
    )
    live.ab()
    for (*_, expected), message in zip(attempts, live.chat.requests[-1]["messages"][3:], strict=True):
        assert expected in message["content"]
    assert (outside / "notes.txt").read_text() == "private"
    assert live.runs()[0]["ended"] == "reported blocked"


@pytest.mark.parametrize(
    ("answer", "settings"),
    [(choice_answer("fly"), ""), ((500, "down"), ""), (choice_answer("read_file"), "deadline_ms = 0.001")],
    ids=["unknown choice", "5xx", "late"],
)
def test_a_router_fallback_is_a_result_with_the_full_catalog(live, answer, settings):
    live.serve(playing(SOLVE, REPORT), lambda body: answer, settings=settings)
    assert live.ab() == 0
    assert counts(live.runs()[0], "arm", "done", "fallbacks", "menus") == ["on", True, 2, 0]
    assert found(live.out, "no-menu-applied")


OWN_AGENT = """
from pytest_jev.base.run import Call, Run, Step

TOOLS = [{"type": "function", "function": {"name": name, "description": name}} for name in ("look", "write")]

def work(trial):
    past = Run(steps=(Step(user=trial.prompt, calls=(Call("look"),)),))
    try:
        trial.chat([{"role": "user", "content": trial.prompt}], trial.menu(TOOLS, past))
    except Exception:
        return
    trial.shell("echo hello > greeting.txt")

async def crash(trial):
    import os
    trial.chat([{"role": "user", "content": trial.prompt}])
    raise KeyError(os.environ["MY_KEY"])

def idle():
    pass
"""


@pytest.fixture
def own(live):
    live.write("own_agent.py", OWN_AGENT)
    yield live
    sys.modules.pop("own_agent", None)


def test_the_users_own_agent_gets_the_menu(own):
    own.serve(playing(calling(("look", {}))))
    assert own.ab("--agent", "own_agent:work") == 0
    assert [tools_in(body) for body in own.chat.requests] == [["look"], ["look", "write"]]
    assert [counts(run, "done", "menus", "chat_usd") for run in own.runs()] == [
        [True, 1, 0.001],
        [True, 0, 0.001],
    ]


def test_an_agent_cannot_swallow_a_void(own):
    own.serve(lambda body: (401, {"error": "no"}))
    assert own.ab("--agent", "own_agent:work") == 3
    assert (len(own.runs()), len(own.runs("voided"))) == (0, 2)


def test_an_agents_crash_is_a_result_and_shows_no_key(own, monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-key")
    own.serve(playing(LOOK), chat_keys='key_env = "MY_KEY"')
    assert own.ab("--agent", "own_agent:crash") == 0
    assert own.runs()[0]["ended"] == "the agent raised KeyError: 'REDACTED'"
    assert "made-up-key" not in own.out + own.err


def test_an_agent_that_never_asks_the_model_measures_nothing(own):
    own.serve(playing(LOOK))
    assert own.ab("--agent", "own_agent:idle") == 2
    assert "without calling trial.chat" in own.err
    assert not own.runs()
