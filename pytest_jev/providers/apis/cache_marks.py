"""Each provider's marks for its prompt cache. They are added in delivery, and change no word."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from pytest_jev.base.json_values import Json
from pytest_jev.providers.apis.anthropic import Messages
from pytest_jev.providers.apis.quirks import CLAUDE, OPENROUTER_HOSTS, is_at, is_openai
from pytest_jev.providers.apis.responses import Responses
from pytest_jev.providers.transport.messages import Endpoint, Rewrite

# Where a mark stands, besides the number of messages before it: 0 is the end of the system prompt.
AFTER_TOOLS = -1

Style = Literal["cache_control", "breakpoint"]

_HOSTS = ("api.anthropic.com", "api.openai.com", *OPENROUTER_HOSTS)
# These cache by themselves, write for free, and refuse the marks.
_BEFORE_GPT_5_6 = re.compile(r"(openai/|ft:)?(o\d|chatgpt|gpt-(oss|[34]|5(?!\.([6-9]|\d\d))))")
_MOST_MARKS = 4


def caches_by_default(url: str) -> bool:
    return is_at(url, _HOSTS)


def least_tokens(endpoint: Endpoint) -> int:
    """No shorter prefix is cached."""
    return 512 if mark_style(endpoint) == "cache_control" else 1024


def caches_tools_alone(endpoint: Endpoint) -> bool:
    return isinstance(endpoint.api, Messages)


def placement_for(endpoint: Endpoint) -> tuple[Rewrite, ...]:
    """Return the edit that puts our own system prompt first, in every request that the model is sent.

    `instructions` cannot carry a mark, and newer GPT models read it after the conversation.
    """
    takes_marks = endpoint.cache or is_openai(endpoint.url, endpoint.model or "")
    if isinstance(endpoint.api, Responses) and takes_marks and mark_style(endpoint):
        return (_lead_with_instructions,)
    return ()


def can_mark_system(endpoint: Endpoint) -> bool:
    """Whether a cached prefix can end with the system prompt that stands outside the messages."""
    return (
        not isinstance(endpoint.api, Responses)
        or _lead_with_instructions in endpoint.rewrites
        or not mark_style(endpoint)
    )


def _lead_with_instructions(body: Json) -> None:
    if "instructions" in body:
        body["input"].insert(0, {"role": "developer", "content": body.pop("instructions")})


def add_marks(
    endpoint: Endpoint, places: Sequence[int], session: str, body: Json, messages: int | None = None
) -> None:
    """Mark these places, which are in order. Requests of one `session` should reach the same cache.

    `messages` is how many the request had before any was put in front of them.
    """
    if places and is_at(endpoint.url, OPENROUTER_HOSTS):
        body.setdefault("session_id", session)
    style = mark_style(endpoint)
    if style is None:
        return
    mark: Json
    if style == "breakpoint":
        # By default, every request would pay to write its whole prompt.
        options = body.setdefault("prompt_cache_options", {"mode": "explicit"})
        has_own_mark = options != {"mode": "explicit"}
        mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    else:
        has_own_mark = "cache_control" in body
        # A mark that lives longer may not follow one that lives shorter.
        mark = {"cache_control": body.get("cache_control", {"type": "ephemeral"})}
    room = _MOST_MARKS - has_own_mark
    if len(places) > room:
        # The first is shared most widely, and the last ones save most.
        places = [places[0], *places[1 - room :]]
    if "input" in body and messages is not None:
        places = [place + len(body["input"]) - messages for place in places]
    for place in places:
        _mark(body, place, mark)


def mark_style(endpoint: Endpoint) -> Style | None:
    """Return None for a model that needs only the order of its requests."""
    model = endpoint.model or ""
    if isinstance(endpoint.api, Messages) or CLAUDE.match(model):
        return "cache_control"
    if _BEFORE_GPT_5_6.match(model):
        return None
    if is_at(endpoint.url, OPENROUTER_HOSTS) and not model.removeprefix("~").startswith("openai/"):
        return None
    return "breakpoint"


def _mark(body: Json, place: int, mark: Json) -> None:
    if place == AFTER_TOOLS:
        body["tools"][-1].update(mark)
    elif "input" in body:
        item = body["input"][place - 1]
        key = "output" if "output" in item else "content"
        item[key] = _marked(item[key], "input_text", mark)
    elif place == 0:
        body["system"] = _marked(body["system"], "text", mark)
    else:
        message = body["messages"][place - 1]
        message["content"] = _marked(message["content"], "text", mark)


def _marked(content: Any, text_type: str, mark: Json) -> list[Json]:
    """A text is short for a list of one part."""
    if isinstance(content, str):
        content = [{"type": text_type, "text": content}]
    return [*content[:-1], content[-1] | mark]
