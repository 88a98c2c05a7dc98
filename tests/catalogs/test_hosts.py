"""Catalogs as hosts keep them: folders of skills, settings of servers, and each API's tools."""

import json
import sys
from pathlib import Path

import pytest
from mcp_servers import serving

from pytest_jev import load_catalog
from pytest_jev.catalogs.mcp_server import command_words
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import record_suite
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

SERVER = """
import json, sys
TOOLS = [
    {"name": "find", "inputSchema": {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}},
    {"name": "drop", "description": "Drops.", "inputSchema": {"type": "object"}},
    {"name": "redraw", "inputSchema": {"type": "object"}, "_meta": {"ui": {"visibility": ["app"]}}},
]
for line in sys.stdin:
    asked = json.loads(line)
    if "id" not in asked:
        continue
    answer = {"error": {"code": -32601, "message": "unknown"}}
    if asked["method"] == "initialize":
        info = {"name": "own", "version": "1"}
        version = asked["params"]["protocolVersion"]
        answer = {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}}
    elif asked["method"] == "tools/list":
        answer = {"result": {"tools": TOOLS}}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


def skill(save, folder, name, more=""):
    return save(
        f"{folder}/{name}/SKILL.md", f"---\nname: {name}\ndescription: Does {name}.\n{more}---\nSteps.\n"
    )


def pulled(command, source):
    status, said = command("catalog", "pull", source, "-o", "out.yaml")
    assert status == 0, said
    return load_catalog("out.yaml")


def test_an_edit_to_a_skill_stales_its_steps_with_no_pull(command, save):
    path = skill(save, ".claude/skills", "pdf", "when_to_use: For forms.\n")
    skill(save, ".claude/skills", "deploy", "disable-model-invocation: true\n")
    save("pyproject.toml", '[tool.jev-routing.catalogs]\nskills = ".claude/skills"\n')
    save("cases/run.yaml", "catalog: skills\ncases: [{user: Fill this form, expect: pdf}]\n")
    suite = load_suite(load_settings())
    assert [(tool.name, tool.description) for tool in suite.routed[0].catalog] == [
        ("pdf", "Does pdf. For forms.")
    ]
    record_suite(Evaluator(suite), suite.routed, mode="stale", budget_usd=0, concurrency=1, say=print)
    path.write_text(path.read_text().replace("Steps.", "Other steps."))
    assert command("status")[0] == 0
    path.write_text(path.read_text().replace("For forms.", "For scans."))
    status, said = command("status")
    assert status == 1 and 'tool pdf reworded: "forms." -> "scans."' in said


def test_only_skills_that_share_a_name_get_their_plugins(command, save):
    for plugin, name in (("mail", "setup"), ("mail", "send"), ("shop", "setup")):
        skill(save, f"plugins/{plugin}/skills", name)
    assert pulled(command, "plugins").names == ("send", "mail:setup", "shop:setup")


def test_vs_codes_settings_with_a_server_whose_schema_has_no_type(command, save):
    save("server.py", SERVER)
    save(".env", "TOKEN=abc\n")
    server = f'"command": {json.dumps(sys.executable)}, "args": ["${{workspaceFolder}}/server.py"],'
    extras = '"envFile": "${workspaceFolder}/.env", "env": {"UNSET": null},'
    save(".vscode/mcp.json", f'// Ours.\n{{"servers": {{"own": {{{server} /* too */ {extras}}},}},}}')
    catalog = pulled(command, ".vscode/mcp.json")
    assert catalog.names == ("find", "drop")
    assert len(catalog["find"].parameters["anyOf"]) == 2


def test_gemini_clis_settings(command, save, monkeypatch):
    with serving("jobs", {"find": "Finds.", "drop": "Drops."}) as server:
        monkeypatch.setenv("JOBS_URL", server.url)
        settings = {
            "theme": "dark",
            "mcpServers": {"jobs": {"httpUrl": "$JOBS_URL", "excludeTools": ["drop"]}},
        }
        save(".gemini/settings.json", json.dumps(settings))
        assert pulled(command, ".gemini/settings.json").names == ("find",)


SCHEMA = {"type": "object", "properties": {"title": {"type": "string"}}}


@pytest.mark.parametrize(
    "tools",
    [
        {"toolConfig": {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}]}},
        [{"functionDeclarations": [{"name": "find", "parametersJsonSchema": SCHEMA}]}],
    ],
    ids=["bedrock", "gemini"],
)
def test_an_apis_tools_keep_their_parameters(command, save, tools):
    assert pulled(command, str(save("tools.json", json.dumps(tools))))["find"].parameters == SCHEMA


def test_a_namespace_is_a_prefix_only_on_a_collision(command, save):
    spaces = {"shop": ["search", "buy"], "web": ["search"]}
    tools = [{"type": "namespace", "name": n, "tools": [{"name": t} for t in ts]} for n, ts in spaces.items()]
    Path("tools.json").write_text(json.dumps(tools))
    assert pulled(command, "tools.json").names == ("shop__search", "buy", "web__search")


def test_a_command_on_windows_loses_its_quotes_and_keeps_its_backslashes():
    command = r'"C:\Program Files\node.exe" C:\srv\index.js --name "a b"'
    words = [r"C:\Program Files\node.exe", r"C:\srv\index.js", "--name", "a b"]
    assert command_words(command, is_windows=True) == words
