"""A --routing-* option on the command line either acts or is refused."""

import pytest
from scripted import Project

EXCLUDED = "[tool.pytest.ini_options]\naddopts = \"-m 'not routing'\""


@pytest.fixture
def project(pytester):
    project = Project(pytester)
    project.cases(1)
    project.write("tests/test_unit.py", "def test_unit(): pass")
    return project


def test_an_option_under_a_marker_that_excludes_routing_is_refused_and_replaces_the_report(project):
    project.settings("", EXCLUDED)
    assert project.run().ret == 0
    result = project.pytester.runpytest("--routing-record=stale", "--routing-report", "out.json")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["*--routing-record cannot act, since -m 'not routing'*add -m routing*"])
    assert "cannot act" in project.results["stopped"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--routing-budget=5"], "--routing-budget cannot act, since nothing is being recorded"),
        (["--routing-concurrency", "2"], "--routing-concurrency cannot act"),
        (["--routing-accept", "--collect-only"], "--routing-accept cannot act while pytest only lists"),
        (["--routing-router="], "--routing-router is empty"),
        (["--routing-split=tune", "--routing-split=validation"], "--routing-split takes one value"),
        (["--routing-record=stale", "tests"], "--routing-record could not act: no step was selected"),
        (["--routing-router=repeat-last", "-k", "test_unit"], "--routing-router could not act"),
    ],
)
def test_other_options_that_cannot_act(project, arguments, words):
    result = project.pytester.runpytest(*arguments)
    assert result.ret == 4
    assert words in result.stdout.str() + result.stderr.str()


def test_options_in_addopts_and_a_shard_without_steps_are_left_alone(project):
    project.settings("", '[tool.pytest.ini_options]\naddopts = "--routing-budget=5 --routing-record=stale"')
    assert project.pytester.runpytest("-m", "not routing").ret == 0
    assert project.pytester.runpytest("tests", "--routing-record=stale", "--routing-partial").ret == 0


def test_each_router_that_is_named_acts(project):
    project.run("--routing-router=repeat-last", "--routing-router=scripted")
    assert list(project.results["routers"]) == ["repeat-last", "scripted"]
