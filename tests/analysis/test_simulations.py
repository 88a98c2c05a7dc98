"""The benchmarks' simulations, on few trials. A rule that stops working moves these far."""

import random
import runpy
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARKS)
    GATE = runpy.run_path(str(BENCHMARKS / "regression_gate.py"))
CHAT_ROWS = {name: simulation for name, simulation, _ in GATE["chat_rows"]()}
ROWS = {name: simulation for name, simulation, _ in GATE["rows"]()}
CASE_ROWS = {name: simulation for name, simulation, _ in GATE["case_rows"]()}


@pytest.mark.parametrize(
    ("row", "least", "most"),
    [
        ("no true change, flaky", 0, 0.02),
        ("no true change, coin tosses, three routers", 0, 0.05),
        ("one case never hits", 0.98, 1),
        ("one case hits 10%", 0.8, 0.96),
    ],
)
def test_retries_tell_a_broken_case_from_a_flaky_one(row, least, most):
    assert least <= GATE["case_means"](CASE_ROWS[row], 40, 200)[0] <= most


@pytest.mark.parametrize("row", CASE_ROWS)
def test_the_benchmarks_shortcut_gives_the_verdicts_and_retries_of_the_whole_path(row):
    for seed in range(10):
        quick, whole = (CASE_ROWS[row](40, random.Random(seed), whole_path=each) for each in (False, True))
        assert quick == whole


@pytest.mark.parametrize(
    ("row", "least", "most"),
    [
        ("harmless: 5% reshuffled", 0, 0.08),
        ("harmless: 10% flips without probabilities", 0, 0.08),
        ("a 5-point drop amid noise", 0.85, 1),
        ("a 9-step tool lost amid 10% flips without probabilities, its steps in 1 runs", 0.85, 1),
        ("a 9-step tool slips from 0.6 to 0.4, its steps in any runs", 0.85, 1),
        ("series: ten one-point losses", 0.9, 1),
    ],
)
def test_the_gate_tells_harm_from_noise(row, least, most):
    assert least <= GATE["share_red"](ROWS[row], 60) <= most


@pytest.mark.parametrize(("row", "least", "most"), [("harmless", 0, 0.08), ("5% break", 0.9, 1)])
def test_asking_again_tells_a_chat_models_flips_from_harm(row, least, most):
    assert least <= GATE["chat_means"](CHAT_ROWS[row], 300, False, 50)[1] <= most


def test_the_simulated_chat_model_is_as_right_and_as_noisy_as_it_says():
    suite = GATE["chat"].Suite(10_000, False, random.Random(0))
    one, other = (suite.record(suite.first).hits for _ in range(2))
    assert sum(one) == pytest.approx(8_500, abs=150)
    assert sum(a != b for a, b in zip(one, other, strict=True)) == pytest.approx(1_000, abs=80)


def test_the_clustered_bound_is_seldom_too_high():
    cells = dict(runpy.run_path(str(BENCHMARKS / "intervals.py"))["grid"](trials=200, runs=[20]))
    assert max(cells.values()) <= 0.06
