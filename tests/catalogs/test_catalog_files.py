import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jev.base.errors import InputError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.catalogs.catalog_files import dump_catalog, load_catalog
from pytest_jev.catalogs.skills import read_skills
from pytest_jev.catalogs.tool_definitions import catalog_from
from pytest_jev.cli.main import main

A, B = {"name": "no", "description": "Say no."}, {"name": "会议", "description": "010"}
CLEAN = Catalog((Tool(**A), Tool(**B)))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return Path(name)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff# Ours\r\n---\r\ntools:\r\n\r\n- name: no\r\n  description: Say no.\r\n"
        "- {name: 会议, description: 010}\r\n",
        "title: Ours\nTools:\n- {Name: no, DESCRIPTION: Say no., Kind: Tool}\n-\n"
        "- {name: 会议, description: 010}",
        "tools:\n  no: Say no.\n  会议: {description: 010, examples: }",
        [A, B],
        {"functions": [A, B]},
        {"model": "m", "tools": [{"type": "function", "function": tool} for tool in (A, B)]},
        [{"type": "namespace", "name": "n", "tools": [A | {"type": "function", "parameters": None}, B]}],
        [{"functionDeclarations": [A, B]}],
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [A, B | {"annotations": None}], "nextCursor": None}},
        [{"result": {"tools": [A], "nextCursor": ""}}, {"result": {"tools": [B]}}],
    ],
)
def test_catalogs_as_people_save_them(content):
    assert load_catalog(saved("c.yaml" if isinstance(content, str) else "c.JSON", content)) == CLEAN


@pytest.mark.parametrize(
    ("key", "kind"), [("parameters", "tool"), ("input_schema", "tool"), ("inputSchema", "mcp")]
)
def test_each_producers_schema(key, kind):
    assert catalog_from([A | {key: {"type": "object"}}])["no"] == Tool(
        **A, parameters={"type": "object"}, kind=kind
    )


def test_a_lone_name_and_a_lone_example():
    catalog = load_catalog(saved("c.yaml", "tools: [a, {name: b, examples: do b}]"))
    assert list(catalog) == [Tool("a"), Tool("b", examples=("do b",))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no tools"),
        ("tools: []", "c.yaml:1: has no tools"),
        ("tools:\n-\n- name: a\n- name: a", "c.yaml:4: two tools are named 'a'"),
        ("tools:\n- name: a\n  descripton: x", "c.yaml:3: .*did you mean 'description'"),
        ("tools:\n  a: x\n  b:\n    priority: 2", "c.yaml:4: .*priority"),
        ("tools:\n  name: a\n  description: x", "c.yaml:1: .*with a dash"),
        ("tools:\n- description: x", "c.yaml:2: .*name is missing"),
        ("tools: [no_tool]", "reserved"),
        ("version: 2\ntools: [a]", "upgrade"),
        ({"result": {"tools": [A], "nextCursor": ""}}, "one page of a longer list"),
        ({"mcpServers": {}}, "catalog pull"),
    ],
)
def test_bad_catalogs(content, message):
    with pytest.raises(InputError, match=message):
        load_catalog(saved("c.yaml", content))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["tools", "result", "name", "type", "kind", "function", "arguments"]), inner
        )
    ),
    max_leaves=8,
)


@given(st.text(min_size=1), st.text(), st.dictionaries(st.text(), VALUES, max_size=3))
def test_what_is_written_is_read_back(name, description, parameters):
    catalog = Catalog((Tool(name, description, parameters, "mcp", name, (description,)),))
    assert load_catalog(saved("c.yaml", dump_catalog(catalog))) == catalog


@given(VALUES)
def test_any_json_gives_tools_or_a_message(value):
    try:
        assert len(load_catalog(saved("c.json", json.dumps(value)))) > 0
    except InputError as error:
        assert str(error).startswith("c.json")


@pytest.mark.parametrize(
    "text",
    [
        "---\nname: notes\ndescription: 'Use when: it''s due'\n---\n# Notes\n---\n",
        '\ufeff\r\n--- \r\nName: notes\r\nDescription: "Use when: it\'s due"\r\n---',
        "---\ndescription: >\n  Use when:\n  it's due\nmetadata: {a: b}\n---\n",
        "---\r\nname: notes\r\nargument-hint: [a] [b]\r\ndescription: Use when: it's due\r\n---\r\n",
    ],
)
def test_skills_as_people_write_them(text):
    saved("skills/team/notes/SKILL.md", text)
    saved("skills/node_modules/other/SKILL.md", "not ours")
    Path("skills/team/up").symlink_to("..")
    assert read_skills(Path("skills")) == [Tool("notes", "Use when: it's due", kind="skill")]


def test_every_bad_skill_is_reported():
    saved("a/SKILL.md", "---\nname: a")
    saved("b/SKILL.md", "---\nname: b\n---\n")
    saved("c/SKILL.md", "---\nname: c\ndescription: One.\n---\n")
    saved("d/skill.md", "---\nname: c\ndescription: Another.\n---\n")
    with pytest.raises(InputError, match=r"(?s)never ends.*needs a `description:`.*has the name 'c'"):
        read_skills(Path())


def test_diff_takes_files_names_and_code(capsys):
    saved("cases/catalogs/ours.yaml", dump_catalog(CLEAN))
    saved("diffed_agent.py", f"TOOLS = {[A, B]!a}")
    saved("new.json", [A | {"parameters": {"type": "object"}}, {"name": "x\x1b[2J"}])
    assert main(["catalog", "diff", "ours", "diffed_agent:TOOLS"]) == 0
    assert capsys.readouterr().out == "The catalogs are the same: 2 tools.\n"
    assert main(["catalog", "diff", "ours", "new.json"]) == 1
    output = capsys.readouterr().out
    assert output.startswith("tool 会议 removed\ntool x\\x1b[2J added\nthe arguments of no changed\n")
    assert "1 removed, 1 added, 1 changed" in output and "  [renames]" in output
    assert main(["catalog", "diff", "ours", "theirs"]) == 2


def test_real_catalogs_and_skills(shared_data):
    logs = shared_data / "logs"
    expected = json.loads((logs / "expected.json").read_text())
    sizes = {name: len(load_catalog(logs / name)) for name in expected["catalogs"]}
    assert sizes == {name: counts["tools"] for name, counts in expected["catalogs"].items()}
    skills = {skill.name: len(skill.description) for skill in read_skills(logs / "skills")}
    assert skills == {skill["name"]: skill["description_chars"] for skill in expected["skills"].values()}

    pull = ["catalog", "pull", str(logs / "skills"), *(str(logs / name) for name in sizes)]
    assert main(pull) == main([*pull, "--check"]) == 0
    # One tool of GitHub's newest server is for its own user interface.
    assert len(load_catalog("cases/catalogs/pulled.yaml")) == sum(sizes.values()) + len(skills) - 1


def test_a_real_release(shared_data, capsys):
    releases = [str(shared_data / f"logs/catalogs/github-mcp-v0.{minor}.0.json") for minor in (17, 20)]
    assert main(["catalog", "diff", *releases]) == 1
    assert "72 -> 63 tools: 17 removed, 8 added" in capsys.readouterr().out
