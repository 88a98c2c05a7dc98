"""Finds a tool call that a chat model wrote as text."""

import json
import re
from collections.abc import Container
from itertools import islice

from pytest_jev.apis.conversation import parsed_arguments
from pytest_jev.files.text import is_too_deep
from pytest_jev.model.run import Call

# A JSON object, alone or after `name(` or `<function=name>`.
_OBJECT = re.compile(r"(?:(?<![\w-])([\w-]{1,64})[(>]\s{0,20})?(?=\{\s{0,20}[\"}])")
_MOST_OBJECTS_TRIED = 50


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
            return Call(name, parsed_arguments(value[keys[0]]))
    return None
