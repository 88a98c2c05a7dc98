"""Every metric, as what it counts and over which steps."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from pytest_jev.model.results import CatalogRecord, Figure, Outcome
from pytest_jev.scoring.menus import menu_of, ranking
from pytest_jev.stats.intervals import clustered_wilson, wilson


@dataclass(frozen=True)
class View:
    """What metrics need beyond the steps: their catalogs, and a menu policy."""

    catalogs: Mapping[str, CatalogRecord]
    policy: str

    @cached_property
    def names(self) -> dict[str, tuple[str, ...]]:
        return {key: tuple(tool.name for tool in catalog.tools) for key, catalog in self.catalogs.items()}

    def menu(self, step: Outcome) -> Sequence[str]:
        return menu_of(step, self.names[step.catalog], self.policy)


def _holds_hit(step: Outcome, options: Iterable[str | None], strict: bool) -> bool:
    return not set(step.expected if strict else step.serves).isdisjoint(options)


def _top1(strict: bool, step: Outcome, view: View) -> bool | None:
    if not step.expected:
        return None
    return bool(step.hit) and (not strict or step.choice in step.expected)


def _top(k: int, strict: bool, step: Outcome, view: View) -> bool | None:
    first = _top1(strict, step, view)
    if first is not False or step.fallback:
        return first
    return _holds_hit(step, ranking(step.choice, step.probabilities, view.names[step.catalog])[:k], strict)


def _coverage(strict: bool, step: Outcome, view: View) -> bool | None:
    return _holds_hit(step, view.menu(step), strict) if step.expected else None


def _restriction(step: Outcome, view: View) -> bool | None:
    return len(view.menu(step)) < len(view.names[step.catalog]) if step.expected else None


def _repeat_last(step: Outcome, view: View) -> bool | None:
    return step.previous in step.serves if step.expected and step.previous is not None else None


# None leaves a step out of the rate.
RATES: dict[str, Callable[[Outcome, View], bool | None]] = {
    "top1": partial(_top1, False),
    "top1_strict": partial(_top1, True),
    "top2": partial(_top, 2, False),
    "top2_strict": partial(_top, 2, True),
    "top3": partial(_top, 3, False),
    "top3_strict": partial(_top, 3, True),
    "abstain": lambda step, _: None if step.expected else step.hit,
    "overall": lambda step, _: step.hit,
    "repeat_last": _repeat_last,
    "coverage": partial(_coverage, False),
    "coverage_strict": partial(_coverage, True),
    "restriction": _restriction,
    "fallback": lambda step, _: step.fallback is not None,
    "chain": lambda step, _: step.chain_hit,
}
METRICS = (*RATES, "latency_p95_ms", "cost_per_step")


def rate(trials: Iterable[tuple[str, bool | None]]) -> Figure:
    """A rate with both intervals, from each trial's cluster and result. None is no trial."""
    clusters: dict[str, list[int]] = {}
    for group, result in trials:
        if result is not None:
            counts = clusters.setdefault(group, [0, 0])
            counts[0] += result
            counts[1] += 1
    if not clusters:
        return Figure(hits=0)
    hits, n = map(sum, zip(*clusters.values(), strict=True))
    low, high = wilson(hits, n)
    clustered = clustered_wilson([(hit, size) for hit, size in clusters.values()]) or (None, None)
    return Figure(
        hits=hits,
        n=n,
        value=hits / n,
        low=low,
        high=high,
        clustered_low=clustered[0],
        clustered_high=clustered[1],
    )


def nearest_rank(values: Sequence[float], percent: int) -> float | None:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1] if values else None


def figure(metric: str, steps: Sequence[Outcome], view: View) -> Figure:
    """A metric over measured steps."""
    if metric in RATES:
        count = RATES[metric]
        return rate([(step.group, count(step, view)) for step in steps])
    if metric == "latency_p95_ms":
        latencies = [step.latency_ms for step in steps if step.latency_ms is not None]
        return Figure(n=len(latencies), value=nearest_rank(latencies, 95))
    costs = [step.cost_usd for step in steps if step.cost_usd is not None]
    return Figure(n=len(costs), value=math.fsum(costs) / len(costs) if costs else None)
