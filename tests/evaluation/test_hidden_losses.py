"""Edits that change no answer, and once turned a failed regression gate into a pass."""

import json

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from scripted import gate

from pytest_jev import RoutingError, evaluate
from pytest_jev.gate.baseline import load_baseline
from pytest_jev.runner.accepting import accept
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.judging import results_of
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

ROUTER = """
import json, pathlib
from pytest_jev import Decision

def route(state, catalog):
    answer = json.loads(pathlib.Path("answers.json").read_text())[int(state.request)]
    return Decision(answer[0], chain=tuple(answer) if answer[1:] else (), latency_ms=900 - int(state.request))
"""
SETTINGS = '[tool.jev-routing.routers.mine]\nkind = "python"\ncall = "hiding_router:route"\n'


class Project:
    """A sample in which every step expects `read`. Step N takes 900 - N ms."""

    def __init__(self, save):
        self.save = save
        self.baseline = save("cassettes/.keep", "").with_name("baseline.json")
        save("hiding_router.py", ROUTER)
        save("cases/catalogs/tools.yaml", "tools: [{name: read}, {name: write}, {name: refund}]")

    def write(self, picks, keys=None, text=""):
        cases = [{"id": f"c{n}", "user": str(n), "expect": ["read"]} for n in range(len(picks))]
        cases = [case | (keys or {}).get(n, {}) for n, case in enumerate(cases)]
        cases = [{key: value for key, value in case.items() if value is not None} for case in cases]
        self.save("cases/suite.yaml", json.dumps({"catalog": "tools", "sample": True, "cases": cases}))
        self.save("answers.json", json.dumps([pick.split() for pick in picks]))
        self.save("pyproject.toml", f'{SETTINGS}[tool.jev-routing]\nrouter = "mine"\n{text}')

    def accept(self, *arguments):
        self.write(*arguments)
        evaluator = Evaluator(load_suite(load_settings()))
        baseline = load_baseline(evaluator.target)
        measured = {case.id: evaluator.measure(case, (), baseline) for case in evaluator.suite.routed}
        accept(evaluator, measured, results_of(evaluator, measured, {}, baseline, accepting=True), baseline)
        # As a recorded router's baseline has them.
        path = evaluator.target.baseline_path
        stored = json.loads(path.read_text())
        for step in stored["steps"]:
            step["latency_ms"] = measured[step["id"]].outcome.latency_ms
        path.write_text(json.dumps(stored))

    def verdict(self, *arguments):
        self.write(*arguments)
        found = evaluate().gates[-1]
        return f"{found.verdict}: {found.reason}"


@pytest.fixture
def project(save):
    return Project(save)


def picks(wrong, of=60):
    return ["write"] * wrong + ["read"] * (of - wrong)


def each(count, **keys):
    return dict.fromkeys(range(count), keys)


@pytest.mark.parametrize("tagged", [30, 60])
def test_a_step_that_becomes_a_draft_is_lost(project, tagged):
    project.accept(picks(0))
    verdict = project.verdict(picks(30), each(tagged, tags=["synth"]))
    assert verdict.startswith(f"fail: {tagged} of the baseline's steps are no longer measured")


def test_drafts_alone_are_no_baseline_and_pass_no_gate(project, save):
    drafts = each(9, tags=["synth"])
    with pytest.raises(RoutingError, match="every step is a draft"):
        project.accept(picks(0, 9), drafts)
    project.accept(picks(0, 9), each(8, tags=["synth"]))
    stored = json.loads(project.baseline.read_text())
    save(project.baseline, json.dumps(stored | {"steps": stored["steps"][:8]}))
    assert project.verdict(picks(0, 9), drafts).startswith("fail: no step is paired")


def test_drafts_that_start_to_count_cannot_offset_a_loss(project):
    project.accept(picks(8), each(8, tags=["synth"]))
    verdict = project.verdict(["read"] * 8 + picks(8, 52))
    assert verdict.startswith("fail: with the baseline's steps, as until the next accept, 8 steps broke")


def test_new_steps_cannot_thin_out_drift(project):
    small = each(5, expect=["refund"], group="one")
    project.accept(["refund"] * 5 + picks(0, 55), small)
    project.accept(["refund"] * 3 + picks(0, 57), small)
    added = {n: {"expect": ["refund"]} for n in range(60, 63)}
    verdict = project.verdict(["refund"] + picks(0, 59) + ["refund"] * 3, small | added)
    assert verdict.startswith("fail: with the baseline's steps") and "refund fell from 5 hits to 1" in verdict


def test_the_baselines_groups_hold_until_the_next_accept(project):
    project.accept(picks(0))
    assert project.verdict(picks(6), each(6, group="one")).startswith("fail: with the baseline's groups")
    project.accept(picks(0), each(6, group="one"))
    assert project.verdict(picks(6), each(6, group="one")).startswith("pass")


def test_a_shorter_deadline_hides_no_break(project):
    project.accept(picks(0))
    assert project.verdict(picks(0), {}, "deadline_ms = 890").startswith("pass")
    assert project.verdict(picks(9), {}, "deadline_ms = 890").startswith("fail: with the baseline's deadline")


@pytest.mark.parametrize(
    ("keys", "text", "words"),
    [({}, "deadline_ms = 5", "fail: 60 of the baseline's 60 hits"), (each(31, expect=[]), "", "fail: 31 of")],
)
def test_most_hits_cannot_vanish_by_regrading(project, keys, text, words):
    project.accept(picks(0))
    assert project.verdict(picks(0), keys, text).startswith(words)


def test_the_verdict_counts_changed_labels_and_the_breaks_among_them(project):
    project.accept(picks(0))
    verdict = project.verdict(picks(9), each(12, expect=["read", "write"]))
    assert verdict.endswith("; labels changed on 12 steps, of which 9 broke under the old label")


@pytest.mark.parametrize(
    ("scope", "edit"),
    [
        ({"tag": "a"}, {"tags": ["b"]}),
        ({"tool": "read"}, {"expect": ["refund"]}),
    ],
)
def test_a_threshold_cannot_be_passed_by_taking_its_misses_out(project, scope, edit):
    text, keys = gate(name="g", min=0.9, **scope), each(60, tags=["a"])
    project.accept(picks(0), keys, text)
    verdict = project.verdict(picks(3), keys | each(3, **edit), text)
    assert verdict.startswith("fail: the gate g passes only because 3 steps left it (suite::c0")
    assert project.verdict(picks(0), keys | each(3, **edit), text).startswith("pass")


def test_a_threshold_cannot_be_passed_by_no_longer_forbidding(project):
    text, keys = gate("forbidden", name="g", tool="write", max=0.1), each(60, forbid=["write"])
    project.accept(picks(0), keys, text)
    verdict = project.verdict(picks(3), keys | each(3), text)
    assert verdict.startswith("fail: the gate g passes only because 3 steps left it")


def test_a_clustered_threshold_cannot_be_passed_by_splitting_groups(project):
    text = gate(name="g", min=0.8, interval="clustered")
    project.accept(picks(4), {n: {"group": str(n // 20)} for n in range(60)}, text)
    assert project.verdict(picks(4), {}, text) == "fail: the gate g passes only because groups changed"


def test_a_tool_can_steal_steps_that_only_forbid_it(project, save):
    keys = each(9, expect=None, forbid=["write"])
    project.accept(picks(0), keys)
    save(
        "cases/catalogs/tools.yaml", "tools: [{name: read}, {name: write, description: All}, {name: refund}]"
    )
    assert "write took 7 steps from those that only forbid and gave back 0" in project.verdict(picks(7), keys)


def test_risky_sees_every_call(project):
    project.accept(["read refund", *picks(0, 9)])
    assert project.verdict(["read refund", *picks(0, 9)], {}, 'risky = ["refund"]').startswith("pass")
    verdict = project.verdict(["read refund"] * 2 + picks(0, 8), {}, 'risky = ["refund"]')
    assert verdict == "fail: the risky tool refund is now wrongly picked on 1 step: suite::c1"


STEPS = 24
KEYS = st.fixed_dictionaries(
    {}, optional={"tags": st.sampled_from([[], ["synth"]]), "group": st.sampled_from("ab")}
)
EDITS = st.dictionaries(st.integers(0, STEPS - 1), KEYS, max_size=8)


@settings(max_examples=8)
@given(
    broken=st.integers(5, 9),
    fixed=st.integers(0, 5),
    drafts=st.integers(0, 5),
    whole=KEYS,
    edits=EDITS,
    skipped=st.sampled_from([0, 0, 0, 9]),
    deadline=st.sampled_from([2000, 895, 890, 1]),
)
@example(broken=6, fixed=5, drafts=5, whole={"tags": []}, edits={}, skipped=0, deadline=2000)
@example(broken=6, fixed=0, drafts=0, whole={"group": "a"}, edits={}, skipped=0, deadline=2000)
def test_no_edit_of_tags_skip_groups_or_deadline_turns_a_failure_into_a_pass(
    project, broken, fixed, drafts, whole, edits, skipped, deadline
):
    keys = {STEPS - 1 - n: {"tags": ["synth"]} for n in range(drafts)}
    project.baseline.unlink(missing_ok=True)
    project.accept(picks(fixed, STEPS)[::-1], keys)
    today = picks(broken, STEPS)
    assume(project.verdict(today, keys).startswith("fail"))
    edited = {n: keys.get(n, {}) | whole | edits.get(n, {}) for n in range(STEPS)}
    edited |= each(skipped, skip="hard")
    assert project.verdict(today, edited, f"deadline_ms = {deadline}").startswith("fail")
