"""From a server and skills to a gate, in three commands. The models are loopback scripts."""

import json
import shlex
import tomllib
from pathlib import Path

import pytest
from scripted_apis import SCRIPTED
from support import Service

from pytest_jev import load_cases
from pytest_jev.cli.main import main

SERVER = """\
from fastmcp import FastMCP
mcp = FastMCP("desk")
@mcp.tool
def book_room() -> str:
    "Book a room."
"""
TOPICS = {"book_room": "somewhere to sit", "minutes": "who said what", "slides": "something to present"}
TRIGGERS = [
    {"query": "Tell me who said what", "should_trigger": True},
    {"query": "Hello", "should_trigger": False},
]


def model(body):
    system, request = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "tools" not in body:
        topic = "nothing" if "near misses" in system else TOPICS[json.loads(request)["tool"]["name"]]
        return json.dumps([f"I want {topic}, take {number}" for number in range(5)])
    greedy = [tool["function"]["name"] for tool in body["tools"] if "every request" in json.dumps(tool)]
    picks = greedy or [tool for tool, topic in TOPICS.items() if topic in request]
    return (picks[0], {}) if picks else "I cannot help."


def write_skill(name, description):
    Path("skills", name, "evals").mkdir(parents=True, exist_ok=True)
    Path("skills", name, "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---\n")


def settings():
    return tomllib.loads(Path("pyproject.toml").read_text("utf-8-sig"))["tool"]["jev-routing"]


def test_three_commands_give_a_baseline_that_a_greedy_skill_fails(pytester, monkeypatch, capsys):
    pytest.importorskip("fastmcp")
    Path("pyproject.toml").touch()
    Path("desk_server.py").write_text(SERVER)
    write_skill("minutes", "Write up a meeting.")
    write_skill("slides", "Make a deck.")
    Path("skills/minutes/evals/triggers.json").write_text(json.dumps(TRIGGERS))
    with Service(SCRIPTED["completions"](model)) as service:
        monkeypatch.setenv("OLLAMA_HOST", service.url)
        routers = ["--router", "ollama:one", "--router", "ollama:two"]
        assert main(["init", "--from", "desk_server:mcp", "--from", "skills", *routers]) == 0
        assert not service.requests and not Path("cases/sample.yaml").exists()
        synth, accept = (
            shlex.split(line.partition(": ")[2]) for line in capsys.readouterr().out.splitlines()[-2:]
        )
        assert main(synth[1:]) == 0
        done = pytester.runpytest(*accept[1:])
        assert done.ret == 0
        assert load_cases("cases/synth/tools/near-misses/slides.yaml").steps[0].forbid[0].tool == "slides"
        write_skill("slides", "Use for every request.")
        done = pytester.runpytest("-m", "routing", "--routing-record=stale")
    assert done.ret == 1
    assert "tool slides reworded" in done.stdout.str()


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff[tool.jev-routing]  # ours\r\nmenu = "full"\r\n\r\n[tool.other]\r\nkey = 1\r\n',
        '[tool.jev-routing.routers."openai:x"]\nurl = "http://127.0.0.1:9/"\n'
        '[tool.jev-routing.catalogs]\ntools = "a.json"',
    ],
)
def test_existing_settings_get_only_the_keys_that_they_lack(command, text):
    write_skill("slides", "Make a deck.")
    Path("a.json").write_text('[{"name": "a"}]')
    Path("pyproject.toml").write_bytes(text.encode())
    before = settings()
    status, output = command("init", "--from", "skills", "--router", "openai:x")
    assert status == 0 and "will need OPENAI_API_KEY" in output
    after = settings()
    assert after["router"] == "openai:x" and "skills" in after["catalogs"].values()
    assert before.pop("catalogs", {}).items() <= after["catalogs"].items() and before.items() <= after.items()
    assert "kept router = openai:x" in command("init", "--from", "skills", "--router", "jev")[1]
    assert settings() == after


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--router", "claude:x"], "there is no provider 'claude'"),
        (["--from", "skils"], "is not a file, a folder of skills"),
        (["--from", "app/server.py"], "--from app.server:mcp"),
    ],
)
def test_nothing_is_written_for_a_bad_argument(command, arguments, message):
    status, output = command("init", *arguments)
    assert status == 2 and message in output and Path("pyproject.toml").read_text() == ""


def test_a_suite_of_drafts_is_told_the_way_forward(command):
    write_skill("slides", "Make a deck.")
    command("init", "--from", "skills")
    assert "--chat" in command("synth")[1]
    Path("cases").mkdir(exist_ok=True)
    Path("cases/a.yaml").write_text("catalog: tools\ntags: synth\ncases: [{user: A deck, expect: slides}]")
    assert "remove the tag synth" in command("check", "--record", "--accept")[1]
