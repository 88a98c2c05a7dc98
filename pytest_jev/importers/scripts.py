"""Finds the tool calls in a script that a model wrote, such as `await tools.find({title: "bees"})`."""

import re
from typing import Any

from pytest_jev.base.run import Call

_TEXT_OR_COMMENT = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`|//[^\n]*+"""
_CALL = re.compile(rf"""\btools(?:\.(\w+)|\[["']([\w.-]+)["']\])\s*\(|{_TEXT_OR_COMMENT}""", re.DOTALL)
_BRACKET = re.compile(rf"[()]|{_TEXT_OR_COMMENT}", re.DOTALL)
# The parser of JavaScript's literals is slow.
_LONGEST_ARGUMENTS = 2000


def find_script_calls(script: str) -> list[Call]:
    """The calls in the order in which they are written. The script is never run."""
    calls = (found for found in _CALL.finditer(script) if found[1] or found[2])
    return [Call(found[1] or found[2], _read_arguments(script, found.end())) for found in calls]


def _read_arguments(script: str, start: int) -> Any:
    """Parse a call's arguments, or return None if they are not written out as a literal."""
    import json5

    depth = 1
    for token in _BRACKET.finditer(script, start, start + _LONGEST_ARGUMENTS):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            try:
                return json5.loads(script[start : token.start()].strip() or "{}")
            except (ValueError, RecursionError):
                return None
    return None
