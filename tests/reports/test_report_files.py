"""A report is written where it is asked for, and never says "Passed" for a run that failed."""

import json

import pytest
from scripted import Project

from pytest_jev.cli.main import main

NESTED = "cases: [{user: hi, expect: [a], tools: [a, b]}]"
FAILING_TEARDOWN = "import pytest\n@pytest.fixture(autouse=True)\ndef f():\n    yield\n    raise OSError"


@pytest.fixture
def project(pytester):
    project = Project(pytester)
    project.cases(3)
    assert project.run("--routing-accept").ret == 0
    return project


def headline(path):
    return path.read_text().splitlines()[0].removeprefix("## ")


@pytest.mark.parametrize("in_addopts", [False, True])
def test_a_report_outside_the_project_can_be_written_again(project, tmp_path, monkeypatch, in_addopts):
    project.settings(before="[tool.pytest.ini_options]\naddopts = '--junitxml=own.xml'")
    option = ["--routing-report", str(tmp_path / "r.md")]
    if in_addopts:
        monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(option))
    for _ in range(2):
        (project.path / "own.xml").unlink(missing_ok=True)
        assert project.pytester.runpytest("-m", "routing", *option * (not in_addopts)).ret == 0
        assert headline(tmp_path / "r.md").startswith("Passed") and (project.path / "own.xml").exists()


def test_a_tag_that_is_also_another_projects_folder_moves_nothing(project):
    project.cases([{"id": "c0", "user": "r0", "expect": ["read"], "tags": ["billing"]}])
    project.write("billing/pytest.ini", "[pytest]")
    result = project.pytester.runpytest(
        "-m", "routing", "--routing-tag", "billing", "--routing-report=out.json"
    )
    assert f"rootdir: {project.path}" in result.outlines
    assert [step["id"] for step in project.results["steps"]] == ["suite::c0"]


@pytest.mark.parametrize("workers", [(), ("-n", "1")])
def test_a_nested_suite_fails_the_report_and_stops_an_accept(project, workers):
    project.write("svc/pyproject.toml", '[tool.jev-routing]\nrouter = "repeat-last"')
    project.write("svc/cases/x.yaml", NESTED)
    project.cases(4)
    baseline = (project.path / "cassettes/baseline.json").read_bytes()
    result = project.run("--routing-accept", "--routing-report=r.md", *workers)
    assert (result.ret, result.parseoutcomes()["failed"]) == (1, 2)
    assert (project.path / "cassettes/baseline.json").read_bytes() == baseline
    assert headline(project.path / "r.md").startswith("Failed")
    assert "the routing suite in svc was not run" in (project.path / "r.md").read_text()
    assert project.run("--routing-accept", "--ignore=svc").ret == 0


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        (
            "test_own.py",
            "import pytest\n@pytest.mark.routing\ndef test_own(): assert 0",
            "1 other test failed",
        ),
        ("test_own.py", "def test_own(routing): assert 0", " in Python failed"),
        ("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1", "exited with status 1"),
        ("conftest.py", FAILING_TEARDOWN, "other tests failed"),
        ("taken.html/file", "", "taken.html"),
    ],
    ids=["a test", "a fixture's test", "a plugin", "a teardown", "another report"],
)
@pytest.mark.parametrize("routers", ['"scripted"', '["scripted", "repeat-last"]'], ids=["one", "two"])
def test_whatever_else_fails_the_run_fails_its_report(project, name, text, reason, routers):
    settings = project.path / "pyproject.toml"
    settings.write_text(settings.read_text().replace('router = "scripted"', f"router = {routers}"))
    assert project.run("--routing-accept").ret == 0
    project.write(name, text)
    assert project.run("--routing-report=r.md", "--routing-report=taken.html").ret == 1
    assert main(["report", "out.json", "-o", "again.md"]) == 0
    for report in (project.path / "r.md", project.path / "again.md"):
        assert headline(report).startswith("Failed") and reason in report.read_text()


def test_an_accept_that_is_refused_is_no_pass(project):
    assert project.run("--routing-accept", "-k", "c0", "--routing-report=r.md").ret == 1
    assert headline(project.path / "r.md").startswith("Failed")
    assert "not accepted" in json.dumps(project.results["origin"])


@pytest.mark.parametrize(("baseline", "is_advised"), [(None, True), ("<<<<<<< HEAD", False)])
def test_accepting_is_advised_for_a_missing_baseline_and_never_for_a_damaged_one(
    project, baseline, is_advised
):
    project.settings("require_baseline = true")
    (project.path / "cassettes/baseline.json").unlink()
    if baseline:
        project.write("cassettes/baseline.json", baseline)
        project.answers({"r0": "write"})
    assert project.run("--routing-report=r.md").ret == 1
    assert ("--routing-accept" in (project.path / "r.md").read_text()) == is_advised


@pytest.mark.parametrize(
    ("conftest", "options"),
    [
        ("import no_such_module", ()),
        ("", ("--no-such-option",)),
        ("def pytest_configure(): raise OSError", ()),
        ("def pytest_sessionstart(): raise OSError", ()),
        ("def pytest_sessionfinish(): raise OSError", ()),
        ("import pytest\ndef pytest_sessionfinish(): pytest.exit('no', 7)", ()),
        ("def pytest_terminal_summary(): raise OSError", ()),
        ("def pytest_unconfigure(): raise OSError", ()),
        ("import os\ndef pytest_collection(): os._exit(9)", ()),
    ],
)
def test_a_run_that_crashes_before_or_after_its_tests_leaves_no_pass(project, conftest, options):
    reports = [f"--routing-report=r.{suffix}" for suffix in ("md", "html", "json")]
    assert project.run(*reports).ret == 0
    project.write("conftest.py", conftest)
    plugins = ["--disable-plugin-autoload", "-p", "jev_routing"]
    assert project.pytester.runpytest_subprocess("-m", "routing", *plugins, *reports, *options).ret != 0
    assert main(["report", "r.json", "-o", "again.md"]) == 0
    for name in ("r.md", "again.md"):
        assert headline(project.path / name).startswith(("Failed", "No verdict"))
    assert "<title>Passed" not in (project.path / "r.html").read_text()


@pytest.mark.parametrize("command", [["check"], ["try", "cases/catalogs/tools.yaml"]])
def test_a_command_that_cannot_start_leaves_no_pass(project, command):
    assert main([*command, "--report", "r.md"]) == 0
    assert headline(project.path / "r.md").startswith("Passed")
    project.write("pyproject.toml", "[tool.jev-routing")
    assert main([*command, "--report", "r.md"]) != 0
    assert headline(project.path / "r.md").startswith("No verdict")


@pytest.mark.parametrize("name", ["cassettes/baseline.json", "cases/notes.md"])
def test_a_file_that_is_refused_as_a_report_is_not_marked_as_unfinished(project, name):
    project.write("cases/notes.md", "## Mine")
    before = (project.path / name).read_bytes()
    assert main(["try", "cases/catalogs/tools.yaml", "--report", name]) == 2
    assert project.run("--routing-report=cassettes/baseline.json").ret == 4
    assert (project.path / name).read_bytes() == before


@pytest.mark.parametrize("options", [("--collect-only",), ("-m", "not routing")])
def test_a_run_that_owes_no_report_leaves_the_last_one(project, monkeypatch, options):
    monkeypatch.setenv("PYTEST_ADDOPTS", "--routing-report=r.md")
    assert project.run().ret == 0
    project.pytester.runpytest(*options)
    assert headline(project.path / "r.md").startswith("Passed")
