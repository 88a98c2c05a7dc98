"""What single providers refuse, though their API allows it. It is fixed in delivery, and only for them."""

import re
from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any
from urllib.parse import urlsplit

from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.json_values import Json, amount, dig, list_in
from pytest_jev.providers.apis.completions import Completions
from pytest_jev.providers.apis.conversation import GO_ON
from pytest_jev.providers.apis.interface import ChatApi
from pytest_jev.providers.apis.responses import Responses
from pytest_jev.providers.transport.messages import OUTPUT_LIMIT_KEYS, Endpoint, Rewrite

_ANTHROPIC_HOSTS = ("api.anthropic.com",)
_OPENAI_HOSTS = ("api.openai.com", "openai.azure.com")
_GOOGLE_HOSTS = ("googleapis.com",)
# Local servers speak these two APIs, and a base URL sends a named model's requests to them.
_REDIRECTED_HOSTS = ("api.anthropic.com", "api.openai.com")
OPENROUTER_HOSTS = ("openrouter.ai",)
# A gateway passes on the refusals of these models, and of no others. Bedrock puts a dot after the maker.
CLAUDE = re.compile(r"(~?anthropic/|([a-z]+\.)?anthropic\.)?claude-")
_OPENAI_MODEL = re.compile(r"gpt-\d|o\d")
_GEMINI = re.compile(r"(google/|models/)?gemini-")
_SIGNING_GEMINI = re.compile(r"(google/|models/)?gemini-([3-9]|\d\d|[a-z-]+-latest)")
# The names under which Anthropic and OpenAI serve models at their own addresses.
_MAKERS_MODEL = re.compile(r"claude-|gpt-\d|o\d|chat(gpt)?-|codex-|ft:")
# These may think at length, and all take a limit of OUTPUT_LIMIT.
_THINKING_MODEL = re.compile(
    r"(~?[\w-]+/|([a-z]+\.){1,2})?"
    r"(claude-(?!3-[05ohs]|[12]|instant)|gpt-([5-9]|\d\d(?!-turbo))|o\d|gemini-(2\.5|[3-9]|\d\d|[a-z-]+-latest))"
)

# Room for thinking and a call. It also bounds what a request in flight can cost.
OUTPUT_LIMIT = 16_384
_MOST_TOOLS_AT_OPENAI = 128
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# A reference may lead back to itself.
_MOST_REFERENCES = 3
_COMBINATORS = ("allOf", "anyOf", "oneOf")


def rewrites_for(api: ChatApi, url: str, model: str) -> tuple[Rewrite, ...]:
    """Return the edits without which this model's provider would refuse some requests."""
    if isinstance(api, Responses):
        return ()
    if is_openai(url, model):
        return (_flatten_roots, _complete_schemas)
    if is_at(url, _ANTHROPIC_HOSTS) or CLAUDE.match(model):
        return (_flatten_roots,)
    if isinstance(api, Completions) and _GEMINI.match(model):
        return (_start_names_with_letters, *history_rewrites_for(api, url, model))
    return ()


def history_rewrites_for(api: ChatApi, url: str, model: str) -> tuple[Rewrite, ...]:
    """Return the edits that Gemini needs of a logged run, whose calls it did not make itself."""
    # OpenRouter supplies signatures itself.
    if not isinstance(api, Completions) or not _GEMINI.match(model) or is_at(url, OPENROUTER_HOSTS):
        return ()
    return (_prompt_calls, _sign_calls) if _SIGNING_GEMINI.match(model) else (_prompt_calls,)


def output_limit_for(api: ChatApi, url: str, model: str, body: Mapping[str, Any]) -> tuple[Rewrite, ...]:
    """Return the edit that gives a thinking model OUTPUT_LIMIT, unless `body` sets a limit of its own."""
    if not _THINKING_MODEL.match(model) or find_output_limit(body):
        return ()
    key = "max_tokens"
    if isinstance(api, Responses):
        key = "max_output_tokens"
    elif isinstance(api, Completions) and is_openai(url, model):
        key = "max_completion_tokens"
    return (_LIMIT_SETTERS[key],)


def find_output_limit(body: Mapping[str, Any]) -> float | None:
    limits = [*map(body.get, OUTPUT_LIMIT_KEYS), dig(body.get("generationConfig"), "maxOutputTokens")]
    return max(filter(None, map(amount, limits)), default=None)


def is_openai(url: str, model: str) -> bool:
    return is_at(url, _OPENAI_HOSTS) or bool(_OPENAI_MODEL.match(model))


def gemini_name(name: str) -> str:
    """Gemini takes only names that start with a letter or an underscore."""
    return name if name[:1].isalpha() or name.startswith("_") else f"_{name}"


def most_tools(endpoint: Endpoint) -> int | None:
    if isinstance(endpoint.api, Completions) and is_at(endpoint.url, _OPENAI_HOSTS):
        return _MOST_TOOLS_AT_OPENAI
    return None


def may_cut_prompts(endpoint: Endpoint) -> bool:
    """The large providers refuse what does not fit, where a local server may drop it without a word."""
    if endpoint.api is None or not endpoint.api.is_chat:
        return False
    return _may_cut_prompts_at(endpoint.url, endpoint.model or "")


@lru_cache(maxsize=256)
def _may_cut_prompts_at(url: str, model: str) -> bool:
    if _THINKING_MODEL.match(model):
        return False
    if model and is_at(url, _REDIRECTED_HOSTS):
        # Another's model is served from a base URL, which a replay does not know.
        return not _MAKERS_MODEL.match(model)
    return not is_at(url, _ANTHROPIC_HOSTS + _OPENAI_HOSTS + _GOOGLE_HOSTS)


@lru_cache(maxsize=256)
def is_at(url: str, domains: tuple[str, ...]) -> bool:
    return any(f".{urlsplit(url).hostname}".endswith(f".{domain}") for domain in domains)


def _set_limit(key: str, body: Json) -> None:
    body[key] = OUTPUT_LIMIT


# Made once, so that endpoints with the same settings are equal.
_LIMIT_SETTERS = {key: partial(_set_limit, key) for key in OUTPUT_LIMIT_KEYS}


def _start_names_with_letters(body: Json) -> None:
    calls = [call for message in body["messages"] for call in list_in(dig(message, "tool_calls"))]
    for entry in [*list_in(body.get("tools")), *calls, body.get("tool_choice")]:
        function = dig(entry, "function")
        if isinstance(dig(function, "name"), str):
            function["name"] = gemini_name(function["name"])


def _complete_schemas(body: Json) -> None:
    """OpenAI's chat completions refuse an object without `properties`, and an array without `items`."""
    for tool in list_in(body.get("tools")):
        _complete_schema(dig(tool, "function", "parameters"))


def _complete_schema(schema: Any) -> None:
    if not isinstance(schema, dict):
        return
    types = list_in(schema.get("type")) or [schema.get("type")]
    if "object" in types:
        schema.setdefault("properties", {})
    if "array" in types:
        schema.setdefault("items", {})
    inner = [schema.get("items"), schema.get("additionalProperties")]
    inner += [each for key in (*_COMBINATORS, "prefixItems") for each in list_in(schema.get(key))]
    for key in ("properties", "$defs", "definitions"):
        if isinstance(schema.get(key), dict):
            inner += schema[key].values()
    for each in inner:
        _complete_schema(each)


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


def _flatten_roots(body: Json) -> list[Finding]:
    findings = []
    for tool in list_in(body.get("tools")):
        holder, key = (tool["function"], "parameters") if "function" in tool else (tool, "input_schema")
        found = [name for name in _COMBINATORS if name in (holder.get(key) or ())]
        if found:
            holder[key] = _flatten(holder[key], holder[key], depth=0)
            findings.append(finding("schema-flattened", tool=holder["name"], keyword=found[0]))
    return findings


def _flatten(schema: Any, root: Json, depth: int) -> Json:
    """Merge all branches into one object. It requires only what every valid call must have."""
    if not isinstance(schema, dict):
        return {}
    parts = [schema]
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.startswith("#/") and depth < _MOST_REFERENCES:
        parts.append(_flatten(dig(root, *reference.split("/")[1:]), root, depth + 1))
    parts += [_flatten(branch, root, depth) for branch in list_in(schema.get("allOf"))]
    for name in ("anyOf", "oneOf"):
        branches = [_flatten(branch, root, depth) for branch in list_in(schema.get(name))]
        if branches:
            parts.append(_merge_alternatives(branches))
    flat = {key: value for key, value in schema.items() if key not in (*_COMBINATORS, "$ref")}
    flat["type"] = "object"
    flat["properties"] = {
        name: _combine("allOf", forms) for name, forms in _collect_properties(parts).items()
    }
    flat["required"] = list(dict.fromkeys(name for part in parts for name in _required_names(part)))
    return flat


def _merge_alternatives(branches: list[Json]) -> Json:
    properties = {name: _combine("anyOf", forms) for name, forms in _collect_properties(branches).items()}
    needed = [
        name for name in _required_names(branches[0]) if all(name in _required_names(b) for b in branches)
    ]
    return {"properties": properties, "required": needed}


def _combine(combinator: str, forms: list[Any]) -> Any:
    if len(forms) == 1:
        return forms[0]
    return {combinator: forms}


def _collect_properties(schemas: list[Json]) -> dict[str, list[Any]]:
    """Return each property, with the different schemas that it is given."""
    forms: dict[str, list[Any]] = {}
    for schema in schemas:
        properties = schema.get("properties")
        for name, form in properties.items() if isinstance(properties, dict) else ():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    return forms


def _required_names(schema: Json) -> list[str]:
    return [name for name in list_in(schema.get("required")) if isinstance(name, str)]
