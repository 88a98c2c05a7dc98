"""Tells a chat model's own answer from one that a server mangled on its way in or out."""

import json
import re
from collections.abc import Container
from itertools import islice
from typing import Literal

from pytest_jev.base.decision import text_in
from pytest_jev.base.json_values import BYTES_A_TOKEN, dig, json_object
from pytest_jev.base.run import Call
from pytest_jev.base.text import is_too_deep
from pytest_jev.providers.apis.conversation import call_parts_in, parsed_arguments
from pytest_jev.providers.apis.interface import ChatAnswer, ChatApi
from pytest_jev.providers.apis.quirks import may_cut_prompts
from pytest_jev.providers.prices import read_tokens
from pytest_jev.providers.transport.failures import own_failure
from pytest_jev.providers.transport.messages import OUTPUT_LIMIT_KEYS, Reply, Request

# The kinds of "invalid_answer".
Flaw = Literal["malformed", "cut_off", "rejected_call", "call_as_text", "unknown_end", "empty", "at_cap"]

# A JSON object, alone or after `name(` or `<function=name>`.
_OBJECT = re.compile(r"(?:(?<![\w-])([\w-]{1,64})[(>]\s{0,20})?(?=\{\s{0,20}[\"}])")
_MOST_OBJECTS_TRIED = 50
# What opens a call in the models' own templates, and should never reach us.
_CALL_MARK = re.compile(r"<tool_call>|<\|tool_call|\[TOOL_CALLS\]|<function=|<\|python_tag\|>|<invoke name=")
# Tokenizers and templates differ, so only a wide gap from the estimate says anything.
_LEAST_BILLED_SHARE = 0.5
_LEAST_MISSING_TOKENS = 100
# A prompt of just such a size needs less of a gap.
_USUAL_CONTEXTS = (2048, 4096, 8192, 16384, 32768)
_LEAST_SHARE_AT_A_CONTEXT = 0.8
# So does Ollama's, if the request is over such a size: it drops the oldest messages until the rest fits.
_LEAST_SHARE_AT_OLLAMA = 0.7
# Its Responses API gives no fingerprint, but numbers its replies as no hosted service does.
_OLLAMAS_RESPONSE_ID = re.compile(r"resp_\d{1,6}")


def flaw_in(answer: ChatAnswer, api: ChatApi, request: Request, reply: Reply) -> Flaw | None:
    """Why an answer is invalid. One without a call must look like a choice to answer in words."""
    failure = own_failure(reply)
    if failure == "invalid_answer":
        return "rejected_call"
    if failure or answer.is_refusal:
        return None
    if answer.message is None or not isinstance(answer.message.get("tool_calls") or [], list):
        return "malformed"
    calls = call_parts_in(answer.message)
    if not all(isinstance(call.name, str) for call in calls):
        return "malformed"
    if answer.is_cut_off:
        return "cut_off"
    if calls:
        return None
    text, tokens = text_in(answer.message.get("content")), read_tokens(reply)
    spent = tokens.output if tokens else 0
    if _holds_a_call(text, api, request):
        return "call_as_text"
    if not answer.has_plain_end:
        return "unknown_end"
    if not text.strip() and spent > api.tokens_of_silence:
        return "empty"
    if _is_the_cap(spent, request):
        return "at_cap"
    return None


def find_exchange_flaw(request: Request, reply: Reply) -> Flaw | None:
    """Find the flaw in a stored exchange. Only those of a chat API can have one."""
    api = request.endpoint.api
    if not isinstance(api, ChatApi):
        return None
    return flaw_in(api.read(reply.data or {}), api, request, reply)


def is_prompt_cut(request: Request, reply: Reply) -> bool:
    """Whether the server counted far fewer tokens than it was sent."""
    tokens = read_tokens(reply) if may_cut_prompts(request.endpoint) else None
    if not tokens or not tokens.input:
        return False
    sent = request.size / BYTES_A_TOKEN
    if tokens.input >= _LEAST_SHARE_AT_A_CONTEXT * sent:
        return False
    share = _LEAST_SHARE_AT_A_CONTEXT if tokens.input in _USUAL_CONTEXTS else _LEAST_BILLED_SHARE
    if _is_ollamas(reply) and any(tokens.input <= context < sent for context in _USUAL_CONTEXTS):
        share = max(share, _LEAST_SHARE_AT_OLLAMA)
    return tokens.input < share * sent and sent - tokens.input >= _LEAST_MISSING_TOKENS


def _is_ollamas(reply: Reply) -> bool:
    has_fingerprint = dig(reply.data, "system_fingerprint") == "fp_ollama"
    return has_fingerprint or bool(_OLLAMAS_RESPONSE_ID.fullmatch(str(dig(reply.data, "id"))))


def call_written_in(text: str, names: Container[str]) -> Call | None:
    """The first call to one of these tools that the text spells out."""
    for found in islice(_OBJECT.finditer(text), _MOST_OBJECTS_TRIED):
        try:
            value, _ = json.JSONDecoder(strict=False).raw_decode(text, found.end())
        except (ValueError, RecursionError):
            continue
        if is_too_deep(value):
            continue
        if found[1] and found[1] in names:
            return Call(found[1], value)
        name = value.get("name", value.get("tool"))
        keys = [key for key in ("arguments", "parameters", "args", "input") if key in value]
        if isinstance(name, str) and name in names and keys:
            return Call(name, parsed_arguments(value[keys[0]]))
    return None


def _holds_a_call(text: str, api: ChatApi, request: Request) -> bool:
    if _CALL_MARK.search(text):
        return True
    if "{" not in text:
        return False
    whole = json_object(text) or {}
    # It may name a tool that does not exist.
    if set(whole) in ({"name", "arguments"}, {"name", "parameters"}):
        return True
    offered = api.prompt_in(json_object(request.abridged_body) or {}).options
    return call_written_in(text, offered) is not None


def _is_the_cap(spent: int, request: Request) -> bool:
    # Parsing each request again would slow every replay.
    text = request.abridged_body
    start = f'_tokens":{spent}'
    if not spent or start not in text or not any(start + end in text for end in ",}"):
        return False
    body = json_object(text) or {}
    return any(body.get(key) == spent for key in OUTPUT_LIMIT_KEYS)
