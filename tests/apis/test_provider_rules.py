"""Recording against loopback servers that keep real providers' rules. No answer is a real model's."""

import json
import re

import pytest
from findings import found
from provider_samples import completion, refusal
from recording_project import KEY, number_of
from scripted_apis import SCRIPTED
from support import Service

from pytest_jev import evaluate
from pytest_jev.base.errors import SettingsError
from pytest_jev.providers.named_models import PROVIDERS
from pytest_jev.settings.load import settings_at

CLAUDE, GPT, GEMINI = "anthropic:claude-sonnet-5-6", "openai:gpt-6.2-sol", "google:gemini-3.8-flash"


@pytest.fixture
def use(project, service, monkeypatch):
    """Names a model, and makes the loopback service its vendor."""

    def use(model, table=""):
        name = model.partition(":")[0]
        provider = PROVIDERS[name]
        monkeypatch.setitem(PROVIDERS, name, provider._replace(url=service.url))
        monkeypatch.setenv(provider.key_env or "UNUSED_KEY", KEY)
        service.answer = SCRIPTED[provider.api]()
        table = table and f'[tool.jev-routing.routers."{model}"]\n{table}'
        project.write("pyproject.toml", f'[tool.jev-routing]\nrouter = "{model}"\n{table}')
        return service.answer

    return use


def offer(project, name, parameters):
    tools = [{"name": "read"}, {"name": name, "parameters": parameters}]
    project.write("cases/catalogs/tools.json", {"tools": tools})


def picks(project):
    return [step.fallback or step.choice for step in evaluate(project.root).steps]


def stored_text(project):
    return "".join(path.read_text() for path in project.root.glob("cassettes/**/*.json"))


@pytest.mark.parametrize(("count", "table"), [(1, ""), (4, ""), (4, "cache = false")])
def test_the_system_prompt_stands_first_in_every_request_to_gpt(project, service, use, count, table):
    use(GPT, table)
    cases = [{"user": f"request {n}", "expect": ["read"]} for n in range(count)]
    head = {"version": 1, "catalog": "tools", "context": "Follow the policy. " * 300}
    project.write("cases/run.yaml", head | {"cases": cases})
    project.record()
    placements = [("instructions" in body, body["input"][0]["role"]) for body in service.requests]
    assert placements == [(False, "developer")] * count


def test_a_cyber_policy_refusal_is_that_steps_own(project, service, use):
    answer = use(GPT)
    service.answer = lambda body: (
        refusal("No.", code="cyber_policy") if number_of(body) == 1 else answer(body)
    )
    project.record()
    assert picks(project) == ["read", "blocked", "read", "read"]


def test_one_steps_unknown_refusal_lets_the_others_go_on(project, service, use):
    answer = use(GPT)
    service.answer = lambda body: refusal("Odd.", code="new_rule") if number_of(body) < 2 else answer(body)
    result = project.record()
    assert result.ret == 2 and "error: run::c0: " in result.text and "too: run::c1" in result.text
    assert picks(project)[2:] == ["read"] * 2


def test_a_refusal_of_every_step_ends_early_and_blames_none(project, service, use):
    use(GEMINI)
    project.cases(100)
    service.answer = lambda body: refusal("Odd.")
    said = project.record().text
    assert len(service.requests) == 20 and "every step that was sent was refused" in said


def test_a_step_whose_reasoning_another_account_sealed_is_asked_afresh(project, service, use):
    answer, account = use(GPT), ["first"]
    answer.script = lambda body: ("read" if len(body["input"]) > 2 else "search", {})

    def reply(body):
        seals = {item.get("encrypted_content") for item in body["input"]} - {None}
        if seals - set(account):
            return refusal("Could not be verified.", code="invalid_encrypted_content")
        data = answer(body)
        data["output"][0]["encrypted_content"] = account[0]
        return data

    service.answer = reply
    head = {"version": 1, "catalog": "tools", "cases": [{"user": "request 0", "expect": ["read"]}]}
    project.write("cases/run.yaml", head | {"lookups": {"search": "Nothing."}})
    project.record()
    account[0] = "second"
    project.write("cases/run.yaml", head | {"lookups": {"search": "One file."}})
    assert project.record().ret != 2 and picks(project) == ["read"]
    assert "nothing to record" in project.record().text


def test_a_prompt_that_ollama_truncated_is_not_measured_until_it_is_asked_again(project, service, use):
    use("ollama:qwen3")
    project.cases([{"user": "My lamp is broken. " * 1450, "expect": []}])
    service.answer = lambda body: completion("Hello.", counted=3900) | {"system_fingerprint": "fp_ollama"}
    result = project.record()
    assert result.ret and "OLLAMA_CONTEXT_LENGTH" in result.text and not evaluate(project.root).complete
    service.answer = lambda body: completion("Hello.", counted=6975) | {"system_fingerprint": "fp_ollama"}
    project.record()
    assert evaluate(project.root).complete


@pytest.mark.parametrize(
    ("model", "variable", "counted", "is_cut"),
    [
        ("openai:qwen3:8b", "OPENAI_BASE_URL", 3900, True),
        ("openai:qwen3:8b", "OPENAI_BASE_URL", 6975, False),
        ("anthropic:qwen3", "ANTHROPIC_BASE_URL", 2050, True),
        ("openai:gpt-4o", "OPENAI_BASE_URL", 2050, False),
    ],
)
def test_a_prompt_that_a_server_behind_a_base_url_truncated_is_not_measured(
    project, service, monkeypatch, model, variable, counted, is_cut
):
    provider = PROVIDERS[model.partition(":")[0]]
    monkeypatch.setenv(variable, service.url)
    monkeypatch.setenv(provider.key_env, KEY)
    project.write("pyproject.toml", f'[tool.jev-routing]\nrouter = "{model}"')
    project.cases([{"user": "My lamp is broken. " * 1450, "expect": []}])
    reply = SCRIPTED[provider.api]().reply("Hello.", counted, 0, 0) | {"id": "resp_52417"}
    service.answer = lambda body: reply
    assert ("OLLAMA_CONTEXT_LENGTH" in project.record().text) is is_cut
    monkeypatch.delenv(variable)
    assert evaluate(project.root).complete is not is_cut


def test_a_provider_that_is_down_is_named_and_the_others_are_recorded(project, service, use):
    answers = {model.partition(":")[2]: use(model) for model in (CLAUDE, GPT, GEMINI)}
    answers["claude-sonnet-5-6"] = lambda body: refusal("Overloaded.", 529)
    service.answer = lambda body: answers[body["model"]](body)
    project.write("pyproject.toml", f"[tool.jev-routing]\nrouter = {json.dumps([CLAUDE, GPT, GEMINI])}")
    result = project.record(concurrency=4)
    assert result.ret == 2 and f"error: router {CLAUDE}: " in result.text
    assert found(result.text, "service-busy")["model"] == "claude-sonnet-5-6"
    assert [len(answers[model].replies) for model in ("gpt-6.2-sol", "gemini-3.8-flash")] == [4, 4]
    assert len(list(project.root.glob("cassettes/*/default/run.json"))) == 2


def test_sealed_reasoning_is_stored_whole_and_the_repeated_request_is_not(project, service, use):
    answer, sealed, leaked = use(GPT), "gAAAAAB-sk-" + "Zq9_" * 12, "sk-" + "a1B2" * 8

    def reply(body):
        data = answer(body) | {"tools": body["tools"], "instructions": "Echoed.", "user": f"my {leaked}"}
        data["output"][0]["encrypted_content"] = sealed
        return data

    service.answer = reply
    project.record()
    replies = "".join(re.findall(r'"string": ?"((?:[^"\\]|\\.)*)"', stored_text(project)))
    assert sealed in replies and leaked not in replies
    assert "Echoed." not in replies and "Read a file from disk." not in replies


@pytest.mark.parametrize(
    ("model", "error"),
    [
        (CLAUDE, {"message": "tools.1.custom.input_schema.properties: Property keys should match pattern"}),
        (GPT, {"message": "Invalid schema for function 'query': keys should match pattern"}),
        (GPT, {"message": "String should match pattern", "param": "tools[1].name"}),
        (GEMINI, {"message": "* GenerateContentRequest.tools[0].function_declarations[1]: match pattern"}),
    ],
)
def test_a_refused_tool_is_named_with_the_rule_and_no_step_is_blamed(project, service, use, model, error):
    use(model)
    offer(project, "query", {"type": "object", "properties": {"$filter": {"type": "string"}}})
    service.answer = lambda body: (400, {"error": error})
    result = project.record()
    assert result.ret == 2 and "the tool query" in result.text and "match pattern" in result.text
    assert "run::c0" not in result.text


def test_openais_completions_get_properties_for_each_object_and_items_for_each_array(project, service, use):
    use(GPT, f'api = "completions"\nurl = "{service.url}/v1/chat/completions"')
    service.answer = SCRIPTED["completions"]()
    properties = {"tags": {"type": ["array", "null"]}, "type": {"anyOf": [{"type": "object"}]}}
    offer(project, "tag", {"type": "object", "properties": properties, "default": {"type": "array"}})
    project.record()
    assert service.requests[0]["tools"][1]["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "tags": {"type": ["array", "null"], "items": {}},
            "type": {"anyOf": [{"type": "object", "properties": {}}]},
        },
        "default": {"type": "array"},
    }


def test_gemini_is_sent_a_name_that_it_takes_and_the_pick_has_the_real_one(project, service, use):
    use(GEMINI)
    offer(project, "1password", {"type": "object"})
    project.write(
        "cases/run.yaml",
        {"version": 1, "catalog": "tools", "steps": [{"user": "Hi", "calls": [{"tool": "1password"}]}] * 2},
    )
    answer = SCRIPTED["completions"](lambda body: (body["tools"][1]["function"]["name"], {}))
    service.answer = lambda body: (
        refusal("Invalid name") if '"1password' in json.dumps(body) else answer(body)
    )
    project.record()
    assert picks(project) == ["1password"] * 2


@pytest.mark.parametrize(
    ("model", "variable", "base", "route"),
    [
        (CLAUDE, "ANTHROPIC_BASE_URL", "/team/", "/team/v1/messages"),
        (GPT, "OPENAI_BASE_URL", "/v1", "/v1/responses"),
        (GEMINI, "GOOGLE_GEMINI_BASE_URL", "", "/v1beta/openai/chat/completions"),
    ],
)
def test_the_sdks_base_url_is_followed_and_named_and_stales_nothing(
    project, service, use, monkeypatch, model, variable, base, route
):
    with Service(use(model)) as gateway:
        monkeypatch.setenv(variable, gateway.url + base)
        said = project.record("--routing-budget=0").text
        project.record()
    assert (len(gateway.requests), len(service.requests)) == (4, 0)
    assert found(said, "other-address")["address"] == gateway.url + route
    monkeypatch.delenv(variable)
    assert picks(project) == ["read"] * 4 and gateway.url not in stored_text(project)


def test_a_tables_own_url_wins_over_the_base_url(project, service, use, monkeypatch):
    with Service(None) as gateway:
        monkeypatch.setenv("OPENAI_BASE_URL", gateway.url)
        use(GPT, f'url = "{service.url}/own"')
        project.record()
    assert (len(gateway.requests), len(service.requests)) == (0, 4)


def test_another_api_needs_a_url_or_its_requests_would_pass_the_gateway(project, use):
    use(GPT, 'api = "completions"')
    with pytest.raises(SettingsError, match=r"pyproject.toml:3: .*needs a `url`"):
        settings_at(project.root)


def test_a_password_in_a_base_url_is_not_shown(project, service, use, monkeypatch):
    use(GPT)
    service.answer = lambda body: refusal("No such route", 404)
    monkeypatch.setenv("OPENAI_BASE_URL", service.url.replace("//", "//team:hunter22@"))
    said = project.record().text
    assert "Check OPENAI_BASE_URL" in said and "hunter22" not in said


def test_googles_own_variable_gives_the_key_first(project, service, use, monkeypatch):
    use(GEMINI)
    monkeypatch.setenv("GOOGLE_API_KEY", "the-preferred-key")
    project.record()
    assert service.headers[0]["authorization"] == "Bearer the-preferred-key"


@pytest.mark.parametrize(
    ("model", "table", "limits"),
    [
        (CLAUDE, "", {"max_tokens": 16384}),
        (CLAUDE, "body = {max_tokens = 4096}", {"max_tokens": 4096}),
        ("anthropic:claude-3-haiku-20240307", "", {"max_tokens": 4096}),
        (GPT, "", {"max_output_tokens": 16384}),
        (GEMINI, "", {"max_tokens": 16384}),
        ("openai:gpt-4-turbo", "", {}),
        ("ollama:qwen3", "", {}),
    ],
)
def test_a_thinking_model_has_room_to_think(project, service, use, model, table, limits):
    use(model, table)
    project.record()
    assert {key: value for key, value in service.requests[0].items() if key.endswith("_tokens")} == limits


def test_a_call_that_was_cut_off_is_unusable(project, service, use):
    answer = use(CLAUDE)
    service.answer = lambda body: answer(body) | {"stop_reason": "max_tokens"}
    project.record()
    assert picks(project) == ["invalid_answer"] * 4


def test_geminis_bad_key_is_named(project, service, use):
    use(GEMINI)
    error = {"code": 400, "message": "Bad.", "details": [{"reason": "API_KEY_INVALID"}]}
    service.answer = lambda body: (400, [{"error": error}])
    said = project.record().text
    assert "Check the key in GEMINI_API_KEY" in said and "run::c0" not in said


def test_the_recipe_for_azure(project, service, use, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-0123")
    keys = 'key_env = "AZURE_OPENAI_API_KEY"\nkey_header = "api-key"'
    answer = use(GPT, f'url = "{service.url}/openai/v1/responses"\n{keys}')
    project.record()
    assert service.headers[0]["api-key"] == "azure-key-0123" and "authorization" not in service.headers[0]
    assert sum(entry["cost_usd"] for entry in project.ledger()) == pytest.approx(answer.usd, rel=0.1)


@pytest.mark.parametrize("model", ["anthropic.claude-sonnet-5-6", "us.anthropic.claude-sonnet-5-6"])
def test_the_recipe_for_bedrock(project, service, use, monkeypatch, model):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key-0123")
    table = f'url = "{service.url}/anthropic/v1/messages"\nkey_env = "AWS_BEARER_TOKEN_BEDROCK"'
    answer = use(f"anthropic:{model}", table)
    offer(project, "attach", {"anyOf": [{"properties": {"path": {"type": "string"}}}]})
    project.record()
    assert service.headers[0]["authorization"] == "Bearer bedrock-key-0123"
    assert "anyOf" not in service.requests[0]["tools"][1]["input_schema"]
    assert sum(step.cost_usd for step in evaluate(project.root).steps) == pytest.approx(answer.usd)


@pytest.mark.parametrize(
    ("host", "address"),
    [
        (":11434", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("0.0.0.0:8080", "http://127.0.0.1:8080"),
        ("::1", "http://[::1]:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("[::]:8080", "http://[::1]:8080"),
        ('"localhost"', "http://localhost:11434"),
        ("https://localhost/models/", "https://localhost:443/models"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(project, monkeypatch, host, address):
    """Nothing is sent."""
    monkeypatch.setenv("OLLAMA_HOST", host)
    endpoint = settings_at(project.root).routers["ollama:qwen3"].endpoint()
    assert endpoint.address == f"{address}/v1/chat/completions"


class TestAChangeOfModel:
    def write(self, project, router, *tables):
        text = "".join(
            f'[tool.jev-routing.routers."{name}"]\nurl = "http://127.0.0.1:9"\n' for name in tables
        )
        project.write("pyproject.toml", f"[tool.jev-routing]\nrouter = {json.dumps(router)}\n{text}")

    def test_a_table_that_was_left_behind_is_refused(self, project):
        self.write(project, "anthropic:claude-new", CLAUDE)
        with pytest.raises(SettingsError, match=rf"pyproject.toml:3: .*{CLAUDE}, and anthropic:claude-new"):
            settings_at(project.root)

    def test_a_model_from_the_command_line_does_not_go_past_the_gateway(self, project):
        self.write(project, CLAUDE, CLAUDE)
        result = project.run("--routing-router=anthropic:claude-new")
        assert result.ret == 4 and "anthropic:claude-new has no table" in result.text
        assert project.run("--routing-router=local").ret != 4

    @pytest.mark.parametrize(
        ("router", "tables"),
        [
            ("anthropic:claude-new", [CLAUDE, "anthropic:claude-new"]),
            ([CLAUDE, "anthropic:claude-new"], [CLAUDE]),
            (GPT, [CLAUDE]),
        ],
    )
    def test_other_tables_may_stay(self, project, router, tables):
        self.write(project, router, *tables)
        assert CLAUDE in settings_at(project.root).routers.names
