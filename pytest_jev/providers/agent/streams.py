"""Turns a streamed reply into the whole reply that the same request would have got without streaming."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pytest_jev.base.json_values import Json, dig, json_object, list_in
from pytest_jev.providers.apis.gemini import count_tokens

# The transport retries on it, as on any failure of a service.
_ENDED_EARLY = {"error": {"code": 502, "message": "the stream ended before its answer did"}}


def assemble_reply(text: str) -> Json | None:
    """Read a reply of any of the four APIs, streamed or not. None if it is neither JSON nor events."""
    data = json_object(text)
    if data is None:
        events = _parse_events(text)
        if not events:
            return None
        failed = next((event for event in events if event.get("error") or event.get("type") == "error"), None)
        if failed:
            return {"error": failed.get("error") or failed}
        try:
            data = _choose_assembler(events)(events) or dict(_ENDED_EARLY)
        except (LookupError, TypeError, AttributeError):
            return None
    if "usageMetadata" in data:
        data |= {"usage": count_tokens(data), "model": data.get("modelVersion")}
    return data


def _parse_events(text: str) -> list[Json]:
    if text.lstrip().startswith("["):
        # Without `alt=sse`, Gemini streams one JSON array.
        with suppress(ValueError, RecursionError):
            return [event for event in json.loads(text) if isinstance(event, dict)]
    events = []
    for block in text.replace("\r\n", "\n").split("\n\n"):
        lines = [line.removeprefix("data:") for line in block.split("\n") if line.startswith("data:")]
        events.append(json_object("\n".join(lines)))
    return [event for event in events if event]


def _choose_assembler(events: list[Json]) -> Callable[[list[Json]], Json | None]:
    kinds = {str(event.get("type")) for event in events}
    if "message_start" in kinds:
        return _assemble_message
    if any(kind.startswith("response.") for kind in kinds):
        return _assemble_response
    if any("choices" in event for event in events):
        return _assemble_completion
    return _assemble_content


def _assemble_completion(events: list[Json]) -> Json | None:
    whole: Json = {}
    message: Json = {"role": "assistant", "content": None}
    calls: list[Json] = []
    by_index: dict[Any, Json] = {}
    finish = None
    for event in events:
        whole |= {key: event[key] for key in ("id", "model", "provider", "usage") if event.get(key)}
        choice = dig(event, "choices", 0) or {}
        if choice.get("index"):
            continue
        finish, delta = choice.get("finish_reason") or finish, choice.get("delta") or {}
        for key in ("content", "refusal"):
            if isinstance(delta.get(key), str):
                message[key] = (message.get(key) or "") + delta[key]
        for piece in list_in(delta.get("tool_calls")):
            call = by_index.get(piece.get("index"))
            # Some servers give every call the same index, or none, and tell them apart by their ids.
            if call is None or piece.get("id") not in (None, "", call["id"]):
                call = {"id": piece.get("id"), "type": "function", "function": {"name": "", "arguments": ""}}
                by_index[piece.get("index")] = call
                calls.append(call)
            call["function"]["name"] = call["function"]["name"] or dig(piece, "function", "name") or ""
            call["function"]["arguments"] += dig(piece, "function", "arguments") or ""
    if finish is None:
        return None
    if calls:
        message["tool_calls"] = calls
    return whole | {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def _assemble_response(events: list[Json]) -> Json | None:
    endings = ("response.completed", "response.incomplete", "response.failed")
    response = next((event["response"] for event in events if event.get("type") in endings), None)
    if response is None:
        return None
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**response, "output": response.get("output") or items}


def _assemble_message(events: list[Json]) -> Json | None:
    message: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        kind = event.get("type")
        if kind == "message_start":
            message = event["message"]
        elif kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            block = blocks[event["index"]]
            for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                block[key] = (block.get(key) or "") + event["delta"][key]
        elif kind == "message_delta":
            counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
            message |= event["delta"] | {"usage": (message.get("usage") or {}) | counts}
    if not message.get("stop_reason"):
        return None
    for block in blocks.values():
        written = block.pop("partial_json", "")
        if written:
            arguments = json_object(written)
            block["input"] = written if arguments is None else arguments
    return message | {"content": list(blocks.values())}


def _assemble_content(events: list[Json]) -> Json | None:
    whole: Json = {}
    candidate: Json = {}
    parts = []
    for event in events:
        whole |= event
        candidate |= dig(event, "candidates", 0) or {}
        parts += list_in(dig(event, "candidates", 0, "content", "parts"))
    if dig(whole, "promptFeedback", "blockReason"):
        return whole
    if not candidate.get("finishReason"):
        return None
    return whole | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}
