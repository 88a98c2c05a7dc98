"""A server's command, URL or .mcp.json as a catalog that every run lists afresh."""

import json
import os
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from mcp_servers import LISTING_SERVER, serving

from pytest_jev import RoutingError
from pytest_jev.base.errors import NotMeasured
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite
from pytest_jev.suite.named_catalogs import find_catalog

TOOLS = {"refund": "Give money back.", "track": "Locate a parcel."}
START = shlex.join([sys.executable, "-S", "server.py"])
SECRET = "s3cr3t-0123456789"
CASES = "catalog: tools\ncases: [{user: Give my money back, expect: refund}]\n"


def link(source, more=""):
    Path("jev-routing.toml").write_text(f"{more}\ncatalogs.tools = {source}\n")


def by_command(command):
    return f"{{command = {json.dumps(command)}}}"


def listed():
    return find_catalog(load_settings(), "tools")


@pytest.fixture(autouse=True)
def shop(save):
    save("server.py", LISTING_SERVER)
    save("tools.json", json.dumps(TOOLS))
    save("cases/run.yaml", CASES)
    link(by_command(START))


def test_each_run_sees_the_server_as_it_is_in_a_steady_order(save, monkeypatch):
    save("tools.json", json.dumps({"track": "Locate.", "refund": "Repay."}))
    monkeypatch.chdir("cases")
    assert [(tool.name, tool.description) for tool in listed()] == [
        ("refund", "Repay."),
        ("track", "Locate."),
    ]
    save("../tools.json", json.dumps({"refund": "Changed."}))
    assert listed()["refund"].description == "Changed."


def test_a_server_starts_once_however_many_catalogs_name_it(save):
    link(by_command(START), f'catalogs.more = [{by_command(START)}, "skills"]')
    save("skills/notes/SKILL.md", "---\ndescription: Take notes.\n---\n")
    save("cases/more.yaml", CASES.replace("tools", "more"))
    assert load_suite(load_settings()).catalogs["more"].names == ("refund", "track", "notes")
    assert Path("starts").read_text() == "x"


def test_a_url_with_a_key_from_the_environment(monkeypatch):
    monkeypatch.setenv("JOBS_KEY", SECRET)
    with serving("jobs", {"find": "Finds."}) as server:
        link(f'{{url = "{server.url}?key=${{JOBS_KEY}}"}}')
        catalog = listed()
    assert catalog.names == ("find",) and SECRET not in repr(catalog)


@pytest.mark.parametrize(
    ("name", "wrap", "server"),
    [
        (".mcp.json", lambda servers: {"mcpServers": servers}, "shop"),
        (".mcp.json", lambda servers: servers, "plugin_desk_shop"),
        (
            ".claude-plugin/plugin.json",
            lambda servers: {"name": "desk", "mcpServers": servers},
            "plugin_desk_shop",
        ),
    ],
)
def test_the_servers_of_a_project_or_a_plugin(save, name, wrap, server):
    if server.startswith("plugin"):
        save(".claude-plugin/plugin.json", '{"name": "desk"}')
    entry = {"command": sys.executable, "args": ["-S", "${CLAUDE_PLUGIN_ROOT}/server.py"]}
    save(name, json.dumps(wrap({"shop": entry})))
    link(json.dumps(name))
    assert [(tool.name, tool.server) for tool in listed()] == [("refund", server), ("track", server)]


@pytest.mark.skipif(sys.platform == "win32", reason="the build is a POSIX command")
def test_a_build_runs_first_and_its_failure_is_shown(save):
    save("source.json", '{"built": "New."}')
    link(by_command(f"cat && echo building && cp source.json tools.json && {START}"))
    assert listed().names == ("built",)
    link(by_command(f"echo 'index.ts(3,1): error TS2304' && false && {START}"))
    with pytest.raises(NotMeasured, match="error TS2304"):
        listed()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            "import sys; sys.exit('Error: no DB\\n    at main (a.js:1)\\n\\nNode.js v20')",
            r"\n  Error: no DB$",
        ),
        ("import sys; sys.stdin.read()", "did not answer in 1 s"),
        (LISTING_SERVER.replace('"tools": tools', '"tools": []'), "lists no tools"),
    ],
)
def test_a_server_that_fails_is_not_measured(save, monkeypatch, script, message):
    monkeypatch.setenv("MCP_TIMEOUT", "1000" if "answer" in message else "")
    save("server.py", script)
    with pytest.raises(NotMeasured, match=message):
        listed()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{command = "node", args = ["a.js"]}', "jev-routing.toml:2: .*with the whole command"),
        ('{url = "localhost:3000"}', "jev-routing.toml:2: .*should be"),
        (json.dumps(START), "write a server's command as"),
        (by_command("node ${NOT_SET_HERE}"), "NOT_SET_HERE}, which is not set"),
    ],
)
def test_a_bad_source_starts_nothing(source, message):
    link(source)
    with pytest.raises(RoutingError, match=message):
        listed()
    assert not Path("starts").exists()


@pytest.mark.parametrize("first", ["", "cd . && "])
def test_variables_before_the_program_reach_it_and_no_message(save, first):
    save("server.py", "import os; raise SystemExit(os.environ['MODE'] + ' ' + os.environ['DB_PASSWORD'])")
    link(by_command(f"{first}MODE=dry DB_PASSWORD={SECRET} {START}"))
    with pytest.raises(NotMeasured, match=r"server\.py failed(?s:.*)dry \[REDACTED\]") as raised:
        listed()
    assert SECRET not in str(raised.value)


def test_init_links_the_server_and_keeps_no_copy(command):
    Path("jev-routing.toml").write_text("")
    assert command("init", "--from", START)[0] == 0
    assert tomllib.loads(Path("jev-routing.toml").read_text())["catalogs"] == {"tools": {"command": START}}
    assert Path("starts").read_text() == "x" and not Path("cases/catalogs").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="npm's stand-in is a shell script")
def test_init_puts_a_packages_build_before_its_compiled_server(command, save, monkeypatch):
    Path("jev-routing.toml").write_text("")
    save("package.json", '{"scripts": {"build": "tsc"}}')
    save("bin/npm", "#!/bin/sh\nmkdir -p dist && cp server.py dist/index.js\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    assert command("init", "--from", shlex.join([sys.executable, "-S", "dist/index.js"]))[0] == 0
    save("server.py", LISTING_SERVER.replace('"description": text', '"description": "Edited."'))
    assert listed()["refund"].description == "Edited."


@pytest.mark.parametrize(
    "source",
    [
        f"{START} --api-key {SECRET}",
        f"API_KEY={SECRET} {START}",
        f"http://127.0.0.1:9/mcp?key={SECRET}",
        f"http://me:{SECRET}@127.0.0.1:9/",
    ],
)
def test_init_writes_no_key_into_the_settings(command, source):
    Path("jev-routing.toml").write_text("")
    status, output = command("init", "--from", source)
    assert status == 2 and "holds a secret" in output
    assert SECRET not in output + Path("jev-routing.toml").read_text()


def test_init_takes_a_key_by_its_variable(command, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    status, output = command("init", "--from", f"{START} --api-key ${{SHOP_KEY}}")
    assert status == 0 and SECRET not in output + Path("jev-routing.toml").read_text()


SERVED_SKILLS = {
    "sdk": "from mcp.server import MCPServer\nfrom mcp.extensions.skills.server import Skills\n"
    "server = MCPServer('desk', extensions=[Skills(Path('served'))])",
    "fastmcp": "from fastmcp import FastMCP\n"
    "from fastmcp.skills.provider import SkillsDirectoryProvider\n"
    "server = FastMCP('desk', providers=[SkillsDirectoryProvider([Path('served').absolute()])])",
}


@pytest.mark.parametrize(("library", "is_started"), [("sdk", True), ("sdk", False), ("fastmcp", False)])
def test_skills_that_a_server_serves(save, library, is_started):
    for name, more in (
        ("notes", "when_to_use: In meetings."),
        ("find", ""),
        ("ship", "disable-model-invocation: true"),
    ):
        save(
            f"served/{name}/SKILL.md", f"---\nname: {name}\ndescription: Does {name}.\n{more}\n---\nSteps.\n"
        )
    lines = ["from pathlib import Path", SERVED_SKILLS[library], "@server.tool()", "def find() -> str: ..."]
    save(f"serves_{library}.py", "\n".join([*lines, "if __name__ == '__main__': server.run()"]))
    start = by_command(shlex.join([sys.executable, f"serves_{library}.py"]))
    link(start if is_started else f'"serves_{library}:server"')
    assert {tool.name: tool.description for tool in listed() if tool.kind == "skill"} == {
        "notes": "Does notes. In meetings.",
        "skill__find": "Does find.",
    }
