"""Signs that a model used a tool, in whatever shape. A step that shows one is never labelled "no tool"."""

import re
from collections.abc import Iterator
from typing import Any

_CALL_KEY = re.compile(
    r"(tool|function|mcp)[_.-]?(call|use|invocation|request|output|execution|name|result|response)s?([_.-]?\w+)?"
    r"|calls|intermediate_steps",
    re.IGNORECASE,
)
_STOP_KEY = re.compile(r"(finish|stop|done)[_-]?reasons?", re.IGNORECASE)
_TOOL_WORD = re.compile(r"tool|function|(?<![a-z])call", re.IGNORECASE)
_RESULT_WORD = re.compile(r"result|output|respon|return|observ|ipython|environment", re.IGNORECASE)
_NAME_KEYS = frozenset(("name", "tool", "function", "action"))
_ARGUMENT_KEYS = frozenset(("arguments", "args", "input", "parameters", "params", "action_input"))
_CALLEE_KEYS = ("name", "tool", "toolname", "function", "functionname", "action")
_CALL_INPUT_KEYS = frozenset(("arguments", "args", "input", "params", "toolinput", "toolargs", "actioninput"))
# What was offered or counted says nothing of what was called.
_NO_SIGN = re.compile(
    r"tools|functions|tool_?(choice|config|definitions)|parallel_.*|.*(usage|token).*", re.I
)
_ABOUT_ACTING = re.compile("tool|function|call|action|invo[ck]|recipient|plugin|skill|command", re.IGNORECASE)
_ABOUT_OFFERING = re.compile("availab|offer|allow|enabl|suggest|next", re.IGNORECASE)
_WRITTEN_CALL = re.compile(
    r"<(?:function[= ]|function_calls>|tool_call>|tool_use>|invoke name=|execute_(?:bash|ipython)>)"
    r"|\[TOOL_CALLS\]|^Action Input:|^```tool_code$"
    # The templates of open models, where the server did not parse them, and Cline's.
    r"|<\|python_tag\|>|<[|｜]tool.call|<\w+:tool_call>|<use_mcp_tool>| to=functions\."
    r"|\A\s*\[\w+\(\w+=.*\)\]\s*\Z"
    r'|\A\s*(?:```json\s*)?\[?\s*\{\s*"(?:name|tool|tool_name)":\s*"[\w.-]+",'
    r'\s*"(?:arguments|args|parameters)":',
    re.MULTILINE,
)
# These also fit a plain answer, so alone they only earn a warning.
_WRITTEN_ACTION = re.compile(
    r"<(?:function[>_]|tool_call|tool_use|invoke |execute_|code>|command>)"
    r'|^Action:|"(?:commands|keystrokes|tool|tool_name|action)"\s*:|```(?:bash|sh)\n[^`]*```\s*\Z',
    re.MULTILINE,
)


def shows_tool_use(value: Any) -> bool:
    """Whether anything in it, at any depth, is named or built like a call."""
    if isinstance(value, list):
        return any(map(shows_tool_use, value))
    if not isinstance(value, dict):
        return False
    if names_tool_use(value) or (value.keys() & _NAME_KEYS and value.keys() & _ARGUMENT_KEYS):
        return True
    return any(
        shows_tool_use(inner)
        for key, inner in value.items()
        if isinstance(inner, dict | list) and not _NO_SIGN.fullmatch(key)
    )


def is_built_like_a_call(value: Any) -> bool:
    """Whether it holds, at any depth, a tool's name beside arguments."""
    if isinstance(value, list):
        return any(map(is_built_like_a_call, value))
    if not isinstance(value, dict):
        return False
    keys = {key.lower().replace("_", ""): item for key, item in value.items()}
    if any(isinstance(keys.get(key), str) for key in _CALLEE_KEYS) and keys.keys() & _CALL_INPUT_KEYS:
        return True
    return any(is_built_like_a_call(inner) for key, inner in value.items() if not _NO_SIGN.fullmatch(key))


def names_tool_use(data: dict[str, Any]) -> bool:
    """Whether one of its own keys is for calls and holds something, or gives tools as the reason to stop."""
    for key, value in data.items():
        if not value or value is True or value in ("[]", "{}", "null", "0"):
            continue
        if _CALL_KEY.fullmatch(key) and not _NO_SIGN.fullmatch(key):
            return True
        if _STOP_KEY.fullmatch(key.rpartition(".")[2]) and is_about_tools(str(value)):
            return True
    return False


def find_names_acted_on(value: Any, *, is_acting: bool = False) -> Iterator[str]:
    """The texts under keys such as `actions`. One that is a tool's name tells of a call, in any shape."""
    if isinstance(value, str) and is_acting:
        yield value.removeprefix("functions.")
    elif isinstance(value, list):
        for item in value:
            yield from find_names_acted_on(item, is_acting=is_acting)
    elif isinstance(value, dict):
        for key, item in value.items():
            if item and not _NO_SIGN.fullmatch(key) and not _ABOUT_OFFERING.search(key):
                yield from [key] if is_acting and isinstance(item, dict) else []
                yield from find_names_acted_on(item, is_acting=is_acting or bool(_ABOUT_ACTING.search(key)))


def is_about_tools(name: str) -> bool:
    return bool(_TOOL_WORD.search(name))


def is_about_results(name: str) -> bool:
    return bool(_RESULT_WORD.search(name))


def writes_a_call(text: str) -> bool:
    return bool(_WRITTEN_CALL.search(text))


def may_write_an_action(text: str) -> bool:
    return writes_a_call(text) or bool(_WRITTEN_ACTION.search(text))
