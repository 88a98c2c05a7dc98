import csv
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jev import RoutingError, wilson
from pytest_jev.gate.statistics import loss_interval, mcnemar_p, sign_flip_p, tool_p
from pytest_jev.grading.intervals import clustered_wilson, design_effect, t_quantile

STUDY = list(zip([23, 28, 31, 28, 4, 1, 0, 0, 0, 2], [24, 34, 38, 38, 16, 3, 2, 2, 1, 2], strict=True))
clusters = st.integers(1, 40).flatmap(lambda size: st.tuples(st.integers(0, size), st.just(size)))


def test_all_published_wilson_intervals(shared_data):
    with open(shared_data / "wilson.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 78
    for row in rows:
        hits, n, _, *published = map(int, row.values())
        assert [int(bound * 100 + 0.5) for bound in wilson(hits, n)] == published


def test_the_clustered_example():
    assert design_effect(STUDY) == pytest.approx(4.247, abs=5e-4)
    assert clustered_wilson(STUDY)[0] == pytest.approx(0.4726, abs=5e-5)
    assert wilson(117, 160)[0] == pytest.approx(0.6577, abs=5e-5)
    assert clustered_wilson(STUDY[:1]) is None


def test_intervals_and_tests_agree_with_scipy():
    from scipy import stats

    for df in (1, 2, 3, 4, 9, 30, 99, 100, 5000):
        assert t_quantile(df) == pytest.approx(stats.t.ppf(0.975, df), abs=1e-7)
    for hits, n in ((0, 1), (5, 5), (3, 10), (117, 160), (1400, 3000)):
        assert wilson(hits, n) == pytest.approx(
            tuple(stats.binomtest(hits, n).proportion_ci(method="wilson"))
        )
        assert mcnemar_p(hits, n - hits) == pytest.approx(
            stats.binomtest(hits, n, alternative="greater").pvalue
        )


@given(st.lists(clusters, min_size=2, max_size=30))
def test_a_clustered_interval_holds_the_plain_one(sample):
    hits, n = map(sum, zip(*sample, strict=True))
    (low, high), (wide_low, wide_high) = wilson(hits, n), clustered_wilson(sample)
    assert 0 <= wide_low <= low <= hits / n <= high <= wide_high <= 1


@pytest.mark.parametrize(
    ("groups", "interval"),
    [
        (5 * [(20, 20)], (0.819079, 1)),
        ([(18, 20), (9, 10), (30, 40), (5, 5), (12, 25), (10, 10)], (0.508140, 0.909938)),
        (40 * [(19, 20)] + 10 * [(14, 20)], (0.863673, 0.927460)),
        # Steps that are all apart get Wilson's plain interval.
        (80 * [(1, 1)] + 20 * [(0, 1)], (0.711171, 0.866633)),
    ],
)
def test_the_clustered_interval(groups, interval):
    assert clustered_wilson(groups) == pytest.approx(interval, abs=5e-7)


@pytest.mark.parametrize(
    ("groups", "largest_loss"),
    [
        (300 * [(0, 0, 1)], 0.012643),
        (30 * [(0, 0, 10)], 0.039953),
        (6 * [(1, 0, 1)] + 4 * [(0, 1, 1)] + 290 * [(0, 0, 1)], 0.031006),
    ],
)
def test_the_largest_loss_is_the_largest_gain_of_the_reverse(groups, largest_loss):
    assert loss_interval(groups)[0] == pytest.approx(largest_loss, abs=5e-7)
    assert loss_interval([(f, b, n) for b, f, n in groups])[1] == pytest.approx(largest_loss, abs=5e-7)


def test_one_group_gives_no_paired_interval():
    assert loss_interval([(3, 0, 50)]) is None


@pytest.mark.parametrize(
    ("scores", "p"),
    [
        (6 * [4], 0.015625),
        (5 * [4], 0.03125),
        ([8, 4, 4, 1, 1, -1, -4], 0.15625),
        (13 * [1] + 2 * [-1], 0.003692626953125),
        ([0, 0], 1),
    ],
)
def test_the_sign_flip_p(scores, p):
    assert sign_flip_p(scores) == pytest.approx(p, rel=1e-12)


@given(st.lists(st.integers(-13, 13), max_size=9))
def test_the_sign_flip_p_is_the_share_of_all_tosses(scores):
    sums = [sum(toss) for toss in product(*[(score, -score) for score in scores])]
    assert sign_flip_p(scores) == pytest.approx(sum(each >= sum(scores) for each in sums) / len(sums))


def test_the_sign_flip_p_of_thousands_of_steps_of_one_weight_is_mcnemars():
    assert sign_flip_p(1600 * [4] + 1500 * [-4]) == pytest.approx(mcnemar_p(1600, 1500))


@pytest.mark.parametrize(
    ("steps", "tools", "tool_steps", "losses", "gains", "p"),
    [(300, 9, 9, 3, 0, 0.000222379), (300, 9, 40, 3, 4, 0.355822), (60, 6, 10, 10, 4, 0.0000122020)],
)
def test_a_tools_p(steps, tools, tool_steps, losses, gains, p):
    found = tool_p(steps=steps, tools=tools, tool_steps=tool_steps, losses=losses, gains=gains)
    assert found == pytest.approx(p, rel=5e-6)


@pytest.mark.parametrize(("hits", "n"), [(0, 0), (3, 2), (-1, 2), (float("nan"), 2)])
def test_wilson_refuses_what_is_no_rate(hits, n):
    with pytest.raises(RoutingError, match="is no rate"):
        wilson(hits, n)
