"""Whether the router's certainty tells its right answers from its wrong ones."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from pytest_jev.base.tools import NO_TOOL
from pytest_jev.grading.metrics import rate
from pytest_jev.grading.outcomes import Figure, Outcome, confidence_of, is_right_pick, pick_probability

_THRESHOLDS = (*(tenths / 10 for tenths in range(10)), 0.95, 0.99)
_BINS = 10
# Rounded probabilities can put the pick a little under another option.
_FAR = 0.1


class CurvePoint(NamedTuple):
    """The effect of offering only the pick wherever confidence is at least `threshold`."""

    threshold: float
    restricted: Figure
    right: Figure


class Bin(NamedTuple):
    start: float
    end: float
    mean_probability: float
    right: Figure


class Calibration(NamedTuple):
    bins: tuple[Bin, ...]
    n: int
    ece: float
    brier: float


def confidence_curve(steps: Sequence[Outcome]) -> list[CurvePoint]:
    """Try each threshold on the steps with a tool. A fallback or `no_tool` is never restricted."""
    with_tool = [step for step in steps if step.expected]
    picks = [
        (confidence, step)
        for step in with_tool
        if step.choice != NO_TOOL and (confidence := confidence_of(step)) is not None
    ]
    points = []
    for threshold in _THRESHOLDS:
        right = rate(
            (step.group, is_right_pick(step)) for confidence, step in picks if confidence >= threshold
        )
        if right.n:
            restricted = Figure(hits=right.n, n=len(with_tool), value=right.n / len(with_tool))
            points.append(CurvePoint(threshold, restricted, right))
    return points


def lowest_safe_threshold(curve: Sequence[CurvePoint], target: float) -> CurvePoint | None:
    return next((point for point in curve if meets(point.right, target)), None)


def meets(figure: Figure, target: float) -> bool:
    """Whether the clustered bound reaches the target. A single conversation's steps never do."""
    return figure.clustered_low is not None and figure.clustered_low >= target


def falls_short(figure: Figure, target: float) -> bool:
    return figure.clustered_high is not None and figure.clustered_high < target


def calibration(steps: Sequence[Outcome]) -> Calibration | None:
    """Compare the pick's probability with its hit rate, over all steps that have one."""
    answers = [(p, step) for step in steps if (p := pick_probability(step)) is not None]
    if not answers:
        return None
    binned: dict[int, list[tuple[float, Outcome]]] = {}
    for p, step in answers:
        binned.setdefault(min(int(round(p * _BINS, 9)), _BINS - 1), []).append((p, step))
    bins = tuple(
        Bin(
            index / _BINS,
            (index + 1) / _BINS,
            fmean(p for p, _ in members),
            rate((step.group, is_right_pick(step)) for _, step in members),
        )
        for index, members in sorted(binned.items())
    )
    gaps = sum(each.right.n * abs((each.right.value or 0) - each.mean_probability) for each in bins)
    brier = fmean((p - is_right_pick(step)) ** 2 for p, step in answers)
    return Calibration(bins, len(answers), gaps / len(answers), brier)


def far_from_likeliest(steps: Sequence[Outcome]) -> list[tuple[Outcome, str]]:
    """Answers whose pick is well under their likeliest option, each with that option."""
    found = []
    for step in steps:
        picked = pick_probability(step)
        if picked is not None and step.probabilities:
            likeliest = max(step.probabilities, key=step.probabilities.__getitem__)
            if round(step.probabilities[likeliest] - picked, 9) > _FAR:
                found.append((step, likeliest))
    return found
