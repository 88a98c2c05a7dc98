import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jev import RoutingError, wilson
from pytest_jev.stats.intervals import clustered_wilson, design_effect, t_quantile
from pytest_jev.stats.paired import clustered_difference, mcnemar_p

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
    assert clustered_wilson(STUDY)[0] == pytest.approx(0.5478, abs=5e-5)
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


def test_clusters_that_agree_exactly_still_leave_doubt():
    difference, low, high = clustered_difference([(0, 5), (0, 5), (0, 5)])
    assert low < difference == 0 < high
    assert clustered_difference([(1, 1), (1, 1)])[1] < 0


@pytest.mark.parametrize(("hits", "n"), [(0, 0), (3, 2), (-1, 2), (float("nan"), 2)])
def test_wilson_refuses_what_is_no_rate(hits, n):
    with pytest.raises(RoutingError, match="is no rate"):
        wilson(hits, n)
