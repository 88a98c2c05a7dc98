"""Compares one graded step with the baseline: its earlier answers, its retries, and a case's verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

from pytest_jev.base.renames import successors, with_new_patterns
from pytest_jev.cassettes.replay import Staleness
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.pairs import is_near_tie, is_worse_answer
from pytest_jev.gate.regrading import is_relabelled, is_same_answer, regraded, under_label_of, under_new_names
from pytest_jev.gate.regression_rules import newly_risky_calls
from pytest_jev.gate.retry_rules import Grade, GradeAnswer, Question, Retried, confirm_flip, retry_case
from pytest_jev.grading.answer import Answer, fields_of
from pytest_jev.grading.equivalence import Predicate
from pytest_jev.grading.outcomes import DRAFT_TAG, CaseVerdict, Outcome, VerdictKind, deadline_of
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case

# The service failed, and not the model's judgement.
_UNUSABLE = ("invalid_answer", "blocked", "too_long")


@dataclass(frozen=True, slots=True)
class Measured:
    """One step, asked, graded and compared."""

    outcome: Outcome
    stale: Staleness | None = None
    # What keeps the step from being measured, and no recording would fix.
    fault: str | None = None
    # Each router that a planner called, with the model that answered for it.
    inner_models: tuple[tuple[str, str], ...] = ()
    # The baseline's answer under today's label and rules, where it is not today's answer.
    earlier: Outcome | None = None
    # The anchor's answer, graded likewise, where it is not the baseline's.
    anchor: Outcome | None = None
    retried: Retried | None = None
    # Why a sampled step's flip is not asked again.
    obstacle: str | None = None
    # On a sampled step with an edited label: whether it flipped under the old one.
    flipped_before_relabelling: bool | None = None
    # Set where today's deadline is shorter than the baseline's.
    at_baseline_deadline: "Measured | None" = None


class Retries(Protocol):
    """The fresh answers that are recorded for a router's steps."""

    def answer(self, case: Case, question: Question) -> Answer | None: ...

    def is_unchanged(self, case: Case) -> bool:
        """Whether today's request is the baseline's own."""

    def obstacle(self, case: Case) -> str | None:
        """Why the baseline's request cannot be asked beside today's."""


def compare_step(
    measured: Measured,
    case: Case,
    rules: Sequence[Predicate],
    target: Target,
    suite: Suite,
    baseline: Baseline,
    retries: Retries,
) -> Measured:
    """`target` is the step's own router, and `measured` has today's graded answer."""
    today, is_written_case = measured.outcome, baseline.is_written(case)
    if today.written != is_written_case or today.verdict:
        today = replace(today, written=is_written_case, verdict=None)
    step = _Step(today, case, rules, target, suite, baseline, retries)
    compared = step.compared(today, target.deadline_ms, measured.inner_models)
    if is_written_case and DRAFT_TAG not in case.tags:
        verdict, retried = step.verdict()
        if verdict:
            compared = replace(compared, outcome=replace(today, verdict=verdict), retried=retried)
    if step.longer_deadline_ms != target.deadline_ms:
        in_time = step.regraded(today, step.longer_deadline_ms)
        compared = replace(compared, at_baseline_deadline=step.compared(in_time, step.longer_deadline_ms))
    return compared


@dataclass
class _Step:
    today: Outcome
    case: Case
    rules: Sequence[Predicate]
    target: Target
    suite: Suite
    baseline: Baseline
    retries: Retries

    def __post_init__(self) -> None:
        self.accepted = self.baseline.steps.get(self.case.id)
        anchored = self.baseline.anchor_of(self.case, self.suite)
        self.anchored = None if anchored is self.accepted else anchored
        # Under it, a shorter deadline cannot turn the baseline's hits into known misses.
        self.longer_deadline_ms = self.target.deadline_ms
        if self.baseline.results and self.longer_deadline_ms is not None:
            accepted_ms = deadline_of(self.baseline.results, (self.accepted or self.today).agent)
            self.longer_deadline_ms = accepted_ms and max(accepted_ms, self.longer_deadline_ms)

    def regraded(self, answer: Answer, deadline_ms: float | None) -> Outcome:
        answer = under_new_names(answer, self.case.catalog.names, self.suite.settings.renames, self.today)
        graded = regraded(answer, self.today, self.case.label, self.rules, deadline_ms)
        return replace(graded, wrong_identifier=self.case.wrong_identifier(graded))

    def compared(
        self, today: Outcome, deadline_ms: float | None, inner_models: tuple[tuple[str, str], ...] = ()
    ) -> Measured:
        anchor = self.regraded(self.anchored, deadline_ms) if self.anchored else None
        if not self.accepted or is_same_answer(self.accepted, today, deadline_ms):
            return Measured(today, inner_models=inner_models, anchor=anchor)
        earlier = self.regraded(self.accepted, deadline_ms)
        measured = Measured(today, inner_models=inner_models, earlier=earlier, anchor=anchor)
        if today.written or not self.target.confirms_flips:
            return measured
        if self._is_relabelled:
            under_old_label = under_label_of(self.accepted, today, deadline_ms)
            flipped = any(
                map(is_worse_answer, (self.accepted, under_old_label), (under_old_label, self.accepted))
            )
            measured = replace(measured, flipped_before_relabelling=flipped)
        is_break = is_worse_answer(earlier, today)
        if not is_break and not is_worse_answer(today, earlier):
            return measured
        obstacle = "the step has `repeat`" if self.case.attempts > 1 else self.retries.obstacle(self.case)
        if obstacle:
            return replace(measured, obstacle=obstacle)
        passes = _keeps_identifiers if earlier.hit and today.hit else _is_hit
        grade = self._grader(passes, deadline_ms, deadline_ms)
        return replace(measured, retried=confirm_flip(grade, is_break=is_break))

    def verdict(self) -> tuple[CaseVerdict | None, Retried | None]:
        """The first rule that fits decides."""
        today, accepted, settings = self.today, self.accepted, self.suite.settings
        if today.hit and not settings.risky:
            return None, None
        if accepted is None or accepted.fingerprint != today.fingerprint:
            return (None if today.hit else CaseVerdict(kind="new")), None
        earlier = self.regraded(accepted, self.longer_deadline_ms)
        if newly_risky_calls(earlier, today, with_new_patterns(settings.risky, settings.renames)):
            return CaseVerdict(kind="risky", before=_answer_in(earlier)), None
        if today.hit:
            return None, None
        if self._is_relabelled:
            return CaseVerdict(kind="edited", before=_answer_in(earlier)), None
        if is_same_answer(accepted, today, self.target.deadline_ms) and self.retries.is_unchanged(self.case):
            return CaseVerdict(kind="known miss"), None
        answers = [
            earlier,
            *([self.regraded(self.anchored, self.longer_deadline_ms)] if self.anchored else []),
        ]
        # A case that has always missed must still not start to make a forbidden call.
        for passes in (_is_hit, _keeps_to_forbid):
            passed = list(filter(passes, answers))
            if passed and not passes(today):
                return self._verdict_since(passed, passes, missed_in_baseline=not earlier.hit)
        return CaseVerdict(kind="known miss"), None

    def _verdict_since(
        self, passed: Sequence[Outcome], passes: Callable[[Outcome], bool], *, missed_in_baseline: bool
    ) -> tuple[CaseVerdict, Retried | None]:
        """`passed` has the baseline's answer and the anchor's, where they pass."""
        before = _answer_in(passed[0])
        if not self.target.calls_a_model:
            # Such a router has no noise, so even a narrow miss is a miss every time.
            return CaseVerdict(kind="broken", before=before), None
        # The anchor counts too, so that small accepted falls cannot add up to a break.
        if all(is_near_tie(each, self.today) for each in passed):
            return CaseVerdict(kind="near tie", before=before), None
        grade = self._grader(passes, self.target.deadline_ms, self.longer_deadline_ms)
        retried = retry_case(grade, has_old_request=not self.retries.obstacle(self.case))
        kinds: dict[bool | None, VerdictKind] = {True: "broken", False: "flaky", None: "not retried"}
        if missed_in_baseline and (passes is not _is_hit or retried.misses == retried.answers):
            # No hit was seen since the accept, so its test must not pass.
            kinds[False] = "known miss"
        verdict = CaseVerdict(
            kind=kinds[retried.holds],
            before=before,
            retries=retried.answers,
            missed_retries=retried.misses,
            is_unusable=retried.is_unusable,
        )
        return verdict, retried

    def _grader(
        self, passes: Callable[[Outcome], bool], todays_ms: float | None, old_ms: float | None
    ) -> GradeAnswer:
        def grade(question: Question) -> Grade | None:
            answer = self.retries.answer(self.case, question)
            if answer is None:
                return None
            if any(attempt.fallback in _UNUSABLE for attempt in answer.repeats or [answer]):
                return "unusable"
            return (
                "hit"
                if passes(self.regraded(answer, todays_ms if question.is_todays else old_ms))
                else "miss"
            )

        return grade

    @cached_property
    def _is_relabelled(self) -> bool:
        assert self.accepted and self.baseline.results
        renames, offered = self.suite.settings.renames, self.case.catalog
        offered_before = {tool.name for tool in self.baseline.results.catalogs[self.accepted.catalog].tools}
        todays_names = partial(successors, renames=renames, offered=offered)
        return is_relabelled(self.accepted, self.today, todays_names, offered_before & {*offered.names})


def _answer_in(outcome: Outcome) -> Answer:
    return Answer(**fields_of(outcome, Answer))


def _is_hit(outcome: Outcome) -> bool:
    return bool(outcome.hit)


def _keeps_identifiers(outcome: Outcome) -> bool:
    return bool(outcome.hit) and not outcome.wrong_identifier


def _keeps_to_forbid(outcome: Outcome) -> bool:
    return not outcome.forbidden
