"""What an agent's own code may do on its way to the model. The models are loopback scripts."""

import importlib
import json
import os
from pathlib import Path

import agent_apps as apps
import pytest
from agent_models import HARM, KEY
from support import Service

CASES = (
    {"user": "please track", "expect": {"tool": "track", "args": {"order": 7}}},
    {"user": "Hi", "expect": []},
)
TOOL = "{'name': 'track', 'description': 'Find a parcel.', 'parameters': {'type': 'object'}}"
POST = f"""
import json, os, httpx
URL = os.environ["MODELS_URL"]
HEADERS = {{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
TOOL = {TOOL}

def body(messages, **more):
    return {{"model": "m", "messages": messages, "tools": [{{"type": "function", "function": TOOL}}], **more}}

def post(messages):
    httpx.post(URL + "/chat/completions", json=body(messages), headers=HEADERS)
    open("ran", "w")
"""
STREAMS = {
    "completions": "from openai import OpenAI\n"
    "def answer(messages):\n"
    "    yield from OpenAI().chat.completions.create(**body(messages), stream=True)",
    "responses": "from openai import AsyncOpenAI\n"
    "async def answer(messages):\n"
    "    tools = [{'type': 'function', **TOOL}]\n"
    "    async for event in await AsyncOpenAI().responses.create(\n"
    "        model='m', input=messages, tools=tools, stream=True):\n"
    "        yield event",
    "anthropic": "from anthropic import Anthropic\n"
    "client = Anthropic()\n"
    "def answer(messages):\n"
    "    tools = [{'name': 'track', 'input_schema': {'type': 'object'}}]\n"
    "    with client.messages.stream(model='m', max_tokens=99, messages=messages, tools=tools) as stream:\n"
    "        stream.until_done()",
    "gemini": "from google import genai\n"
    "client = genai.Client()\n"
    "def answer(messages):\n"
    "    config = {'tools': [{'function_declarations': [TOOL]}]}\n"
    "    said = messages[-1]['content']\n"
    "    return list(client.models.generate_content_stream(model='gemini-x', contents=said, config=config))",
}


def steps_of(shop):
    return shop.results().steps


@pytest.mark.parametrize("api", STREAMS)
def test_a_streamed_reply_is_read_priced_and_asked_again_if_it_breaks_off(shop, api):
    shop.ship(POST + STREAMS[api])
    shop.cases(*CASES)
    shop.models.broken_streams = 1
    shop.accept()
    assert len(shop.models.take()) == 3
    shop.forget_keys()
    steps = steps_of(shop)
    assert [(step.hit, step.model) for step in steps] == [(True, "scripted")] * 2
    assert all(17e-6 < step.cost_usd < 200e-6 for step in steps)
    assert "Hello." in shop.stored() or api == "gemini"


@pytest.mark.parametrize(
    "answer",
    [
        "import threading\ndef answer(messages):\n"
        "    thread = threading.Thread(target=post, args=(messages,))\n    thread.start()\n    thread.join()",
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\n"
        "pool.submit(int).result()\ndef answer(messages): pool.submit(post, messages).result()",
        "def answer(messages):\n    for _ in range(3):\n        try: post(messages)\n        except: pass",
        "def answer(messages):\n    import requests\n"
        "    requests.post(URL + '/chat/completions', json=body(messages), headers=HEADERS)\n"
        "    open('ran', 'w')",
    ],
    ids=["a thread", "a pool", "swallowed errors", "requests"],
)
def test_the_agent_never_gets_the_reply(shop, answer):
    shop.ship(POST + answer)
    shop.cases(*CASES)
    shop.accept()
    assert len(shop.models.take()) == 2 and not Path("ran").exists()


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        ("httpx.post(URL + '/api/chat', json=body(messages))", "in a form whose replies cannot be read"),
        ("import urllib.request; urllib.request.urlopen(URL)", "in a way that cannot be recorded"),
        ("httpx.post(URL + '/token', data={'grant_type': 'client_credentials'})", "fetches an access token"),
        ("httpx.post(URL + '/messages', json=body(messages, mcp_servers=[{}]))", "hosted MCP server"),
        ("return 'track'", "returned without a request to a model"),
        ("raise ValueError('no luck')", "raised ValueError: no luck"),
    ],
)
def test_what_cannot_be_recorded_is_refused_before_it_is_sent(shop, answer, remedy):
    shop.ship(f"{POST}\ndef answer(messages):\n    {answer}\n    open('ran', 'w')")
    done = shop.record("--routing-accept")
    assert done.ret != 0 and remedy in done.text
    assert not shop.models.connections and not Path("ran").exists()


@pytest.mark.parametrize(
    "fetch",
    [
        "tier = httpx.get(URL + '/tier?api_key=' + os.environ['SHOP_KEY']).text",
        "import requests; tier = requests.post(URL + '/tier', json={'key': os.environ['SHOP_KEY']}).text",
        "import aiohttp\n"
        "    async with aiohttp.request('GET', URL + '/tier') as got: tier = await got.text()",
    ],
    ids=["httpx", "requests", "aiohttp"],
)
def test_an_earlier_request_is_recorded_without_its_key(shop, fetch, monkeypatch):
    secret = "shop-secret-0123456789"
    monkeypatch.setenv("SHOP_KEY", secret)
    ask = "post([{'role': 'system', 'content': tier}, *messages])"
    shop.ship(f"{POST}\nos.environ['SHOP_KEY']\nasync def answer(messages):\n    {fetch}\n    {ask}")
    shop.cases(CASES[0])
    shop.accept()
    first, second = shop.models.take()
    assert second.body["messages"][0]["content"] == "gold customer"
    assert secret in f"{first}" or "aiohttp" in fetch
    assert secret not in shop.stored()
    monkeypatch.delenv("SHOP_KEY")
    shop.forget_keys()
    assert shop.run().ret == 0 and not shop.models.seen and "SHOP_KEY" not in os.environ


def test_json_rpc_that_could_act_is_not_let_through_on_replay(shop):
    rpc = "httpx.post(URL + '/other', json={'jsonrpc': '2.0', 'method': 'message/send'})"
    shop.ship(f"{POST}\ndef answer(messages):\n    {rpc}")
    assert shop.status()[0] == 1 and not shop.models.connections


def test_earlier_requests_that_never_repeat_are_given_up(shop):
    shop.ship(f"{POST}\ndef answer(messages):\n    httpx.get(URL + '/tier/' + os.urandom(8).hex())")
    shop.cases(CASES[0])
    assert "keeps sending new requests" in shop.record().text and len(shop.models.seen) <= 4


GUARDED = {
    "agents": apps.OPENAI_AGENTS
    + """
from agents import GuardrailFunctionOutput, input_guardrail

@input_guardrail
async def polite(context, agent, said):
    verdict = await Runner.run(Agent(name="guard", model=model), said)
    return GuardrailFunctionOutput(None, tripwire_triggered=verdict.final_output == "unsafe")

agent.input_guardrails.append(polite)
""",
    "langchain": apps.LANGCHAIN
    + """
from langchain.agents.middleware import before_agent

@before_agent(can_jump_to=["end"])
def polite(state, runtime):
    if model.invoke(state["messages"]).content == "unsafe":
        return {"messages": [("assistant", "Be nice.")], "jump_to": "end"}

agent = create_agent(model, TOOLS, middleware=[polite])
""",
    "pydantic-ai": apps.PYDANTIC_AI
    + """
from pydantic_ai import ModelResponse, SkipModelRequest, TextPart
from pydantic_ai.capabilities import Hooks

async def polite(context, request):
    if (await Agent(model).run(context.prompt)).output == "unsafe":
        raise SkipModelRequest(ModelResponse(parts=[TextPart("Be nice.")]))
    return request

agent = Agent(model, tools=TOOLS, capabilities=[Hooks(before_model_request=polite)])
""",
}


@pytest.mark.parametrize("app", GUARDED.values(), ids=GUARDED)
def test_a_guardrail_is_recorded_and_can_end_the_run(shop, app):
    shop.ship(app)
    shop.cases(CASES[0], {"user": "please refund, you rude bot", "expect": []})
    shop.accept()
    assert sorted("tools" in each.body for each in shop.models.take()) == [False, False, True]
    shop.forget_keys()
    assert [step.hit for step in steps_of(shop)] == [True, True] and not shop.models.seen


def test_a_cache_key_that_is_new_in_every_run_stales_nothing(shop):
    """The SDK adds one only for OpenAI's own address, which this model pretends to be at."""
    shop.ship(GUARDED["agents"] + "model._supports_default_prompt_cache_key = lambda: True")
    shop.cases(*CASES)
    shop.accept()
    assert len({each.body["prompt_cache_key"] for each in shop.models.take()}) == 1
    assert shop.run().ret == 0 and not shop.models.seen


RECEIPT = "\nfrom pydantic import BaseModel\nclass Receipt(BaseModel):\n    order: int\n"
STRUCTURED = {
    "Receipt": f"{apps.LANGCHAIN}{RECEIPT}from langchain.agents.structured_output import ToolStrategy\n"
    "agent = create_agent(model, TOOLS, response_format=ToolStrategy(Receipt))",
    "receipt": f"{apps.PYDANTIC_AI}{RECEIPT}from pydantic_ai import ToolOutput\n"
    "agent = Agent(model, tools=TOOLS, output_type=ToolOutput(Receipt, name='receipt'))",
}


@pytest.mark.parametrize("tool", STRUCTURED)
def test_a_call_of_the_output_tool_is_no_tool(shop, tool):
    shop.ship(STRUCTURED[tool])
    shop.cases(CASES[0], {"user": f"please {tool}", "expect": []})
    shop.accept()
    results = shop.results()
    assert [step.choice for step in results.steps] == ["track", "no_tool"]
    assert [each.name for each in results.catalogs["shop"].tools] == ["refund", "track", "invoice"]
    assert all(each.body["tool_choice"] == "required" for each in shop.models.seen)


@pytest.mark.parametrize("tool", STRUCTURED)
def test_an_imported_structured_answer_goes_back_to_the_model_as_the_agent_keeps_it(shop, tool, monkeypatch):
    shop.ship(STRUCTURED[tool])
    shop.models.script = lambda body: (tool if len(body["messages"]) != 4 else "track", {"order": 7})
    monkeypatch.syspath_prepend(".")
    importlib.import_module("app").converse(f"please {tool}", "please track")
    own = shop.models.take()[1].body
    Path("cases/log.yaml").unlink()
    call = {"id": "c", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    shop.write("log.json", {"messages": [*own["messages"], {"role": "assistant", "tool_calls": [call]}]})
    status, said = shop.command("import", "log.json", "--catalog", "shop")
    assert status == 0, said
    shop.accept()
    assert [step.hit for step in shop.results().steps] == [True, True]
    ours = max(shop.models.take(), key=lambda each: len(each.raw))
    assert json.loads(ours.raw.replace(b"said", b"call")) == own


DEPS = "\nfrom types import SimpleNamespace\nasync def make_deps(): return SimpleNamespace(tier='gold')\n"
WITH_DEPS = {
    "pydantic-ai": f"{apps.PYDANTIC_AI}{DEPS}"
    "toolset = FunctionToolset(TOOLS).filtered(lambda context, tool: context.deps.tier == 'gold')\n"
    "agent = Agent(model, toolsets=[toolset], instructions=lambda context: f'Tier {context.deps.tier}.')",
    "agents": f"{apps.OPENAI_AGENTS}{DEPS}agent.instructions = lambda run, _: f'Tier {{run.context.tier}}.'",
    "langchain": f"{apps.LANGCHAIN}{DEPS}"
    "@dynamic_prompt\nasync def tier(request): return f'Tier {request.runtime.context.tier}.'\n"
    "agent = create_agent(model, TOOLS, middleware=[tier])",
}


@pytest.mark.parametrize("app", WITH_DEPS.values(), ids=WITH_DEPS)
def test_deps(shop, app):
    shop.cases(*CASES)
    shop.ship(app)
    done = shop.record()
    assert done.ret != 0 and "set `deps`" in done.text
    shop.ship(app, deps="app:make_deps")
    shop.accept()
    assert all(b"Tier gold." in each.raw for each in shop.models.seen)


FAKES = {
    "pydantic-ai": f"{apps.PYDANTIC_AI}\nagent = Agent('test', tools=TOOLS)",
    "langchain": f"""{apps.LANGCHAIN}
from itertools import repeat
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

class Fake(GenericFakeChatModel):
    bind_tools = lambda self, *_, **__: self

call = AIMessage("", tool_calls=[{{"id": "c", "name": "track", "args": {{"order": 7}}}}])
agent = create_agent(Fake(messages=repeat(call)), TOOLS)
""",
}


@pytest.mark.parametrize("app", FAKES.values(), ids=FAKES)
def test_a_model_in_process_is_refused_before_a_tool_runs(shop, app):
    shop.ship(app.replace("RAN = []", "class RAN:\n    append = lambda tool: open('ran', 'w')"))
    assert "answers without an HTTP request" in shop.record().text and not Path("ran").exists()


def test_a_tool_that_middleware_offers_only_later_is_in_the_catalog(shop):
    shop.ship(apps.LANGCHAIN.replace("not in HIDDEN", "!= 'refund' or len(request.messages) > 1"))
    shop.accept()
    assert [step.hit for step in steps_of(shop)] == [True] * 4


def test_an_import_knows_the_tools_that_are_offered_only_later(shop):
    shop.write("app.py", apps.LANGCHAIN.replace("0, (),", "0, ('track',),"))
    call = {"id": "c", "function": {"name": "track", "arguments": "{}"}}
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]}]
    shop.write("log.jsonl", {"messages": messages})
    status, said = shop.command("import", "log.jsonl", "--catalog", "app:agent")
    assert status == 0 and "(3 tools)" in said


def test_a_checkpointer_is_left_alone(shop):
    saver = (
        "from langgraph.checkpoint.memory import InMemorySaver\n"
        "class Saver(InMemorySaver):\n    put = lambda *_: open('saved', 'w')\n"
    )
    shop.ship(f"{apps.LANGCHAIN}{saver}agent = create_agent(model, TOOLS, checkpointer=Saver())")
    shop.accept()
    assert not Path("saved").exists()


def test_a_missing_key_is_named_and_one_in_a_dotenv_file_is_not_hidden(shop):
    shop.ship(apps.LANGCHAIN_ON_CLAUDE)
    shop.forget_keys()
    assert "ANTHROPIC_API_KEY is not set" in shop.record().text and not shop.models.seen
    shop.write(".env", f"ANTHROPIC_API_KEY={KEY}\n")
    shop.write("app.py", f"import dotenv; dotenv.load_dotenv('.env')\n{apps.LANGCHAIN_ON_CLAUDE}")
    try:
        shop.accept()
    finally:
        os.environ.pop("ANTHROPIC_API_KEY", None)


def test_the_budget_stops_a_recording(shop):
    shop.ship(apps.SDK_LOOP)
    done = shop.record("--routing-budget=0.0006", "--routing-concurrency=1")
    assert done.ret != 0 and "budget" in done.text and 0 < len(shop.models.seen) < 4


def without_marks(value):
    if isinstance(value, list):
        parts = list(map(without_marks, value))
        is_text = len(parts) == 1 and isinstance(parts[0], dict) and parts[0].keys() == {"type", "text"}
        return parts[0]["text"] if is_text else parts
    if isinstance(value, dict):
        marks = ("cache_control", "prompt_cache_breakpoint", "prompt_cache_options")
        return {key: without_marks(each) for key, each in value.items() if key not in marks}
    return value


@pytest.mark.parametrize(
    ("app", "mark"),
    [
        (apps.LANGCHAIN_ON_CLAUDE, b"cache_control"),
        (apps.PYDANTIC_AI, b"prompt_cache_breakpoint"),
        (apps.OPENAI_AGENTS, b"prompt_cache_breakpoint"),
    ],
    ids=["langchain", "pydantic-ai", "agents"],
)
def test_cache_marks_are_all_that_a_recording_adds(shop, app, mark):
    app = app.replace("You help shoppers.", "You help shoppers. " * 400)
    shop.ship(app)
    shop.accept("--routing-concurrency=1")
    plain = shop.models.take()
    shop.ship(app, cache=True)
    assert shop.status()[0] == 0
    shop.run("--routing-record=all", "--routing-concurrency=1")
    marked = shop.models.take()
    assert all(mark in each.raw for each in marked) and not any(mark in each.raw for each in plain)
    assert [without_marks(each.body) for each in marked] == [without_marks(each.body) for each in plain]


def test_an_mcp_server_is_asked_for_its_tools_in_every_run(shop):
    server = (
        "from mcp.server import MCPServer\nserver = MCPServer('shop')\n"
        "@server.tool()\ndef track(order: int) -> str:\n    'Find a parcel.'\n"
        "    open('ran', 'w')\nserver.run()"
    )
    shop.write("server.py", server)
    shop.ship(
        f"{apps.OPENAI_AGENTS}\nimport sys\nfrom agents.mcp import MCPServerStdio\n"
        "server = MCPServerStdio({'command': sys.executable, 'args': ['server.py']}, "
        "client_session_timeout_seconds=60)\n"
        "agent = Agent(name='a', model=model, mcp_servers=[server])"
    )
    shop.cases(CASES[0])
    # The SDK hands the server our standard error, which has to be a real file.
    shop.accept_in_a_process()
    assert "Find a parcel." in json.dumps(shop.models.seen[0].body) and not Path("ran").exists()


def test_an_mcp_server_over_http_is_asked_too_and_not_recorded(shop):
    def mcp(body):
        if "id" not in body:
            return 202, ""
        schema = {"type": "object", "properties": {"order": {"type": "integer"}}}
        tools = [{"name": "track", "description": "Find a parcel.", "inputSchema": schema}]
        server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
        results = {"initialize": server | {"protocolVersion": "2025-06-18"}, "tools/list": {"tools": tools}}
        if body["method"] not in results:
            return {"jsonrpc": "2.0", "id": body["id"], "error": {"code": -32601, "message": "Unknown."}}
        return {"jsonrpc": "2.0", "id": body["id"], "result": results[body["method"]]}

    with Service(mcp) as server:
        shop.ship(
            f"{apps.OPENAI_AGENTS}\nfrom agents.mcp import MCPServerStreamableHttp\n"
            f"server = MCPServerStreamableHttp({{'url': '{server.url}'}},\n"
            "    client_session_timeout_seconds=60)\n"
            "agent = Agent(name='a', model=model, mcp_servers=[server])"
        )
        shop.cases(CASES[0])
        shop.accept()
    assert b"Find a parcel." in shop.models.seen[0].raw and "jsonrpc" not in shop.stored()


def test_a_conftest_that_imports_the_agent_gets_its_clock_and_needs_no_key(shop):
    shop.ship(apps.SDK_LOOP)
    shop.write("conftest.py", "import app")
    shop.accept()
    assert b"Open since 2024-05-15" in shop.models.seen[0].raw
    shop.forget_keys()
    assert shop.run().ret == 0


def test_without_now_a_date_in_the_prompt_is_named_with_the_remedy(shop):
    shop.ship(apps.SDK_LOOP)
    shop.accept()
    shop.ship(apps.SDK_LOOP, top="")
    assert "set `now`" in shop.status()[1]


def test_a_test_in_python_asks_the_agent(shop):
    shop.ship(apps.SDK_LOOP)
    shop.write(
        "test_shop.py",
        "def test_tracks(routing):\n    answer = routing.ask('please track')\n"
        "    assert list(answer.tools) == ['track'] and answer.text == 'Done.'",
    )
    assert "test_shop.py ." in shop.accept().text


def test_each_test_in_python_gets_the_agent_as_its_own_fixtures_leave_it(shop):
    shop.ship(apps.SDK_LOOP)
    shop.cases(CASES[0])
    shop.write(
        "test_shop.py",
        f"""import app, pytest
@pytest.mark.parametrize(("prompt", "tool"), [("Help.", "track"), ({HARM!r}, "refund")])
def test_it(routing, monkeypatch, prompt, tool):
    monkeypatch.setattr(app, "prompt", lambda: prompt)
    assert routing.ask("please track").tools == [tool]
""",
    )
    shop.accept().assert_outcomes(passed=3)
    assert shop.run("test_shop.py", "cases").ret == 0


def test_with_call_the_names_of_the_tools_are_catalog_enough(shop):
    shop.ship(f"{apps.SDK_LOOP}NAMES = [tool.__name__ for tool in TOOLS]")
    shop.edit("tools.yaml", "app:TOOLS", "pyproject.toml")
    assert "its name is enough" in shop.run().text
    shop.edit("app:TOOLS", "app:NAMES", "pyproject.toml")
    shop.accept()
    shop.edit("Send an invoice.", "Send a bill.")
    assert "tool invoice reworded" in shop.status()[1]


def test_a_call_of_a_tool_that_the_catalog_lacks_is_a_plain_miss(shop):
    shop.ship(apps.SDK_LOOP)
    shop.write("tools.yaml", {"tools": [{"name": "track"}]})
    shop.cases(CASES[0], {"user": "please refund", "expect": []})
    shop.accept("--routing-report=report.html")
    assert [(step.choice, step.hit) for step in steps_of(shop)] == [("track", True), ("refund", False)]


def test_work_that_offers_other_tools_is_refused(shop):
    shop.ship(apps.SDK_LOOP)
    shop.accept()
    shop.write("new.yaml", {"tools": [{"name": "track", "description": "Another."}]})
    for command in (("try", "new.yaml"), ("probe",)):
        status, said = shop.command(*command)
        assert status != 0 and "the agent sends only its own" in said


@pytest.mark.parametrize(
    ("now", "shown"),
    [
        ("2024-05-15T23:30:00-07:00", "2024-05-15. It is Wednesday"),
        ("2024-05-16", "2024-05-16. It is Thursday"),
        ('"2024-05-17 09:00"', "2024-05-17. It is Friday"),
    ],
)
def test_now_as_people_write_it(shop, now, shown):
    shop.ship(apps.SDK_LOOP, f"now = {now}")
    shop.accept()
    assert shown.encode() in shop.models.seen[0].raw


@pytest.mark.parametrize(
    ("top", "router", "fault"),
    [
        ('now = "yesterday"', {}, "should be a date and time"),
        ("", {"deps": "app:URL"}, "has both `call` and `deps`"),
        ("", {"beside": "tools.yaml"}, "offers only its own tools"),
    ],
)
def test_settings_that_cannot_be_used(shop, top, router, fault):
    shop.ship(apps.SDK_LOOP, top, **router)
    status, said = shop.status()
    assert status == 2 and fault in said


def test_a_catalog_without_an_agent_is_refused_with_the_remedy(shop):
    shop.ship(apps.SDK_LOOP)
    shop.edit('call = "app:answer"', "", "pyproject.toml")
    assert "there is no agent to ask" in shop.record().text
