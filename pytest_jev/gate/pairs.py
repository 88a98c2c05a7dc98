"""Two answers to each step, and what flipped between them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

from pytest_jev.base.tools import NO_TOOL
from pytest_jev.gate.retry_rules import Confirmation, Reasked, confirmation_of
from pytest_jev.gate.statistics import loss_interval
from pytest_jev.grading.answer import pick_of
from pytest_jev.grading.outcomes import DRAFT_TAG, Outcome, ToolChange

# Identical requests have been seen to move a probability by up to 0.16.
_DECISIVE_MOVE = 0.25
_DECISIVE_SCORE = 4

# The earlier answer and today's, both graded under today's label and rules.
Pair = tuple[Outcome, Outcome]


class Pairs:
    """The paired steps that the regression rules count: all but drafts."""

    def __init__(self, pairs: Iterable[Pair], reasked: Mapping[str, Reasked] | None = None) -> None:
        self.all = [(old, new) for old, new in pairs if DRAFT_TAG not in new.tags]
        self.broken = [(old, new) for old, new in self.all if old.hit and not new.hit]
        fixes = [(old, new) for old, new in self.all if new.hit and not old.hit]
        # A router that is shown the request beside its answer has proved nothing.
        self.fixed = [(old, new) for old, new in fixes if not new.quoted]
        self.quoted_fixes = len(fixes) - len(self.fixed)
        self.confirmation = Confirmation()
        if reasked and self.broken:
            self.confirmation = confirmation_of((new.id for _, new in self.broken + self.fixed), reasked)

    def is_decisive(self, old: Outcome, new: Outcome) -> bool:
        if new.id in self.confirmation.held:
            return self.confirmation.held[new.id]
        if old.repeats or new.repeats:
            return all(len({miss is None for miss in side.repeat_misses}) <= 1 for side in (old, new))
        before, after = _probability_of_a_hit(old), _probability_of_a_hit(new)
        if before is None or after is None:
            return True
        return round(abs(after - before), 9) >= _DECISIVE_MOVE

    @cached_property
    def changed_picks(self) -> list[Pair]:
        return [(old, new) for old, new in self.all if pick_of(old) != pick_of(new) or old.hit != new.hit]

    @cached_property
    def group_sizes(self) -> Counter[str]:
        return Counter(new.group for _, new in self.all)

    @cached_property
    def flips(self) -> list[tuple[Outcome, int, bool]]:
        """Each flipped step, with 1 for a break or -1 for a fix, and whether the flip is decisive."""
        signed = ((self.broken, 1), (self.fixed, -1))
        return [(new, sign, self.is_decisive(old, new)) for pairs, sign in signed for old, new in pairs]

    @cached_property
    def group_scores(self) -> list[int]:
        """Positive where a group lost."""
        scores: Counter[str] = Counter()
        for step, sign, decisive in self.flips:
            scores[step.group] += sign * _DECISIVE_SCORE if decisive else sign
        return list(scores.values())

    @cached_property
    def tools(self) -> dict[str, ToolChange]:
        """Every tool that a step expects, from the largest net loss to the largest net gain."""
        steps, lost, gained = map(_steps_by_tool, (self.all, self.broken, self.fixed))
        hits = _steps_by_tool(pair for pair in self.all if pair[0].hit)
        return {
            name: ToolChange(
                name=name, steps=steps[name], hits_before=hits[name], lost=lost[name], gained=gained[name]
            )
            for name in sorted(steps, key=lambda name: gained[name] - lost[name])
        }

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The largest loss and the largest gain."""
        broken = Counter(new.group for _, new in self.broken)
        fixed = Counter(new.group for _, new in self.fixed)
        return loss_interval([(broken[group], fixed[group], n) for group, n in self.group_sizes.items()])

    def groups_by_tool(self, *, decisive_only: bool) -> tuple[Counter[str], Counter[str]]:
        """For each tool, how many groups have a net loss on it, and how many a net gain."""
        net: Counter[tuple[str, str]] = Counter()
        for step, sign, decisive in self.flips:
            if decisive or not decisive_only:
                for tool in tools_of(step):
                    net[tool, step.group] += sign
        losses = Counter(tool for (tool, _), loss in net.items() if loss > 0)
        gains = Counter(tool for (tool, _), loss in net.items() if loss < 0)
        return losses, gains

    @cached_property
    def takings(self) -> dict[str | None, list[tuple[Outcome, int]]]:
        """The decisive flips by their wrong pick, with 1 where it took the step and -1 where it let go."""
        takings: dict[str | None, list[tuple[Outcome, int]]] = {}
        for pairs, sign in ((self.broken, 1), (self.fixed, -1)):
            for old, new in pairs:
                if self.is_decisive(old, new):
                    takings.setdefault(wrong_pick(new if old.hit else old), []).append((new, sign))
        return takings


def tools_of(step: Outcome) -> tuple[str, ...]:
    if step.checks and step.checks.only_forbids:
        return step.checks.forbidden_tools
    return step.expected or (NO_TOOL,)


def wrong_pick(step: Outcome) -> str | None:
    """None for a hit, a fallback, and a miss for which the pick is not to blame."""
    if step.hit or step.choice in step.serves:
        return None
    return pick_of(step)


def _probability_of_a_hit(step: Outcome) -> float | None:
    # Probabilities are of the pick, and say nothing of a miss by anything else.
    if not step.probabilities or step.fallback or (not step.hit and step.choice in step.serves):
        return None
    return sum(step.probabilities.get(name, 0) for name in step.serves)


def _steps_by_tool(pairs: Iterable[Pair]) -> Counter[str]:
    return Counter(tool for _, new in pairs for tool in tools_of(new))
