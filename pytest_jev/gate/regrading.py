"""An earlier answer to today's step: under today's names, whether it is the same, and how it grades now."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from typing import TypeVar

from pytest_jev.base.renames import Renames, successors
from pytest_jev.base.run import Call
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.grading.answer import (
    Answer,
    Checks,
    Graded,
    Label,
    calls_of,
    fields_of,
    tools_called,
    turns_of,
)
from pytest_jev.grading.checks import next_results
from pytest_jev.grading.equivalence import Predicate
from pytest_jev.grading.grader import fallback_today, grade
from pytest_jev.grading.outcomes import STRICT, Outcome

_Answer = TypeVar("_Answer", bound=Answer)
_content_of = attrgetter(
    *(each.name for each in fields(Answer) if each.name not in ("fallback", "latency_ms"))
)


def under_new_names(
    answer: _Answer, offered: Sequence[str], renames: Renames, today: Outcome | None = None
) -> _Answer:
    """A call of a tool that has been split counts as the part that `today` expects, or else calls."""
    if not renames:
        return answer

    def parts(name: str) -> list[str]:
        return _likeliest_parts(successors(name, renames, offered), today)

    def in_turn(names: Sequence[str]) -> list[str]:
        """Two calls of the old tool may have done what two of its parts do now."""
        return [parts(name)[names[:at].count(name) % len(parts(name))] for at, name in enumerate(names)]

    probabilities: dict[str, float] = {}
    for old_name, probability in (answer.probabilities or {}).items():
        name = parts(old_name)[0]
        probabilities[name] = probabilities.get(name, 0) + probability
    tools = in_turn([call.tool for call in answer.calls])
    return replace(
        answer,
        choice=answer.choice and parts(answer.choice)[0],
        probabilities=probabilities or None,
        chain=tuple(in_turn(answer.chain)),
        calls=tuple(replace(call, tool=tool) for call, tool in zip(answer.calls, tools, strict=True)),
        repeats=tuple(under_new_names(attempt, offered, renames, today) for attempt in answer.repeats),
    )


def _likeliest_parts(parts: Sequence[str], today: Outcome | None) -> list[str]:
    if len(parts) == 1 or today is None:
        return [parts[0]]
    checks = today.checks or Checks()
    right = [part for part in parts if part in today.expected or part in checks.lookups]
    if len(right) in (0, len(parts)):
        # The label does not tell them apart, so neither may the comparison.
        return [tool for tool in tools_called(today) if tool in parts] or [parts[0]]
    return right


def is_same_answer(earlier: Answer, today: Answer, deadline_ms: float | None) -> bool:
    """Whatever it took, so long as today's deadline judges both alike."""
    if earlier.repeats or today.repeats:
        return len(earlier.repeats) == len(today.repeats) and all(
            is_same_answer(*pair, deadline_ms) for pair in zip(earlier.repeats, today.repeats, strict=True)
        )
    if today.gives_arguments and not earlier.gives_arguments and not earlier.calls:
        # Where only names are known of the earlier answer, only they can differ.
        earlier = replace(earlier, calls=today.calls, gives_arguments=True)
    return (
        _content_of(earlier) == _content_of(today) and fallback_today(earlier, deadline_ms) == today.fallback
    )


def regraded(
    earlier: Answer, today: Outcome, label: Label, rules: Sequence[Predicate], deadline_ms: float | None
) -> Outcome:
    """Today's step, had it been given the earlier answer."""
    # Its options may include tools that are no longer offered.
    names = {earlier.choice, *(earlier.probabilities or ()), *tools_called(earlier), *tools_called(today)}
    options = [name for name in names if name and name != NO_TOOL]

    def graded(answer: Answer) -> Graded:
        return grade(answer, label, rules, options, deadline_ms)

    before = graded(earlier)
    if label.checks and not before.fallback and before.hit != today.hit:
        # What the earlier answer was never asked, or did not store, is no change.
        comparable = _as_far_as(today, earlier, label.checks)
        is_cut_short = next_results(turns_of(earlier), label.checks) is not None
        if (is_cut_short and today.hit) or (comparable is not None and graded(comparable).hit == before.hit):
            before = replace(before, hit=today.hit, miss=today.miss)
    return replace(today, state=None, verdict=None, **fields_of(before, Graded))


def under_label_of(labelled: Outcome, other: Outcome, deadline_ms: float | None) -> Outcome:
    """One saved step's answer under another's label. The files hold no rules, only what they allowed."""
    allowed = labelled.serves | (other.serves if other.expected == labelled.expected else {})
    calls = tuple(Call(name) for name in labelled.expected if name != NO_TOOL)
    label = Label(calls, labelled.expected_chain, labelled.checks)
    rules = [lambda chosen, _: allowed.get(chosen, STRICT) != STRICT]
    return replace(other, **fields_of(regraded(other, labelled, label, rules, deadline_ms), Graded))


def _as_far_as(today: Answer, earlier: Answer, checks: Checks) -> Answer | None:
    """Today's answer without the attempts, turns and arguments that the earlier one lacks, if any."""
    olds, news = earlier.repeats or (earlier,), today.repeats or (today,)
    attempts = []
    for old, new in zip(olds, news, strict=False):
        turns = turns_of(new)
        if next_results(turns_of(old), checks) is not None:
            turns = turns[: len(turns_of(old))]
        calls = [call if old.gives_arguments else Call(call.tool) for turn in turns for call in turn]
        if tuple(calls) != calls_of(new) or len(turns) < len(new.turns):
            sizes = tuple(map(len, turns))
            new = replace(new, calls=tuple(calls), turns=sizes, gives_arguments=old.gives_arguments)
        attempts.append(new)
    if attempts == list(news):
        return None
    return Answer(repeats=tuple(attempts))


def is_relabelled(
    saved: Outcome, new: Outcome, todays_names: Callable[[str], Sequence[str]], kept_tools: Container[str]
) -> bool:
    """Whether a step asserts something else than it did. A renamed, new or removed tool is no new label."""

    def named_today(names: Iterable[str]) -> set[str]:
        return {today for name in names for today in todays_names(name)}

    def assertions(step: Outcome) -> object:
        checks = step.checks or Checks()
        entries = [
            [(name, each.args, each.args_schema) for each in listed for name in todays_names(each.tool)]
            for listed in (checks.expect, checks.forbid)
        ]
        needed = [(named_today(e.tools), e.args, e.args_schema, e.result) for e in checks.expect_all]
        results = checks.lookups.items()
        lookups = {
            name: result for old, result in results for name in todays_names(old) if name in kept_tools
        }
        return entries, needed, lookups, checks.in_order, checks.only, checks.repeat, checks.need

    if saved.expected != new.expected and named_today(saved.expected) != set(new.expected):
        return True
    return saved.checks != new.checks and assertions(saved) != assertions(new)
