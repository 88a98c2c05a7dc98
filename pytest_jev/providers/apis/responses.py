"""OpenAI's Responses API."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_jev.base.decision import text_in
from pytest_jev.base.json_values import Json, dig, list_in
from pytest_jev.base.tools import Tool, function_definition
from pytest_jev.providers.apis.conversation import (
    OWN_BLOCKS,
    ChatMessage,
    assistant_message,
    call_parts_in,
    find_own_blocks,
    read_message_text,
    split_off_system,
    to_text,
    tool_call,
)
from pytest_jev.providers.apis.interface import (
    ChatAnswer,
    ChatApi,
    Prompt,
    split_leading_system,
    state_in_messages,
)

_SEALED_REASONING = "reasoning.encrypted_content"


class Responses(ChatApi):
    title = "OpenAI's Responses API"
    route = "responses"
    own_keys = ("instructions", "input", "tools")
    repeated_keys = ("instructions", "tools")
    messages_key = "input"

    def request(self, model: str, messages: Sequence[ChatMessage], tools: Sequence[Tool]) -> Json:
        system, rest = split_off_system(messages)
        body: Json = {"model": model}
        if system:
            body["instructions"] = system
        body["input"] = [item for message in rest for item in _write_items(message)]
        if tools:
            # A strict tool must have a schema of a special form.
            body["tools"] = [
                {"type": "function", **function_definition(tool)["function"], "strict": False}
                for tool in tools
            ]
        # OpenAI would otherwise keep every request for 30 days or more.
        body["store"] = False
        return body

    def narrowing(self, names: Sequence[str], body: Mapping[str, Any]) -> Json:
        if not names:
            return {"tool_choice": "none"}
        mode = "required" if body.get("tool_choice") == "required" else "auto"
        allowed = [{"type": "function", "name": name} for name in names]
        return {"tool_choice": {"type": "allowed_tools", "mode": mode, "tools": allowed}}

    def keys_for_a_run(self, model: str) -> Json:
        # With nothing stored, reasoning can only be sent back in this form. Caching needs no key.
        return {"include": [_SEALED_REASONING]}

    def keep_reasoning(self, body: Json) -> None:
        body["include"] = list(dict.fromkeys([*list_in(body.get("include")), _SEALED_REASONING]))

    def to_send_back(self, message: ChatMessage) -> ChatMessage:
        items = message[OWN_BLOCKS]
        if all(dig(item, "encrypted_content") for item in items if dig(item, "type") == "reasoning"):
            return message
        # Recorded before the step had turns. Nothing is stored, so an item's id alone would be refused.
        return {key: value for key, value in message.items() if key != OWN_BLOCKS}

    def has_shape(self, data: Json) -> bool:
        return isinstance(data.get("output"), list)

    def read(self, data: Json) -> ChatAnswer:
        status = data.get("status") or "completed"
        if not self.has_shape(data) or status not in ("completed", "incomplete"):
            return ChatAnswer(None)
        calls, parts = [], []
        for item in data["output"]:
            if dig(item, "type") == "function_call":
                calls.append(tool_call(item.get("call_id"), item.get("name"), item.get("arguments")))
            elif dig(item, "type") == "message":
                parts += list_in(item.get("content"))
        text = text_in([dig(part, "text") for part in parts])
        is_filtered = dig(data, "incomplete_details", "reason") == "content_filter"
        return ChatAnswer(
            assistant_message(text, calls) | {OWN_BLOCKS: data["output"]},
            is_refusal=is_filtered or any(dig(part, "type") == "refusal" for part in parts),
            is_cut_off=status == "incomplete",
        )

    def is_request(self, body: Json) -> bool:
        return "input" in body

    def prompt_in(self, body: Json) -> Prompt:
        options = {str(dig(tool, "name")): tool for tool in list_in(body.get("tools"))}
        system, items = split_leading_system(body.get("input"))
        prompt = "\n\n".join(filter(None, [text_in(body.get("instructions")), system]))
        return Prompt(state_in_messages(items), prompt, options)


def _write_items(message: ChatMessage) -> Iterator[Json]:
    own = find_own_blocks(message, "function_call", "call_id")
    if own is not None:
        yield from own
        return
    role, text = message.get("role"), read_message_text(message)
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": text}
    elif text or role != "assistant":
        yield {"role": role, "content": text}
    for call_id, name, arguments in call_parts_in(message):
        yield {"type": "function_call", "call_id": call_id, "name": name, "arguments": to_text(arguments)}
