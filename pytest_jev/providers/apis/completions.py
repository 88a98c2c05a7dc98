"""OpenAI's chat completions, which most other services speak too."""

from collections.abc import Sequence

from pytest_jev.base.json_values import Json, dig, list_in
from pytest_jev.base.tools import Tool, function_definition
from pytest_jev.providers.apis.conversation import ChatMessage, call_parts_in, to_text, tool_call
from pytest_jev.providers.apis.interface import (
    ChatAnswer,
    ChatApi,
    Prompt,
    split_leading_system,
    state_in_messages,
)

# Besides OpenAI's word, those of servers that pass on their model's own.
_PLAIN_ENDS = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence")


class Completions(ChatApi):
    title = "the chat completions API"
    route = "chat/completions"
    own_keys = ("messages", "tools")
    # Many of its services give no discount.
    has_optional_cache_prices = True

    def request(self, model: str, messages: Sequence[ChatMessage], tools: Sequence[Tool]) -> Json:
        body: Json = {"model": model, "messages": list(messages)}
        if tools:
            body["tools"] = [function_definition(tool) for tool in tools]
        return body

    def keys_for_a_run(self, model: str) -> Json:
        # Through a gateway, Claude caches only when asked to. OpenAI would refuse the key.
        if model.removeprefix("~").startswith("anthropic/"):
            return {"cache_control": {"type": "ephemeral"}}
        return {}

    def to_send_back(self, message: ChatMessage) -> ChatMessage:
        """Strict servers refuse the empty keys that their own replies hold, and want arguments as text."""
        entries = [
            entry | tool_call(part.id, part.name, to_text(part.arguments or "{}"))
            for entry, part in zip(message["tool_calls"], call_parts_in(message), strict=True)
        ]
        kept = {key: value for key, value in message.items() if value or key == "content"}
        return kept | {"tool_calls": entries}

    def has_shape(self, data: Json) -> bool:
        return isinstance(data.get("choices"), list)

    def read(self, data: Json) -> ChatAnswer:
        message = dig(data, "choices", 0, "message")
        finish = dig(data, "choices", 0, "finish_reason")
        is_refusal = bool(dig(message, "refusal")) or finish == "content_filter"
        if not isinstance(message, dict) or (finish == "error" and not message.get("tool_calls")):
            return ChatAnswer(None, is_refusal)
        return ChatAnswer(
            {"role": "assistant"} | message,
            is_refusal,
            is_cut_off=finish == "length",
            has_plain_end=str(finish or "").lower() in _PLAIN_ENDS,
        )

    def is_request(self, body: Json) -> bool:
        return "messages" in body

    def prompt_in(self, body: Json) -> Prompt:
        functions = [dig(tool, "function") or tool for tool in list_in(body.get("tools"))]
        options = {str(dig(function, "name")): function for function in functions}
        prompt, messages = split_leading_system(body.get("messages"))
        return Prompt(state_in_messages(messages), prompt, options)
