from dataclasses import replace

import pytest
from study_samples import results_of, step

from pytest_jev.gate.thresholds import judge
from pytest_jev.grading.metrics import Gate


def verdict(steps, menu="guarded", **keys):
    results = results_of(steps, menu=menu)
    return judge(Gate(name="gate", **keys), results.steps, results).verdict


def test_one_step_that_did_not_run_skips_the_gate():
    whole = results_of([step("read", "read")] * 40)
    gate = Gate(name="gate", metric="top1", min=0.5)
    assert judge(gate, whole.steps, whole).verdict == "pass"
    assert judge(gate, whole.steps, replace(whole, steps=whole.steps[1:])).verdict == "skip"


@pytest.mark.parametrize(
    ("filters", "label", "tags", "is_covered"),
    [
        ({}, "read", ("synth",), False),
        ({"tag": "synth"}, "read", ("synth",), True),
        ({"tool": "re*"}, "write read", (), True),
        ({"tool": "re*"}, "write", (), False),
        ({"tool": "n*"}, "", (), False),
        ({"tool": "no_tool"}, "", (), True),
    ],
)
def test_which_steps_a_gate_covers(filters, label, tags, is_covered):
    assert Gate(name="gate", metric="top1", **filters).covers(step(label, "read", tags=tags)) == is_covered


@pytest.mark.parametrize(("interval", "expected"), [("wilson", "pass"), ("clustered", "fail")])
def test_a_clustered_max_is_held_against_the_clustered_bound(interval, expected):
    steps = [step("read", "read" if run == "a" else "write", group=run) for run in "abcde" * 20]
    assert verdict(steps, metric="top1", max=0.35, interval=interval) == expected


@pytest.mark.parametrize(("restricted", "expected"), [(10, "pass"), (9, "fail")])
def test_a_coverage_gate_needs_half_of_the_menus_restricted(restricted, expected):
    steps = [step("read", "read")] * restricted + [step("read", None, fallback="late")] * (20 - restricted)
    assert verdict(steps, "top1", metric="coverage", min=0.5) == expected
