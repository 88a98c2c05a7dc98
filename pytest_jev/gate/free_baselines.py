"""The router beside what costs nothing, on the same steps."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from pytest_jev.gate.statistics import loss_interval
from pytest_jev.grading.metrics import View, rate
from pytest_jev.grading.outcomes import Figure, Outcome, is_right_pick
from pytest_jev.suite.frozen_split import fold_of


@dataclass(frozen=True, kw_only=True)
class Contest:
    """Two ways to pick, on the same steps. The difference is ours minus theirs, with a clustered interval."""

    ours: Figure
    theirs: Figure
    only_ours: int
    only_theirs: int
    difference: float
    low: float | None
    high: float | None
    # The groups with a step that only one side got right. One run is no proof, however long it is.
    differing_groups: int

    @property
    def is_won(self) -> bool:
        return self.low is not None and self.low > 0 and self.differing_groups > 1

    @property
    def is_lost(self) -> bool:
        return self.high is not None and self.high < 0 and self.differing_groups > 1


def contest(trials: Iterable[tuple[str, bool, bool]]) -> Contest | None:
    """From each step's cluster, our hit and theirs. None without steps."""
    steps = list(trials)
    if not steps:
        return None
    sizes = Counter(group for group, _, _ in steps)
    won = Counter(group for group, ours, theirs in steps if ours and not theirs)
    lost = Counter(group for group, ours, theirs in steps if theirs and not ours)
    interval = loss_interval([(lost[group], won[group], size) for group, size in sizes.items()])
    return Contest(
        ours=rate((group, ours) for group, ours, _ in steps),
        theirs=rate((group, theirs) for group, _, theirs in steps),
        only_ours=won.total(),
        only_theirs=lost.total(),
        difference=(won.total() - lost.total()) / len(steps),
        low=-interval[0] if interval else None,
        high=interval[1] if interval else None,
        differing_groups=len(won | lost),
    )


def against_baselines(steps: Sequence[Outcome], view: View) -> dict[str, Contest]:
    """Over the steps with a tool for which each baseline has a pick."""
    picks = {
        "repeat-last": [step.previous for step in steps],
        "most-frequent": _most_frequent_picks(steps, view),
    }
    contests = {
        name: contest(
            (step.group, is_right_pick(step), pick in step.serves)
            for step, pick in zip(steps, chosen, strict=True)
            if step.expected and pick is not None
        )
        for name, chosen in picks.items()
    }
    return {name: result for name, result in contests.items() if result}


def _most_frequent_picks(steps: Sequence[Outcome], view: View) -> list[str | None]:
    """Cross-fitted as the router of that name is: no step's own group is counted for it."""
    folds = [fold_of(step.group, step.split) for step in steps]
    calls: dict[int, Counter[str]] = {}
    for step, fold in zip(steps, folds, strict=True):
        if fold is not None:
            calls.setdefault(fold, Counter()).update(step.expected)

    @cache
    def pick(catalog: str, held_out: int | None) -> str | None:
        counts = {
            name: sum(called[name] for fold, called in calls.items() if fold != held_out)
            for name in view.names[catalog]
        }
        return max(filter(counts.__getitem__, counts), key=counts.__getitem__, default=None)

    return [pick(step.catalog, fold) for step, fold in zip(steps, folds, strict=True)]
