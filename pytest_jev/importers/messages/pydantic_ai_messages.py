"""pydantic-ai's requests and responses, as `all_messages_json()` writes them."""

from collections.abc import Iterator
from typing import Any

from pytest_jev.importers.values import read_name, read_objects


def plain_messages(item: dict[str, Any]) -> list[dict[str, Any]] | None:
    if item.get("kind") not in ("request", "response") or not isinstance(item.get("parts"), list):
        return None
    parts = read_objects(item["parts"])
    if item["kind"] == "request":
        return list(_request(item, parts))
    content = list(map(_response_part, parts))
    return [{"role": "assistant", "content": content, "finish_reason": item.get("finish_reason")}]


def _request(item: dict[str, Any], parts: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    if item.get("instructions"):
        yield {"role": "system", "content": item["instructions"]}
    for part in parts:
        kind = read_name(part.get("part_kind"))
        if kind == "system-prompt":
            yield {"role": "system", "content": part.get("content")}
        elif kind == "user-prompt":
            yield {"role": "user", "content": part.get("content")}
        # A retry that names no tool is the framework's complaint about an answer, and not the user's words.
        elif part.get("tool_name"):
            yield {"role": "tool", "content": [_result(part)]}


def _response_part(part: dict[str, Any]) -> dict[str, Any]:
    kind = read_name(part.get("part_kind"))
    if kind.endswith("tool-call"):
        name, args = part.get("tool_name"), part.get("args")
        return {"type": "tool_call", "id": part.get("tool_call_id"), "name": name, "args": args}
    if kind.endswith("tool-return"):
        return _result(part)
    return {"type": kind, "text": part.get("content")}


def _result(part: dict[str, Any]) -> dict[str, Any]:
    result = {
        "type": "tool_result",
        "id": part.get("tool_call_id"),
        "name": part.get("tool_name"),
        "content": part.get("content"),
    }
    if part.get("part_kind") == "retry-prompt" or part.get("outcome", "success") != "success":
        result["is_error"] = True
    return result
