"""tests/formats/chat-1 holds suites that release 0.1 recorded from scripted loopback models, now gone.

If one of these fails, mend the code and never the samples: users would pay to record again.
"""

import shutil
from pathlib import Path

import pytest

from pytest_jev import evaluate

SAMPLES = Path(__file__).parents[1] / "formats/chat-1"
APIS = ("completions", "responses", "anthropic")
# Beside each API's `model`: one without history, one with its own prompt, and one with a cache mark.
OTHER_ROUTERS = [("completions", "summary"), ("responses", "prompted"), ("anthropic", "cached")]
ANSWERS = {
    "requests::both": ("fs.write", ("fs.write", "run_tests"), None, True),
    "requests::thanks": ("no_tool", (), None, True),
    "requests::invented": (None, (), "unknown_choice", False),
    "run::open": ("read_file", (), None, True),
    "run::retry": ("read_file", (), None, True),
    "run::fix": ("fs.write", (), None, True),
    "run::check": ("read_file", (), None, False),
    "run::done": ("no_tool", (), None, True),
    "run::unprompted": ("run_tests", (), None, True),
}


@pytest.fixture
def suite(api, tmp_path):
    """A copy of the sample, after the changelog's upgrade step for routers of `kind = "chat"`."""
    settings = shutil.copytree(SAMPLES / api, tmp_path, dirs_exist_ok=True) / "pyproject.toml"
    text = settings.read_text().replace('kind = "chat"', 'kind = "chat"\ndeadline_ms = 2000')
    settings.write_text(text.replace("routers.summary]", "routers.summary]\nhistory = false"))
    return tmp_path


@pytest.mark.parametrize("api", APIS)
def test_a_router_with_history_passes_without_an_upgrade_step(api, tmp_path):
    results = evaluate(shutil.copytree(SAMPLES / api, tmp_path, dirs_exist_ok=True))
    assert [gate.verdict for gate in results.gates] == ["pass"] and results.regression.changed_answers == 0
    assert results.regression.changes == ("deadline_ms changed: 2000.0 -> None",)


@pytest.mark.parametrize(("api", "router"), [(api, "model") for api in APIS] + OTHER_ROUTERS)
def test_every_step_replays_with_the_same_answer(suite, router):
    steps = evaluate(suite, router=router).steps
    assert [step.error for step in steps] == [None] * len(ANSWERS)
    assert {step.id: (step.choice, step.chain, step.fallback, step.hit) for step in steps} == ANSWERS


@pytest.mark.parametrize("api", APIS)
def test_the_stored_baseline_passes_and_nothing_has_changed(suite):
    results = evaluate(suite)
    assert [(gate.name, gate.verdict) for gate in results.gates] == [("regression", "pass")]
    found = results.regression
    assert (found.paired, found.changed_answers) == (len(ANSWERS), 0)
    assert not (found.new or found.lost or found.changes)


@pytest.mark.parametrize("api", APIS)
def test_the_cassettes_are_fresh_are_left_as_they_are_and_explain_an_edit(suite, command):
    status, text = command("status")
    assert status == 0 and "9 fresh, 0 stale, 0 missing" in text
    before = {path: path.read_bytes() for path in suite.glob("cassettes/**/*.json*")}
    assert command("prune")[0] == 0
    assert {path: path.read_bytes() for path in before} == before
    catalog = suite / "cases/catalogs/tools.yaml"
    catalog.write_bytes(catalog.read_bytes().replace(b"Run the tests", b"Run all tests"))
    status, text = command("status")
    assert status == 1 and 'tool run_tests reworded: "the" -> "all" (9 steps)' in text


def test_a_stored_list_of_named_models_replays_its_turns_repeats_and_confirmations(tmp_path, command):
    """The sample was accepted, and then recorded again after an edit that broke one step."""
    shutil.copytree(SAMPLES.with_name("routers-1"), tmp_path, dirs_exist_ok=True)
    routers = evaluate().routers
    assert list(routers) == ["anthropic:scripted", "openai:scripted"]
    for results in routers.values():
        shapes = [(step.hit, step.turns, len(step.repeats)) for step in results.steps]
        assert shapes == [(True, (1, 1), 0), (True, (), 2), (True, (1, 1), 0), (False, (), 0)]
        assert [flip.id for flip in results.regression.broken] == ["shop::invoice"]
        # Its four stored confirmations are the first two rounds of the eight that a written case needs.
        verdict = results.steps[-1].verdict
        assert (verdict.kind, verdict.retries, verdict.missed_retries) == ("not retried", 2, 2)
    status, said = command("status")
    assert status == 1 and said.count("4 fresh, 0 stale, 0 missing") == 2 and "retried" in said
    assert command("prune")[0] == 0
    assert evaluate().routers == routers


def test_a_stored_suite_of_two_models_and_an_agent_opens_whole(tmp_path, command):
    """Release 8b2726b accepted it, and recorded it again after edits that broke one step and shook one."""
    shutil.copytree(SAMPLES.with_name("routers-2"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "work").rename(tmp_path / ".jev-routing")
    routers = evaluate().routers
    assert list(routers) == ["anthropic:scripted", "openai:scripted"]
    for results in routers.values():
        assert [(step.id, step.choice, step.turns, len(step.repeats)) for step in results.steps] == [
            ("first::ask", "find_order", (), 0),
            ("first::tell", "no_tool", (), 0),
            ("second::ask", "find_order", (), 0),
            ("written::refund", "refund", (1, 1), 0),
            ("written::where", "track", (), 3),
            ("written::thanks", "no_tool", (), 0),
        ]
        flips = [(flip.id, flip.held) for flip in results.regression.broken]
        assert flips == [("first::ask", True), ("second::ask", False)]
        assert [(edit.agent, edit.before) for edit in results.regression.instruction_edits] == [
            ("clerk", "You are the clerk of a shop.")
        ]
    assert command("status")[0] == 0 and command("prune")[0] == 0
    assert evaluate().routers == routers
    assert command("report", "results.json", "-o", "report.md")[0] == 0


def test_a_stored_suite_with_hosts_retries_and_a_test_in_python_opens_whole(pytester, command):
    """Its baselines are of version 3. It was recorded again after an edit that broke one case."""
    shutil.copytree(SAMPLES.with_name("routers-3"), pytester.path, dirs_exist_ok=True)
    (pytester.path / "work").rename(pytester.path / ".jev-routing")
    pytester.chdir()
    routers = evaluate().routers
    assert list(routers) == ["scripted", "claude-code:scripted", "codex:scripted"]
    for results in routers.values():
        verdict = results.steps[0].verdict
        assert [step.hit for step in results.steps] == [False, True, True]
        assert (verdict.kind, verdict.missed_retries, verdict.before.choice) == ("broken", 8, "refund")
    assert command("prune")[0] == 0
    pytester.runpytest("-m", "routing").assert_outcomes(passed=9, failed=3)
    # Undoing the edit takes the spare answers, and the routers are gone.
    tools = pytester.path / "tools.yaml"
    tools.write_text(tools.read_text().replace("Reverse a charge", "Pay an order back"))
    assert pytester.runpytest("-m", "routing", "--routing-record=stale", "cases").ret == 0
