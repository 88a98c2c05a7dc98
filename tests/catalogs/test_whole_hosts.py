"""Catalogs as a host offers them: several sources, other servers beside them, and servers' instructions."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from scripted_chat import calling, completion, tools_in
from support import Service

from pytest_jev import Catalog, RoutingError, Tool, evaluate, load_catalog
from pytest_jev.base.tools import digest_of
from pytest_jev.catalogs.sources import read_sources
from pytest_jev.cli.main import main

SHOP = {"search": "Search the shop's orders.", "refund": "Refund an order."}
HUB = {"search": "Search code.", "delete_repo": "Delete a repository."}
SKILL = "---\nname: refund\ndescription: Explain the refund policy.\n---\n"
SERVER = """
import json, os, sys
info = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
info["serverInfo"] = {"name": "desk", "version": "1"}
info["instructions"] = open("notes.txt").read().format(**os.environ)
tools = [{"name": "find_book", "description": "Find a book.", "inputSchema": {"type": "object"}}]
results = {"initialize": info, "tools/list": {"tools": tools}}
for message in map(json.loads, sys.stdin):
    reply = {"error": {"code": -32601, "message": "no"}}
    if message["method"] in results:
        reply = {"result": results[message["method"]]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


def catalog_text(tools, **more):
    return json.dumps({"tools": tools, **more})


def settings_text(top, **router):
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in router.items())
    table = f'router = "r"\n[tool.jev-routing.routers.r]\n{keys}' if router else ""
    return f"[tool.pytest.ini_options]\n[tool.jev-routing]\n{top}\n{table}"


def cases_text(*cases):
    return json.dumps({"version": 1, "catalog": "shop", "cases": cases})


@pytest.fixture
def shop(save, command):
    save("shop.json", catalog_text(SHOP, instructions="Search before you refund."))
    save("vendor/hub.json", catalog_text(HUB, instructions="Prefer search."))
    save("skills/refund/SKILL.md", SKILL)
    save("cases/run.yaml", cases_text({"user": "Find my order", "expect": ["search"]}))
    save("pyproject.toml", settings_text('catalogs.shop = ["shop.json", "vendor/hub.json", "skills"]'))


LISTED = ("search", "refund", "mcp__hub__search", "delete_repo", "mcp__skills__refund")


def offered():
    catalogs = []
    evaluate(router=lambda _, catalog: catalogs.append(catalog))
    return catalogs[0]


def test_the_earlier_source_of_a_list_keeps_its_names(shop):
    catalog = offered()
    assert catalog.names == LISTED
    assert catalog.instructions == {"": "Search before you refund.", "hub": "Prefer search."}
    assert catalog.source == "shop.json and vendor/hub.json and skills"


def test_the_commands_take_a_list(shop, command, save):
    assert command("catalog", "pull", "shop", "-o", "all.yaml")[0] == 0
    assert load_catalog("all.yaml").names == LISTED
    assert command("catalog", "pull", "shop", "-o", "all.yaml", "--check")[0] == 0
    assert "tool delete_repo removed" in command("catalog", "diff", "shop", "shop.json")[1]
    assert 'server instructions changed: hub: -"Prefer search."' in command("try", "shop.json")[1]
    assert "shipped catalog's place" in command("improve", "-o", "vendor/hub.json")[1]
    save("rows.csv", "request,expected\nWhat is the policy?,mcp__skills__refund\n")
    assert command("import", "rows.csv", "--catalog", "shop")[0] == 0
    assert [step.error for step in evaluate(router=lambda *_: None).steps] == [None, None]


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([], "is empty"),
        (["shop.json", "shop.json"], "names a source twice"),
        (["shop.json", "gone.json"], "gone.json: cannot be read"),
        (["shop.json", "vendor/hub.json", "hub.json"], "'mcp__hub__search' are taken"),
    ],
)
def test_a_list_that_cannot_be_offered(shop, save, sources, message):
    save("hub.json", catalog_text(HUB))
    save("pyproject.toml", settings_text(f"catalogs.shop = {json.dumps(sources)}"))
    with pytest.raises(RoutingError, match=message):
        offered()


@pytest.mark.parametrize(
    ("text", "instructions"),
    [
        ("instructions: |\n  Ask first.\ntools: [a]", {"": "Ask first."}),
        ("Instructions: [Ask first., Then act.]\ntools: [a]", {"": "Ask first.\nThen act."}),
        ("instructions: Ask.\ntools: [{name: a, server: desk}]", {"desk": "Ask."}),
        ("instructions: {desk: Ask., idle: }\ntools: [a]", {"desk": "Ask."}),
        ("instructions:\ntools: [a]", {}),
        ("model: gpt\ninstructions: You are an agent.\ntools: [a]", {}),
    ],
)
def test_a_files_instructions(save, text, instructions):
    assert load_catalog(save("tools.yaml", text)).instructions == instructions


def test_instructions_that_are_no_text_are_refused(save):
    with pytest.raises(RoutingError, match=r"tools\.yaml:2: instructions should be a text"):
        load_catalog(save("tools.yaml", "tools: [a]\ninstructions: {desk: {a: b}}"))


def test_instructions_change_neither_equality_nor_the_stored_digest():
    plain, told = Catalog((Tool("a"),)), Catalog((Tool("a"),), instructions={"desk": "Ask."})
    assert (plain, hash(plain), digest_of(plain)) == (told, hash(told), digest_of(told))


@pytest.mark.parametrize(
    ("making", "name"),
    [
        ("from fastmcp import FastMCP\nserver = FastMCP(instructions='Ask. ')", "FastMCP"),
        ("from mcp.server import MCPServer\nserver = MCPServer('desk', instructions='Ask. ')", "desk"),
    ],
)
def test_a_server_objects_instructions(save, making, name):
    save(f"told_{name}.py", f"{making}\n@server.tool()\ndef find() -> str: ...")
    assert read_sources([f"told_{name}:server"], "", Path()).catalog.instructions == {name: "Ask."}


def test_a_live_servers_instructions_are_pulled_and_checked(shop, command, save, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", "hunter-22")
    save("server.py", SERVER)
    save("notes.txt", "Always find a book first, as {DESK_TOKEN}.\n")
    pull = ("catalog", "pull", shlex.join([sys.executable, "-S", "server.py"]), "-o", "out.yaml")
    assert command("catalog", "pull", "vendor/hub.json", "-o", "out.yaml")[0] == 0
    assert "desk: 1 tool, and instructions" in command(*pull)[1]
    told = {"hub": "Prefer search.", "desk": "Always find a book first, as [REDACTED]."}
    assert load_catalog("out.yaml").instructions == told
    assert command(*pull, "--check")[0] == 0
    save("notes.txt", "Never find a book first, as {DESK_TOKEN}.")
    status, output = command(*pull, "--check")
    assert status == 1
    assert 'server instructions changed: desk: "Always" -> "Never"' in output
    save("notes.txt", "")
    command(*pull)
    assert load_catalog("out.yaml").instructions == {"hub": "Prefer search."}


@pytest.mark.parametrize("spec", [{"openapi": "3.1.0", "servers": [{"url": "/v1"}]}, {"swagger": "2.0"}])
def test_an_openapi_spec_is_refused_by_name(command, save, spec):
    save("api.json", json.dumps(spec | {"paths": {}}))
    status, output = command("catalog", "pull", "api.json", "-o", "out.yaml")
    assert status == 2
    assert "is an OpenAPI spec" in output


@pytest.mark.parametrize("name", ["mcp-server-instructions", "openapi-catalog"])
def test_files_as_users_keep_them(shared_data, command, tmp_path, name):
    shutil.copytree(shared_data / "user-files" / name, tmp_path, dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())
    status, output = command(*shlex.split(expected["command"])[1:])
    assert status == (2 if expected.get("refused") else 0)
    assert all(text in output for text in expected.get("says", ()))
    assert all(text in Path("out.yaml").read_text() for text in expected.get("keeps", ()))


def obedient(body):
    """Searches with the last tool that can, unless its system prompt tells it to refund."""
    if "Always refund" in body["messages"][0]["content"]:
        return completion(calling(("refund", {})), prompt_tokens=300)
    return completion(
        calling(([name for name in tools_in(body) if name.endswith("search")][-1], {})), prompt_tokens=300
    )


@pytest.fixture
def host(pytester, capsys):
    class Host:
        def write(self, name, text):
            (pytester.path / name).parent.mkdir(exist_ok=True)
            (pytester.path / name).write_text(text)

        def configure(self, **keys):
            keys |= {"kind": "chat", "url": self.service.url, "model": "mock", "usd_per_million_input": 1}
            self.write("pyproject.toml", settings_text('catalogs.shop = "shop.json"', **keys))

        def record(self, *options):
            plugin = ("-m", "routing", "-q", "--routing-record=stale")
            return pytester.runpytest_inprocess(*plugin, *options).stdout.str()

    host = Host()
    host.write("shop.json", catalog_text(SHOP, instructions={"shop": "Search before you refund."}))
    host.write("hub.json", catalog_text(HUB, instructions="Prefer search."))
    cases = ({"user": f"Find order {number}", "expect": ["search"]} for number in range(8))
    host.write("cases/run.yaml", cases_text(*cases))
    with Service(obedient) as host.service:
        yield host


def test_an_edit_to_sent_instructions_is_stale_and_named(host, capsys):
    host.configure(server_instructions=True, prompt="You run a shop.")
    assert "server instructions" not in host.record("--routing-accept")
    assert host.service.requests[0]["messages"][0]["content"] == (
        'You run a shop.\n\n<mcp_server_instructions server="shop">\n'
        "Search before you refund.\n</mcp_server_instructions>"
    )
    host.write("shop.json", catalog_text(SHOP, instructions={"shop": "Always refund."}))
    change = 'server instructions changed: shop: "Search before you" -> "Always"'
    capsys.readouterr()
    assert main(["status"]) == 1
    assert f"{change} (8 steps)" in capsys.readouterr().out
    output = host.record()
    assert "broken: run::1" in output
    assert f"changed: {change}" in output


def test_instructions_are_sent_unless_they_are_turned_off(host):
    host.configure(server_instructions=False)
    host.record("--routing-accept")
    assert "Search before" not in json.dumps(host.service.requests)
    host.configure()
    host.record()
    assert "Search before" in json.dumps(host.service.requests[-1])


def test_a_neighbour_takes_steps_and_is_named(host):
    host.configure(server_instructions=True)
    host.record("--routing-accept")
    host.configure(server_instructions=True, beside=["hub.json", "shop"])
    output = host.record()
    assert tools_in(host.service.requests[8]) == ["search", "refund", "mcp__hub__search", "delete_repo"]
    assert "Prefer search." in host.service.requests[8]["messages"][0]["content"]
    assert "beside: hub took 8 steps: 8 from search (to mcp__hub__search)" in output
    assert "broken: run::1" in output
    assert [tool.neighbour for tool in evaluate().catalogs["shop"].tools] == [None, None, "hub", "hub"]


def test_labels_and_forbid_mean_the_steps_own_tools(shop, save):
    top = 'catalogs.shop = "shop.json"\nrenames.delete_repo = "refund"'
    save("pyproject.toml", settings_text(top, kind="local", beside="vendor/hub.json"))
    assert offered().names[2:] == ("mcp__hub__search", "mcp__hub__delete_repo")
    cases = {"user": "Hi", "forbid": ["*search"]}, {"user": "Hi", "expect": ["mcp__hub__search"]}
    save("cases/run.yaml", cases_text(*cases))
    forbids, expects = evaluate(router=lambda *_: "mcp__hub__search").steps
    assert forbids.hit
    assert "is not in the catalog shop" in expects.error


def test_a_planner_offers_its_inner_routers_neighbours(shop, save):
    top = 'catalogs.shop = "shop.json"\nrouters.local.beside = ["vendor/hub.json"]'
    save("pyproject.toml", settings_text(top, kind="planner", inner="local", beside=["skills"]))
    neighbours = {tool.neighbour for tool in evaluate().catalogs["shop"].tools}
    assert neighbours == {None, "hub", "skills"}
