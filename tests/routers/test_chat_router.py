import json

import pytest
from support import Service

from pytest_jev.base.decision import State
from pytest_jev.base.errors import ServiceError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.providers.apis.conversation import wire_name
from pytest_jev.runner.api import load_router

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = Catalog(
    (Tool("read_file", "Reads.", SCHEMA, examples=("show a.py",)), Tool("math.sqrt"), Tool("会议"))
)


def completion(*names, finish="stop", **message):
    calls = [{"type": "function", "function": {"name": name, "arguments": "{}"}} for name in names]
    message = {"role": "assistant", "content": "", "tool_calls": calls or None} | message
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    return {"model": "mock-1", "choices": [{"message": message, "finish_reason": finish}], "usage": usage}


@pytest.fixture
def ask(tmp_path, monkeypatch):
    monkeypatch.setenv("CHAT_KEY", "made-up-key")

    def ask(answer, tools=TOOLS):
        with Service(lambda _: answer) as ask.service:
            (tmp_path / "pyproject.toml").write_text(
                f'[tool.jev-routing.routers.c]\nkind = "chat"\nurl = "{ask.service.url}"\nmodel = "m"\n'
                'key_env = "CHAT_KEY"\nusd_per_million_input = 2\nusd_per_million_output = 10\n'
            )
            return load_router("c", tmp_path)(State({"latest_message": "Show a.py"}), tools)

    return ask


def test_the_models_call_is_the_pick(ask):
    decision = ask(completion("read_file"))
    assert (decision.choice, decision.chain, decision.model) == ("read_file", (), "mock-1")
    assert decision.cost_usd == pytest.approx(0.003)
    [request] = ask.service.requests
    assert request["messages"][1] == {"role": "user", "content": '{"latest_message":"Show a.py"}'}
    offered = {"name": "read_file", "description": "Reads.\nExample: show a.py", "parameters": SCHEMA}
    assert request["tools"][0] == {"type": "function", "function": offered}
    assert ask.service.headers[0]["authorization"] == "Bearer made-up-key"


def test_an_answer_in_words_is_no_tool(ask):
    decision = ask(completion(content="Hello"))
    assert (decision.choice, decision.fallback) == (None, None)


def test_several_calls_are_a_chain_under_the_catalogs_own_names(ask):
    decision = ask(completion(wire_name("会议"), wire_name("math.sqrt"), wire_name("math.sqrt")))
    assert (decision.choice, decision.chain) == ("会议", ("会议", "math.sqrt"))


def test_names_on_the_wire_are_valid_and_distinct():
    names = {wire_name(n) for n in ["a.b", "a-b", "a/b", "会议", "记录", "x" * 65, "x" * 66, "y" + "x" * 65]}
    assert len(names) == 8
    assert all(name.isascii() and len(name) <= 64 and "." not in name for name in names)


def test_a_model_that_calls_a_tool_by_its_real_name_is_understood(ask):
    assert ask(completion("math.sqrt")).choice == "math.sqrt"


@pytest.mark.parametrize(
    ("answer", "fallback"),
    [
        (completion("made_up"), "unknown_choice"),
        (completion(refusal="I can't"), "refusal"),
        (completion(finish="content_filter"), "refusal"),
        (completion(finish="length"), "invalid_answer"),
        (completion(tool_calls="read_file"), "invalid_answer"),
        (completion(tool_calls=[{"function": {"name": ["a"]}}]), "invalid_answer"),
        ({"choices": []}, "invalid_answer"),
        ((400, {"error": {"code": "context_length_exceeded"}}), "too_long"),
    ],
)
def test_an_answer_that_cannot_be_used_is_a_fallback(ask, answer, fallback):
    decision = ask(answer)
    assert (decision.choice, decision.fallback) == (None, fallback)


@pytest.mark.parametrize(
    "answer", [(401, {"error": "bad key"}), {"error": {"code": 402, "message": "credit"}}]
)
def test_a_failing_account_is_no_result(ask, answer):
    with pytest.raises(ServiceError, match="CHAT_KEY"):
        ask(answer)


def test_a_real_response_is_read(ask, shared_data):
    body = json.loads((shared_data / "responses/openrouter-chat-200-tool-call.json").read_text())
    assert ask(body, Catalog((Tool("divide"),))).choice == "divide"
