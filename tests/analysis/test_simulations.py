"""The benchmarks' simulations, on few trials. A rule that stops working moves these far."""

import runpy
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
GATE = runpy.run_path(str(BENCHMARKS / "regression_gate.py"))
ROWS = {name: simulation for name, simulation, _ in GATE["rows"]()}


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


def test_the_clustered_bound_is_seldom_too_high():
    cells = dict(runpy.run_path(str(BENCHMARKS / "intervals.py"))["grid"](trials=200, runs=[20]))
    assert max(cells.values()) <= 0.06
