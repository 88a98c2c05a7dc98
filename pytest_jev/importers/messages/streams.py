"""Puts a streamed response together from its server-sent events."""

from typing import Any

from pytest_jev.importers.values import as_name, as_object, as_objects


def response_from_stream(body: Any) -> dict[str, Any] | None:
    """`body` is the stream's text or a list of its events. None if it is neither, or never finished."""
    if isinstance(body, str):
        body = [as_object(line[5:]) for line in body.split("\n") if line.startswith("data:")]
    events = as_objects(body)
    for event in reversed(events):
        if event.get("type") == "response.completed":
            return as_object(event.get("response"))
        if event.get("type") == "message_stop":
            return _anthropic(events)
        if any(choice.get("finish_reason") for choice in as_objects(event.get("choices"))):
            return _openai_chat(events)
    return None


def _anthropic(events: list[dict[str, Any]]) -> dict[str, Any]:
    blocks: dict[str, dict[str, Any]] = {}
    for event in events:
        index, delta = as_name(event.get("index")), as_object(event.get("delta"))
        if event.get("type") == "content_block_start":
            blocks[index] = as_object(event.get("content_block")) | {"text": "", "input": ""}
        elif index in blocks:
            blocks[index]["text"] += _piece(delta, "text")
            blocks[index]["input"] += _piece(delta, "partial_json")
    return {"content": list(blocks.values())}


def _openai_chat(events: list[dict[str, Any]]) -> dict[str, Any]:
    text = ""
    calls: dict[str, dict[str, str]] = {}
    for choice in (choice for event in events for choice in as_objects(event.get("choices"))):
        delta = {} if choice.get("index") else as_object(choice.get("delta"))
        text += _piece(delta, "content")
        for part in as_objects(delta.get("tool_calls")):
            call = calls.setdefault(as_name(part.get("index")), {"id": "", "name": "", "arguments": ""})
            function = as_object(part.get("function"))
            call["id"] = call["id"] or _piece(part, "id")
            call["name"] = call["name"] or _piece(function, "name")
            call["arguments"] += _piece(function, "arguments")
    return {"content": text, "tool_calls": list(calls.values())}


def _piece(delta: dict[str, Any], key: str) -> str:
    piece = delta.get(key)
    return piece if isinstance(piece, str) else ""
