"""Every metric, as what it counts and over which steps, and the thresholds that are set on them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import NamedTuple, Protocol

from pytest_jev.base.errors import InputError
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.grading.answer import Checks
from pytest_jev.grading.intervals import clustered_wilson, wilson
from pytest_jev.grading.menus import menu_of, ranking
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    STRICT,
    CatalogRecord,
    Figure,
    Half,
    Outcome,
    Results,
    expects_no_tool,
    headline_steps,
    is_right_pick,
)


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
    hits = set(step.expected) if strict else step.serves.keys()
    return not hits.isdisjoint(options)


def _top1(strict: bool, step: Outcome, view: View) -> bool | None:
    if not step.expected:
        return None
    if step.checks and strict:
        return step.rule == STRICT
    return is_right_pick(step) and (not strict or step.choice in step.expected)


def _top(k: int, strict: bool, step: Outcome, view: View) -> bool | None:
    first = _top1(strict, step, view)
    if first is not False or step.fallback:
        return first
    return _holds_hit(step, ranking(step.choice, step.probabilities, view.names[step.catalog])[:k], strict)


def _coverage(strict: bool, step: Outcome, view: View) -> bool | None:
    if not step.expected:
        return None
    return _holds_hit(step, view.menu(step), strict)


def _restriction(step: Outcome, view: View) -> bool | None:
    if not step.expected:
        return None
    return len(view.menu(step)) < len(view.names[step.catalog])


def _repeat_last(step: Outcome, view: View) -> bool | None:
    if step.expected and step.previous is not None:
        return step.previous in step.serves
    return None


def _abstain(step: Outcome, view: View) -> bool | None:
    if not expects_no_tool(step):
        return None
    return is_right_pick(step)


def _valid_args(step: Outcome, view: View) -> bool | None:
    if step.invalid_args is None:
        return None
    return not step.invalid_args


def _latency_p95(steps: Sequence[Outcome]) -> Figure:
    latencies = [step.latency_ms for step in steps if step.latency_ms is not None]
    return Figure(n=len(latencies), value=nearest_rank(latencies, 95))


def _mean_cost(steps: Sequence[Outcome]) -> Figure:
    costs = [step.cost_usd for step in steps if step.cost_usd is not None]
    return Figure(n=len(costs), value=math.fsum(costs) / len(costs) if costs else None)


@dataclass(frozen=True)
class Rate:
    """A share of steps, with intervals. `counts` gives None for a step that it leaves out."""

    # What a report calls it.
    title: str
    counts: Callable[[Outcome, View], bool | None]

    def figure(self, steps: Sequence[Outcome], view: View) -> Figure:
        return rate([(step.group, self.counts(step, view)) for step in steps])


@dataclass(frozen=True)
class Amount:
    """A plain value, over the steps where it is known."""

    # What a report calls it.
    title: str
    value: Callable[[Sequence[Outcome]], Figure]

    def figure(self, steps: Sequence[Outcome], view: View) -> Figure:
        return self.value(steps)


# Gates, results and reports all take their metrics from this table.
METRICS: dict[str, Rate | Amount] = {
    "top1": Rate("Right tool, where one is expected", partial(_top1, False)),
    "top1_strict": Rate("Right tool, where one is expected, by exact name", partial(_top1, True)),
    "top2": Rate("Right tool among the two likeliest", partial(_top, 2, False)),
    "top2_strict": Rate("Right tool among the two likeliest, by exact name", partial(_top, 2, True)),
    "top3": Rate("Right tool among the three likeliest", partial(_top, 3, False)),
    "top3_strict": Rate("Right tool among the three likeliest, by exact name", partial(_top, 3, True)),
    "abstain": Rate("No tool, where none is expected", _abstain),
    "overall": Rate("Right answers", lambda step, _: step.hit),
    "repeat_last": Rate("The previous tool is right again", _repeat_last),
    "coverage": Rate("The menu has a right tool", partial(_coverage, False)),
    "coverage_strict": Rate("The menu has a right tool, by exact name", partial(_coverage, True)),
    "restriction": Rate("The menu is shorter than the catalog", _restriction),
    "fallback": Rate("Late or unusable answers (fewer is better)", lambda step, _: step.fallback is not None),
    "chain": Rate("Every expected tool, in order", lambda step, _: step.chain_hit),
    "args": Rate("Arguments are the expected ones", lambda step, _: step.args_hit),
    "valid_args": Rate("Arguments fit the tool's schema", _valid_args),
    "forbidden": Rate("Forbidden calls (fewer is better)", lambda step, _: step.forbidden),
    "latency_p95_ms": Amount("Answer time, 95th percentile", _latency_p95),
    "cost_per_step": Amount("Cost of a step", _mean_cost),
}
RATES = tuple(name for name, metric in METRICS.items() if isinstance(metric, Rate))


def rate(trials: Iterable[tuple[str, bool | None]]) -> Figure:
    """A rate with both intervals, from each trial's cluster and result. None is no trial."""
    clusters: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for group, result in trials:
        if result is not None:
            counts = clusters[group]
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
    if not values:
        return None
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def figure(metric: str, steps: Sequence[Outcome], view: View) -> Figure:
    """A metric over measured steps."""
    if metric not in METRICS:
        raise InputError(f"there is no metric {metric!r}; choose from {', '.join(METRICS)}")
    return METRICS[metric].figure(steps, view)


def metrics_of(results: Results) -> dict[str, Figure]:
    """Every metric, over the headline steps."""
    steps, view = headline_steps(results), View(results.catalogs, results.menu)
    return {name: metric.figure(steps, view) for name, metric in METRICS.items()}


class Slice(NamedTuple):
    name: str
    steps: int
    top1: Figure
    repeat_last: Figure
    coverage: Figure
    abstain: Figure
    overall: Figure


def slices(
    steps: Iterable[Outcome], view: View, names_of: Callable[[Outcome], Iterable[str | None]]
) -> list[Slice]:
    """One slice per name, largest first. A step counts in each slice that it names."""
    members: dict[str, list[Outcome]] = {}
    for step in steps:
        for name in dict.fromkeys(names_of(step)):
            if name is not None:
                members.setdefault(name, []).append(step)
    ordered = sorted(members.items(), key=lambda item: (-len(item[1]), item[0]))
    return [slice_of(name, part, view) for name, part in ordered]


def by_agent(steps: Sequence[Outcome], view: View) -> list[Slice]:
    """Where some steps name an agent, the rest get a row too, so that the rows add up."""
    unnamed = "(unnamed)" if any(step.agent for step in steps) else None
    return slices(steps, view, lambda step: [step.agent or unnamed])


def slice_of(name: str, steps: Sequence[Outcome], view: View) -> Slice:
    metrics = ("top1", "repeat_last", "coverage", "abstain", "overall")
    return Slice(name, len(steps), *(figure(metric, steps, view) for metric in metrics))


class Labelled(Protocol):
    """A step as it stands on disk, whether or not it ran."""

    @property
    def id(self) -> str: ...
    @property
    def agent(self) -> str | None: ...
    @property
    def tags(self) -> tuple[str, ...]: ...
    @property
    def split(self) -> Half | None: ...
    @property
    def expected(self) -> tuple[str, ...]: ...
    @property
    def checks(self) -> Checks | None: ...


@dataclass(frozen=True, kw_only=True)
class Gate:
    name: str
    metric: str
    min: float | None = None
    max: float | None = None
    interval: str = "clustered"
    agent: str | None = None
    tag: str | None = None
    split: Half | None = None
    tool: str | None = None
    # Today's names of the renamed tools that `tool` matches.
    renamed_tools: tuple[str, ...] = ()
    router: str | None = None

    def covers(self, step: Labelled) -> bool:
        return (
            (self.agent is None or fnmatchcase(step.agent or "", self.agent))
            and (self.tag is None or self.tag in step.tags)
            and (self.split is None or self.split == step.split)
            and (DRAFT_TAG not in step.tags or self.tag == DRAFT_TAG)
            and (
                self.tool is None
                or any(_is_about(step, tool, self.metric) for tool in (self.tool, *self.renamed_tools))
            )
        )


def _is_about(step: Labelled, pattern: str, metric: str) -> bool:
    """A step without a tool is matched only by name, so that `n*` is about tools."""
    checks, names = step.checks or Checks(), step.expected or (NO_TOOL,)
    if metric == "forbidden" or checks.only_forbids:
        names = checks.forbidden_tools
    return any(pattern == name or (name != NO_TOOL and fnmatchcase(name, pattern)) for name in names)
