import json
import sys
from dataclasses import replace

import pytest
from scripted import Project

from pytest_jev import Catalog, Results, RoutingError, Tool, evaluate, load_catalog, load_router

RULE = "def searching_reads(chosen, call):\n    return chosen == 'search' and call.tool == 'read'\n"


def hits(results):
    return [step.hit for step in results.steps]


@pytest.fixture
def keywords(pytester):
    """Six accepted hits of `local`, which rest on one word of a description."""
    project = Project(pytester)
    project.write("pyproject.toml", "[tool.jev-routing]")
    project.write(
        "cases/catalogs/tools.yaml", {"tools": {"first": "Weather forecast", "second": "Send mail"}}
    )
    project.cases([{"user": f"forecast {n}", "expect": "first"} for n in range(6)])
    assert project.run("--routing-record=stale", "--routing-accept").ret == 0
    return project


def test_two_catalogs_are_compared_in_one_process_and_no_file_changes(keywords):
    files = {path: path.read_bytes() for path in keywords.path.rglob("*.json")}
    shipped = load_catalog("cases/catalogs/tools.yaml")
    worse = Catalog([replace(shipped["first"], description="Does things"), shipped["second"]])
    before, after = evaluate(catalogs={"tools": shipped}), evaluate(catalogs={"tools": worse})
    assert isinstance(after, Results)
    assert (hits(before), hits(after)) == ([True] * 6, [False] * 6)
    assert [results.gates[0].verdict for results in (before, after)] == ["pass", "fail"]
    assert {path: path.read_bytes() for path in keywords.path.rglob("*.json")} == files


def test_a_function_is_a_router_and_has_no_regression_gate(keywords):
    results = evaluate(router=lambda state, catalog: "first" if "0" in state.request else None)
    assert (hits(results), results.regression) == ([True] + [False] * 5, None)
    assert hits(evaluate(router=load_router("local"))) == [True] * 6


def test_naming_the_settings_router_keeps_the_regression_gate(keywords):
    assert evaluate(router="local", state="default").regression.paired == 6


@pytest.mark.parametrize(
    ("catalogs", "message"),
    [({"tool": Catalog([Tool("a")])}, "did you mean 'tools'"), ({"tools": [1]}, "map names to Catalogs")],
)
def test_a_catalog_that_would_change_nothing_is_refused(keywords, catalogs, message):
    with pytest.raises(RoutingError, match=message):
        evaluate(catalogs=catalogs)


@pytest.mark.parametrize("first_is_on_the_path", [False, True])
@pytest.mark.parametrize("module", ["myrouter", "mine.router"])
def test_each_project_is_scored_with_its_own_router(tmp_path, pytester, module, first_is_on_the_path):
    for pick in ("a", "b"):
        router = tmp_path / pick / f"{module.replace('.', '/')}.py"
        router.parent.mkdir(parents=True)
        router.write_text("from mypick import PICK\ndef route(state, catalog): return PICK")
        (tmp_path / pick / "mypick.py").write_text(f"PICK = {pick!r}")
        (tmp_path / pick / "cases").mkdir()
        (tmp_path / pick / "cases/x.yaml").write_text("cases: [{user: hi, expect: [a], tools: [a, b]}]")
        (tmp_path / pick / "pyproject.toml").write_text(
            f'[tool.jev-routing]\nrouter = "own"\nrouters.own = {{kind = "python", call = "{module}:route"}}'
        )
    if first_is_on_the_path:
        pytester.syspathinsert(tmp_path / "a")
    path = list(sys.path)
    assert [evaluate(tmp_path / pick).steps[0].choice for pick in "aba"] == list("aba")
    assert sys.path == path


def test_a_rule_that_the_settings_name_holds_in_every_command(pytester, command, monkeypatch):
    project = Project(pytester)
    monkeypatch.chdir(project.path)
    project.cases(1)
    project.answers({"r0": "search"})
    project.write("my_rules.py", RULE)
    project.settings('[[tool.jev-routing.equivalence]]\ncall = "my_rules:searching_reads"')
    project.run().assert_outcomes(passed=1)
    results = evaluate(project.path)
    assert (results.steps[0].rule, results.rules) == ("searching_reads", project.results["rules"])
    assert "searching_reads" in command("explain", "suite::c0")[1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('call = "absent:rule"', "cannot load absent:rule"),
        ('call = "a:b"\nchosen = ["read"]', "keep one or the other"),
        ('chosen = ["read"]', "needs both `chosen` and `called`"),
    ],
)
def test_a_bad_rule_is_told_once(pytester, keys, message):
    project = Project(pytester)
    project.cases(2)
    project.settings(f"[[tool.jev-routing.equivalence]]\n{keys}")
    result = project.run()
    assert (result.ret, result.stderr.str().count(message)) == (4, 1)


PLANNER = """
[tool.jev-routing]
router = "planner"
routers.planner = {kind = "planner", inner = "small", fallback = "large"}
routers.small = {kind = "python", call = "scripted_router:route"}
routers.large = {kind = "python", call = "large:route"}
"""


@pytest.mark.parametrize(("second", "status"), [("llama-3.1-8b", 0), ("llama-3.2-8b", 1), ("other", 1)])
def test_model_versions_are_compared_for_each_router(pytester, second, status):
    project = Project(pytester)
    project.cases(3)
    project.write("pyproject.toml", PLANNER)
    project.write(
        "large.py",
        "from pytest_jev import Decision\ndef route(*_): return Decision('read', model='llama-3.1-70b')",
    )
    answers = [{"choice": "read", "model": "llama-3.1-8b"}, {"choice": "read", "model": second}, "unknown"]
    project.answers({f"r{n}": answer for n, answer in enumerate(answers)})
    result = project.run("--routing-accept")
    assert (result.ret, "mixed model versions" in result.stdout.str()) == (status, bool(status))
    assert project.results["models_by_router"]["large"] == ["llama-3.1-70b"]


def test_a_label_edit_under_a_learnt_shortlist_is_named_as_the_cause(command, tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.jev-routing]\nrouter = "planner"\nrouters.planner = '
        '{kind = "planner", inner = "local", shortlist = "most-frequent", shortlist_size = 1}'
    )
    (tmp_path / "cases").mkdir()

    def label(tool):
        cases = [{"user": f"r{n}", "expect": tool, "tools": ["a", "b"]} for n in range(12)]
        (tmp_path / "cases/x.yaml").write_text(json.dumps({"cases": cases}))

    label("a")
    assert (
        pytest.main(["-m", "routing", "-p", "no:cacheprovider", "--routing-record=stale", "--routing-accept"])
        == 0
    )
    label("b")
    output = command("status")[1]
    assert "it is learnt from the labels, so an edit to any case can change it (12 steps)" in output
    assert "removed" not in output


@pytest.mark.parametrize(
    ("file", "setting"), [("conftest.py", ""), ("own.py", 'equivalence = [{call = "own:never"}]')]
)
def test_nothing_that_a_run_does_keeps_a_users_cycle_from_being_finalised(pytester, file, setting):
    project = Project(pytester)
    project.cases([{"user": "a", "expect": []}])
    project.write("pyproject.toml", f'[tool.jev-routing]\nrouter = "repeat-last"\n{setting}')
    project.write(
        file,
        "import os\nclass Log:\n    def __init__(self):\n        self.me, self.close = self, os.mkdir\n"
        "    def __del__(self):\n        self.close('closed')\nLOG = Log()\n"
        "def never(chosen, call):\n    return False",
    )
    assert pytester.runpytest_subprocess("-m", "routing", "--routing-accept").ret == 0
    assert (project.path / "closed").exists()
