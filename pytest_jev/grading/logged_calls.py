"""What a logged call is worth as a label: whether it failed, is quoted, and which identifiers it has."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from pytest_jev.base.json_values import Json
from pytest_jev.base.run import Call, Run, Step
from pytest_jev.base.tools import Catalog
from pytest_jev.grading.answer import Answer
from pytest_jev.grading.arguments import difference, shown

# Not "Errors: 0", nor the file error.log at the top of a listing.
_ERROR_TEXT = re.compile(r"\s*(Error(?![a-z])|ERROR\b|error\s*:)")
# For JSON that was clipped on import.
_ERROR_KEY_FIRST = re.compile(r'\s*\{\s*"error"\s*:\s*("[^"]|[{\[]\s*[^\s}\]]|true)')
_WORD = re.compile(r"\w+")
_EXAMPLE_LINE = re.compile(r"^[ \t*-]*example:(.*)", re.IGNORECASE | re.MULTILINE)


def failed_call(step: Step) -> Call | None:
    """The first call that failed or got no result. A label that someone wrote rests on no call."""
    if step.expect is not None or step.chain or step.expect_all:
        return None
    return next(filter(_has_failed, step.calls), None)


def _has_failed(call: Call) -> bool:
    if call.ok is not None:
        return not call.ok
    return call.result is None or _reads_as_error(call.result)


def _reads_as_error(result: str) -> bool:
    if _ERROR_TEXT.match(result):
        return True
    if '"error"' not in result:
        return False
    try:
        data = json.loads(result)
    except (ValueError, RecursionError):
        return bool(_ERROR_KEY_FIRST.match(result))
    return isinstance(data, dict) and bool(data.get("error"))


def is_quoted(request: str, catalog: Catalog) -> bool:
    """Whether the request is an example of some tool, whatever its letter case, spacing and punctuation."""
    examples = _examples_of(catalog)
    return bool(examples) and _words(request) in examples


@lru_cache(maxsize=64)
def _examples_of(catalog: Catalog) -> frozenset[str]:
    examples = [example for tool in catalog for example in tool.examples]
    # A tool in code has no other place for them.
    examples += [line for tool in catalog for line in _EXAMPLE_LINE.findall(tool.description)]
    return frozenset(map(_words, examples)) - {""}


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold()))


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
    return any(text and _contains_word(text, word) for text in _earlier_texts(run, index))


def _earlier_texts(run: Run, index: int) -> Iterator[str | None]:
    """The latest first, which is where an identifier mostly stands."""
    yield run.steps[index].user
    for step in () if run.independent else reversed(run.steps[:index]):
        for call in step.calls:
            yield call.result
            yield from map(str, _scalars_in(call.args))
        yield from (step.text, step.user)
    yield run.context


def _contains_word(text: str, word: str) -> bool:
    """Compiling a pattern for each word would take longer than the rest of grading."""
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        if not _WORD.search(text[max(start - 1, 0) : start] + text[end : end + 1]):
            return True
        start = text.find(word, start + 1)
    return False
