"""A step's answer for the page: each attempt's turns, and its arguments against the expected ones."""

from collections.abc import Iterator, Sequence
from typing import Any

from pytest_jev.base.run import Call, Expectation
from pytest_jev.grading.answer import Answer, Checks, calls_of, turns_of
from pytest_jev.grading.arguments import difference
from pytest_jev.grading.checks import forbidding_entry, matching, meets_by_name
from pytest_jev.grading.outcomes import Outcome
from pytest_jev.reports.label_words import call_in_words, value_in_words
from pytest_jev.wording.phrases import counted, shortened

_MOST_CALLS = 20
_MOST_ARGUMENTS = 30
_LONGEST_RESULT = 200


def answer_details(step: Outcome) -> dict[str, Any] | None:
    """Describe a step's calls and attempts. There is nothing to add where it has only a pick."""
    if not step.calls and not step.repeats:
        return None
    checks = step.checks or Checks()
    title = "Calls"
    if step.repeats:
        title = f"{step.repeat_misses.count(None)} of {counted(len(step.repeats), 'answer')} hit"
    tables = [
        {"tool": call.tool, "rows": _argument_rows(entry.args, call.args)[:_MOST_ARGUMENTS]}
        for entry, call in _held_against(checks, calls_of(step))
        if entry.args and isinstance(call.args, dict)
    ]
    return {"title": title, "attempts": _attempts(step, checks), "arguments": tables}


def _attempts(step: Outcome, checks: Checks) -> list[dict[str, Any]]:
    """List a step's attempts, with identical answers shown once."""
    if not step.repeats:
        return [{"title": "", "miss": None, "turns": _turns(step, checks)}]
    answers = [
        {"miss": miss, "turns": _turns(attempt, checks)}
        for attempt, miss in zip(step.repeats, step.repeat_misses, strict=False)
    ]
    numbers: dict[int, list[str]] = {}
    for number, answer in enumerate(answers, 1):
        numbers.setdefault(answers.index(answer), []).append(str(number))
    return [
        answers[first] | {"title": f"{'Answers' if len(alike) > 1 else 'Answer'} {', '.join(alike)}"}
        for first, alike in numbers.items()
    ]


def _turns(attempt: Answer, checks: Checks) -> list[list[dict[str, str | None]]]:
    turns, shown = turns_of(attempt), []
    for number, turn in enumerate(turns, 1):
        calls = [_call(call, checks, is_answered=number < len(turns)) for call in turn[:_MOST_CALLS]]
        if len(turn) > _MOST_CALLS:
            calls.append(_line(f"and {len(turn) - _MOST_CALLS:,} more calls"))
        shown.append(calls or [_line("an answer in words" if attempt.choice else "no usable answer")])
    return shown


def _call(call: Call, checks: Checks, *, is_answered: bool) -> dict[str, str | None]:
    words = call_in_words(call)
    if forbidding_entry(call, checks):
        return _line(words, "forbidden")
    if call.tool not in checks.lookups:
        return _line(words)
    return _line(
        words, "lookup", shortened(checks.lookups[call.tool], _LONGEST_RESULT) if is_answered else None
    )


def _line(words: str, role: str | None = None, result: str | None = None) -> dict[str, str | None]:
    return {"words": words, "role": role, "result": result}


def _held_against(checks: Checks, made: Sequence[Call]) -> Iterator[tuple[Expectation, Call]]:
    """Pair each expected call with the call that met it, or else with a spare one of its tool."""
    calls = [call for call in made if call.tool not in checks.lookups]
    for pick in calls[:1]:
        entries = [entry for entry in checks.expect if entry.tool == pick.tool]
        met = [entry for entry in entries if meets_by_name(pick, entry)]
        yield from ((entry, pick) for entry in (met or entries)[:1])
    holders = matching(calls, checks.expect_all, meets_by_name)
    for at, entry in enumerate(checks.expect_all):
        spare = (n for n, call in enumerate(calls) if call.tool == entry.tool and n not in holders.values())
        holder = holders.get(at, next(spare, None))
        if holder is not None:
            holders[at] = holder
            yield entry, calls[holder]


def _argument_rows(wanted: dict[str, Any], given: dict[str, Any]) -> list[tuple[str, str, str, bool]]:
    """The name, the expected value, the given one, and whether they differ."""
    rows = []
    for name in {**wanted, **given}:
        if name not in wanted:
            rows.append((shortened(name, 80), "anything", value_in_words(given[name]), False))
        elif name not in given:
            rows.append((name, value_in_words(wanted[name]), "not given", True))
        else:
            differs = difference(wanted[name], given[name]) is not None
            rows.append((name, value_in_words(wanted[name]), value_in_words(given[name]), differs))
    return rows
