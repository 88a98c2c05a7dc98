"""From finished runs to each arm's figures, the ratios between the arms, and the verdict."""

import math
import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_jev.experiments.ab.run_counts import Tally
from pytest_jev.grading.intervals import wilson

Runs = Sequence[Tally]
Verdict = Literal["keep on", "turn off", "restrict", "insufficient sample"]

_RESAMPLES = 2000
# Keeps a figure that stands exactly on a limit from failing by a rounding error.
_SLACK = 1e-9


@dataclass(frozen=True, slots=True)
class DecisionRule:
    max_completion_drop: float = 0.10
    max_cost_ratio: float = 1.0
    max_time_ratio: float = 1.2
    min_runs_per_arm: int = 10


RULE = DecisionRule()


@dataclass(frozen=True, slots=True)
class Ratio:
    """A figure with the router on, divided by that with it off, and a 95% interval. None is unknown."""

    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Arms:
    """One model's runs."""

    on: Runs
    off: Runs

    @classmethod
    def of(cls, runs: Runs) -> "Arms":
        return cls([run for run in runs if run.arm == "on"], [run for run in runs if run.arm == "off"])

    def ratio(self, figure: Callable[[Runs], float]) -> float | None:
        if not (self.on and self.off):
            return None
        on, off = figure(self.on), figure(self.off)
        if on == off:
            if math.isinf(on):
                return None
            return 1.0
        if off:
            return on / off
        return math.inf


def completion(runs: Runs) -> float:
    return sum(run.done for run in runs) / len(runs)


def cost_per_completed(runs: Runs) -> float:
    """Divide the cost of all runs, failed ones included, by the completed tasks."""
    done = sum(run.done for run in runs)
    if done:
        return math.fsum(run.usd for run in runs) / done
    return math.inf


def median_seconds(runs: Runs) -> float:
    return statistics.median(run.seconds for run in runs)


def cache_share(runs: Runs) -> float | None:
    told = [run.cached_tokens for run in runs if run.cached_tokens is not None]
    total = sum(run.prompt_tokens for run in runs)
    if told and total:
        return sum(told) / total
    return None


def failed_on(arms: Arms, rule: DecisionRule = RULE) -> list[str]:
    """The parts of the rule that the router fails with this model."""
    cost, time = arms.ratio(cost_per_completed), arms.ratio(median_seconds)
    met = {
        "completion": completion(arms.off) - completion(arms.on) <= rule.max_completion_drop + _SLACK,
        "cost": cost is not None and cost <= rule.max_cost_ratio + _SLACK,
        "time": time is not None and time <= rule.max_time_ratio + _SLACK,
    }
    return [part for part, is_met in met.items() if not is_met]


def verdict(models: Mapping[str, Arms], rule: DecisionRule = RULE) -> tuple[Verdict, list[str]]:
    """Return the verdict, and the models with which the router passes."""
    if any(min(len(arms.on), len(arms.off)) < rule.min_runs_per_arm for arms in models.values()):
        return "insufficient sample", []
    passing = [name for name, arms in models.items() if not failed_on(arms, rule)]
    if len(passing) == len(models):
        return "keep on", passing
    if passing:
        return "restrict", passing
    return "turn off", passing


def completion_ratio(arms: Arms) -> Ratio:
    """Combines the arms' Wilson intervals on a log scale: a bootstrap would call 10 of 10 certain."""
    on, off = completion(arms.on), completion(arms.off)
    (on_low, on_high), (off_low, off_high) = (
        wilson(sum(run.done for run in runs), len(runs)) for runs in (arms.on, arms.off)
    )
    if not off:
        if on:
            return Ratio(math.inf, on_low / off_high, math.inf)
        return Ratio(None)
    if not on:
        return Ratio(0.0, 0.0, on_high / off_low)
    below = math.hypot(math.log(on / on_low), math.log(off_high / off))
    above = math.hypot(math.log(on_high / on), math.log(off / off_low))
    return Ratio(on / off, on / off / math.exp(below), on / off * math.exp(above))


def resampled_ratio(arms: Arms, figure: Callable[[Runs], float]) -> Ratio:
    """A seeded percentile bootstrap that keeps the two runs of a task's round together."""
    by_round: dict[tuple[str, int], list[Tally]] = {}
    for run in sorted([*arms.on, *arms.off], key=lambda run: run.slot):
        by_round.setdefault((run.task, run.round), []).append(run)
    pairs, value = list(by_round.values()), arms.ratio(figure)
    if value is None or min(len(arms.on), len(arms.off)) < 2:
        return Ratio(value)
    draw = random.Random(0).choices
    drawn = (
        Arms.of([run for pair in draw(pairs, k=len(pairs)) for run in pair]).ratio(figure)
        for _ in range(_RESAMPLES)
    )
    ratios = sorted(ratio for ratio in drawn if ratio is not None)
    tail = len(ratios) // 40
    return Ratio(value, ratios[tail], ratios[-1 - tail])
