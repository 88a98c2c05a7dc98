"""Why a grade may mislead: the label rests on a call that failed, or the catalog quotes the request."""

import json
import re
from functools import lru_cache

from pytest_jev.base.run import Call, Step
from pytest_jev.base.tools import Catalog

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
