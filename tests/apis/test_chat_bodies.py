"""A request that is written in pieces has the bytes, the digest and the outline of the whole."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_jev import Call, Catalog, Run, State, Step, Tool
from pytest_jev.base.decision import history_of
from pytest_jev.base.json_values import compact_json
from pytest_jev.cassettes.exchange import asked_by, body_digest
from pytest_jev.cassettes.request_outlines import outline_of, outline_of_request
from pytest_jev.providers.apis import chat_bodies
from pytest_jev.providers.apis.chat_bodies import CHAT_APIS
from pytest_jev.providers.apis.registry import predict_refusal
from pytest_jev.providers.chat import ChatRouter
from pytest_jev.providers.transport.chat_body import Link
from pytest_jev.providers.transport.messages import Endpoint, Reply, estimated_tokens
from pytest_jev.providers.transport.seam import using_transport
from pytest_jev.suite.state_builder import StateBuilder, states_of

TOOLS = (Tool("read", "Read a file."), Tool("write", "Write one."))
texts = st.sampled_from([None, "", " ", "Hi", '{"a": "é\ud800"}'])
calls = st.builds(Call, st.sampled_from(["read", "old"]), st.just({"a": 1}), texts, st.booleans())
steps = st.builds(Step, user=texts, text=texts, calls=st.lists(calls, max_size=2).map(tuple))
runs = st.builds(Run, steps=st.lists(steps, min_size=1, max_size=7).map(tuple), context=texts)


def request_of(router, state, tools=TOOLS):
    sent = []
    with using_transport(lambda request: sent.append(request) or Reply(200, "{}")):
        router(state, Catalog(tools))
    return sent[0]


@pytest.mark.parametrize("api", CHAT_APIS)
@settings(max_examples=40)
@given(run=runs, random=st.randoms(use_true_random=True))
def test_any_run_in_any_order_has_the_bytes_of_the_whole(api, run, random):
    states = list(states_of(run, StateBuilder()))
    for state in random.sample(states, len(states)):
        body, tools = random.choice([{}, {"max_tokens": 9, "seed": 1}]), random.choice([TOOLS, TOOLS[:1], ()])
        if random.random() < 0.2:
            state = replace(state, _history=history_of(state)._replace(renames={"old": "read"}))
        router = ChatRouter(Endpoint(""), "model", api=CHAT_APIS[api], history=True, body=body)
        whole = compact_json(router.api.request("model", router.messages_for(state), tools) | body)
        request = request_of(router, state, tools)
        assert (request.body, request.size) == (whole, len(whole.encode("utf-8", "replace")))
        assert asked_by(request).digest == body_digest(whole)
        assert outline_of_request(request) == outline_of(whole)


@pytest.mark.parametrize("api", CHAT_APIS)
def test_the_text_that_is_written_grows_with_the_run_and_not_with_its_square(api, monkeypatch):
    written, whole_text = [], Link.whole_text

    def counting(write):
        return lambda value: written.append(write(value)) or written[-1]

    monkeypatch.setattr(chat_bodies, "compact_json", counting(compact_json))
    monkeypatch.setattr(Link, "whole_text", counting(whole_text))
    router = ChatRouter(Endpoint(""), "model", api=CHAT_APIS[api], history=True)

    def characters(length):
        written.clear()
        run = Run(steps=(Step(user="Hi", calls=(Call("read", result="x" * 500),)),) * length)
        for state in states_of(run, StateBuilder()):
            request = request_of(router, state)
            for asked_of_a_stale_step in (asked_by, outline_of_request, estimated_tokens, predict_refusal):
                asked_of_a_stale_step(request)
        return sum(map(len, written))

    assert characters(80) < 4.5 * characters(20)


def test_a_live_agent_may_change_a_tools_parameters_in_place(service):
    service.answer = lambda body: {"choices": []}
    router, parameters = ChatRouter(Endpoint(service.url), "model"), {"title": "before"}
    catalog = Catalog([Tool("read", parameters=parameters)])
    router(State("Hi"), catalog)
    parameters["title"] = "after"
    router(State("Hi"), catalog)
    assert service.requests[1]["tools"][0]["function"]["parameters"] == {"title": "after"}
