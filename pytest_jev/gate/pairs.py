"""Two answers to each step, and what flipped between them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from pytest_jev.base.tools import NO_TOOL
from pytest_jev.gate.retry_rules import Confirmation, Retried, select_confirmations
from pytest_jev.gate.statistics import loss_interval
from pytest_jev.grading.answer import calls_of, pick_of
from pytest_jev.grading.checks import forbidden_calls
from pytest_jev.grading.outcomes import DRAFT_TAG, Outcome, ToolChange, only_forbids

# Identical requests have been seen to move a probability by up to 0.16.
DECISIVE_MOVE = 0.25
_DECISIVE_SCORE = 4

# The earlier answer and today's, both graded under today's label and rules.
Pair = tuple[Outcome, Outcome]


class Subject(NamedTuple):
    """What a step is counted under: a tool that it expects, or one that it forbids."""

    tool: str
    is_forbidden: bool = False


class Pairs:
    """The paired steps that the regression rules count: all but drafts."""

    def __init__(self, pairs: Iterable[Pair], confirmation: Confirmation | None = None) -> None:
        self.all = [(old, new) for old, new in pairs if DRAFT_TAG not in new.tags]
        changed = [(old, new) for old, new in self.all if old is not new]
        self.broken = [(old, new) for old, new in changed if is_worse_answer(old, new)]
        # A router that is shown the request beside its answer has proved nothing.
        self.fixed = [(old, new) for old, new in changed if is_worse_answer(new, old) and not new.quoted]
        self.confirmation = confirmation or Confirmation()

    @cached_property
    def sampled(self) -> "Pairs":
        """Without the written cases, each of which has a verdict of its own."""
        return Pairs(((old, new) for old, new in self.all if not new.written), self.confirmation)

    def with_confirmations(self, retried: Mapping[str, Retried], relabelled: Mapping[str, bool]) -> "Pairs":
        """`relabelled` says, of each step with an edited label, whether it flipped under the old one."""
        sampled = self.sampled
        if not retried or not sampled.broken:
            return self
        flips = [new.id for _, new in sampled.broken + sampled.fixed if new.id not in relabelled]
        if all(new.id in relabelled for _, new in sampled.broken):
            # An edit to a label needs no recording.
            flips = []
        return Pairs(self.all, select_confirmations(flips, retried, list(filter(relabelled.get, relabelled))))

    def is_decisive(self, old: Outcome, new: Outcome) -> bool:
        if new.written:
            return False
        if new.id in self.confirmation.held:
            return self.confirmation.held[new.id]
        if old.repeats or new.repeats:
            return all(len({miss is None for miss in side.repeat_misses}) <= 1 for side in (old, new))
        return not is_near_tie(old, new)

    @cached_property
    def changed_picks(self) -> list[Pair]:
        return [(old, new) for old, new in self.all if pick_of(old) != pick_of(new) or old.hit != new.hit]

    @cached_property
    def group_sizes(self) -> Counter[str]:
        return Counter(new.group for _, new in self.all)

    @cached_property
    def flips(self) -> list[tuple[Outcome, int, bool]]:
        """The missing side of each flip, 1 for a break or -1 for a fix, and whether it is decisive."""
        breaks = [(new, 1, self.is_decisive(old, new)) for old, new in self.broken]
        fixes = [(replace(old, group=new.group), -1, self.is_decisive(old, new)) for old, new in self.fixed]
        return breaks + fixes

    @cached_property
    def group_scores(self) -> list[int]:
        """Positive where a group lost."""
        scores: Counter[str] = Counter()
        for step, sign, decisive in self.flips:
            scores[step.group] += sign * _DECISIVE_SCORE if decisive else sign
        return list(scores.values())

    @cached_property
    def tools(self) -> dict[Subject, ToolChange]:
        """Every tool that a step expects or forbids, from the largest net loss to the largest net gain."""
        steps, hits = Counter[Subject](), Counter[Subject]()
        for old, new in self.all:
            subjects = subjects_of(new)
            steps.update(subjects)
            if old.hit:
                hits.update(subjects)
        lost = Counter(each for _, new in self.broken for each in subjects_missed(new))
        gained = Counter(each for old, _ in self.fixed for each in subjects_missed(old))
        return {
            each: ToolChange(
                name=each.tool,
                steps=steps[each],
                hits_before=hits[each],
                lost=lost[each],
                gained=gained[each],
                is_forbidden=each.is_forbidden,
            )
            for each in sorted(steps, key=lambda each: gained[each] - lost[each])
        }

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The largest loss and the largest gain."""
        broken = Counter(new.group for _, new in self.broken)
        fixed = Counter(new.group for _, new in self.fixed)
        return loss_interval([(broken[group], fixed[group], n) for group, n in self.group_sizes.items()])

    def groups_by_tool(self, *, decisive_only: bool) -> tuple[Counter[Subject], Counter[Subject]]:
        """For each tool, how many groups have a net loss on it, and how many a net gain."""
        net: Counter[tuple[Subject, str]] = Counter()
        for step, sign, decisive in self.flips:
            if decisive or not decisive_only:
                for subject in self.tools.keys() & subjects_missed(step):
                    net[subject, step.group] += sign
        losses = Counter(subject for (subject, _), loss in sorted(net.items()) if loss > 0)
        gains = Counter(subject for (subject, _), loss in net.items() if loss < 0)
        return losses, gains

    @cached_property
    def takings(self) -> dict[str | None, list[tuple[Outcome, int]]]:
        """The decisive flips by their wrong pick, with 1 where it took the step and -1 where it let go."""
        takings: dict[str | None, list[tuple[Outcome, int]]] = {}
        for step, sign, decisive in self.flips:
            if decisive:
                takings.setdefault(wrong_pick(step), []).append((step, sign))
        return takings


def is_worse_answer(one: Outcome, other: Outcome) -> bool:
    """Whether the other misses where one hits, by its pick or by the log's identifiers."""
    if not one.hit:
        return False
    return not other.hit or (one.wrong_identifier == "" and bool(other.wrong_identifier))


def is_near_tie(old: Outcome, new: Outcome) -> bool:
    """Whether the right tools' probability moved by no more than identical requests move it."""
    before, after = _probability_of_a_hit(old), _probability_of_a_hit(new)
    if before is None or after is None or old.hit == new.hit:
        return False
    return round(abs(after - before), 9) < DECISIVE_MOVE


def subjects_of(step: Outcome) -> list[Subject]:
    forbidden = [Subject(tool, True) for tool in step.checks.forbidden_tools] if step.checks else []
    expected = () if only_forbids(step) else step.expected or (NO_TOOL,)
    return [*map(Subject, expected), *forbidden]


def tools_of(step: Outcome) -> tuple[str, ...]:
    """The tools that a step expects or, where it only forbids, those."""
    return tuple(each.tool for each in subjects_of(step) if each.is_forbidden == only_forbids(step))


def subjects_missed(miss: Outcome) -> list[Subject]:
    """Those that a miss went against. The right pick loses nothing by a forbidden call that follows it."""
    offences = [Subject(tool, True) for tool in forbidden_tools_called(miss)]
    if offences and miss.rule:
        return offences
    return [*(subject for subject in subjects_of(miss) if not subject.is_forbidden), *offences]


def forbidden_tools_called(step: Outcome) -> Collection[str]:
    if not (step.forbidden and step.checks):
        return ()
    calls = [call for attempt in step.repeats or [step] for call in calls_of(attempt)]
    return {call.tool: None for call in forbidden_calls(calls, step.checks)}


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
