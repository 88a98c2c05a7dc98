"""Gemini's own API, which only an agent's requests use."""

import json
from collections.abc import Sequence

from pytest_jev.base.decision import text_in
from pytest_jev.base.json_values import Json, dig, list_in
from pytest_jev.base.tools import Tool
from pytest_jev.providers.apis.conversation import ChatMessage, assistant_message, tool_call
from pytest_jev.providers.apis.interface import ChatAnswer, ChatApi, Prompt

_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
_SCHEMA_KEYS = ("parameters", "parametersJsonSchema", "parameters_json_schema")


class GenerateContent(ChatApi):
    title = "Gemini's API"
    route = "generateContent"
    own_keys = ("systemInstruction", "contents", "tools")
    messages_key = "contents"

    def request(self, model: str, messages: Sequence[ChatMessage], tools: Sequence[Tool]) -> Json:
        raise NotImplementedError("a named Gemini model is asked through chat completions")

    def has_shape(self, data: Json) -> bool:
        return isinstance(data.get("candidates"), list) or "promptFeedback" in data

    def read(self, data: Json) -> ChatAnswer:
        candidate = dig(data, "candidates", 0)
        finish = dig(candidate, "finishReason")
        is_refusal = bool(dig(data, "promptFeedback", "blockReason")) or finish in _REFUSALS
        if not isinstance(candidate, dict):
            return ChatAnswer(None, is_refusal)
        parts = list_in(dig(candidate, "content", "parts"))
        calls = [
            tool_call(dig(call, "id"), dig(call, "name"), json.dumps(dig(call, "args") or {}))
            for call in filter(None, (dig(part, "functionCall") for part in parts))
        ]
        # A streamed answer has a part for every few words.
        text = "".join(text_in(dig(part, "text")) for part in parts if not dig(part, "thought"))
        return ChatAnswer(
            assistant_message(text, calls),
            is_refusal,
            is_cut_off=finish == "MAX_TOKENS",
            has_plain_end=finish in (None, "STOP"),
        )

    def is_request(self, body: Json) -> bool:
        return "contents" in body

    def prompt_in(self, body: Json) -> Prompt:
        options: Json = {}
        for tool in list_in(body.get("tools")):
            functions = dig(tool, "functionDeclarations") or dig(tool, "function_declarations")
            for function in list_in(functions):
                options[str(dig(function, "name"))] = {
                    "name": dig(function, "name"),
                    "description": dig(function, "description") or "",
                    "parameters": next(filter(None, (dig(function, key) for key in _SCHEMA_KEYS)), None),
                }
            if not functions and isinstance(tool, dict):
                # Gemini names each of its own tools by a key.
                options |= {name: {"name": name, "description": ""} for name in tool}
        system = text_in([dig(part, "text") for part in list_in(dig(body, "systemInstruction", "parts"))])
        return Prompt(body.get("contents"), system, options)


def count_tokens(data: Json) -> Json:
    """Return a reply's token counts in OpenAI's form, which is the one that prices are read from."""
    counts = data.get("usageMetadata")
    return {
        "prompt_tokens": dig(counts, "promptTokenCount"),
        "completion_tokens": dig(counts, "candidatesTokenCount"),
        "total_tokens": dig(counts, "totalTokenCount"),
        "prompt_tokens_details": {"cached_tokens": dig(counts, "cachedContentTokenCount")},
    }


def sign_calls(body: Json) -> None:
    """Gemini 3 refuses an earlier call without the signature of its thinking, and a log's calls have none."""
    for content in list_in(body.get("contents")):
        calls = [part for part in list_in(dig(content, "parts")) if dig(part, "functionCall")]
        if calls and not any("thoughtSignature" in call for call in calls):
            calls[0]["thoughtSignature"] = "skip_thought_signature_validator"
