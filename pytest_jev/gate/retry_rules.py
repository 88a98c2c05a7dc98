"""Which fresh answers tell a real change from noise, in what order they are asked, and what they settle."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# A written case is broken at this score, and flaky at that one or after so many rounds.
BROKEN_SCORE, FLAKY_SCORE, MOST_ROUNDS = 8, -2, 30
MISSES_WITHOUT_OLD_REQUEST = 16
# With this many broken, the run is red, and more retries would only cost money.
MOST_BROKEN_CASES = 5
_CONFIRMING_ROUNDS = 2
_MOST_UNUSABLE_IN_A_ROW = 3
# When this many flips in a row come back, the model is deterministic, and asking on would tell nothing.
_PILOT = 10


class Question(NamedTuple):
    """One fresh answer: to today's request or the baseline's, and which of that side's answers, from 0."""

    is_todays: bool
    number: int


Grade = Literal["hit", "miss", "unusable"]
# Gives None where the answer is not recorded.
GradeAnswer = Callable[[Question], Grade | None]


@dataclass(frozen=True, slots=True)
class Retried:
    """What a step's fresh answers say so far."""

    # Whether the change is real. None while `due` is still to be asked.
    holds: bool | None
    due: Question | None = None
    # Whether `due` has been asked, and its reply could not be used, like those before it.
    is_unusable: bool = False
    # The usable answers to today's request, and the misses among them.
    answers: int = 0
    misses: int = 0


class _Unanswered(Exception):
    def __init__(self, question: Question, *, is_unusable: bool) -> None:
        self.question = question
        self.is_unusable = is_unusable


class _Answers:
    """Reads each side's answers in turn. An unusable reply says nothing, so the next takes its place."""

    def __init__(self, grade: GradeAnswer) -> None:
        self._grade = grade
        self._read = {True: 0, False: 0}
        self._todays: list[bool] = []

    def next_hits(self, *, is_todays: bool) -> bool:
        for _ in range(_MOST_UNUSABLE_IN_A_ROW):
            question = Question(is_todays, self._read[is_todays])
            grade = self._grade(question)
            if grade is None:
                raise _Unanswered(question, is_unusable=False)
            self._read[is_todays] += 1
            if grade != "unusable":
                if is_todays:
                    self._todays.append(grade == "hit")
                return grade == "hit"
        raise _Unanswered(question, is_unusable=True)

    def judged_by(self, rule: Callable[["_Answers"], bool]) -> Retried:
        try:
            holds, due, is_unusable = rule(self), None, False
        except _Unanswered as stop:
            holds, due, is_unusable = None, stop.question, stop.is_unusable
        return Retried(holds, due, is_unusable, len(self._todays), self._todays.count(False))


def retry_case(grade: GradeAnswer, *, has_old_request: bool) -> Retried:
    """Whether a written case that missed is broken."""
    return _Answers(grade).judged_by(_is_broken if has_old_request else _always_misses)


def _is_broken(answers: _Answers) -> bool:
    """An unchanged case wins a round with a chance of at most a quarter, however flaky it is."""
    score = 0
    for _ in range(MOST_ROUNDS):
        is_worse = not answers.next_hits(is_todays=True) and answers.next_hits(is_todays=False)
        score += 1 if is_worse else -1
        if score in (BROKEN_SCORE, FLAKY_SCORE):
            break
    return score == BROKEN_SCORE


def _always_misses(answers: _Answers) -> bool:
    return not any(answers.next_hits(is_todays=True) for _ in range(MISSES_WITHOUT_OLD_REQUEST))


def confirm_flip(grade: GradeAnswer, *, is_break: bool) -> Retried:
    """Whether a sampled step's flip comes back. The side that missed is asked first."""

    def comes_back(answers: _Answers) -> bool:
        return all(
            not answers.next_hits(is_todays=is_break) and answers.next_hits(is_todays=not is_break)
            for _ in range(_CONFIRMING_ROUNDS)
        )

    return _Answers(grade).judged_by(comes_back)


@dataclass(frozen=True)
class Confirmation:
    # Whether each flip came back. One that is absent was not asked again.
    held: Mapping[str, bool] = field(default_factory=dict)
    # The flips whose next answer the verdict waits for.
    due: tuple[str, ...] = ()


def select_confirmations(
    flips: Iterable[str], answers: Mapping[str, Retried], relabelled_flips: Collection[str] = ()
) -> Confirmation:
    """Fixes are asked again as breaks are, so that the choice adds no bias.

    `relabelled_flips` flipped under a label that has been edited since. They keep their places among the
    first ten, so that the edit makes no other flip due.
    """
    askable = {step for step in flips if step in answers}
    ordered = sorted(askable.union(relabelled_flips), key=_shuffle_key)
    wanted = [step for step in ordered[:_PILOT] if step in askable]
    if any(answers[step].holds is False for step in wanted):
        wanted = [step for step in ordered if step in askable]
    return Confirmation(
        held={step: retried.holds for step, retried in answers.items() if retried.holds is not None},
        due=tuple(step for step in wanted if answers[step].holds is None),
    )


def _shuffle_key(step: str) -> bytes:
    return hashlib.sha256(step.encode("utf-8", "replace")).digest()
