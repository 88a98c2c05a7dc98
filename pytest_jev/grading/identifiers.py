"""Whether a call of the right tool is about the same things as the logged one: the same order, or booking."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from pytest_jev.base.json_values import Json
from pytest_jev.base.run import Call, Run
from pytest_jev.grading.answer import Answer
from pytest_jev.grading.arguments import difference, shown


def wrong_identifier(answer: Answer, logged: Sequence[Call], run: Run, index: int) -> str | None:
    """How a call of the picked tool differs from the log in an identifier, or "" if none does.

    An identifier is a number, or text without spaces, that stands earlier in the run. None means that there
    were no arguments to compare.
    """
    wanted = [call.args for call in logged if call.tool == answer.choice and isinstance(call.args, dict)]
    given = [call.args for call in answer.calls if call.tool == answer.choice and isinstance(call.args, dict)]
    if not wanted or not given or answer.fallback:
        return None
    for arguments in given:
        if arguments in wanted:
            continue
        faults = [_first_fault(each, arguments, partial(_stands_earlier, run, index)) for each in wanted]
        if all(faults):
            return f"{answer.choice} was called {faults[0]}"
    return ""


def _first_fault(logged: Json, given: Json, stands_earlier: Callable[[str], bool]) -> str | None:
    for name, value in logged.items():
        # A parameter may have been renamed since the log was written.
        others = list(_scalars_in(given.get(name, given)))
        for each in _scalars_in(value):
            if all(difference(each, other) for other in others) and stands_earlier(str(each)):
                return f"without {name}={shown(each)}, which the log has"
    return None


def _scalars_in(value: Any) -> Iterator[str | float]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _scalars_in(inner)
    elif type(value) in (int, float) or (isinstance(value, str) and value.split() == [value]):
        yield value


def _stands_earlier(run: Run, index: int, word: str) -> bool:
    texts = [run.context, run.steps[index].user]
    for step in () if run.independent else run.steps[:index]:
        texts += [step.user, step.text]
        for call in step.calls:
            texts += [call.result, *map(str, _scalars_in(call.args))]
    whole_word = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
    return any(text and word in text and whole_word.search(text) for text in texts)
