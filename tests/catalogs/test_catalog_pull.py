import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from mcp_servers import Running, handshake_only, notes_server, paged_server, serving
from support import Service

from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.catalogs import mcp_listing
from pytest_jev.catalogs.catalog_files import dump_catalog, load_catalog
from pytest_jev.cli.main import main

PULLED = Path("cases/catalogs/pulled.yaml")
SECRET = "s3cr3t-0123456789"
TOOLS = {f"tool_{number}": f"Does job {number}." for number in range(5)}


@pytest.fixture
def pull(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def pull(*arguments):
        status = main(["catalog", "pull", *map(str, arguments)])
        return status, "".join(capfd.readouterr())

    return pull


def config(**servers):
    Path(".mcp.json").write_text("\ufeff" + json.dumps({"mcpServers": servers}, indent=1), "utf-8")
    return ".mcp.json"


def test_all_pages_are_read_and_the_server_names_itself(pull):
    with serving("jobs", TOOLS) as server:
        status, output = pull(server.url)
    assert (status, output.splitlines()[0]) == (0, "jobs: 5 tools")
    expected = [Tool(name, text, {"type": "object"}, "mcp", "jobs") for name, text in TOOLS.items()]
    assert list(load_catalog(PULLED)) == expected
    assert PULLED.read_text().startswith("# yaml-language-server: $schema=../.schemas/catalog.json")


def test_a_server_of_the_handshake_generation(pull):
    seen = []
    with Running(handshake_only(paged_server("old", TOOLS).streamable_http_app(), seen)) as server:
        assert pull(server.url, "-o", "old.json")[0] == 0
    assert "initialize" in seen
    assert load_catalog("old.json").names == tuple(TOOLS)


def test_an_sse_server(pull):
    with Running(notes_server().sse_app()) as server:
        assert pull(config(notes={"type": "sse", "url": server.url.replace("/mcp", "/sse")}))[0] == 0
    assert load_catalog(PULLED).names == ("save_note",)


def test_stdio_servers_get_their_secrets_and_nothing_else_does(pull, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", SECRET)
    command = [sys.executable, str(Path(__file__).parents[1] / "mcp_servers.py")]
    entry = {"command": command[0], "args": command[1:], "env": {"NOTES_TOKEN": "${NOTES_TOKEN}", "N": 1}}
    status, output = pull(config(mine=entry, off={"command": "none", "disabled": True}), shlex.join(command))
    catalog = load_catalog(PULLED)
    assert status == 0
    assert catalog.names == ("mcp__mine__save_note", "mcp__notes__save_note")
    assert {tool.description for tool in catalog} == {"Save a note for [REDACTED]."}
    assert catalog["mcp__mine__save_note"].parameters["required"] == ["text"]
    assert SECRET not in output + PULLED.read_text()


def test_a_setting_that_is_a_word_is_not_taken_for_a_secret(pull):
    with serving("git", {"pull_requests": "List pull_requests."}) as server:
        pull(config(git={"url": server.url, "headers": {"X-Toolsets": "pull_requests"}}))
    assert load_catalog(PULLED)["pull_requests"].description == "List pull_requests."


def test_check_finds_drift_and_a_pull_keeps_edits(pull):
    tools = {"read": "Read a file.", "write": "Write a file.", "gone": "Soon."}
    with serving("files", tools) as server:
        pull(server.url)
        read, *rest = load_catalog(PULLED)
        edited = [Tool("own", "Ours."), replace(read, examples=("open it",), priority=0.9), *rest]
        PULLED.write_text(before := "# a comment\n" + dump_catalog(Catalog(edited)))
        tools["read"] = tools.pop("read")
        assert pull(server.url, "--check")[0] == pull(server.url)[0] == 0

        del tools["gone"]
        tools |= {"read": "Read a text file.", "own": "Theirs."}
        status, output = pull(server.url, "--check")
        assert status == 1
        assert 'tool read reworded: +"text"' in output and "tool gone removed" in output
        assert PULLED.read_text() == before

        assert pull(server.url)[0] == pull(server.url, "--check")[0] == 0
    catalog = load_catalog(PULLED)
    assert catalog.names == ("own", "read", "write", "mcp__files__own")
    assert (catalog["read"].examples, catalog["read"].priority) == (("open it",), 0.9)


def test_check_against_a_saved_tools_list(pull):
    saved = [{"name": name, "description": "", "inputSchema": {"type": "object"}} for name in ("a", "b")]
    Path("saved.json").write_text(json.dumps({"tools": saved}))
    with serving("s", tools := {"a": "", "b": ""}) as server:
        assert pull(server.url, "-o", "saved.json", "--check")[0] == 0
        del tools["b"]
        assert pull(server.url, "-o", "saved.json", "--check")[0] == 1


def test_saved_lists_and_skills_join_in_one_catalog_and_names_stay(pull):
    for server in ("disk", "cloud"):
        tools = [{"name": name, "description": "x", "inputSchema": {}} for name in ("read", f"{server}_only")]
        Path(f"{server}.json").write_text(json.dumps(tools))
    Path("skills/notes").mkdir(parents=True)
    Path("skills/notes/SKILL.md").write_text("---\nname: notes\ndescription: Take notes.\n---\n")
    assert pull("disk.json", "cloud.json", "skills")[0] == 0
    assert [(tool.name, tool.kind, tool.server) for tool in load_catalog(PULLED)] == [
        ("mcp__disk__read", "mcp", "disk"),
        ("disk_only", "mcp", "disk"),
        ("mcp__cloud__read", "mcp", "cloud"),
        ("cloud_only", "mcp", "cloud"),
        ("notes", "skill", None),
    ]
    assert pull("disk.json", "--check")[0] == 0
    pull("disk.json", "skills", "--prefix")
    assert {"mcp__disk__disk_only", "cloud_only", "notes"} < set(load_catalog(PULLED).names)
    assert pull("disk.json", "--check")[0] == 0


def test_a_refused_key_is_named_but_not_shown(pull, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    with Service(lambda body: (401, {"error": f"bad key {SECRET}"})) as service:
        entry = {"url": f"{service.url}/mcp?key=${{KEY}}", "headers": {"Authorization": "Bearer ${KEY}"}}
        status, output = pull(config(crm=entry))
    assert service.headers[0]["authorization"] == f"Bearer {SECRET}"
    assert status == 3 and "crm answered HTTP 401" in output and SECRET not in output


def test_an_error_that_quotes_the_key(pull):
    def answer(body):
        return {"jsonrpc": "2.0", "id": body.get("id"), "error": {"code": 1, "message": f"{SECRET} expired"}}

    with Service(answer) as service:
        status, output = pull(config(crm={"url": service.url, "headers": {"X": f"Bearer {SECRET}"}}))
    assert status == 3 and "[REDACTED] expired" in output


def test_a_server_that_dies_is_quoted_without_its_secrets(pull):
    code = "import os, sys; print('noise', os.environ['DB']); sys.exit('no login for ' + os.environ['DB'])"
    status, output = pull(config(db={"command": sys.executable, "args": ["-c", code], "env": {"DB": SECRET}}))
    assert status == 3 and "no login for [REDACTED]" in output
    assert SECRET not in output and "Traceback" not in output


def test_a_program_that_is_not_installed(pull):
    status, output = pull(config(s={"command": "./${NOT_SET_HERE:-missing}"}))
    assert status == 3 and "the MCP server s cannot be started" in output


def test_a_silent_server_times_out(pull):
    status, output = pull(f"{sys.executable} -c 'import sys; sys.stdin.read()'", "--timeout", 0.2)
    assert status == 3 and "did not answer in 0.2 s" in output


def test_one_stopped_server_leaves_the_file_alone(pull):
    with serving("a", TOOLS) as running:
        with serving("b", {"other": "x"}) as stopped:
            pull(config(a={"url": running.url}, b={"url": stopped.url}))
        before = PULLED.read_text()
        status, output = pull(".mcp.json")
    assert status == 3 and "the MCP server b failed" in output
    assert PULLED.read_text() == before


def test_endless_and_overlong_lists_are_refused(pull, monkeypatch):
    with Running(paged_server("loop", TOOLS, ("a", "a")).streamable_http_app()) as server:
        assert "the same page again" in pull(server.url)[1]
    monkeypatch.setattr(mcp_listing, "_MOST_TOOLS", 4)
    with serving("many", TOOLS) as server:
        assert "over the limit of 4 tools" in pull(server.url)[1]
    assert not PULLED.exists()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            {"command": "x", "env": {"A": "${NOT_SET_HERE}"}},
            ".mcp.json:3: the server 's' uses ${NOT_SET_HERE}",
        ),
        ({"args": []}, 'needs either "command" or "url"'),
        ({"command": "x", "args": SECRET}, ".mcp.json:5: mcpServers.s.args should be a list"),
        ({"url": f"ws://127.0.0.1/{SECRET}"}, "should look like http://"),
        ({"type": "ws", "url": "x"}, "mcpServers.s.type should be"),
        ({"url": "http://127.0.0.1:1", "headers": {"A": f"{SECRET}\u200b"}}, "characters in its A header"),
    ],
)
def test_a_bad_entry(pull, entry, message):
    status, output = pull(config(s=entry))
    assert status == 2 and message in output and SECRET not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["skils"], "'skils' is not a file"),
        ([f"KEY={SECRET} server"], "'KEY=...' is not a file"),
        (["http://"], "should look like"),
        (["."], "holds no SKILL.md"),
        (["server.py"], "give its whole command in quotes"),
        ([".", "--check"], "does not exist; pull it first"),
        ([".", "-o", "tools.txt"], "should end in .yaml or .json"),
        ([".", "-o", "cases/tools.yaml"], "would be read as a case file"),
        ([".", "-o", ".mcp.json"], "lists servers, not tools"),
    ],
)
def test_bad_arguments(pull, arguments, message):
    config()
    Path("server.py").touch()
    status, output = pull(*arguments)
    assert status == 2 and message in output
