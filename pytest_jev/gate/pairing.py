"""Matches each step with its answers in the baseline and the anchor, on today's terms or the baseline's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pytest_jev.base.renames import Renames
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.gate.comparison import Measured
from pytest_jev.gate.pairs import Pair, Pairs
from pytest_jev.gate.regrading import under_label_of, under_new_names
from pytest_jev.gate.retry_rules import Retried
from pytest_jev.grading.answer import Checks
from pytest_jev.grading.outcomes import DRAFT_TAG, Outcome, Results, deadline_of


@dataclass(frozen=True)
class Regraded:
    """Earlier answers by today's step id, graded under today's labels, rules and names."""

    # The baseline's. A step that is absent keeps its saved grade.
    baseline: Mapping[str, Outcome] = field(default_factory=dict)
    # The anchor's, where it is not the baseline's.
    anchor: Mapping[str, Outcome] = field(default_factory=dict)
    renames: Renames = field(default_factory=dict)
    # The sampled steps whose flips can be asked again.
    retried: Mapping[str, Retried] = field(default_factory=dict)
    # Of each sampled step with an edited label and another answer, whether it flipped under the old label.
    relabelled: Mapping[str, bool] = field(default_factory=dict)
    # Where today's deadline is shorter: today's steps, and all of the above, under the baseline's.
    at_baseline_deadline: "tuple[Sequence[Outcome], Regraded] | None" = None


@dataclass(frozen=True)
class Pairing:
    # Drafts too.
    paired: Sequence[Pair]
    # Today's measured steps, paired or not.
    steps: Sequence[Outcome]
    regraded: Regraded
    # The reason for each of the baseline's steps that no longer counts.
    lost: dict[str, str] = field(default_factory=dict)
    # The steps whose earlier arguments were right only for the parameters or lookups of their day.
    restated: frozenset[str] = frozenset()

    @cached_property
    def since_baseline(self) -> Pairs:
        return Pairs(self.paired).with_confirmations(self.regraded.retried, self.regraded.relabelled)

    @cached_property
    def since_anchor(self) -> list[Pair]:
        """The sampled steps. One that is new is its own anchor."""
        anchored = {id_: old for id_, old in self.regraded.anchor.items() if id_ not in self.restated}
        earlier = {new.id: old for old, new in self.since_baseline.all} | anchored
        return [(earlier.get(step.id, step), step) for step in self.steps if not step.written]


def collect_regraded(measured: Mapping[str, Measured], renames: Renames) -> Regraded:
    at_baseline_deadline = None
    if any(each.at_baseline_deadline for each in measured.values()):
        steps = {step_id: each.at_baseline_deadline or each for step_id, each in measured.items()}
        at_baseline_deadline = [each.outcome for each in steps.values()], collect_regraded(steps, renames)
    return Regraded(
        baseline={step_id: each.earlier or each.outcome for step_id, each in measured.items()},
        anchor={step_id: each.anchor for step_id, each in measured.items() if each.anchor},
        renames=renames,
        retried={
            key: each.retried for key, each in measured.items() if each.retried and not each.outcome.written
        },
        relabelled={
            step_id: each.flipped_before_relabelling
            for step_id, each in measured.items()
            if each.flipped_before_relabelling is not None
        },
        at_baseline_deadline=at_baseline_deadline,
    )


def flips_to_confirm(before: Results, after: Results, regraded: Regraded) -> list[str]:
    """All that a verdict could wait for, on today's terms or on the baseline's."""
    pairing = pairing_of(before, after, regraded)
    due = pairing.since_baseline.confirmation.due
    if changed_terms(before, pairing):
        due += on_baselines_terms(before, after, regraded).since_baseline.confirmation.due
    return list(dict.fromkeys(due))


def pairing_of(before: Results, after: Results, regraded: Regraded) -> Pairing:
    today = {step.id: step for step in after.steps}
    paired, lost, restated = [], {}, set()
    for old in before.steps:
        if old.error is not None:
            continue
        new = today.get(old.id)
        if new is None:
            lost[old.id] = "skipped" if old.id in after.skipped else "removed or renamed"
        elif new.error is not None:
            lost[old.id] = "not measured"
        elif new.fingerprint != old.fingerprint:
            lost[old.id] = "edited, or its id went to another step"
        else:
            earlier = regraded.baseline.get(old.id) or _under_new_label(old, new, before, after, regraded)
            if _lost_only_its_arguments(old, earlier) and _is_asked_otherwise(old, new, before, after):
                misses = old.repeat_misses[: len(earlier.repeats)]
                earlier = replace(earlier, hit=True, args_hit=True, miss=None, repeat_misses=misses)
                restated.add(new.id)
            paired.append((earlier, new))
            if DRAFT_TAG in new.tags and DRAFT_TAG not in old.tags:
                lost[old.id] = f"now a draft, by the tag {DRAFT_TAG}"
    measured = [step for step in after.steps if step.error is None]
    return Pairing(paired, measured, regraded, lost, frozenset(restated))


def _lost_only_its_arguments(saved: Outcome, regraded: Outcome) -> bool:
    """They met its label, or it lacks one that is checked now, as where tools were merged into one."""
    if not saved.hit or regraded.args_hit is not False or regraded.forbidden:
        return False
    checks = regraded.checks or Checks()
    checked = {name for entry in (*checks.expect, *checks.expect_all) for name in entry.args or ()}
    given = {name for call in regraded.calls if isinstance(call.args, dict) for name in call.args}
    return bool(saved.args_hit or checked - given)


def _is_asked_otherwise(old: Outcome, new: Outcome, before: Results, after: Results) -> bool:
    """Whether the right arguments may have changed, which is no correction of a label."""
    told, telling = ((step.checks or Checks()).lookups for step in (old, new))
    if any(result != telling.get(tool, result) for tool, result in told.items()):
        return True
    return _parameters(old, before) != _parameters(new, after)


def _parameters(step: Outcome, results: Results) -> set[str | None]:
    return {tool.parameters for tool in results.catalogs[step.catalog].tools if tool.name in step.expected}


def changed_terms(before: Results, today: Pairing) -> list[str]:
    """What differs from the baseline, of all that can hide a loss without changing an answer or a label."""
    counted = _counted_steps(before)
    terms = []
    # A new step is in no pair, but it would thin out drift.
    steps = today.steps if today.regraded.anchor else [new for _, new in today.paired]
    if any(step.id not in counted and DRAFT_TAG not in step.tags for step in steps):
        terms.append("steps")
    if any(new.id in counted and new.group != counted[new.id].group for _, new in today.paired):
        terms.append("groups")
    if today.regraded.at_baseline_deadline:
        terms.append("deadline_ms")
    return terms


def on_baselines_terms(before: Results, after: Results, regraded: Regraded) -> Pairing:
    """Only the steps that counted then, in the groups and under the deadline that they had."""
    counted = _counted_steps(before)
    steps, regraded = regraded.at_baseline_deadline or (after.steps, regraded)
    regrouped = tuple(replace(step, group=counted[step.id].group) for step in steps if step.id in counted)
    return pairing_of(before, replace(after, steps=regrouped), regraded)


def _counted_steps(results: Results) -> dict[str, Outcome]:
    return {step.id: step for step in results.steps if step.error is None and DRAFT_TAG not in step.tags}


def _under_new_label(
    old: Outcome, new: Outcome, before: Results, after: Results, regraded: Regraded
) -> Outcome:
    """Saved results hold no rules to grade by, but the later step says which options are right."""
    is_same_label = old.expected == new.expected and old.checks == new.checks
    if is_same_label and not new.checks and not regraded.renames:
        return old
    offered = [tool.name for tool in after.catalogs[new.catalog].tools]
    old = under_new_names(old, offered, regraded.renames, new)
    if (is_same_label and not new.checks) or not {NO_TOOL, *offered}.issuperset(old.expected):
        # The tool may only have been renamed, and then the saved grade is the true one.
        return old
    return under_label_of(new, old, deadline_of(before, old.agent))
