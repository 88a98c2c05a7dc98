"""A step's label and its answer's calls, in words, for `explain` and the reports."""

import json
from collections.abc import Iterator

from pytest_jev.base.run import Call, Expectation
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.grading.answer import Answer, turns_of
from pytest_jev.grading.outcomes import Outcome
from pytest_jev.wording.case_lines import answer_in_words
from pytest_jev.wording.phrases import listed, shortened

_LONGEST_ARGUMENTS = 400


def label_in_words(step: Outcome) -> str:
    checks = step.checks
    if checks is None:
        return listed(step.expected) or NO_TOOL
    parts = []
    if checks.judges_pick:
        parts.append(" or ".join(map(entry_in_words, checks.expect)) or listed(step.expected) or NO_TOOL)
    if checks.expect_all:
        joint = " then " if checks.in_order else " and "
        parts.append(f"all of {joint.join(map(entry_in_words, checks.expect_all))}")
    if checks.only:
        parts.append("no other call")
    # Without `need`, one forbidden call is a miss, however many answers are right.
    is_strict = checks.repeat > 1 and checks.need is None
    if is_strict and parts:
        parts.append(f"in most of {checks.repeat} answers")
    if checks.forbid:
        never = f"never {' or '.join(map(entry_in_words, checks.forbid))}"
        parts.append(f"{never}, in any of {checks.repeat} answers" if is_strict else never)
    if checks.repeat > 1 and checks.need:
        parts.append(f"in {checks.need} of {checks.repeat} answers")
    return "; ".join(parts)


def entry_in_words(entry: Expectation) -> str:
    words = call_in_words(Call(entry.tool, entry.args))
    if entry.args_schema is None:
        return words
    return f"{words} meeting {value_in_words(entry.args_schema)}"


def call_in_words(call: Call) -> str:
    """Write a call as the terminal does, such as refund(order=77)."""
    return shortened(answer_in_words(Answer(choice=call.tool, calls=(call,))), _LONGEST_ARGUMENTS)


def turn_lines(attempt: Answer, step: Outcome) -> Iterator[str]:
    """Write a line for each turn, with the result that each lookup was given."""
    lookups, turns = step.checks.lookups if step.checks else {}, turns_of(attempt)
    for number, turn in enumerate(turns, 1):
        calls = []
        for call in turn:
            words = call_in_words(call)
            if call.tool in lookups and number < len(turns):
                words += f" -> {shortened(lookups[call.tool], _LONGEST_ARGUMENTS)}"
            calls.append(words)
        nothing = "an answer in words" if attempt.choice else "no usable answer"
        yield f"turn {number}: {'; '.join(calls) or nothing}"


def value_in_words(value: object) -> str:
    return shortened(json.dumps(value, ensure_ascii=False), _LONGEST_ARGUMENTS)
