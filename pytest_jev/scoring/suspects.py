"""Whether a step's label rests on a call that failed. It is decided when scoring, so no state changes."""

import json
import re

from pytest_jev.model.run import Call, Step

# Not "Errors: 0", nor the file error.log at the top of a listing.
_ERROR_TEXT = re.compile(r"\s*(Error(?![a-z])|ERROR\b|error\s*:)")
# For JSON that was clipped on import.
_ERROR_KEY_FIRST = re.compile(r'\s*\{\s*"error"\s*:\s*("[^"]|[{\[]\s*[^\s}\]]|true)')


def failed_call(step: Step) -> Call | None:
    """The first call that failed or got no result. A label that someone wrote rests on no call."""
    if step.expect is not None or step.chain:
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
