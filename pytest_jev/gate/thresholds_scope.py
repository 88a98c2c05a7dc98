"""Thresholds that pass only because steps have left them, or have been regrouped, since the baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_jev.base.words import counted, listed
from pytest_jev.gate.differences import Differences
from pytest_jev.gate.regrading import under_label_of
from pytest_jev.gate.thresholds import judge
from pytest_jev.grading.outcomes import Breach, Outcome
from pytest_jev.grading.scope import Gate


def escaped_thresholds(gates: Sequence[Gate], differences: Differences) -> Iterator[Breach]:
    if not gates:
        return
    after = differences.after
    pairs = [(differences.saved_under_new_names(new), new) for _, new in differences.pairs]
    for gate in gates:
        left = [(old, new) for old, new in pairs if gate.covers(old) and not gate.covers(new)]
        groups = {}
        if gate.interval == "clustered":
            groups = {new.id: old.group for old, new in pairs if old.group != new.group}
        if not (left or groups) or judge(gate, after.steps, after).verdict != "pass":
            continue
        returned = {new.id: _under_old_label(old, new, after.deadline_ms) for old, new in left}
        steps = [replace(returned.get(s.id, s), group=groups.get(s.id, s.group)) for s in after.steps]
        scope = [*after.steps, *(old for old, _ in left)]
        if judge(gate, scope, replace(after, steps=tuple(steps))).verdict == "fail":
            cause = "groups changed"
            if left:
                cause = f"{counted(len(left), 'step')} left it ({listed(list(returned), 3)})"
            yield Breach("scope", None, f"the gate {gate.name} passes only because {cause}")


def _under_old_label(old: Outcome, new: Outcome, deadline_ms: float | None) -> Outcome:
    if set(old.expected) == set(new.expected) and old.checks == new.checks:
        return new
    return replace(under_label_of(old, new, deadline_ms), expected=old.expected, checks=old.checks)
