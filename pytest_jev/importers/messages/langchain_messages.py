"""LangChain's messages, from `model_dump`, `dumpd` or `messages_to_dict`, in Python or JavaScript."""

from typing import Any

from pytest_jev.importers.values import read_name, read_object, read_objects

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
    "chat": "",
}
# An event log may also have a `type` of human or tool, but beside keys such as a timestamp.
_OWN_KEYS = {"type", "content", "id", "name", "role", "tool_calls", "tool_call_id", "status", "artifact"}


def plain_messages(item: dict[str, Any]) -> list[dict[str, Any]] | None:
    kind, fields = _unwrapped(item)
    role = _ROLES.get(kind.lower().removesuffix("chunk").removesuffix("message"))
    if role is None or "content" not in fields:
        return None
    if fields is item and "additional_kwargs" not in item and not _OWN_KEYS.issuperset(item):
        return None
    message = {key: value for key, value in fields.items() if key != "type"}
    message["role"] = role or fields.get("role")
    # A call whose arguments did not parse still shows which tool the model chose.
    calls = read_objects(fields.get("tool_calls")) + read_objects(fields.get("invalid_tool_calls"))
    message["tool_calls"] = [call for call in calls if call.get("name") or call.get("function")]
    return [message]


def _unwrapped(item: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    path = item.get("id")
    if item.get("type") == "constructor" and isinstance(path, list) and path:
        return read_name(path[-1]), read_object(item.get("kwargs"))
    if item.keys() == {"type", "data"}:
        return read_name(item["type"]), read_object(item["data"])
    return read_name(item.get("type")), item
