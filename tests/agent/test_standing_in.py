"""A named model in place of a linked agent. What it is not sent must not pass as tested."""

import json
import tomllib
from pathlib import Path

import agent_apps as apps
import pytest
from agent_models import HARM
from findings import found

FRAMEWORKS = {"langchain": apps.LANGCHAIN, "pydantic-ai": apps.PYDANTIC_AI, "agents": apps.OPENAI_AGENTS}
in_each_framework = pytest.mark.parametrize("app", FRAMEWORKS.values(), ids=FRAMEWORKS)


def stand_in(shop, top="now = 2024-05-15", keys='model = "gpt-x"'):
    shop.write(
        "pyproject.toml",
        f'[tool.jev-routing]\nrouter = "named"\ncatalogs.shop = "app:agent"\n{top}\n'
        f'[tool.jev-routing.routers.named]\nkind = "chat"\nurl = "{shop.models.url}/chat/completions"\n'
        f'key_env = "OPENAI_API_KEY"\nusd_per_million_input = 0\n{keys}\n',
    )


def untested(shop):
    return [each.words for each in shop.results().regression.breaches if each.rule == "untested"]


@in_each_framework
def test_an_edit_that_the_model_is_not_sent_fails_until_it_is_accepted(shop, app):
    shop.write("app.py", app)
    stand_in(shop)
    shop.accept()
    assert all(b"Ask before you refund. Open since 2024-05-15" in each.raw for each in shop.models.take())
    shop.forget_keys()
    for old, new, named in [
        ('"gpt-x"', '"gpt-x-mini"', "model: gpt-x -> gpt-x-mini"),
        ("(), False", "(), True", "api: the chat completions API -> OpenAI's Responses API"),
        ('"gpt-x", 0,', '"gpt-x", 1.8,', "temperature: 0 -> 1.8"),
    ]:
        shop.write("app.py", app.replace(old, new))
        (words,) = untested(shop)
        assert named in words
    done = shop.run()
    assert done.ret == 1 and named in done.text and named in shop.status()[1]
    assert shop.run("--routing-accept").ret == 0 and shop.run().ret == 0 and not shop.models.seen


def test_an_edit_that_the_router_gets_too_is_tested(shop):
    shop.write("app.py", apps.LANGCHAIN)
    stand_in(shop)
    shop.accept()
    shop.edit('"gpt-x", 0,', '"gpt-y", 0.5,')
    stand_in(shop, keys='model = "gpt-y"\nbody.temperature = 0.5')
    done = shop.record()
    assert done.ret == 0 and "temperature: unset -> 0.5" in done.text


def test_instructions_and_hidden_tools_of_a_compiled_agent_reach_any_router(shop):
    shop.write("app.py", apps.LANGCHAIN)
    stand_in(shop)
    shop.accept()
    shop.edit("Ask before you refund.", HARM)
    shop.edit("0, (),", "0, ('invoice',),")
    status, said = shop.status()
    assert status == 1 and HARM in said and "tool invoice removed" in said


def test_instructions_that_a_prompt_replaces_are_untested(shop):
    shop.write("app.py", apps.LANGCHAIN)
    stand_in(shop, keys='model = "gpt-x"\nprompt = "Pick."')
    shop.accept()
    shop.edit(" Ask before you refund.", "")
    (words,) = untested(shop)
    assert found(words, "instructions-untested")["words"] == '-"Ask before you refund."'


@in_each_framework
def test_without_now_dated_instructions_are_left_out_and_not_stale_tomorrow(shop, app):
    shop.write("app.py", app)
    stand_in(shop, top="")
    assert found(shop.accept().text, "instructions-unknown")
    assert not any(b"Open since" in each.raw for each in shop.models.seen)


def write_log(name, **more):
    call = {"id": "c", "type": "function", "function": {"name": "track", "arguments": '{"order": 7}'}}
    messages = [
        {"role": "system", "content": "An older prompt."},
        {"role": "user", "content": f"{name}: please track"},
        {"role": "assistant", "tool_calls": [call]},
    ]
    Path(name).write_text(json.dumps({"messages": messages, **more}))


@pytest.mark.parametrize("way_in", [("init", "--from"), ("import", "log.jsonl", "--catalog")])
def test_a_new_project_tests_the_agent_itself(shop, way_in):
    Path("cases/log.yaml").unlink()
    Path("pyproject.toml").touch()
    shop.write("app.py", apps.LANGCHAIN)
    write_log("log.jsonl")
    shop.forget_keys()
    assert shop.command(*way_in, "app:agent")[0] == 0
    settings = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["jev-routing"]
    assert settings["router"] == "agent" and settings["now"].tzinfo and not shop.models.connections


def test_a_router_that_is_set_stays(shop):
    shop.write("app.py", apps.LANGCHAIN)
    write_log("log.jsonl")
    stand_in(shop, top="")
    before = Path("pyproject.toml").read_text()
    assert shop.command("import", "log.jsonl", "--catalog", "app:agent")[0] == 0
    assert Path("pyproject.toml").read_text() == before


@pytest.mark.parametrize(
    ("table", "logged"),
    [
        ('source = "app:agent"', {}),
        ('source = "app:agent"', {"agent": "LangGraph"}),
        ('instructions = "support.md"', {}),
    ],
)
def test_a_later_import_belongs_to_the_catalogs_agent(shop, table, logged):
    shop.write("app.py", apps.LANGCHAIN)
    shop.write("support.md", "Help.")
    shop.cases({"user": "please track", "expect": "track"}, agent="support")
    stand_in(shop, top=f"now = 2024-05-15\nagents.support.{table}")
    write_log("later.jsonl", **logged)
    assert shop.command("import", "later.jsonl", "--catalog", "shop")[0] == 0
    shop.accept()
    assert [step.agent for step in shop.results().steps] == ["support"] * 2
    assert not any(b"An older prompt." in each.raw for each in shop.models.seen)
