"""How often a recording runs the router, and how much of the package a replay imports."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from recording_project import PYTEST, TOOLS, number_of
from scripted_apis import SCRIPTED

from pytest_jev.providers.chat import ChatRouter

MODEL = "anthropic:scripted"
LIST_MODULES = """
import json, pathlib, sys

def pytest_unconfigure():
    ours = [name for name in sys.modules if name.partition(".")[0] == "pytest_jev"]
    pathlib.Path("modules.json").write_text(json.dumps(ours))
"""


def script(body):
    """The word "whatever" in a description takes the first case."""
    return "search" if "whatever" in json.dumps(body["tools"]) and number_of(body) == 0 else "read", {}


@pytest.fixture
def named(project, service, monkeypatch):
    """A project with the default settings, whose router is a named model on loopback."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key-0123456789")
    service.answer = SCRIPTED["anthropic"](script)
    table = f'{{url = "{service.url}", usd_per_million_input = 1, usd_per_million_output = 1}}'
    project.write("pyproject.toml", f'[tool.jev-routing]\nrouter = "{MODEL}"\nrouters."{MODEL}" = {table}')
    return project


@pytest.fixture
def router_runs(monkeypatch):
    runs, call = [], ChatRouter.__call__
    monkeypatch.setattr(ChatRouter, "__call__", lambda *arguments: runs.append(1) or call(*arguments))
    return runs


def test_a_first_recording_of_24_requests_runs_the_router_four_times_for_each(named, router_runs):
    """To plan, to ask, to grade, and to keep the request in the baseline."""
    named.cases(24)
    assert named.record("--routing-accept").ret == 0
    assert len(named.asked()) == 24 and 24 <= len(router_runs) <= 4 * 24


def test_a_recording_with_retries_runs_the_router_at_most_four_times_for_each_request(named, router_runs):
    named.cases(8)
    named.record("--routing-accept")
    named.catalog(TOOLS | {"search": "Search, and whatever else."})
    named.asked()
    router_runs.clear()
    named.record().assert_outcomes(passed=7, failed=1)
    assert len(named.asked()) == 8 + 16 and 24 <= len(router_runs) <= 4 * 24


def test_a_replay_of_a_named_model_imports_only_the_core(named):
    named.record("--routing-accept")
    named.write("conftest.py", LIST_MODULES)
    done = subprocess.run([sys.executable, "-m", "pytest", *PYTEST], capture_output=True, text=True)
    assert done.returncode == 0 and "5 passed" in done.stdout, done.stdout
    modules = json.loads(Path("modules.json").read_text())
    beside_the_core = ("importers", "experiments", "production", "reports")
    assert [name for name in modules if name.partition(".")[2].startswith(beside_the_core)] == []
    assert "pytest_jev.providers.chat" in modules and len(modules) <= 130, sorted(modules)
