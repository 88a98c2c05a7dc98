import json
from pathlib import Path

import pytest
from findings import found
from hypothesis import given
from hypothesis import strategies as st

from pytest_jev.suite.frozen_split import assign, dump_split

SETTINGS = """
[tool.jev-routing]
router = "mine"
[tool.jev-routing.routers.mine]
kind = "python"
call = "explained_router:route"
[[tool.jev-routing.equivalence]]
name = "shell-read"
chosen = ["read"]
called = ["shell"]
shell = "read"
"""
ROUTER = """
from pytest_jev.base.decision import Decision

def route(state, catalog):
    return Decision("read", {"read": 0.2, "write": 0.8}, model="model-1", notes=("health: all up",))
"""
RUN = """
version: 1
catalog: dev
steps:
  - {user: "Show \\e[31mthe notes", calls: [{tool: write, result: done}]}
  - {id: größe, calls: [{tool: shell, args: {command: cat notes}, result: text}]}
  - {skip: unclear}
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


@pytest.fixture
def project(command):
    write("pyproject.toml", SETTINGS)
    write("explained_router.py", ROUTER)
    write(
        "cases/catalogs/dev.json",
        json.dumps([{"name": n, "description": n} for n in ("read", "write", "shell")]),
    )
    write("cases/dev/one.yaml", RUN)


@pytest.mark.parametrize("name", ["dev/one::größe", "cases/dev/one.yaml::test_route[gr\\xf6\\xdfe]"])
def test_explain_shows_the_state_the_options_the_rule_and_the_menu(command, project, name):
    status, output = command("explain", name)
    assert status == 0
    for text in (
        "hit, by the rule shell-read",
        "Answered by: model-1",
        "Menu (guarded): read, write; it holds a right tool",
        "health: all up",
        "0.200 ####                 read  <- pick, right",
        "0.000                      shell  <- right",
        "far below the likeliest option, write",
        '"result": "done"',
    ):
        assert text in output
    assert "\x1b" not in output
    assert "fixture" not in output


def test_explain_says_that_a_fixtures_rules_are_not_applied(command, project):
    write("cases/other/conftest.py", "def routing_equivalence(): ...")
    assert "fixture" not in command("explain", "dev/one::1")[1]
    write("cases/conftest.py", "def routing_equivalence(): ...")
    output = command("explain", "dev/one::1")[1]
    assert found(output, "fixture-rules")["path"] == "cases/conftest.py"
    assert "miss (disagreement)" in output


def test_explain_without_an_answer(command, project):
    status, output = command("explain", "dev/one::1", "--router", "local")
    assert (status, "Not measured" in output, "the notes" in output) == (3, True, True)
    assert command("explain", "dev/one::3") == (3, "error: dev/one::3 is skipped: unclear\n")
    assert command("explain", "größe") == (
        2,
        "error: there is no step 'größe'; did you mean 'dev/one::größe'?\n",
    )


def test_split_freezes_once_and_assigns_new_groups_only_when_asked(command, project):
    status, output = command("split")
    assert (status, "at least two" in output) == (2, True)
    write("cases/two.yaml", RUN)
    assert "validation: 2 steps in 1 group" in command("split")[1]
    frozen = Path("cases/split.json").read_text()
    write("cases/three.yaml", RUN)
    assert "new: 2 steps in three" in command("split")[1]
    assert Path("cases/split.json").read_text() == frozen
    assert "tune: 4 steps in 2 groups" in command("split", "--assign-new")[1]
    assert json.loads(Path("cases/split.json").read_text())["validation"] == json.loads(frozen)["validation"]


def test_groups_go_in_hash_order_to_the_half_with_fewer_steps():
    # By SHA-256: d (18ac), c (2e7d), b (3e23), a (ca97).
    halves = assign({"a": 1, "b": 3, "c": 3, "d": 5}, {})
    assert halves == {"d": "tune", "c": "validation", "b": "validation", "a": "tune"}


groups = st.dictionaries(st.text(max_size=3), st.integers(1, 40), min_size=1)


@given(groups, groups)
def test_no_group_is_in_both_halves_or_ever_moves(first, later):
    frozen = assign(first, {})
    assert frozen == assign(dict(reversed(first.items())), {})
    tune = sum(size for group, size in first.items() if frozen[group] == "tune")
    assert abs(2 * tune - sum(first.values())) <= max(first.values())
    extended = assign(later, frozen)
    assert frozen.items() <= extended.items()
    saved = json.loads(dump_split(extended))
    assert sorted(saved["tune"] + saved["validation"]) == sorted(first.keys() | later.keys())


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ("--rate 0.91 --target 0.90", "3,458 steps"),
        ("--rate 94% --target 90%", "388 steps"),
        ("--rate 0.8 --margin 0.05", "792 runs"),
        ("--rate 0.8 --margin 0.1", "198 runs"),
        ("--rate 0.9 --target 0.9", "only a better router"),
    ],
)
def test_power_gives_the_published_sizes(command, arguments, answer):
    status, output = command("power", *arguments.split())
    assert (status, answer in output) == (0, True)


@pytest.mark.parametrize(
    "arguments",
    [
        "--rate 0.9",
        "--rate nan --target 0.9",
        "--rate 91 --target 90",
        "--rate 0.8 --margin 0",
        "--rate 1 --margin 0.1",
    ],
)
def test_power_refuses_what_has_no_answer(command, arguments):
    assert command("power", *arguments.split())[0] == 2
