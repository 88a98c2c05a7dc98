import math

import pytest

from pytest_jev.experiments.ab.run_counts import Tally
from pytest_jev.experiments.ab.verdict import (
    Arms,
    completion_ratio,
    cost_per_completed,
    failed_on,
    resampled_ratio,
    verdict,
)


def arm(name, done=10, usd=0.01, seconds=10.0, n=10):
    return [
        Tally(chat="a", task="t", round=i, arm=name, done=i < done, chat_usd=usd, seconds=seconds)
        for i in range(n)
    ]


def model(cost=1.0, time=1.0, done=10, n=10):
    return Arms(arm("on", done, 0.01 * cost, 10.0 * time, n), arm("off", n, n=n))


def test_the_studys_figures_give_restrict():
    assert verdict({"cached": model(2.21, 1.45), "plain": model(0.62, 0.95)}) == ("restrict", ["plain"])


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        ([model(0.62, 0.95), model(1.0, 1.2)], "keep on"),
        ([model(2.21, 1.45), model(1.01)], "turn off"),
        ([model(0.5), model(0.5, done=9, n=9)], "insufficient sample"),
    ],
)
def test_each_other_verdict(models, expected):
    assert verdict(dict(zip("ab", models, strict=True)))[0] == expected


@pytest.mark.parametrize(
    ("arms", "failed"),
    [
        (model(0.9, done=9), []),
        (model(0.5, done=8), ["completion"]),
        (model(0.95, done=9), ["cost"]),
        (model(time=1.21), ["time"]),
        (Arms(arm("on", 7, 0.001), arm("off", 8)), []),
        (Arms(arm("on", 0), arm("off", 0)), ["cost"]),
        (Arms(arm("on", usd=0.0), arm("off", usd=0.0)), []),
        (Arms(arm("on"), arm("off", usd=0.0)), ["cost"]),
    ],
)
def test_each_part_of_the_rule_at_its_edge(arms, failed):
    assert failed_on(arms) == failed


def test_the_routers_cost_counts():
    arms = model(0.9)
    for run in arms.on:
        run.router_usd = 0.002
    assert failed_on(arms) == ["cost"]


def test_ten_of_ten_in_both_arms_is_not_certainty():
    ratio = completion_ratio(model())
    assert (ratio.low, ratio.value, ratio.high) == pytest.approx((0.7225, 1, 1 / 0.7225), abs=1e-3)


def test_an_arm_that_completes_nothing_has_ratios():
    assert completion_ratio(model(done=0)).high == pytest.approx(0.2775 / 0.7225, abs=1e-3)
    assert completion_ratio(Arms(arm("on"), arm("off", 0))).value == math.inf
    assert resampled_ratio(model(done=0), cost_per_completed).value == math.inf


def test_the_bootstrap_keeps_pairs_together():
    arms = model()
    for size, (on, off) in enumerate(zip(arms.on, arms.off, strict=True), 1):
        on.chat_usd, off.chat_usd = size / 2, size
    ratio = resampled_ratio(arms, cost_per_completed)
    assert (ratio.low, ratio.high) == pytest.approx((0.5, 0.5))
    arms.on[0].chat_usd = 20
    ratio = resampled_ratio(arms, cost_per_completed)
    assert ratio.low < ratio.value < 1 < ratio.high
