"""95% intervals for a rate."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

from pytest_jev.base.errors import InputError

Z = NormalDist().inv_cdf(0.975)
_SERIES_FROM = 100

# A group's hits, and its steps.
Cluster = tuple[int, int]


def wilson(hits: int, n: int) -> tuple[float, float]:
    """The two-sided 95% Wilson interval of a rate, for independent trials.

    Args:
        hits: How many trials succeeded, from 0 to `n`.
        n: How many trials there were, at least 1.

    Returns:
        The lower and the upper bound, each from 0 to 1.

    Raises:
        RoutingError: There are no trials, or `hits` is negative or above `n`.
    """
    if not 0 <= hits <= n or n <= 0:
        raise InputError(f"{hits} hits in {n} trials is no rate; give at least one trial, and no more hits")
    return _score_interval(hits / n, n, Z)


def _score_interval(rate: float, n: float, quantile: float) -> tuple[float, float]:
    pull = quantile**2 / n
    centre, half = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
    if rate == 0:
        return 0.0, high
    if rate == 1:
        return low, 1.0
    return low, high


def design_effect(clusters: Sequence[Cluster]) -> float:
    """How much more the rate varies than with independent trials. Large clusters pull the mean."""
    hits, n = _totals(clusters)
    if hits in (0, n):
        return 1.0
    rate = hits / n
    spread = math.fsum((part - rate * size) ** 2 / (1 - size / n) for part, size in clusters)
    return spread / (n * rate * (1 - rate))


def clustered_wilson(clusters: Sequence[Cluster]) -> tuple[float, float] | None:
    """At each end, the wider of two intervals. Steps that are all apart get Wilson's, and one run none."""
    clusters = [cluster for cluster in clusters if cluster[1]]
    if clusters and all(size == 1 for _, size in clusters):
        return wilson(*_totals(clusters))
    if len(clusters) < 2:
        return None
    hits, n = _totals(clusters)
    observed = _score_interval(hits / n, n / max(1.0, design_effect(clusters)), t_quantile(len(clusters) - 1))
    cautious = _score_interval(hits / n, n / _cautious_design_effect(clusters), Z)
    return min(observed[0], cautious[0]), max(observed[1], cautious[1])


def _cautious_design_effect(clusters: Sequence[Cluster]) -> float:
    """From the correlation within clusters, by analysis of variance, plus what few misses could hide."""
    hits, n = _totals(clusters)
    count, rate = len(clusters), hits / n
    typical_size = sum(size**2 for _, size in clusters) / n
    between = math.fsum((part - rate * size) ** 2 / size for part, size in clusters) / (count - 1)
    within = math.fsum(part * (size - part) / size for part, size in clusters) / max(1, n - count)
    divisor = between + ((n - typical_size) / (count - 1) - 1) * within
    correlation = max(0.0, (between - within) / divisor) if divisor else 0.0
    # Few misses cannot show how alike a run's steps are. The 4 and 16 were tuned in simulation.
    allowance = 4 / (16 + min(hits, n - hits))
    return 1 + (typical_size - 1) * min(1.0, correlation + allowance)


def _totals(clusters: Sequence[Cluster]) -> tuple[int, int]:
    return sum(hits for hits, _ in clusters), sum(size for _, size in clusters)


@cache
def t_quantile(df: int) -> float:
    """Student's t at 97.5%. scipy has it, but takes longer to import than a suite takes to run."""
    if df >= _SERIES_FROM:
        terms = (
            (Z**3 + Z) / 4,
            (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
            (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        )
        return Z + math.fsum(term / df**power for power, term in enumerate(terms, 1))
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        if _central_mass(angle, df) < 0.95:
            low = angle
        else:
            high = angle
    return math.sqrt(df) * math.tan(low)


def _central_mass(angle: float, df: int) -> float:
    """P(|T| < sqrt(df) tan(angle)), which is a finite sum for whole degrees of freedom."""
    cosine, total = math.cos(angle), 0.0
    term = cosine if df % 2 else 1.0
    for power in range(df % 2, df - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    if df % 2:
        return (angle + math.sin(angle) * total) * 2 / math.pi
    return math.sin(angle) * total
