"""95% intervals for a rate."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

from pytest_jev.errors import InputError

Z = NormalDist().inv_cdf(0.975)
_SERIES_FROM = 100

Cluster = tuple[int, int]


def wilson(hits: int, n: int) -> tuple[float, float]:
    """The two-sided 95% Wilson interval of `hits` in `n` trials."""
    if not 0 <= hits <= n or n <= 0:
        raise InputError(f"{hits} hits in {n} trials is no rate; give at least one trial, and no more hits")
    return _score_interval(hits / n, n, Z)


def _score_interval(rate: float, n: float, quantile: float) -> tuple[float, float]:
    pull = quantile**2 / n
    centre, half = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
    return 0.0 if rate == 0 else low, 1.0 if rate == 1 else high


def clustered_variance(clusters: Sequence[Cluster]) -> float:
    """Of the mean, from each cluster's sum and size. Corrected for large clusters, which pull the mean."""
    total, n = map(sum, zip(*clusters, strict=True))
    return math.fsum((part - total / n * size) ** 2 / (1 - size / n) for part, size in clusters) / int(n) ** 2


def design_effect(clusters: Sequence[Cluster]) -> float:
    hits, n = map(sum, zip(*clusters, strict=True))
    return 1.0 if hits in (0, n) else clustered_variance(clusters) / float(hits / n * (1 - hits / n) / n)


def clustered_wilson(clusters: Sequence[Cluster]) -> tuple[float, float] | None:
    """From each cluster's hits and size. Fewer than two clusters give no interval."""
    clusters = [cluster for cluster in clusters if cluster[1]]
    if len(clusters) < 2:
        return None
    hits, n = map(sum, zip(*clusters, strict=True))
    return _score_interval(hits / n, n / max(1.0, design_effect(clusters)), t_quantile(len(clusters) - 1))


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
        low, high = (angle, high) if _central_mass(angle, df) < 0.95 else (low, angle)
    return math.sqrt(df) * math.tan(low)


def _central_mass(angle: float, df: int) -> float:
    """P(|T| < sqrt(df) tan(angle)), which is a finite sum for whole degrees of freedom."""
    cosine, total = math.cos(angle), 0.0
    term = cosine if df % 2 else 1.0
    for power in range(df % 2, df - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if df % 2 else math.sin(angle) * total
