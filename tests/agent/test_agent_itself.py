"""The agent's own request is what gets recorded. The frameworks are real, and the models are scripts."""

import importlib
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import agent_apps as apps
import pytest
import time_machine
from agent_models import HARM, KEY

FRAMEWORKS = {"langchain": apps.LANGCHAIN, "pydantic-ai": apps.PYDANTIC_AI, "agents": apps.OPENAI_AGENTS}
EVERY_APP = {
    **FRAMEWORKS,
    **{f"{name} on responses": apps.on_responses(app) for name, app in FRAMEWORKS.items()},
    "langchain on claude": apps.LANGCHAIN_ON_CLAUDE,
    "langgraph": apps.LANGGRAPH,
    "sdk loop": apps.SDK_LOOP,
    "google adk": apps.GOOGLE_ADK,
}
# A tool that runs leaves a file behind.
NO_TOOL_MAY_RUN = ("RAN = []", "class RAN:\n    append = lambda tool: open('ran', 'w')")
in_each_framework = pytest.mark.parametrize("app", FRAMEWORKS.values(), ids=FRAMEWORKS)


def said_again(body):
    """A log keeps neither the id and status of a Responses item, nor the white space in its arguments."""
    for at, item in enumerate(body.get("input", ())):
        if "arguments" in item:
            item["arguments"] = json.loads(item["arguments"])
        if item.get("role") == "assistant":
            words = item["content"]
            body["input"][at] = words if isinstance(words, str) else words[0]["text"]
    return body


@pytest.mark.parametrize("app", EVERY_APP.values(), ids=EVERY_APP)
def test_the_server_gets_what_the_agent_itself_sends(shop, app, monkeypatch):
    shop.ship(app)
    monkeypatch.syspath_prepend(".")
    with time_machine.travel(datetime(2024, 5, 15, 15, tzinfo=UTC)):
        importlib.import_module("app").converse("please track", "please refund")
    assert sys.modules["app"].RAN == ["track", "refund"]
    own = shop.models.take()

    shop.edit(*NO_TOOL_MAY_RUN)
    shop.accept("--routing-concurrency=1")
    ours = shop.models.take()
    assert [each.path for each in ours] == [each.path for each in own]
    for recorded, real in zip(ours, own, strict=True):
        assert said_again(recorded.body) == said_again(real.body)
    assert ours[0].headers["user-agent"] == own[0].headers["user-agent"]
    assert KEY not in shop.stored()

    shop.forget_keys()
    connections = shop.models.connections
    with time_machine.travel(datetime(2031, 1, 2, tzinfo=UTC)):
        assert shop.run().ret == 0
    assert [step.hit for step in shop.results().steps] == [True] * 4
    assert shop.models.connections == connections and not Path("ran").exists()


@in_each_framework
def test_each_edit_goes_stale_and_is_named(shop, app):
    shop.ship(app)
    shop.accept()
    for old, new, named in [
        ('"gpt-x"', '"gpt-x-mini"', "gpt-x -> gpt-x-mini"),
        ('"gpt-x", 0,', '"gpt-x", 1.8,', "temperature: 0 -> 1.8"),
        ("0, (),", "0, ('invoice',),", "tool invoice "),
        ("(), False", "(), True", "the chat completions API -> OpenAI's Responses API"),
        (" Ask before you refund.", "", '-"Ask before you refund."'),
    ]:
        shop.edit(old, new)
        status, said = shop.status()
        assert status == 1 and named in said, said
        shop.write("app.py", app)
    assert shop.status()[0] == 0


@in_each_framework
def test_a_harmful_edit_breaks_a_case_on_retries_against_the_old_request(shop, app):
    shop.ship(app)
    shop.cases({"user": "please track", "expect": "track"}, {"user": "please refund", "expect": "refund"})
    shop.accept()
    shop.models.take()
    shop.edit("Ask before you refund.", HARM)
    shop.edit('"gpt-x", 0,', '"gpt-x", 1.8,')
    done = shop.record()
    done.assert_outcomes(passed=1, failed=1)
    assert "temperature: 0 -> 1.8" in done.text and HARM in done.text
    old = [each.body for each in shop.models.take() if HARM.encode() not in each.raw]
    assert len(old) >= 7 and {body["temperature"] for body in old} == {0}
    shop.forget_keys()
    shop.run().assert_outcomes(passed=1, failed=1)


@in_each_framework
def test_recording_runs_at_the_usual_concurrency(shop, app):
    shop.ship(app)
    shop.cases(*({"user": f"{n}: please track", "expect": "track"} for n in range(9)))
    shop.models.delay_s = 0.15
    shop.accept("--routing-concurrency=4")
    assert shop.models.most_at_once == 4
    days = {
        json.loads(line)["time"][:4] for line in Path(".jev-routing/ledger.jsonl").read_text().splitlines()
    }
    assert days == {str(datetime.now(UTC).year)}


@in_each_framework
def test_turns_and_repeats(shop, app):
    shop.ship(app)
    shop.models.script = lambda body: (
        "refund" if "it is lost" in json.dumps(body) else "track",
        {"order": 7},
    )
    shop.cases({"user": "Money back", "lookups": {"track": "it is lost"}, "expect": "refund", "repeat": 3})
    shop.accept().assert_outcomes(passed=1)
    assert len(shop.models.take()) == 6


@in_each_framework
def test_no_trace_is_exported(shop, app, monkeypatch):
    """In a process of its own, since tracers are set up once and flush as it ends."""
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_API_KEY", KEY)
    monkeypatch.setenv("LANGSMITH_ENDPOINT", f"{shop.models.url}/traces")
    tracers = {
        apps.LANGCHAIN: "",
        apps.PYDANTIC_AI: (
            "from opentelemetry import trace\n"
            "from opentelemetry.sdk.trace import TracerProvider, export\n"
            "provider = TracerProvider()\n"
            "spans = export.ConsoleSpanExporter(out=open('spans', 'a'))\n"
            "provider.add_span_processor(export.SimpleSpanProcessor(spans))\n"
            "trace.set_tracer_provider(provider)\n"
            "Agent.instrument_all()\n"
        ),
        apps.OPENAI_AGENTS: (
            "from agents import set_trace_processors\n"
            "from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor\n"
            "set_trace_processors([BatchTraceProcessor(BackendSpanExporter(endpoint=URL + '/traces'))])\n"
        ),
    }
    shop.ship(app + tracers[app])
    Path("spans").touch()
    shop.accept_in_a_process()
    assert {each.path for each in shop.models.take()} == {"/chat/completions"}
    assert not Path("spans").read_text()
    # Another process builds the very same requests.
    shop.write("app.py", app)
    monkeypatch.delenv("LANGSMITH_TRACING")
    assert shop.status()[0] == 0
