"""Tests and intervals for two results on the same steps, and sample sizes."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from statistics import NormalDist

from pytest_jev.grading.intervals import Z, clustered_wilson

# Sums this unlikely are dropped from a convolution, which keeps it quick for thousands of groups.
_NEGLIGIBLE = 1e-18


def mcnemar_p(broke: int, fixed: int) -> float:
    """One-sided and exact: the chance that noise alone breaks at least this many of the flipped steps."""
    flips = broke + fixed
    return sum(_ways(flips, fixed)) / (1 << flips)


def sign_flip_p(scores: Iterable[int]) -> float:
    """The chance that, with a coin toss for each sign, the negative scores add up to no more than they do."""
    scores = [score for score in scores if score]
    if not scores:
        return 1.0
    limit = -sum(score for score in scores if score < 0)
    (last_size, last_count), *others = Counter(map(abs, scores)).most_common()
    # chances[i] is the chance that the groups so far give the negative side `least + i`.
    least, chances = 0, [1.0]
    for size, count in sorted(others):
        least, chances = _convolved(least, chances, size, count, limit)
    # The commonest size comes last, where only the chance of staying within the limit is needed.
    at_most = list(accumulate(_coin_tosses(last_count, limit // last_size)))
    terms = (
        chance * at_most[min((limit - total) // last_size, last_count)]
        for total, chance in enumerate(chances, least)
    )
    return min(1.0, math.fsum(terms))


def _convolved(
    least: int, chances: list[float], size: int, count: int, limit: int
) -> tuple[int, list[float]]:
    """Adds `count` groups that each give `size` or nothing, and keeps the totals up to `limit`."""
    sums = [0.0] * min(len(chances) + size * count, limit - least + 1)
    for heads, weight in enumerate(_coin_tosses(count, (limit - least) // size)):
        if weight > _NEGLIGIBLE:
            part = slice(heads * size, heads * size + len(chances))
            sums[part] = [old + weight * chance for old, chance in zip(sums[part], chances, strict=False)]
    kept = [index for index, chance in enumerate(sums) if chance > _NEGLIGIBLE]
    if not kept:
        return least, []
    return least + kept[0], sums[kept[0] : kept[-1] + 1]


def _coin_tosses(tosses: int, most: int) -> list[float]:
    """The chance of 0, 1, ... `most` heads."""
    outcomes = 1 << tosses
    return [ways / outcomes for ways in _ways(tosses, most)]


def _ways(tosses: int, most: int) -> Iterator[int]:
    ways = 1
    for heads in range(min(tosses, most) + 1):
        yield ways
        ways = ways * (tosses - heads) // (heads + 1)


def tool_p(*, steps: int, tools: int, tool_steps: int, losses: int, gains: int) -> float:
    """The chance that some tool has this many `losses`, if they fall as the suite's `gains` do."""
    trials, share = losses + gains, tool_steps / (tool_steps + steps)
    log_terms = (
        math.lgamma(trials + 1)
        - math.lgamma(count + 1)
        - math.lgamma(trials - count + 1)
        + count * math.log(share)
        + (trials - count) * math.log1p(-share)
        for count in range(losses, trials + 1)
    )
    return tools * math.fsum(map(math.exp, log_terms))


def loss_interval(groups: Sequence[tuple[int, int, int]]) -> tuple[float, float] | None:
    """The largest loss and the largest gain at 95%, from each group's broken, fixed and paired steps.

    Fewer than two groups give no interval.
    """
    broke = clustered_wilson([(broken, size) for broken, _, size in groups])
    fixed = clustered_wilson([(mended, size) for _, mended, size in groups])
    if broke is None or fixed is None:
        return None
    broken_steps, fixed_steps, steps = map(sum, zip(*groups, strict=True))
    b, f = broken_steps / steps, fixed_steps / steps
    return b - f + math.hypot(broke[1] - b, f - fixed[0]), f - b + math.hypot(fixed[1] - f, b - broke[0])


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
