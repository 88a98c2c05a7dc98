"""What single providers refuse."""

import json

import pytest
from provider_samples import FLAT, NOWHERE, READ, UNION

from pytest_jev import Tool
from pytest_jev.providers.apis.chat_bodies import CHAT_APIS
from pytest_jev.providers.apis.quirks import rewrites_for
from pytest_jev.providers.apis.registry import predict_refusal
from pytest_jev.providers.transport.messages import Endpoint, Request


def delivered(model, body, api="completions", url=NOWHERE):
    notices = []
    endpoint = Endpoint(url, rewrites=rewrites_for(CHAT_APIS[api], url, model))
    return json.loads(Request(endpoint, json.dumps(body)).delivered_body(notices.append)), notices


def test_gemini_is_sent_a_signature_on_each_unsigned_call_of_the_current_turn():
    user, called = {"role": "user", "content": "Go"}, {"role": "assistant", "tool_calls": [READ, READ]}
    own = {"role": "assistant", "tool_calls": [READ | {"extra_content": "its own"}, READ]}
    body = {"messages": [user, called, user, called, {"role": "tool"}, own]}
    signed = READ | {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
    wanted = [user, called, user, called | {"tool_calls": [signed] * 2}, {"role": "tool"}, own]
    assert delivered("gemini-3.8-flash", body) == ({"messages": wanted}, [])
    assert delivered("gemini-2.5-flash", body)[0] == body
    assert delivered("google/gemini-4", body, url="https://openrouter.ai/api/v1/chat/completions")[0] == body


@pytest.mark.parametrize("before", [[], [{"role": "system"}], [{"role": "user"}, {"role": "assistant"}]])
def test_gemini_is_sent_no_call_that_nothing_prompted(before):
    calls = [{"role": "assistant", "tool_calls": [READ]}, {"role": "tool"}] * 2
    body = {"messages": [*before, *calls]}
    prompted = [*before, {"role": "user", "content": "Continue."}, *calls]
    assert delivered("gemini-2.5-flash", body)[0] == {"messages": prompted}
    assert len(delivered("gemini-3.8-flash", body)[0]["messages"]) == len(prompted)
    assert delivered("qwen3", body)[0] == body


@pytest.mark.parametrize(
    ("api", "model", "url", "is_refused"),
    [
        ("anthropic", "claude-sonnet-5-6", NOWHERE, True),
        ("completions", "gpt-6.2-sol", NOWHERE, True),
        ("completions", "deployment", "https://team.openai.azure.com/openai/v1/chat/completions", True),
        ("responses", "gpt-6.2-sol", "https://api.openai.com/v1/responses", False),
        ("completions", "gpt-oss:20b", NOWHERE, False),
        ("anthropic", "qwen3", NOWHERE, False),
    ],
)
def test_a_union_at_a_tools_root_is_flattened_only_where_it_is_refused(api, model, url, is_refused):
    def body(schema):
        return CHAT_APIS[api].request(model, [], [Tool("attach", "", schema), Tool("read")])

    sent, notices = delivered(model, body(UNION), api, url)
    assert sent == body(FLAT if is_refused else UNION)
    assert len(notices) == is_refused


def test_a_root_that_refers_to_itself_is_flattened():
    schema = {"anyOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"allOf": [{"$ref": "#/$defs/a"}]}}}
    sent, _ = delivered("gpt-6", CHAT_APIS["completions"].request("gpt-6", [], [Tool("a", "", schema)]))
    assert "anyOf" not in sent["tools"][0]["function"]["parameters"]


def test_over_128_tools_are_not_sent_to_openais_chat_completions():
    def refused(count, url="https://api.openai.com/v1/chat/completions", api="completions"):
        body = CHAT_APIS[api].request("gpt-6", [], [Tool(f"t{n}") for n in range(count)])
        return predict_refusal(Request(Endpoint(url, api=CHAT_APIS[api]), json.dumps(body)))

    assert "it has 129 tools and the service takes 128" in refused(129)
    assert refused(128) is refused(129, NOWHERE) is refused(129, api="responses") is None
