"""Sample sizes, for independent trials or groups."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from pytest_jev.stats.intervals import Z

_Z_POWER = NormalDist().inv_cdf(0.80)
_Z_ONE_SIDED = NormalDist().inv_cdf(0.95)


def steps_for_bound(rate: float, bound: float) -> int | None:
    """Steps until this observed rate has this Wilson lower bound. None when it never will."""
    if rate <= bound:
        return None
    return max(1, math.ceil(Z**2 * bound * (1 - bound) / (rate - bound) ** 2))


def steps_for_test(rate: float, against: float) -> int:
    """Steps to show that a true rate differs from a fixed one: two-sided 5%, power 80%."""
    spread = Z * math.sqrt(against * (1 - against)) + _Z_POWER * math.sqrt(rate * (1 - rate))
    return math.ceil((spread / (rate - against)) ** 2)


def growth_to_settle(group_gains: Sequence[int], level: float) -> float:
    """How many times the groups it takes to show a net gain like theirs: one-sided, power 80%."""
    z = sum(group_gains) / math.hypot(*group_gains)
    return ((NormalDist().inv_cdf(1 - level) + _Z_POWER) / z) ** 2


def runs_for_noninferiority(rate: float, margin: float) -> int:
    """Runs per arm to show that two equal rates are within a margin: one-sided 5%, power 80%."""
    return math.ceil(2 * rate * (1 - rate) * ((_Z_ONE_SIDED + _Z_POWER) / margin) ** 2)
