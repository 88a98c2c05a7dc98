"""The Vercel AI SDK's UI messages. One holds a whole turn: several steps, with their results."""

from itertools import groupby
from typing import Any

from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

_STEP_START = "step-start"
_FAILED = ("output-error", "output-denied")


def plain_messages(item: dict[str, Any]) -> list[dict[str, Any]] | None:
    if item.get("role") != "assistant" or not item.keys() & {"parts", "toolInvocations"}:
        return None
    parts = read_objects(item.get("parts")) or _parts_of_version_3(item)
    has_starts = any(part.get("type") == _STEP_START for part in parts)
    if not has_starts and not any(map(_invocation, parts)):
        return None
    steps: list[list[dict[str, Any]]] = [[]]
    for part in parts:
        invocation = _invocation(part)
        # Some apps store no step-start. Words after a result can only come from a later step.
        follows_a_result = not has_starts and not invocation and any(map(_is_result, steps[-1]))
        if part.get("type") == _STEP_START or follows_a_result:
            steps.append([])
        if invocation:
            steps[-1] += _call_and_result(invocation)
        elif part.get("type") != _STEP_START:
            steps[-1].append(part)
    return [{"role": "assistant", "content": step} for step in steps if not all(map(_is_for_display, step))]


def _parts_of_version_3(item: dict[str, Any]) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for _, invocations in groupby(read_objects(item.get("toolInvocations")), lambda each: each.get("step")):
        parts.append({"type": _STEP_START})
        parts += [{"type": "tool-invocation", "toolInvocation": each} for each in invocations]
    if parts and item.get("content"):
        parts += [{"type": _STEP_START}, {"type": "text", "text": item["content"]}]
    return parts


def _invocation(part: dict[str, Any]) -> dict[str, Any]:
    """Read the call in a UI part. Any other part, such as a model message's tool-call, gives nothing."""
    kind = read_name(part.get("type"))
    if "toolInvocation" in part:
        return read_object(part["toolInvocation"])
    if kind == "dynamic-tool":
        return part
    if kind.startswith("tool-") and "state" in part:
        return part | {"toolName": kind.removeprefix("tool-")}
    return {}


def _call_and_result(invocation: dict[str, Any]) -> list[dict[str, Any]]:
    named = {"id": invocation.get("toolCallId"), "name": invocation.get("toolName")}
    call = {"type": "tool_call", **named, "args": get_first(invocation, "input", "args", "rawInput")}
    result = {
        "type": "tool_result",
        **named,
        "content": get_first(invocation, "output", "result", "errorText"),
    }
    if invocation.get("state") in _FAILED:
        return [call, result | {"is_error": True}]
    if invocation.keys() & {"output", "result"}:
        return [call, result]
    return [call]


def _is_result(part: dict[str, Any]) -> bool:
    return part.get("type") == "tool_result"


def _is_for_display(part: dict[str, Any]) -> bool:
    return read_name(part.get("type")).startswith(("data-", "source"))
