"""Messages whose `type` says what a `role` or a part would: who speaks, or that this is a call or result."""

import re
from typing import Any

from pytest_jev.importers.values import get_first, read_name, read_object

_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "tool_result": "tool"}
# An event log has these types too, but beside a time or the id of a run.
_EVENT_KEY = re.compile("time|date|^ts$|^at$|created|^run|session|conversation|trace|thread|uuid", re.I)
_CALL = re.compile("(?:tool|function)_?call")
_RESULT = re.compile("(?:tool|function)_?(?:response|result)")


def plain_messages(item: dict[str, Any]) -> list[dict[str, Any]] | None:
    kind = item.get("type")
    if not isinstance(kind, str):
        return None
    if "role" not in item:
        is_message = kind in _ROLES and "content" in item and not any(map(_EVENT_KEY.search, item))
        return [{**item, "role": _ROLES[kind], "type": None}] if is_message else None
    if not (_CALL.fullmatch(kind) or _RESULT.fullmatch(kind)):
        return None
    # watsonx Orchestrate writes the call or the result as JSON in the content.
    content = read_object(item.get("content"))
    fields = content if content.get("type") == kind or (_CALL.fullmatch(kind) and content) else item
    name = read_name(fields.get("name"))
    if _CALL.fullmatch(kind):
        return [{"role": "assistant", "tool_calls": [fields]}] if name else None
    result = get_first(fields, "content", "response", "result")
    return [{**fields, "role": "tool", "type": None, "name": name, "content": result}]
