"""The tool calls in a chat model's message, those that it wrote as text included."""

import json
import re
from collections.abc import Container
from itertools import islice
from typing import Any

from pytest_jev.files.text import is_too_deep
from pytest_jev.model.json_values import dig
from pytest_jev.model.run import Call

# A JSON object, alone or after `name(` or `<function=name>`.
_OBJECT = re.compile(r"(?:(?<![\w-])([\w-]{1,64})[(>]\s{0,20})?(?=\{\s{0,20}[\"}])")
_MOST_OBJECTS_TRIED = 50


def calls_in(message: Any) -> list[Call]:
    """Arguments that are not JSON stay as they were written."""
    entries = dig(message, "tool_calls")
    return [
        Call(str(dig(entry, "function", "name")), _parsed(dig(entry, "function", "arguments")))
        for entry in (entries if isinstance(entries, list) else ())
    ]


def call_written_in(text: str, names: Container[str]) -> Call | None:
    """The first call to one of these tools that the text spells out."""
    for found in islice(_OBJECT.finditer(text), _MOST_OBJECTS_TRIED):
        try:
            value, _ = json.JSONDecoder(strict=False).raw_decode(text, found.end())
        except (ValueError, RecursionError):
            continue
        if is_too_deep(value):
            continue
        if found[1] and found[1] in names:
            return Call(found[1], value)
        name = value.get("name", value.get("tool"))
        keys = [key for key in ("arguments", "parameters", "args", "input") if key in value]
        if isinstance(name, str) and name in names and keys:
            return Call(name, _parsed(value[keys[0]]))
    return None


def tool_call(call: Call, call_id: str) -> dict[str, Any]:
    function = {"name": call.tool, "arguments": json.dumps(call.args)}
    return {"id": call_id, "type": "function", "function": function}


def _parsed(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        return arguments
    try:
        value = json.loads(arguments or "{}", strict=False)
    except (ValueError, RecursionError):
        return arguments
    return arguments if is_too_deep(value) else value
