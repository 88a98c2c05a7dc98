"""Replies that real servers mangle, played by a loopback server."""

import json
from pathlib import Path

import pytest
from provider_samples import FLAT, NOWHERE, READ, UNION, completion, refusal
from recording_project import number_of

from pytest_jev import Catalog, State, Tool, evaluate
from pytest_jev.providers.apis.chat_bodies import CHAT_APIS
from pytest_jev.providers.chat import ChatRouter
from pytest_jev.providers.chat_replies import find_exchange_flaw, is_prompt_cut
from pytest_jev.providers.prices import price_reply
from pytest_jev.providers.transport.failures import is_result
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request
from pytest_jev.providers.transport.seam import using_transport

AS_TEXT = '<tool_call>{"name": "add", "arguments": {}}</tool_call>'


def response(text, spent):
    output = [{"type": "message", "content": [{"type": "output_text", "text": text}]}]
    return {"status": "completed", "output": output, "usage": {"input_tokens": 200, "output_tokens": spent}}


def message(text, stop="end_turn", spent=12):
    usage = {"input_tokens": 200, "output_tokens": spent}
    return {"content": [{"type": "text", "text": text}], "stop_reason": stop, "usage": usage}


def read_as(api, data, status=200):
    """The fallback and the kind of flaw."""
    reply, sent = Reply(status, json.dumps(data)), []
    endpoint = Endpoint(NOWHERE, api=CHAT_APIS[api])
    router = ChatRouter(endpoint, "small", api=CHAT_APIS[api], body={"max_output_tokens": 24})
    with using_transport(lambda request: sent.append(request) or reply):
        decision = router(State("Hello"), Catalog((Tool("read"),)))
    return decision.fallback, find_exchange_flaw(sent[0], reply)


@pytest.mark.parametrize(
    ("api", "data", "flaw"),
    [
        ("completions", completion(""), "empty"),
        ("completions", completion(None), "empty"),
        ("responses", response(" \n", 12), "empty"),
        ("anthropic", message(""), "empty"),
        ("completions", completion(None, "function_call_filter: MALFORMED_FUNCTION_CALL", 0), "unknown_end"),
        ("completions", completion("On it.", "tool_calls"), "unknown_end"),
        ("anthropic", message("On it.", "tool_use"), "unknown_end"),
        ("completions", completion(AS_TEXT), "call_as_text"),
        ("responses", response('Sure: {"name": "read", "parameters": {}}', 12), "call_as_text"),
        ("anthropic", message('read({"path": "a"})'), "call_as_text"),
        ("completions", completion('{"name": "invented", "parameters": {}}'), "call_as_text"),
        ("responses", response("Let me", 24), "at_cap"),
        ("completions", completion("Let me", "length"), "cut_off"),
        ("completions", completion(None, tool_calls=[{}]), "malformed"),
    ],
)
def test_a_mangled_reply_is_an_invalid_answer(api, data, flaw):
    assert read_as(api, data) == ("invalid_answer", flaw)


@pytest.mark.parametrize(
    ("api", "data"),
    [
        ("completions", completion("Hello.")),
        ("completions", completion([{"type": "text", "text": "Hello."}], "eos")),
        ("completions", completion("Hello.", None)),
        ("completions", completion("", spent=1)),
        ("completions", completion('Your record is {"name": "Ann", "input": 3}. I can read it.')),
        ("completions", completion(AS_TEXT, "odd", 24, tool_calls=[READ])),
        ("responses", response("Hello.", 2)),
        ("anthropic", message("", spent=3)),
    ],
)
def test_words_silence_and_calls_are_answers(api, data):
    assert read_as(api, data) == (None, None)


# What Ollama 0.24.0 answered for SmolLM2-360M-Instruct.
REAL = json.loads(Path(__file__).with_name("ollama_replies.json").read_text())


@pytest.mark.parametrize(
    ("name", "api", "flaw"),
    [
        ("call", "completions", None),
        ("dropped call", "completions", "empty"),
        ("dropped call, through Messages", "anthropic", "empty"),
        ("at a cap of 3, through Responses", "responses", "at_cap"),
    ],
)
def test_a_real_servers_reply_is_kept_and_read(name, api, flaw):
    request = Request(Endpoint(NOWHERE, api=CHAT_APIS[api]), '{"max_output_tokens":3}')
    reply = Reply(200, json.dumps(REAL[name]))
    assert is_result(reply, request.endpoint)
    assert find_exchange_flaw(request, reply) == flaw


def test_a_prompt_that_a_real_server_cut_is_noticed():
    request = Request(Endpoint(NOWHERE, api=CHAT_APIS["completions"]), "My lamp is broken. " * 700)
    assert is_prompt_cut(request, Reply(200, json.dumps(REAL["long prompt"])))


def test_a_refusal_has_no_flaw():
    assert read_as("completions", completion("", "content_filter")) == ("refusal", None)


@pytest.fixture
def chat(project, service):
    """Four steps that need no tool."""

    def configure(top="", **keys):
        url = f"{service.url}/v1/chat/completions"
        project.configure(f"deadline_ms = 60000\n{top}", **{"kind": "chat", "url": url} | keys)

    configure()
    project.cases([{"id": f"c{n}", "user": f"request {n}", "expect": []} for n in range(4)])
    service.answer = lambda body: completion("Hello.")
    return configure


def test_a_steps_own_error_is_its_fallback_and_the_summary_counts_each_kind(project, service, chat):
    gemini = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
    answers = [
        refusal("request (6145 tokens) exceeds the available context size", type="exceed_context_size_error"),
        (400, [{"error": {"code": 400, "message": gemini}}]),
        refusal("Failed to call a function.", code="tool_use_failed"),
        completion(AS_TEXT),
        completion(AS_TEXT),
        completion("Hello."),
    ]
    project.cases([{"id": f"c{n}", "user": f"request {n}", "expect": []} for n in range(6)])
    service.answer = lambda body: answers[number_of(body)]
    said = project.record().text
    assert "2 with a call written as text" in said and "1 with a call that the" in said
    results = evaluate(project.root)
    assert [step.fallback for step in results.steps] == ["too_long"] * 2 + ["invalid_answer"] * 3 + [None]
    assert results.metrics["abstain"].hits == 1


def test_a_recording_names_a_flattened_tool_once_and_stores_it_as_it_was(project, service, chat):
    chat('cassette_requests = "full"', model="gpt-6.2-sol")
    project.write("cases/catalogs/tools.json", {"tools": [{"name": "attach", "parameters": UNION}]})
    assert project.record().text.count("the tool attach has allOf at the root") == 1
    assert service.requests[0]["tools"][0]["function"]["parameters"] == FLAT
    assert "oneOf" in project.stored()[0]["request"]["body"]


def test_a_model_without_tools_is_named_and_no_step_is_blamed(project, service, chat):
    service.answer = lambda body: refusal("registry.ollama.ai/library/gemma:2b does not support tools")
    said = project.record().text
    assert "The model gemma:2b cannot call tools" in said
    assert "c0" not in said and "step's state" not in said


def test_thinking_that_shows_only_in_the_total_is_billed_as_output():
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1500}
    endpoint = Endpoint(NOWHERE, usd_per_million_input=1, usd_per_million_output=10)
    assert price_reply(Reply(200, json.dumps({"usage": usage})), endpoint) == pytest.approx(0.006)


@pytest.mark.parametrize(
    ("counted", "url", "is_cut"),
    [
        (2048, NOWHERE, True),
        (4096, NOWHERE, True),
        (4100, NOWHERE, False),
        (0, NOWHERE, False),
        (2048, "https://api.openai.com/v1/chat/completions", False),
    ],
)
def test_a_prompt_of_6000_tokens_is_cut_if_far_fewer_are_counted(counted, url, is_cut):
    request = Request(Endpoint(url, api=CHAT_APIS["completions"]), "word" * 6000)
    assert is_prompt_cut(request, Reply(200, json.dumps(completion("Hi.", counted=counted)))) is is_cut
