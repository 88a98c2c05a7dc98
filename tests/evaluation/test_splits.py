"""`update` has been split into `card` and `address`. The router is a script of the test's own."""

import json
from pathlib import Path

import pytest
from findings import found

from pytest_jev import RoutingError, evaluate
from pytest_jev.gate.baseline import load_baseline
from pytest_jev.reports.study.doubtful_labels import doubtful_labels
from pytest_jev.runner.accepting import accept
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.judging import results_of
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

# A request lists the calls to make, and each is given the argument {"n": 1}.
CODE = """
from pytest_jev import Call, Decision

def route(state, catalog):
    names = [name if name in catalog else "update" for name in state.request.split("#")[0].split()]
    return Decision(names[0], calls=tuple(Call(name, {"n": 1}) for name in names))
"""
SETTINGS = '[tool.jev-routing]\nrouter = "echo"\nrouters.echo = {kind = "python", call = "splitting:route"}\n'
SPLIT = 'renames.update = ["card", "address"]\n'


@pytest.fixture
def write(save):
    save("splitting.py", CODE)

    def write(cases, text=SPLIT, tools=("card", "address", "other"), key="cases"):
        save("cases/catalogs/tools.json", json.dumps({"tools": [{"name": name} for name in tools]}))
        save("cases/suite.yaml", json.dumps({"catalog": "tools", key: cases}))
        save("pyproject.toml", SETTINGS + text)

    return write


def accept_it():
    evaluator = Evaluator(load_suite(load_settings()))
    baseline = load_baseline(evaluator.target)
    measured = {case.id: evaluator.measure(case, (), baseline) for case in evaluator.suite.routed}
    accept(evaluator, measured, results_of(evaluator, measured, {}, baseline, accepting=True), baseline)


LABELS = [
    {"expect": ["update"]},
    {"calls": [{"tool": "update"}]},
    {"expect": [{"tool": "update", "args": {"n": 1}}], "only": True},
    {"expect_all": [{"tool": "update", "args": {"n": 1}}]},
    {"chain": ["update"]},
]


@pytest.mark.parametrize("label", LABELS)
def test_either_part_is_right(write, label):
    write([{"user": pick, **label} for pick in ("card", "address", "other")])
    steps = evaluate().steps
    assert [bool(step.hit and step.chain_hit is not False) for step in steps] == [True, True, False]
    assert {(step.split_from, step.serves_each) for step in steps} == {(("update",), ())}


def test_both_parts_are_forbidden_or_lookups_and_arguments_still_count(write):
    write(
        [
            {"user": "address", "forbid": ["update"]},
            {"user": "address", "expect": [{"tool": "update", "args": {"n": 2}}]},
            {"user": "other", "expect": ["other"], "lookups": ["update"]},
        ]
    )
    forbidding, checking, looking = evaluate().steps
    assert (forbidding.forbidden, checking.args_hit) == (True, False)
    assert list(looking.checks.lookups) == ["card", "address"]


def test_a_split_neither_breaks_nor_fixes_nor_relabels(write):
    cases = [{"user": pick, **label} for pick in ("card", "address") for label in LABELS]
    cases += [
        {"user": "address #1", "expect": ["other"]},
        {"user": "address #2", "forbid": ["update"]},
        {"user": "address card", "expect_all": ["update", "update"]},
    ]
    write(cases, 'risky = ["update"]\n', ("update", "other"))
    accept_it()
    write(cases, f'risky = ["update"]\n{SPLIT}')
    found = evaluate().regression
    assert (found.broken, found.fixed, found.risky, found.failures) == ((), (), (), ())
    assert found.relabelled == 0


def test_settling_a_label_shows_a_mix_up_as_a_break(write, command):
    label = {"calls": [{"tool": "update", "ok": True}]}
    cases = [{"user": "address", **label}, {"user": "card", **label}, {"user": "address #", **LABELS[2]}]
    write(cases, "", ("update", "other"))
    accept_it()
    write(cases)
    doubts = doubtful_labels({"echo": evaluate().steps})
    assert len(doubts) == 3 and "update was split" in doubts[0].reasons[0]
    assert found(command("status")[1], "split-unsettled")["steps"] == "3 steps"

    Path("labels.csv").write_text("step,expect\nsuite::1,address\nsuite::2,address\nsuite::3,address\n")
    assert command("relabel", "labels.csv")[0] == 0
    results = evaluate()
    assert [step.expected for step in results.steps] == [("address",)] * 3
    assert results.steps[2].args_hit
    assert ([flip.id for flip in results.regression.broken], results.regression.fixed) == (["suite::2"], ())
    assert not found(command("status")[1], "split-unsettled")


def test_history_shows_the_first_part(write):
    write([{"user": "card", "calls": [{"tool": "update"}]}] * 2, key="steps")
    first, second = evaluate().steps
    assert (first.upcoming, second.previous) == (("card", "address"), "card")


def test_a_misspelt_part_and_a_split_into_itself_are_refused(write, command):
    write([{"user": "card", "expect": ["update"]}], SPLIT.replace("address", "adress"))
    with pytest.raises(RoutingError, match=r"pyproject\.toml: .*adress.*did you mean 'address'"):
        evaluate()
    assert command("status")[0] == 2
    for names, fault in [('["update", "card"]', "split into itself"), ("[]", "a list of its new names")]:
        write([], f"renames.update = {names}")
        with pytest.raises(RoutingError, match=f"pyproject.toml:4: .*{fault}"):
            load_settings()
