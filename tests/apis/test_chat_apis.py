"""A `chat` router through each API, against a loopback model."""

import json

import pytest
from recording_project import KEY, in_turn
from scripted_apis import PRICES, SCRIPTED, check_against_sdk

PARAMETERS = {"type": "object", "properties": {"path": {"type": "string", "description": "Where it is."}}}
RUN = [
    {
        "user": "request 0",
        "text": "Looking.",
        "calls": [{"tool": "read", "args": {"path": "a"}, "result": "A"}],
    },
    {"calls": [{"tool": "read", "args": "b", "result": "gone", "ok": False}, {"tool": "fs.write"}]},
    {"text": "Done."},
    {"user": "request 3", "calls": [{"tool": "read", "result": "never sent"}]},
]
SYSTEM = "You are careful. " * 200


def toml(project, api, inline="", **keys):
    project.configure(kind="chat", api=api, tables=inline, **(PRICES | keys))


@pytest.fixture(params=SCRIPTED)
def api(request, project, service):
    service.answer = SCRIPTED[request.param]()
    tools = [{"name": "read", "description": "Reads.", "parameters": PARAMETERS}, {"name": "fs.write"}]
    project.write("cases/catalogs/tools.json", {"tools": tools})
    project.write("cases/run.yaml", {"catalog": "tools", "context": SYSTEM, "steps": RUN})
    return request.param


@pytest.mark.parametrize("history", [False, True])
def test_requests_and_replies_are_the_sdks_and_costs_are_the_servers(project, service, api, history):
    caching = 'body = {cache_control = {type = "ephemeral"}}' if api == "anthropic" else ""
    toml(project, api, caching, history=history)
    assert project.record().ret == 0
    model = service.answer
    check_against_sdk(api, service.requests, model.replies)
    assert project.steps("choice") == ["read"] * 4
    assert model.cached_tokens > 0
    assert sum(project.steps("cost_usd")) == pytest.approx(model.usd)
    assert sum(entry["cost_usd"] for entry in project.ledger()) == pytest.approx(model.usd)
    assert all(body.get("store") is (False if api == "responses" else None) for body in service.requests)


def test_history_is_the_whole_prompt_and_the_run_so_far(project, service, api):
    toml(project, api, history=True)
    project.record()
    first, *_, last = map(json.dumps, service.requests)
    assert SYSTEM in first and "request 0" in first and "Looking." not in first
    assert all(text in last for text in ("Looking.", '"A"', "gone", "Done.", "request 3"))
    assert "never sent" not in last and "recent_calls" not in last
    assert ('"is_error": true' in last) == (api == "anthropic")


def test_an_edit_to_a_parameters_description_stales_the_steps_and_is_named(project, api):
    toml(project, api)
    project.record()
    path = project.root / "cases/catalogs/tools.json"
    path.write_text(path.read_text().replace("Where it is.", "Where it was."))
    status, text = project.cli("status")
    assert status == 1 and 'the arguments of read changed: path reworded: "is." -> "was." (4 steps)' in text


def test_the_body_is_sent_and_stored_and_headers_are_only_sent(project, service, api):
    toml(
        project, api, 'body = {metadata = {a = "1"}}\nheaders = {x-team = "hedgehogs"}', key_header="api-key"
    )
    project.record()
    sent = service.headers[0]
    assert (sent["x-team"], sent["api-key"], sent["authorization"]) == ("hedgehogs", KEY, None)
    assert service.requests[0]["metadata"] == {"a": "1"}
    assert "hedgehogs" not in project.written() and KEY not in project.written()
    toml(project, api, 'body = {metadata = {a = "1"}}\nheaders = {x-team = "owls"}')
    assert project.cli("status")[0] == 0
    toml(project, api, 'body = {metadata = {a = "2"}}')
    assert "metadata.a: 1 -> 2 (4 steps)" in project.cli("status")[1]


def test_an_answer_in_words_is_no_tool(project, service, api):
    service.answer.script = lambda body: "Nothing to do."
    toml(project, api)
    project.record()
    assert project.steps("choice") == ["no_tool"] * 4


def test_a_reply_of_no_api_stops_the_recording_and_is_not_stored(project, service, api):
    service.answer = lambda body: {"status": "ok"}
    toml(project, api)
    result = project.record("--routing-accept")
    assert result.ret == 2 and "the body is no reply of" in result.text
    assert len(service.requests) == 1 and not (project.root / "cassettes").exists()


def openai_error(status, code, message="No."):
    return status, {"error": {"message": message, "type": "invalid_request_error", "code": code}}


@pytest.mark.parametrize(
    ("reply", "fallback"),
    [
        (openai_error(400, "content_policy_violation"), "blocked"),
        (openai_error(400, "context_length_exceeded"), "too_long"),
        (openai_error(400, "string_too_long"), "too_long"),
        ((403, {"error": {"code": 403, "metadata": {"error_type": "content_policy_violation"}}}), "blocked"),
        ((400, {"type": "error", "error": {"message": "prompt is too long: 9 > 8"}}), "too_long"),
    ],
)
def test_an_error_about_one_steps_content_is_its_fallback(project, service, reply, fallback):
    service.answer = in_turn(reply, then=SCRIPTED["responses"]())
    toml(project, "responses")
    assert project.record().ret == 0
    assert project.steps("fallback") == [fallback, None, None, None]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (openai_error(429, "insufficient_quota", "Check your plan."), ("Check your plan.", "out of credit")),
        ((400, {"error": {"message": "Your credit balance is too low."}}), ("too low", "out of credit")),
    ],
)
def test_an_accounts_error_stops_at_once_in_the_providers_words(project, service, reply, said):
    service.answer = lambda body: reply
    toml(project, "completions")
    result = project.record()
    assert (result.ret, len(service.requests)) == (2, 1)
    assert all(words in result.text for words in said)


def test_a_providers_refusal_behind_a_gateway_is_quoted(project, service):
    error = {"message": "Provider returned error", "metadata": {"raw": '{"message": "Bad seed"}'}}
    service.answer = lambda body: (400, {"error": error})
    toml(project, "completions")
    result = project.record()
    assert result.ret == 2 and "Provider returned error: Bad seed" in result.text


def test_synth_and_shadow_work_through_each_api(project, service, api):
    chat = (
        f'[tool.jev-routing.routers.model]\nkind = "chat"\napi = "{api}"\nurl = "{service.url}"\nmodel = "m"'
    )
    project.write("pyproject.toml", f'[tool.jev-routing]\nrouter = "repeat-last"\n{chat}\n')
    status, text = project.cli("shadow", "--chat", "model")
    assert status == 0 and "picks agree" in text
    project.cases(1)
    service.answer.script = lambda body: '["Save it for me"]'
    assert project.cli("synth", "--chat", "model")[0] == 0
    assert "Save it for me" in next(project.root.glob("cases/synth/*/*.yaml")).read_text()
    check_against_sdk(api, service.requests, service.answer.replies)
