"""Other producers' logs give the counts that were worked out for them independently."""

import json
import os
import re
import shlex
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from pytest_jev.catalogs.catalog_files import load_catalog
from pytest_jev.cli.main import main


def _expected(*sections):
    folder = os.environ.get("JEV_ROUTING_DATA")
    if not folder:
        return [pytest.param(None, None, id="no-data")]
    expected = json.loads(Path(folder, "logs", "expected.json").read_text())
    return [pytest.param(*item, id=item[0]) for section in sections for item in expected[section].items()]


@pytest.mark.parametrize(("log", "expected"), _expected("traces", "bfcl"))
def test_a_log_gives_its_counts(project, shared_data, log, expected):
    if expected["steps"] is None:
        project.run(shared_data / "logs" / log, status=2)
        assert "model call" in project.err or "no model spans" in project.err
        assert not project.files()
        return
    if not expected["tool_calls"]:
        project.run(shared_data / "logs" / log, status=2)
        writes_actions = any(name in log for name in ("text-calls", "terminus", "code-agent"))
        assert ("actions as text" in project.err) == writes_actions and not project.files()
        return
    project.run(shared_data / "logs" / log)
    runs = []
    for cases in project.suite().files.values():
        steps = [[call.tool for call in case.step.calls] for case in cases]
        if expected.get("server_tool_calls_not_counted"):
            # The expected counts leave out the tools that Anthropic runs. We count them, as with OpenAI's.
            own = [[tool for tool in step if tool in expected["calls_by_tool"]] for step in steps]
            assert sum(map(len, steps)) - sum(map(len, own)) == expected["server_tool_calls_not_counted"]
            steps = own
        runs += [[step] for step in steps] if cases[0].run.independent else [steps]
    steps = [step for run in runs for step in run]
    found = {
        "runs": len(runs),
        "steps": len(steps),
        "steps_no_tool": steps.count([]),
        "steps_several_distinct_tools": sum(len(set(step)) > 1 for step in steps),
        "steps_several_calls": sum(len(step) > 1 for step in steps),
        "tool_calls": sum(map(len, steps)),
        "calls_by_tool": Counter(tool for step in steps for tool in step),
    }
    assert {key: found[key] for key in found if key in expected} == {
        k: expected[k] for k in found if k in expected
    }
    assert sorted(runs) == sorted(expected.get("tools_per_step", runs))
    assert f"{len(steps):,} step" in project.out
    assert not project.found("actions-as-text")


@pytest.mark.parametrize(("catalog", "expected"), _expected("catalogs"))
def test_a_catalog_can_be_given(project, shared_data, catalog, expected):
    tool = load_catalog(shared_data / "logs" / catalog).names[0]
    project.imported("t.csv", f"request,expected\nGo,{tool}\n", "--catalog", shared_data / "logs" / catalog)
    (case,) = project.suite().routed
    assert len(case.catalog) == expected["tools"]
    assert case.catalog == load_catalog(shared_data / "logs" / catalog)


def _inputs():
    folder = os.environ.get("JEV_ROUTING_DATA")
    return sorted(path.name for path in Path(folder, "inputs").iterdir()) if folder else ["no-data"]


@pytest.mark.parametrize("name", _inputs())
def test_a_rebuilt_input_gives_its_result(project, shared_data, name):
    shutil.copytree(shared_data / "inputs" / name, ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())
    for command in expected["command"].split(" && "):
        assert main(shlex.split(command)[1:]) == 0
    if "tools" in expected:
        catalog = load_catalog("out.yaml")
        assert list(catalog.names) == expected["tools"]
        for tool, parameters in expected.get("parameters", {}).items():
            assert list(catalog[tool].parameters["properties"]) == parameters
        return
    cases = project.suite().routed
    assert (len(project.runs()), len(cases)) == (expected["runs"], expected["steps"])
    assert [call.tool for case in cases for call in case.step.calls] == expected["calls"]


def _files(kind):
    folder = os.environ.get("JEV_ROUTING_DATA")
    if not folder:
        return ["no-data"]
    paths = sorted(Path(folder, kind).glob("*/expected.json"))
    wanted = (path for path in paths if kind == "misread-files" or "jev-routing import" in path.read_text())
    return [f"{kind}/{path.parent.name}" for path in wanted]


def _run_command(command, project):
    """The status of one of the few commands that the expected results use."""
    words = shlex.split(command)
    if words[0] == "mv":
        shutil.move(*words[1:])
        return 0
    if words[:3] == ["!", "grep", "-qE"]:
        return int(bool(re.search(words[3], Path(words[4]).read_text())))
    return project.command(*words[1:])


def _in_short(label):
    """Expected results name forbidden tools only where nothing is expected, and then only the first."""
    return "|".join(sorted(label.split(" ")[0].split("|")))


@pytest.mark.parametrize("name", _files("user-files") + _files("misread-files"))
def test_a_file_as_users_keep_it_gives_its_result(project, shared_data, name):
    shutil.copytree(shared_data / name, ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())
    for script in Path().glob("*.sql"):
        with closing(sqlite3.connect(script.with_suffix(".db"))) as database:
            database.executescript(script.read_text())
    for command in expected["command"].split(" && "):
        assert _run_command(command, project) == (2 if expected.get("refused") else 0), project.err
    printed, written = (project.out + project.err).lower(), b"".join(project.files().values()).decode()
    assert [text for text in expected.get("says", []) if text.lower() not in printed] == []
    assert [text for text in expected.get("never_says", []) if text.lower() in printed] == []
    assert [text for text in expected.get("keeps", []) if text not in written] == []
    if "labels" in expected:
        assert sorted(map(_in_short, project.labels())) == sorted(expected["labels"])
