from pathlib import Path

import pytest

from pytest_jev import RoutingError
from pytest_jev.base.errors import SettingsError
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

CASES = "catalog: c\ncases: [{id: x, user: Hello, expect: read}]\n"
CODE = """
from pytest_jev import Tool
TOOLS = [Tool("read", "Read."), {"type": "function", "function": {"name": "write"}}]
NUMBER, EMPTY, TWICE = 5, [], ["read", "read"]
def tools(): return {"tools": TOOLS}
def broken(): raise KeyError("TOKEN")
"""


def suite():
    return load_suite(load_settings())


def problems():
    with pytest.raises(RoutingError) as caught:
        suite()
    return str(caught.value).replace(f"{Path.cwd()}/", "").splitlines()


def test_ids_groups_tags_and_halves(save):
    save("cases/catalogs/c.yaml", "tools: [read]")
    save("cases/a.v2.YML", CASES)
    save("cases/dev/run.yaml", "catalog: c\ntags: a\nsteps: [{tags: [b, a]}, {expect: no_tool}]")
    save("cases/dev/catalogs/task.yaml", "catalog: c\ngroup: g\nsteps: [{calls: [{tool: read}]}]")
    save("cases/split.json", '{"version": 1, "tune": ["g"], "validation": ["dev/run"]}')
    for ignored in ("cases/.hidden/a.yaml", "cases/._a.yaml", "cases/notes.md", "cases/a.yaml~"):
        save(ignored, "[")
    assert [(c.id, c.group, c.split, c.tags, c.expected) for c in suite().routed] == [
        ("a.v2::x", "a.v2::x", "new", (), ("read",)),
        ("dev/catalogs/task::1", "g", "tune", (), ("read",)),
        ("dev/run::1", "dev/run", "validation", ("a", "b"), ()),
        ("dev/run::2", "dev/run", "validation", ("a",), ()),
    ]


def test_the_problems_of_all_files_are_listed_together(save):
    save("cases/split.json", '{"version": 1,\n"tune": ["a"],\n"validation": ["a"]}')
    save("cases/catalogs/c.yaml", "tools:\n- name: read\n  descripton: Read.")
    save("cases/catalogs/office.json", '["read"]')
    save("cases/a.yaml", CASES)
    save("cases/a.yml", CASES)
    save("cases/b.yaml", "catalog: office\nsteps:\n- {}\n- catalog: ofice\n- catalog: ofice")
    save("cases/c.yaml", "version: 1\ncatalog: shop\nsteps: [{}]")
    save("cases/d.yaml", "")
    save("cases/e.yaml", "catalog: lists/c.yaml\nsteps: [{}]")
    assert problems() == [
        "cases/split.json:3: 'a' is in both halves; keep one",
        "cases/catalogs/c.yaml:3: tools[1].descripton is not a known key; did you mean 'description'?",
        "cases/a.yml: has the same name as a.yaml; rename one",
        "cases/b.yaml:4: there is no catalog 'ofice'; did you mean 'office'?",
        "cases/c.yaml:2: there is no catalog 'shop'; add cases/catalogs/shop.yaml or name it in the settings"
        ", or use one of: c, office",
        "cases/d.yaml:1: is empty; add `steps:` or `cases:`, or delete the file",
        "cases/e.yaml:1: there is no catalog 'lists/c.yaml'; give its name alone, without folder or suffix",
    ]


def test_two_files_for_one_catalog_are_refused(save):
    save("cases/a.yaml", CASES)
    save("cases/catalogs/c.json", '["read"]')
    save("cases/catalogs/c.yaml", "[read]")
    assert problems() == ["cases/catalogs/c.yaml: has the same name as c.json; remove one"]


def test_a_linked_folder_never_counts_twice(save):
    save("cases/dev/a.yaml", CASES)
    Path("cases/dev/again").symlink_to("..")
    assert "would count twice" in problems()[0]


def point_at(save, source):
    save("src/shipped_tools.py", CODE)
    save("tools.json", '["read", "write"]')
    save("cases/catalogs/c.yaml", "tools: [outdated]")
    save("cases/a.yaml", CASES)
    save("pyproject.toml", f'[tool.jev-routing.catalogs]\nc = "{source}"')


@pytest.mark.parametrize("source", ["shipped_tools:TOOLS", "shipped_tools:tools", "tools.json"])
def test_a_catalog_in_the_settings_wins_and_names_its_source(save, source):
    point_at(save, source)
    [case] = suite().routed
    assert (case.catalog.names, case.catalog.source) == (("read", "write"), source)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("no_such_module:TOOLS", "No module named 'no_such_module'"),
        ("shipped_tools:TOLS", "no attribute 'TOLS'"),
        ("shipped_tools:broken", "raised KeyError: 'TOKEN'"),
        ("shipped_tools:NUMBER", "should be a list of tools"),
        ("shipped_tools:EMPTY", "should be a list of tools"),
    ],
)
def test_code_that_gives_no_catalog_is_a_fault_of_the_settings(save, source, cause):
    point_at(save, source)
    with pytest.raises(SettingsError, match=rf"pyproject.toml: catalogs.c: .*{cause}"):
        suite()


@pytest.mark.parametrize(
    ("source", "problem"),
    [("shipped_tools:TWICE", "two tools are named 'read'"), ("absent.json", "cannot be read")],
)
def test_a_wrong_catalog_is_named_by_its_source(save, source, problem):
    point_at(save, source)
    assert problems()[0].startswith(f"{source}: {problem}")
