"""Ways to a green run that measured nothing, on a suite whose one tool has just lost all ten of its steps."""

import pytest
from scripted import Project, gate

from pytest_jev.plugin.pytest_internals import meaning_of

NOT_RUN = "routing was not run*run it with: pytest -m routing"
TESTPATHS = '[tool.pytest.ini_options]\ntestpaths = ["tests"]'
FLAKY = """
from pathlib import Path

def test_flaky():
    first_time = not Path("tried").exists()
    Path("tried").touch()
    assert not first_time
"""
SKIPS = {
    "a fixture": "import pytest\n@pytest.fixture(autouse=True)\ndef needs_key(): pytest.skip('no key')",
    "a mark": "import pytest\ndef pytest_collection_modifyitems(items):\n"
    "    for item in items: item.add_marker(pytest.mark.skip)",
    "a hook": "import pytest\ndef pytest_runtest_setup(): pytest.skip()",
    "xfail": "import pytest\ndef pytest_runtest_setup(): pytest.xfail()",
}


@pytest.fixture
def project(pytester):
    project = Project(pytester, sample=True)
    project.hits(10, of=10)
    project.settings("require_baseline = true")
    assert project.run("--routing-accept").ret == 0
    project.hits(0, of=10)
    return project


def test_the_loss_is_red_to_begin_with(project):
    assert (project.run().ret, project.verdicts) == (1, {"regression": "fail"})


@pytest.mark.parametrize("how", SKIPS)
def test_steps_that_pytest_skips_fail_their_gates(project, how):
    project.write("conftest.py", SKIPS[how])
    result = project.run("--routing-partial")
    assert (result.ret, project.verdicts) == (1, {"regression": "fail"})
    result.stdout.fnmatch_lines(["NOT MEASURED  10 of 10 steps*", "*pytest skipped its test* (10 steps)"])


def test_a_folder_that_skips_itself_in_collection_fails_the_gates(project):
    project.cases(2, "extra/more")
    project.write("cases/extra/conftest.py", "import pytest\npytest.importorskip('absent_module')")
    assert (project.run().ret, project.verdicts, len(project.errors)) == (1, {"regression": "fail"}, 2)


@pytest.mark.parametrize(
    "conftest",
    [SKIPS["a fixture"], SKIPS["a mark"].replace("mark.skip", "mark.xfail")],
    ids=["skipped", "marked xfail"],
)
def test_without_gates_an_unmeasured_step_still_fails_the_run(pytester, conftest):
    project = Project(pytester)
    project.cases(1)
    project.answers({"r0": "raise"})
    project.write("conftest.py", conftest)
    assert project.run().ret == 1


def test_selecting_nothing_is_no_pass_even_with_a_report(project):
    assert project.run("-k", "no_such_step").ret == pytest.ExitCode.NO_TESTS_COLLECTED


@pytest.mark.parametrize("before", ["", TESTPATHS], ids=["plain", "testpaths"])
def test_a_retry_judges_the_suite_until_it_passes(project, before):
    project.settings("require_baseline = true", before)
    project.write("tests/test_unit.py", FLAKY)
    run = project.pytester.runpytest
    run("tests", "cases").assert_outcomes(failed=2, xfailed=10)
    run("--lf").assert_outcomes(passed=1, failed=1, xfailed=10)
    # A partial run in between must not wipe the slate.
    assert run("-m", "routing", "-k", "c0").ret == 0
    run("--lf").assert_outcomes(failed=1, xfailed=10)
    project.hits(10, of=10)
    run("--lf").assert_outcomes(passed=11)
    project.pytester.path.joinpath("tried").unlink()
    run("tests", "cases").assert_outcomes(passed=11, failed=1)
    run("--lf").assert_outcomes(passed=1)


def test_a_retry_after_a_partial_run_in_ci_runs_every_step(project, monkeypatch):
    monkeypatch.setenv("CI", "1")
    project.cases([{"id": "会议", "user": "r0", "expect": "read"}], "other")
    assert project.run("cases/suite.yaml").ret == 1
    project.run("--lf")
    assert (project.results["complete"], len(project.results["steps"])) == (True, 11)


@pytest.mark.parametrize("variable", ["CI", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION", "BUILD_NUMBER"])
def test_a_partial_run_fails_on_any_ci_service(project, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    assert (project.run("-k", "c0").ret, project.verdicts) == (1, {"regression": "fail"})


def test_asking_for_routing_in_ci_and_running_only_other_tests_fails(project, monkeypatch):
    monkeypatch.setenv("CI", "1")
    project.write("tests/test_unit.py", "import pytest\n@pytest.mark.routing\ndef test_unit(): pass")
    project.pytester.runpytest("-m", "routing", "tests").assert_outcomes(passed=1, failed=1)


@pytest.mark.parametrize("option", ["--routing-router=scripted", "--routing-state=default"])
def test_naming_what_the_settings_name_is_no_experiment(project, option):
    assert (project.run(option).ret, project.verdicts) == (1, {"regression": "fail"})


def test_an_experiment_says_that_it_skips_the_gate_and_passes_in_ci(project, monkeypatch):
    monkeypatch.setenv("CI", "1")
    result = project.run("--routing-router=repeat-last")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["SKIP  regression: *experiment*"])


@pytest.mark.parametrize(
    ("before", "conftest", "args"),
    [
        (TESTPATHS, "", ()),
        ("", "", ("--ignore=cases",)),
        ("", "", ("--ignore-glob=*.yaml",)),
        ("", "", ("-k", "test_unit")),
        ("", "collect_ignore = ['cases']", ()),
    ],
)
def test_a_plain_run_that_reaches_no_step_says_so_once(project, before, conftest, args):
    project.settings("", before)
    project.write("conftest.py", conftest)
    project.write("tests/test_unit.py", "def test_unit(): pass")
    result = project.pytester.runpytest(*args)
    assert (result.ret, result.stdout.str().count("routing was not run")) == (0, 1)
    result.stdout.fnmatch_lines([NOT_RUN])


def test_a_project_without_gates_hears_nothing(pytester):
    project = Project(pytester)
    project.cases(1)
    project.settings("", TESTPATHS)
    project.write("tests/test_unit.py", "def test_unit(): pass")
    pytester.runpytest().stdout.no_fnmatch_line(NOT_RUN)


@pytest.fixture
def monorepo(pytester):
    pytester.makepyprojecttoml("[tool.pytest.ini_options]")
    pytester.makepyfile(**{"tests/test_unit": "def test_unit(): pass"})
    for service in ("a", "b b"):
        folder = pytester.path / "svc" / service
        (folder / "cases").mkdir(parents=True)
        (folder / "pyproject.toml").write_text('[tool.jev-routing]\nrouter = "repeat-last"\n' + gate(min=0.9))
        (folder / "cases/x.yaml").write_text("cases: [{user: hi, expect: [a], tools: [a, b]}]")
    return pytester


@pytest.mark.parametrize(
    "paths", [("svc/a", "svc/b b", "tests"), (), ("svc/a/cases", "svc/b b/cases", "tests")]
)
def test_a_monorepos_suites_are_named_with_their_commands(monorepo, paths):
    result = monorepo.runpytest(*paths)
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        [
            "warning: the routing suite in svc/a was not run*cd svc/a && pytest -m routing --rootdir=.",
            "warning: the routing suite in svc/b b was not run*cd 'svc/b b' && pytest -m routing --rootdir=.",
        ]
    )
    result = monorepo.runpytest("-m", "routing", *paths)
    assert (result.ret, result.parseoutcomes()["failed"]) == (1, 2)


def test_the_command_given_for_a_service_runs_its_suite(monorepo, monkeypatch):
    monkeypatch.chdir("svc/a")
    monorepo.runpytest("-m", "routing").stdout.fnmatch_lines(["warning: *run: pytest -m routing --rootdir=."])
    monorepo.runpytest("-m", "routing", "--rootdir=.").stdout.fnmatch_lines(["FAIL  top1: *"])


def test_a_monorepo_fails_under_xdist_too(monorepo):
    result = monorepo.runpytest_subprocess("-m", "routing", "-n", "1")
    assert (result.ret, result.parseoutcomes()["failed"]) == (1, 2)


STOPS = {
    "a bad case file": ("cases/bad.yaml", "cases: [{user: a, expects: b}]", "did you mean"),
    "bad settings": ("pyproject.toml", "[tool.jev-routing]\nrouterr = 1", "routerr"),
    "a router that cannot load": ("scripted_router.py", "import absent_module", "absent_module"),
    "another test's import": ("test_other.py", "import absent_module", "error during collection"),
    "pytest.exit": (
        "conftest.py",
        "import pytest\ndef pytest_runtest_setup(): pytest.exit('no db')",
        "no db",
    ),
}


@pytest.mark.parametrize("cause", STOPS)
def test_a_run_that_stops_replaces_the_last_green_report(project, cause):
    reports = ["--routing-report=out.md", "--routing-report=out.html"]
    project.hits(10, of=10)
    assert project.run(*reports).ret == 0
    file, text, words = STOPS[cause]
    project.write(file, text)
    assert project.run(*reports).ret != 0
    assert (project.results["complete"], project.results["gates"]) == (False, [])
    for name in ("out.json", "out.md", "out.html"):
        report = (project.path / name).read_text().replace("\\", "")
        assert "stopped" in report
        assert words in report


def test_a_killed_run_leaves_no_green_report(project):
    project.answers({"r0": "crash"})
    project.pytester.runpytest_subprocess("-m", "routing", "--routing-report=out.json")
    assert "ended before" in project.results["stopped"]


def test_listing_the_steps_leaves_the_report_alone(project):
    before = project.results
    assert (project.run("--collect-only").ret, project.results) == (0, before)


@pytest.mark.parametrize(
    ("expression", "meaning"),
    [
        ("routing", "asks"),
        ("routing or slow", "asks"),
        ("routing and slow", "asks"),
        ("(routing) and not slow", "asks"),
        ("not not routing", "asks"),
        ("not (slow or not routing)", "asks"),
        ("not routing", "excludes"),
        ("not  (routing or slow)", "excludes"),
        ("not routing and not slow", "excludes"),
        ("not routing or slow", "indifferent"),
        ("routing_unit", "indifferent"),
        ("not routing-unit", "indifferent"),
        ("routing and", "indifferent"),
    ],
)
def test_a_marker_expression_is_judged_by_its_meaning(expression, meaning):
    assert meaning_of(expression) == meaning


@pytest.mark.parametrize("expression", ["not (routing or slow)", "not routing and not slow"])
def test_leaving_routing_out_never_reads_the_suite(project, expression):
    project.write("cases/bad.yaml", "cases: [")
    project.write("test_unit.py", "def test_unit(): pass")
    project.pytester.runpytest("-m", expression).assert_outcomes(passed=1)


def test_forked_steps_are_judged_like_any_others(project):
    result = project.pytester.runpytest_subprocess("-m", "routing", "--forked", "--routing-report=out.json")
    result.assert_outcomes(xfailed=10, failed=1)
    assert (project.results["complete"], len(project.results["regression"]["broken"])) == (True, 10)


def test_a_tag_selects_steps_and_makes_a_partial_run(project):
    project.cases(3, "billing", tags=["billing"])
    result = project.run("--routing-tag=billing")
    result.assert_outcomes(xfailed=3, skipped=1, deselected=10)
    assert project.results["complete"] is False
    result = project.run("--routing-tag=biling")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["*no step has the tag 'biling'; did you mean 'billing'?"])
