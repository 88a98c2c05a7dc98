import gc
import subprocess
import sys

import pytest
from scripted import Project, gate

from pytest_jev import evaluate

SHELL_RULE = """[[tool.jev-routing.equivalence]]
name = "E1"
chosen = ["read"]
called = ["terminal"]
shell = "read"
"""
EXTENDING = """
import pytest

def searching_reads(chosen, call):
    return chosen == "search" and call.tool == "read"

@pytest.fixture
def routing_equivalence(routing_equivalence):
    routing_equivalence.append(searching_reads)
    return routing_equivalence
"""


@pytest.fixture
def project(pytester):
    return Project(pytester)


def test_each_kind_of_step_gets_its_outcome(project):
    project.cases(
        [
            {"id": "hit", "user": "a", "expect": ["write", "read"]},
            {"id": "none", "user": "none", "expect": []},
            {"id": "miss", "user": "b", "expect": "write"},
            {"id": "late", "user": "late", "expect": "read"},
            {"id": "odd", "user": "odd", "expect": "read"},
            {"id": "must", "user": "b", "expect": "write", "must": True},
            {"id": "raises", "user": "raise", "expect": "read"},
            {"id": "gone", "user": "a", "expect": "get_issue"},
            {"id": "skip", "user": "a", "expect": "read", "skip": "unclear"},
        ]
    )
    project.answers(
        {"none": None, "late": {"choice": "read", "latency_ms": 2001}, "odd": "other", "raise": "raise"}
    )
    result = project.run("-v", "-rxs")
    result.assert_outcomes(passed=2, xfailed=3, failed=3, skipped=1)
    result.stdout.fnmatch_lines_random(
        [
            "cases/suite.yaml::test_route[[]hit[]] PASSED*",
            "XFAIL *miss* - picked read, expected write",
            "XFAIL *late* - fell back (deadline), expected read",
            "XFAIL *odd* - fell back (unknown_choice), expected read",
            "a `must` step missed: picked read, expected write",
            "not measured: the router raised ValueError: no luck",
            "not measured: the label get_issue is not in the catalog*tool.jev-routing.renames*",
            "SKIPPED *cases/suite.yaml*unclear",
        ]
    )


def test_cases_are_collected_whatever_the_projects_own_patterns_say(project):
    project.cases(2, "build/run")
    project.write("tests/test_other.py", "def check_other(): pass")
    project.settings(before='[tool.pytest.ini_options]\ntestpaths = ["tests"]\npython_functions = "check_*"')
    project.run("--strict-markers").assert_outcomes(passed=2, deselected=1)
    project.pytester.runpytest().assert_outcomes(passed=1)


def test_the_suite_runs_from_a_subfolder_and_from_moved_folders(project, monkeypatch):
    project.cases(2)
    (project.path / "qa").mkdir()
    (project.path / "cases").rename(project.path / "qa" / "steps")
    project.settings('cases = "qa/steps"\ncassettes = "qa/tapes"')
    monkeypatch.chdir(project.write("src/app.py", "").parent)
    project.run("--routing-router=local", "--routing-record=stale").assert_outcomes(xfailed=2)
    assert (project.path / "qa/tapes/local/default/suite.json").is_file()


def test_rules_are_directional_and_read_the_command(project):
    project.catalog("read", "terminal")
    project.settings(SHELL_RULE)
    calls = [("terminal", "cat a | head"), ("terminal", "cat a > b"), ("read", None)]
    project.cases(
        [{"user": f"r{n}", "calls": [{"tool": t, "args": {"command": c}}]} for n, (t, c) in enumerate(calls)]
    )
    project.answers({"r2": "terminal"})
    project.run()
    assert [step["rule"] for step in project.results["steps"]] == ["E1", None, None]
    assert [project.results["metrics"][name]["hits"] for name in ("top1", "top1_strict")] == [1, 0]


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_a_folders_conftest_extends_the_rules_for_that_folder_alone(project, workers):
    for file in ("a/one", "b/two"):
        project.cases(1, file)
    project.write("cases/a/conftest.py", EXTENDING)
    project.answers({"r0": "search"})
    project.run(*workers)
    assert [step["rule"] for step in project.results["steps"]] == ["searching_reads", None]
    assert list(project.results["rules"]) == ["searching_reads"]


@pytest.mark.parametrize("body", ["return None", "return [lambda chosen: 1]", "raise KeyError"])
def test_a_broken_fixture_leaves_its_steps_unmeasured(project, body):
    project.cases(2)
    project.settings(gate(min=0))
    project.write("conftest.py", f"import pytest\n@pytest.fixture\ndef routing_equivalence():\n    {body}")
    assert (project.run().ret, project.verdicts, len(project.errors)) == (1, {"top1": "fail"}, 2)


def test_renamed_tools_keep_their_labels_and_their_place_in_history(project):
    project.settings('[tool.jev-routing.renames]\ncat = "view"\nview = "read"')
    project.cases([{"user": "go", "calls": [{"tool": "cat"}]}, {"calls": [{"tool": "view"}]}], key="steps")
    project.run().assert_outcomes(passed=2)
    assert project.results["metrics"]["repeat_last"]["hits"] == 1


def test_steps_with_too_few_tools_are_not_routed(project):
    project.settings("min_tools = 2")
    project.cases(
        [{"user": "a", "expect": "read", "tools": [{"name": "read"}]}, {"user": "a", "expect": "read"}]
    )
    project.run().assert_outcomes(passed=1, skipped=1)


def test_a_chain_is_a_hit_only_in_order(project):
    project.cases([{"user": name, "chain": ["read", "write"]} for name in ("right", "wrong")])
    chains = {"right": ["read", "write"], "wrong": ["write", "read"]}
    project.answers({name: {"choice": chain[0], "chain": chain} for name, chain in chains.items()})
    project.run()
    assert [step["chain_hit"] for step in project.results["steps"]] == [True, False]


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_bad_case_files_stop_the_run_with_every_problem(project, workers):
    project.write("cases/a.yaml", "catalog: tools\ncases:\n  - {user: a, expects: [read]}\n")
    project.write("cases/b.yaml", "catalog: tool\ncases:\n  - {user: a, expect: [read]}\n")
    result = project.run(*workers)
    assert (result.ret, project.junit.get("errors")) == (2, "1")
    result.stdout.fnmatch_lines(["*a.yaml:3: *did you mean 'expect'?", "*b.yaml:1: *did you mean 'tools'?"])
    assert "Traceback" not in result.stdout.str()


@pytest.mark.parametrize(
    ("settings", "args", "message"),
    [
        ("deadline_ms = nan", (), "*pyproject.toml:8: deadline_ms*"),
        ('[tool.jev-routing.states.default]\ncall = "absent:build"', (), "*cannot load absent:build*"),
        ("", ("--routing-router=jevv",), "*did you mean 'jev'*"),
        ("", ("--routing-record=stale", "--routing-budget=nan"), "*--routing-budget should be a number*"),
        ("", ("--routing-record=stale", "--routing-concurrency=0"), "*whole number from 1 up*"),
        ("", ("--routing-report=out.txt",), "*end the name in .json, .md, .html*"),
        ("", ("--routing-report=cassettes/baseline.json",), "*use --routing-accept*"),
        ("", ("--routing-accept", "--routing-router=repeat-last"), "*an experiment cannot be accepted*"),
        ("", ("--routing-record=stale", "-n", "2"), "*does not run under pytest-xdist*"),
    ],
)
def test_bad_settings_and_options_exit_4(project, settings, args, message):
    project.cases(1)
    project.settings(settings)
    result = project.run(*args)
    assert result.ret == 4
    result.stderr.fnmatch_lines([message])


def test_a_report_that_cannot_be_written_fails_the_run(project):
    project.cases(1)
    result = project.run("--routing-report=answers.json/report.md")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["FAIL  report*cannot be written*"])


def test_users_text_stays_text_in_the_terminal_and_junit(project):
    name = "[red]<b>&\x1b[2J会议"
    project.catalog("read", name)
    project.cases([{"id": name, "user": "a", "expect": name, "must": True}], agent=name)
    output = project.run("-v").stdout.str()
    assert "\x1b" not in output
    assert "expected [red]<b>&\\x1b[2J会议" in output
    assert "[red]<b>&" in project.junit.find("testcase/failure").text


def test_changing_what_comes_after_the_answer_makes_no_cassette_stale(project):
    project.cases([{"user": "read it", "expect": "read"}, {"user": "search it", "expect": "read"}])
    project.run("--routing-router=local", "--routing-record=stale").assert_outcomes(passed=1, xfailed=1)
    rule = '[[tool.jev-routing.equivalence]]\nchosen = ["search"]\ncalled = ["read"]\n'
    project.settings(f'menu = "top2"\ndeadline_ms = 9000\n{rule}' + gate(min=0.1))
    project.run("--routing-router=local").assert_outcomes(passed=3)


def test_evaluate_gives_what_pytest_gives(project):
    project.hits(7, of=10)
    project.settings(gate(min=0.3))
    project.run()
    results = evaluate(project.path)
    assert results.metrics["top1"].low == project.results["metrics"]["top1"]["low"]
    assert [(each.name, each.verdict) for each in results.gates] == [("top1", "pass")]


def test_pitfall_an_unrelated_project_is_left_alone(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\ndependencies = [\n  "pytest-jev-routing",\n]\n')
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "data.yaml").write_text("not: ours")
    (tmp_path / "test_idle.py").write_text(
        "import sys\n"
        "def test_idle():\n"
        "    ours = {name for name in sys.modules if name.startswith('pytest_jev')}\n"
        "    assert ours == {'pytest_jev', 'pytest_jev.plugin', 'pytest_jev.plugin.entry'}\n"
        "    assert not {'httpx', 'pydantic', 'yaml', 'vcr', 'rich'} & set(sys.modules)\n"
    )
    before = set(tmp_path.rglob("*"))
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, len(run.stdout.splitlines()), run.stderr) == (0, 2, ""), run.stdout
    assert set(tmp_path.rglob("*")) == before


def test_a_mistyped_label_gets_advice_that_fits(project):
    project.cases([{"user": "a", "expect": "Search"}, {"user": "b", "expect": "None"}])
    result = project.run()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*Search is not in*did you mean 'search'?*", '*`expect: ?]` for "no tool"'])


def test_a_run_leaves_the_garbage_collector_as_it_was(project):
    project.cases(2)
    before = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
    assert project.run().ret == 0
    assert (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()) == before


CHANGING_THE_RULES = {
    "a fixture that mutates them": "@pytest.fixture(autouse=True)\ndef add(routing_equivalence):\n"
    "    routing_equivalence.append(anything)",
    "a fixture that asks for them as it runs": "@pytest.fixture(autouse=True)\ndef add(request):\n"
    "    request.getfixturevalue('routing_equivalence').append(anything)",
    "a parameter": "def pytest_generate_tests(metafunc):\n"
    "    metafunc.parametrize('routing_equivalence', [[anything]])",
}


@pytest.mark.parametrize("way", CHANGING_THE_RULES)
def test_skipping_unused_fixtures_loses_no_rule(project, way):
    project.hits(0, of=2)
    project.pytester.makeconftest(f"import pytest\ndef anything(*_): return True\n{CHANGING_THE_RULES[way]}")
    project.run().assert_outcomes(passed=2)


def test_the_users_function_is_asked_about_selected_steps_only(project):
    project.cases([{"id": name, "user": name, "expect": "read"} for name in ("first", "second")])
    project.pytester.makepyfile(loud="def route(state, catalog):\n    print('asked about', state.request)")
    project.settings('routers.loud = {kind = "python", call = "loud:route"}')
    output = project.run("--routing-router=loud", "-s", "-k", "second").stdout.str()
    assert ("asked about first" in output, "asked about second" in output) == (False, True)


def test_the_users_asserts_are_still_rewritten(project):
    project.cases(1)
    project.pytester.makepyfile(test_own="def test_own():\n    one = 1\n    assert one == 2")
    project.pytester.runpytest().stdout.fnmatch_lines(["E*assert 1 == 2"])


def test_pytest_prints_fifty_of_many_failed_cases_and_counts_them_all(project):
    project.settings("require_baseline = true")
    project.hits(0, of=60)
    for options, printed in ((), 50), (("-v",), 60):
        run = project.run(*options)
        assert sum(line.startswith("FAILED cases/") for line in run.outlines) == printed
        assert run.parseoutcomes()["failed"] == 61
