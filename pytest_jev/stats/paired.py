"""Two results on the same steps."""

import math
from collections.abc import Sequence

from pytest_jev.stats.intervals import Cluster, Z, clustered_variance, t_quantile


def mcnemar_p(broke: int, fixed: int) -> float:
    """One-sided and exact: the chance that noise alone breaks at least this many of the flipped steps."""
    flips = broke + fixed
    ways = total = 1
    for count in range(fixed):
        ways = ways * (flips - count) // (count + 1)
        total += ways
    return total / (1 << flips)


def clustered_difference(clusters: Sequence[Cluster]) -> tuple[float, float | None, float | None]:
    """The mean difference and its 95% interval, from each cluster's sum of differences and size."""
    clusters = [cluster for cluster in clusters if cluster[1]]
    total, n = map(sum, zip(*clusters, strict=True))
    if len(clusters) < 2:
        return total / n, None, None
    difference = total / n
    # Clusters that happen to agree exactly must not give an interval of no width. The floor is the least
    # variance that independent steps with this mean can have, plus what one unseen flip would add.
    floor = abs(difference) * (1 - abs(difference)) / n + (Z / n) ** 2 / 2
    half = t_quantile(len(clusters) - 1) * math.sqrt(max(clustered_variance(clusters), floor))
    return difference, max(difference - half, -1.0), min(difference + half, 1.0)
