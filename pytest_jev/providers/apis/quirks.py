"""What single providers refuse, though their API allows it. It is mended in delivery, and only for them."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import Any
from urllib.parse import urlsplit

from pytest_jev.base.json_values import Json, dig, list_in
from pytest_jev.providers.apis.completions import Completions
from pytest_jev.providers.apis.conversation import GO_ON
from pytest_jev.providers.apis.interface import ChatApi
from pytest_jev.providers.apis.responses import Responses
from pytest_jev.providers.transport.messages import Endpoint, Rewrite

_ANTHROPIC_HOSTS = ("api.anthropic.com",)
_OPENAI_HOSTS = ("api.openai.com", "openai.azure.com")
_GOOGLE_HOSTS = ("googleapis.com",)
OPENROUTER_HOSTS = ("openrouter.ai",)
# A gateway passes on the refusals of these models, and of no others.
_CLAUDE = re.compile(r"(~?anthropic/)?claude-")
_OPENAI_MODEL = re.compile(r"gpt-\d|o\d")
_GEMINI = re.compile(r"(google/|models/)?gemini-")
_SIGNING_GEMINI = re.compile(r"(google/|models/)?gemini-([3-9]|\d\d|[a-z-]+-latest)")

_MOST_TOOLS_AT_OPENAI = 128
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# A reference may lead back to itself.
_MOST_REFERENCES = 3
_COMBINATORS = ("allOf", "anyOf", "oneOf")


def rewrites_for(api: ChatApi, url: str, model: str) -> tuple[Rewrite, ...]:
    if isinstance(api, Responses):
        return ()
    if is_at(url, _ANTHROPIC_HOSTS + _OPENAI_HOSTS) or _CLAUDE.match(model) or _OPENAI_MODEL.match(model):
        return (_flatten_roots,)
    # OpenRouter supplies signatures itself.
    if not isinstance(api, Completions) or not _GEMINI.match(model) or is_at(url, OPENROUTER_HOSTS):
        return ()
    if _SIGNING_GEMINI.match(model):
        return (_prompt_calls, _sign_calls)
    return (_prompt_calls,)


def most_tools(endpoint: Endpoint) -> int | None:
    if isinstance(endpoint.api, Completions) and is_at(endpoint.url, _OPENAI_HOSTS):
        return _MOST_TOOLS_AT_OPENAI
    return None


def may_cut_prompts(endpoint: Endpoint) -> bool:
    """The large providers refuse what does not fit, where a local server may drop it without a word."""
    is_large = is_at(endpoint.url, _ANTHROPIC_HOSTS + _OPENAI_HOSTS + _GOOGLE_HOSTS)
    return isinstance(endpoint.api, ChatApi) and not is_large


@lru_cache(maxsize=256)
def is_at(url: str, domains: tuple[str, ...]) -> bool:
    return any(f".{urlsplit(url).hostname}".endswith(f".{domain}") for domain in domains)


def _prompt_calls(body: Json) -> None:
    """Gemini takes a call only after the user or a result, and a log may begin in the middle of a run."""
    messages: list[Any] = []
    for message in body["messages"]:
        is_prompted = bool(messages) and dig(messages[-1], "role") in ("user", "tool")
        if dig(message, "tool_calls") and not is_prompted:
            messages.append({"role": "user", "content": GO_ON})
        messages.append(message)
    body["messages"] = messages


def _sign_calls(body: Json) -> None:
    """Gemini wants its own signature on each call since the user last spoke, and a log's calls have none."""
    for message in takewhile(lambda each: dig(each, "role") != "user", reversed(body["messages"])):
        calls = [call for call in list_in(dig(message, "tool_calls")) if isinstance(call, dict)]
        # Of the calls that it makes at once, it signs only the first.
        if not any("extra_content" in call for call in calls):
            for call in calls:
                call["extra_content"] = _NO_SIGNATURE


def _flatten_roots(body: Json) -> list[str]:
    notices = []
    for tool in list_in(body.get("tools")):
        holder, key = (tool["function"], "parameters") if "function" in tool else (tool, "input_schema")
        found = [name for name in _COMBINATORS if name in holder[key]]
        if found:
            holder[key] = _flattened(holder[key], holder[key], depth=0)
            notices.append(
                f"the tool {holder['name']} has {found[0]} at the root of its parameters, which this "
                "provider refuses, so the model was sent them merged into one object"
            )
    return notices


def _flattened(schema: Any, root: Json, depth: int) -> Json:
    """One object with the properties of all branches. It requires only what every valid call must have."""
    if not isinstance(schema, dict):
        return {}
    parts = [schema]
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.startswith("#/") and depth < _MOST_REFERENCES:
        parts.append(_flattened(dig(root, *reference.split("/")[1:]), root, depth + 1))
    parts += [_flattened(branch, root, depth) for branch in list_in(schema.get("allOf"))]
    for name in ("anyOf", "oneOf"):
        branches = [_flattened(branch, root, depth) for branch in list_in(schema.get(name))]
        if branches:
            parts.append(_any_of(branches))
    flat = {key: value for key, value in schema.items() if key not in (*_COMBINATORS, "$ref")}
    flat["type"] = "object"
    flat["properties"] = {
        name: _joined("allOf", forms) for name, forms in _forms_of_properties(parts).items()
    }
    flat["required"] = list(dict.fromkeys(name for part in parts for name in _required_by(part)))
    return flat


def _any_of(branches: list[Json]) -> Json:
    properties = {name: _joined("anyOf", forms) for name, forms in _forms_of_properties(branches).items()}
    needed = [name for name in _required_by(branches[0]) if all(name in _required_by(b) for b in branches)]
    return {"properties": properties, "required": needed}


def _joined(combinator: str, forms: list[Any]) -> Any:
    if len(forms) == 1:
        return forms[0]
    return {combinator: forms}


def _forms_of_properties(schemas: list[Json]) -> dict[str, list[Any]]:
    """Each property, with the different schemas that it is given."""
    forms: dict[str, list[Any]] = {}
    for schema in schemas:
        properties = schema.get("properties")
        for name, form in properties.items() if isinstance(properties, dict) else ():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    return forms


def _required_by(schema: Json) -> list[str]:
    return [name for name in list_in(schema.get("required")) if isinstance(name, str)]
