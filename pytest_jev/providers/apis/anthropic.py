"""Anthropic's Messages API."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_jev.base.decision import text_in
from pytest_jev.base.json_values import Json, dig, list_in
from pytest_jev.base.tools import Tool, function_definition
from pytest_jev.providers.apis.conversation import (
    IS_ERROR,
    OWN_BLOCKS,
    ChatMessage,
    assistant_message,
    call_parts_in,
    find_own_blocks,
    read_message_text,
    split_off_system,
    to_arguments_object,
    tool_call,
)
from pytest_jev.providers.apis.interface import ChatAnswer, ChatApi, Prompt, state_in_messages

# The API requires a cap, and thinking counts against it.
_MAX_TOKENS = 4096
_CUT_OFF = ("max_tokens", "pause_turn", "model_context_window_exceeded", "schema_enforcement_failed")


class Messages(ChatApi):
    title = "Anthropic's Messages API"
    route = "messages"
    headers: Mapping[str, str] = {"anthropic-version": "2026-10-21"}
    own_keys = ("system", "messages", "tools")
    longest_name = 128
    # Claude may end a turn without a word after a tool's result.
    tokens_of_silence = 3
    marks_errors = True

    def request(self, model: str, messages: Sequence[ChatMessage], tools: Sequence[Tool]) -> Json:
        system, rest = split_off_system(messages)
        body: Json = {"model": model, "max_tokens": _MAX_TOKENS}
        if system:
            body["system"] = system
        body["messages"] = _turns(rest)
        if tools:
            body["tools"] = [_definition(tool) for tool in tools]
        return body

    def keys_for_a_run(self, model: str) -> Json:
        return {"cache_control": {"type": "ephemeral"}}

    def has_shape(self, data: Json) -> bool:
        # Ollama's content is null where it has dropped a call.
        return isinstance(data.get("content"), list) or data.get("type") == "message"

    def read(self, data: Json) -> ChatAnswer:
        if not self.has_shape(data):
            return ChatAnswer(None)
        blocks, stop = list_in(data.get("content")), data.get("stop_reason")
        calls = [
            tool_call(block.get("id"), block.get("name"), json.dumps(block.get("input")))
            for block in blocks
            if dig(block, "type") == "tool_use"
        ]
        text = text_in([block.get("text") for block in blocks if dig(block, "type") == "text"])
        return ChatAnswer(
            assistant_message(text, calls) | {OWN_BLOCKS: blocks},
            is_refusal=stop == "refusal",
            is_cut_off=stop in _CUT_OFF,
            has_plain_end=stop in (None, "end_turn", "stop_sequence"),
        )

    def is_request(self, body: Json) -> bool:
        """A request with neither a system prompt nor tools reads the same as a chat completion."""
        return "messages" in body and ("system" in body or dig(body, "tools", 0, "input_schema") is not None)

    def prompt_in(self, body: Json) -> Prompt:
        options = {
            str(dig(tool, "name")): {
                "name": dig(tool, "name"),
                "description": dig(tool, "description") or "",
                "parameters": dig(tool, "input_schema"),
            }
            for tool in list_in(body.get("tools"))
        }
        return Prompt(state_in_messages(body.get("messages")), text_in(body.get("system")), options)


def _definition(tool: Tool) -> Json:
    schema = function_definition(tool)["function"]["parameters"]
    return {"name": tool.name, "description": tool.description, "input_schema": {"type": "object", **schema}}


def _turns(messages: Sequence[ChatMessage]) -> list[Json]:
    """The two sides must take turns, so one side's messages in a row become one."""
    turns: list[Json] = []
    for message in messages:
        role = "assistant" if message.get("role") == "assistant" else "user"
        blocks = _write_blocks(message)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    for turn in turns:
        match turn:
            case {"role": "user", "content": [{"type": "text", "text": text}]}:
                turn["content"] = text
    return turns


def _write_blocks(message: ChatMessage) -> list[Any]:
    own = find_own_blocks(message, "tool_use", "id")
    if own is not None:
        return list(own)
    text = read_message_text(message)
    if message.get("role") == "tool":
        result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": text}
        if message.get(IS_ERROR):
            result["is_error"] = True
        return [result]
    # A blank text is refused.
    blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    for call_id, name, arguments in call_parts_in(message):
        blocks.append(
            {"type": "tool_use", "id": call_id, "name": name, "input": to_arguments_object(arguments)}
        )
    return blocks
