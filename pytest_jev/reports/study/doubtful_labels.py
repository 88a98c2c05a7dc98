"""The labels that are likeliest to be wrong. A label is only what the agent did."""

from collections import Counter
from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass

from pytest_jev.base.text import counted, listed
from pytest_jev.gate.pairs import tools_of
from pytest_jev.grading.outcomes import Outcome
from pytest_jev.providers.free import lexical

# What each sign adds to a router's margin against the label, which runs from 0 to 1.
_WITHOUT_PROBABILITIES, _SUSPECT, _OTHER_LABELS, _SPLIT = 0.5, 0.5, 0.5, 1.0
# After a call, a shorter request, such as "yes, go on", says too little of the state.
_FEWEST_WORDS = 4


@dataclass(frozen=True)
class Doubt:
    # The outcome under the router that speaks most against the label.
    step: Outcome
    router: str
    score: float
    reasons: tuple[str, ...]


def doubtful_labels(by_router: Mapping[str, Sequence[Outcome]], broken: Container[str] = ()) -> list[Doubt]:
    """Rank labels by doubt, averaged over the routers, so that one which all dispute comes first.

    The steps in `broken` were right in the baseline, so to relabel them would hide a regression.
    """
    answers: dict[str, dict[str, Outcome]] = {}
    for router, outcomes in by_router.items():
        for outcome in outcomes:
            answers.setdefault(outcome.id, {})[router] = outcome
    steps = [next(iter(each.values())) for each in answers.values()]
    # Whoever wrote a forbid or a set of calls meant it, and the queue can only name one tool.
    steps = [step for step in steps if step.checks is None or step.checks.judges_pick]
    likenesses = list(map(_likeness, steps))
    labels: dict[Hashable, Counter[tuple[str, ...]]] = {}
    # One vote a group, since a run may go through like states and rightly call something else each time.
    votes = {(like, step.group): tools_of(step) for like, step in zip(likenesses, steps, strict=True) if like}
    for (like, _), label in votes.items():
        labels.setdefault(like, Counter())[label] += 1
    doubts = []
    for step, like in zip(steps, likenesses, strict=True):
        others = Counter(labels.get(like, ()))
        others[votes.get((like, step.group), ())] -= 1
        if step.id not in broken:
            doubts.append(_doubt(answers[step.id], +others))
    return sorted((doubt for doubt in doubts if doubt.reasons), key=lambda doubt: -doubt.score)


def _doubt(answers: Mapping[str, Outcome], others: Counter[tuple[str, ...]]) -> Doubt:
    disputes = {}
    for router, step in answers.items():
        sign = _against(step, router)
        if sign:
            disputes[router] = (sign[0] / len(answers), sign[1])
    router = max(disputes, key=lambda name: disputes[name][0], default=next(iter(answers)))
    step = answers[router]
    signs = [*disputes.values(), *filter(None, [_split(step), _failed(step), _outvoted(step, others)])]
    return Doubt(step, router, sum(score for score, _ in signs), tuple(words for _, words in signs))


def _likeness(step: Outcome) -> Hashable:
    """Build a key that states share if they have the same catalog, previous tool and words."""
    words = frozenset(lexical.words(step.request))
    if not words or (step.previous and len(words) < _FEWEST_WORDS):
        return None
    return step.catalog, step.previous, words


def _against(step: Outcome, router: str) -> tuple[float, str] | None:
    # A forbidden call is the router's fault, whatever the label.
    if step.hit or step.rule or step.fallback or step.forbidden:
        return None
    if not step.probabilities:
        return _WITHOUT_PROBABILITIES, f"{router} picked {step.choice}."
    picked = step.probabilities.get(step.choice or "", 0)
    right = sum(step.probabilities.get(name, 0) for name in step.serves)
    return max(picked - right, 0), f"{router} gives {step.choice} {picked:.0%}, and the label {right:.0%}."


def _split(step: Outcome) -> tuple[float, str] | None:
    if not step.split_from:
        return None
    return _SPLIT, f"{listed(step.split_from)} was split, and any of its parts counts as right here."


def _failed(step: Outcome) -> tuple[float, str] | None:
    if not step.suspect:
        return None
    return _SUSPECT, f"The agent's call failed or got no result ({step.failure or 'no details'})."


def _outvoted(step: Outcome, others: Counter[tuple[str, ...]]) -> tuple[float, str] | None:
    differing = {label: count for label, count in others.items() if set(label).isdisjoint(tools_of(step))}
    votes = sum(differing.values())
    if not votes or 2 * votes < others.total():
        return None
    names = listed([" or ".join(label) for label in differing], 3)
    return (
        _OTHER_LABELS * votes / others.total(),
        f"In {counted(votes, 'other group')}, a similar step expects: {names}.",
    )
