import json

import pytest
from findings import found
from scripted_chat import calling, completion, saying, tools_in
from support import choice_answer

CATALOG = "tools:\n" + "".join(
    f"  - {{name: {name}, description: A tool.}}\n" for name in ("read_file", "terminal", "files.write")
)
RUN = """version: 1
catalog: dev
steps:
  - {user: start, calls: [{tool: read_file}]}
  - {user: %s, calls: [{tool: read_file}]}
  - {user: %s, calls: [{tool: read_file}]}
"""
RULE = """
[[tool.jev-routing.equivalence]]
chosen = ["read_file"]
called = ["terminal"]
shell = "read"
"""
READ = calling(("read_file", {}))
# By the user's message: the answer with the catalog, then with the menu.
ANSWERS = {
    "same": (READ, READ),
    "cat": (calling(("terminal", {"command": "cat a"})), READ),
    "make": (calling(("terminal", {"command": "make"})), READ),
    "mute": (READ, saying("Done.")),
    "refuse": (READ, {"role": "assistant", "refusal": "No."}),
    "outside": (calling(("terminal", {"command": "make"})),) * 2,
}


def answer(body, context=10_000):
    user = [message["content"] for message in body["messages"] if message["role"] == "user"][-1]
    tokens = min(len(json.dumps(body)) // 4, context)
    return completion(ANSWERS[user][len(tools_in(body)) < 3], prompt_tokens=tokens)


@pytest.fixture
def suite(live):
    live.write("cases/catalogs/dev.yaml", CATALOG)
    live.write("cases/one.yaml", RUN % ("same", "cat"))
    live.write("cases/two.yaml", RUN % ("make", "mute"))
    return live


def shadow(live, *options):
    return live.command("shadow", "--chat", "a", *options)


def row(live, name):
    return next(line for line in live.out.splitlines() if line.strip().startswith(name))


def test_agreement_under_the_rules_is_recorded_and_replays_offline(suite, monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-key")
    suite.serve(answer, settings=RULE, chat_keys='key_env = "MY_KEY"')
    assert shadow(suite) == 0
    assert "smaller than the catalog on 4 of 6 steps" in suite.out
    assert "50.0% (2/4)  15.0 to 85.0%" in row(suite, "picks agree")
    assert row(suite, "picks agree").count(" to ") == 2
    assert "(1/4)" in row(suite, "by name alone")
    assert "(3/4)" in row(suite, "the menu allowed it")
    assert "(1/4)" in row(suite, "no tool only")
    assert "terminal -> read_file: 1 step, such as two::2" in suite.out
    assert "made-up-key" not in (suite.root / "cassettes/shadow/a/repeat-last/default/one.json").read_text()

    first = suite.out
    monkeypatch.delenv("MY_KEY")
    assert shadow(suite) == 0
    assert (suite.out, suite.err, len(suite.chat.requests)) == (first, "", 8)


def test_only_changed_steps_are_asked_again(suite):
    suite.serve(answer)
    shadow(suite)
    suite.write("cases/two.yaml", RUN % ("make", "outside"))
    assert shadow(suite) == 0
    assert len(suite.chat.requests) == 10
    assert "(1/4)" in row(suite, "picks agree")


def test_a_pick_outside_the_menu_is_no_agreement(suite):
    suite.write("cases/one.yaml", RUN % ("outside", "outside"))
    suite.write("cases/two.yaml", RUN % ("outside", "same"))
    suite.serve(answer)
    assert shadow(suite) == 0
    assert found(suite.out, "menu-ignored") == {
        "code": "menu-ignored",
        "steps": "3 steps",
        "example": "one::2",
    }
    assert "(1/4)" in row(suite, "picks agree") and "(1/4)" in row(suite, "by name alone")


def test_an_unusable_answer_is_left_out_and_named(suite):
    suite.write("cases/two.yaml", RUN % ("same", "refuse"))
    suite.serve(answer)
    assert shadow(suite) == 0
    assert "Left out: 1 step" in suite.out
    assert "(2/3)" in row(suite, "picks agree")


def test_a_dead_key_keeps_what_was_answered(suite):
    suite.serve(lambda body: (401, {"error": "no"}) if len(suite.chat.requests) == 4 else answer(body))
    assert shadow(suite, "--concurrency", "1") == 3
    assert "picks agree" not in suite.out
    assert shadow(suite) == 0
    assert len(suite.chat.requests) == 9


def test_a_truncated_prompt_is_no_measurement(suite):
    suite.serve(lambda body: answer(body, context=20))
    assert shadow(suite) == 3
    assert "truncated the prompt" in suite.err and "picks agree" not in suite.out


def test_the_router_must_have_been_recorded(suite):
    suite.serve(answer, lambda body: choice_answer("read_file"))
    assert shadow(suite) == 3
    assert "--routing-record=stale" in suite.err
    assert not suite.chat.requests + suite.router.requests


def test_no_menu_is_no_measurement(suite):
    suite.serve(answer, settings='menu = "full"')
    assert shadow(suite) == 3
    assert "0 of 6 steps" in suite.out


def test_the_chat_must_be_a_chat_router(suite):
    suite.serve(answer)
    assert suite.command("shadow", "--chat", "local") == 2
    assert "is not a chat model" in suite.err
