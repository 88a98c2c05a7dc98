"""Turns a request that the agent was about to send into one for our transport, and a reply back."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from pytest_jev.base.agent_setup import STAND_IN
from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.json_values import Json, compact_json, dig, json_object, list_in
from pytest_jev.base.redaction import REDACTED_KEY, keys_in_request, url_without_keys
from pytest_jev.catalogs.frameworks.interception import Incoming, Outgoing
from pytest_jev.providers.agent.streams import assemble_reply
from pytest_jev.providers.apis.cache_marks import caches_by_default
from pytest_jev.providers.apis.gemini import GenerateContent, sign_calls
from pytest_jev.providers.apis.interface import ChatApi
from pytest_jev.providers.apis.quirks import history_rewrites_for
from pytest_jev.providers.apis.registry import find_chat_api, model_in_url
from pytest_jev.providers.transport.chat_body import ChatBody, Link
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request, Rewrite

_SIGNING_GEMINI = re.compile(r"gemini-([3-9]|\d\d|[a-z-]+-latest)")
# Our transport writes these itself.
_CONNECTION_HEADERS = ("host", "connection", "content-length", "transfer-encoding", "accept-encoding")
_KEYS_OF_TOOLS = ("tools", "toolConfig", "functions")
_OWN_CACHE_MARKS = (b'"cache_control"', b'"prompt_cache_breakpoint"')
_TOKEN_REQUEST = re.compile(rb"(^|&)grant_type=|\"grant_type\"")
_SHORTEST_KEY = 12
# It only picks a prompt cache, and may be new in every run, so it is no part of a request's identity.
_CACHE_KEY = "prompt_cache_key"
_CACHE_KEY_FIELD = re.compile(rb'"prompt_cache_key": ?"[^"]*"')
_KEY_OF_ONE_RUN = "agents-sdk:run:"
# Where a stored reply keeps a body that the agent must get back as it came.
_RAW = "raw_body"


# The method, URL and body of a request.
RequestKey = tuple[str, str, bytes]


class AgentRequest(NamedTuple):
    request: Request
    # The tools among which its model is to choose. There are none in an earlier request, as a guardrail's.
    offered: Collection[str]


class _AgentBody(ChatBody):
    def abridged(self) -> str:
        """Leave out nothing, since the system prompt may take several messages."""
        return str(self)


def convert_request(
    outgoing: Outgoing, tools: Collection[str], *, base: Endpoint, cache: bool | None, secrets: list[str]
) -> AgentRequest:
    """`tools` are the catalog's names, `base` has the router's prices, and no file gets `secrets`."""
    text = outgoing.body.decode("utf-8", "replace")
    body = json_object(text)
    api = find_chat_api(outgoing.url)
    if api and api.messages_key not in (body or ()):
        api = None
    endpoint, keys = _build_endpoint(outgoing, body, base)
    cache_key = None
    if body is not None:
        cache_key = body.pop(_CACHE_KEY, None)
        # Clients differ only in white space, which must not make a recording stale.
        text = compact_json(body)
    public = _remove_keys(text, [*keys, *secrets])
    rewrites: tuple[Rewrite, ...] = () if public == text else (partial(_restore_body, public, text),)
    if cache_key:
        rewrites += (partial(_restore_cache_key, cache_key),)
    offered = api.prompt_in(body).options if api and body else {}
    if not (api and body) or not offered or _asks_for_structure(body, offered, tools):
        _check_earlier_request(outgoing, body, api, tools)
        decode = partial(_keep_raw, is_free=endpoint.model is None)
        endpoint = replace(endpoint, decode=decode, is_preliminary=True)
        if endpoint.model is None:
            endpoint = replace(endpoint, usd_per_million_input=0.0, usd_per_million_output=0.0)
        return AgentRequest(Request(endpoint, public, outgoing.method, rewrites), ())
    _refuse_hosted_servers(body)
    if public != text:
        body = json.loads(public)
    if cache is None:
        cache = caches_by_default(endpoint.url)
    takes_marks = not isinstance(api, GenerateContent) and not any(
        m in outgoing.body for m in _OWN_CACHE_MARKS
    )
    rewrites += _signing_rewrites(api, endpoint)
    endpoint = replace(endpoint, api=api, cache=cache and takes_marks, decode=_keep_whole, rewrites=rewrites)
    return AgentRequest(Request(endpoint, _split_body(api, body) or public, outgoing.method), tuple(offered))


def identify_request(outgoing: Outgoing) -> RequestKey:
    """Return what stays the same when the agent sends this request again in its next run."""
    return outgoing.method, outgoing.url, _CACHE_KEY_FIELD.sub(b"", outgoing.body)


def convert_reply(reply: Reply) -> Incoming:
    """Give the agent the reply to one of its earlier requests."""
    raw = dig(reply.data, _RAW)
    if isinstance(raw, dict):
        return Incoming(str(raw.get("content_type")), str(raw.get("text")).encode("utf-8", "replace"))
    return Incoming("application/json", reply.body.encode("utf-8", "replace"))


def _asks_for_structure(body: Json, offered: Collection[str], tools: Collection[str]) -> bool:
    """A guardrail may get its verdict by forcing the call of one tool, which is none of the agent's."""
    if len(offered) != 1 or any(name in tools for name in offered):
        return False
    choice = body.get("tool_choice") or dig(body, "toolConfig", "functionCallingConfig", "mode") or "auto"
    return str(dig(choice, "type") or choice).lower() not in ("auto", "none", "validated")


def _refuse_hosted_servers(body: Json) -> None:
    """The provider would call such a server's tools itself, before it answers."""
    servers = [tool for tool in list_in(body.get("tools")) if dig(tool, "type") == "mcp"]
    if body.get("mcp_servers") or any(each.get("require_approval", "always") != "always" for each in servers):
        raise NotMeasured(
            "the agent lets its provider call the tools of a hosted MCP server, and a test runs no tool; "
            "for tests, connect the agent to that server itself"
        )


def _check_earlier_request(
    outgoing: Outgoing, body: Json | None, api: ChatApi | None, tools: Collection[str]
) -> None:
    """The agent gets the reply to such a request, so that must hold neither a tool call nor a secret."""
    place = url_without_keys(outgoing.url.partition("?")[0], ())
    if _TOKEN_REQUEST.search(outgoing.body) or {"metadata", "metadata-flavor"} & outgoing.headers.keys():
        raise NotMeasured(
            f"the agent fetches an access token from {place}, which a recording would store; "
            "for tests, give its client a key or token from the environment"
        )
    has_tools = any(dig(body, key) for key in (("functions",) if api else _KEYS_OF_TOOLS))
    names = sum(f'"{name}"'.encode() in outgoing.body for name in tools) if api is None else 0
    if has_tools or 2 * names > len(tools) > 1:
        raise NotMeasured(
            f"the agent offers its tools to {place} in a form whose replies cannot be read; use its "
            "provider's chat completions, Responses, Messages or Gemini API, or a router with "
            'kind = "python" and record = true'
        )


def _build_endpoint(outgoing: Outgoing, body: Json | None, base: Endpoint) -> tuple[Endpoint, list[str]]:
    """Return where the request goes, with its headers and model, and the keys that it carries."""
    url = outgoing.url
    headers = {name: value for name, value in outgoing.headers.items() if name not in _CONNECTION_HEADERS}
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    if "key" in query and "enerateContent" in parts.path:
        # Gemini takes the key in either place, and errors quote the URL.
        headers["x-goog-api-key"] = query.pop("key")
        url = parts._replace(query=urlencode(query)).geturl()
    keys = keys_in_request(url, headers)
    model = dig(body, "model")
    if not isinstance(model, str):
        model = model_in_url(url)
    public = url_without_keys(url, keys) if parts.query or "@" in parts.netloc else url
    endpoint = replace(base, url=public, address=None if public == url else url, model=model, headers=headers)
    for name, value in headers.items():
        missing = STAND_IN.search(value)
        if missing:
            # The transport then reads that variable, and says so if it is still not set.
            others = {other: text for other, text in headers.items() if not STAND_IN.search(text)}
            header = None if name == "authorization" else name
            return replace(endpoint, headers=others, key_env=missing[1], key_header=header), keys
    return endpoint, keys


def _remove_keys(text: str, keys: list[str]) -> str:
    """A short key, such as "ollama", is a placeholder and may be an ordinary word of the prompt."""
    for key in keys:
        if len(key) >= _SHORTEST_KEY and key in text:
            text = text.replace(key, REDACTED_KEY)
    return STAND_IN.sub(REDACTED_KEY, text) if "no-key-in-" in text else text


def _restore_body(public: str, original: str, body: Json) -> None:
    """Put the keys back for delivery, unless the baseline's request has taken this one's place."""
    if compact_json(body) == public:
        body.clear()
        body.update(json.loads(original))


def _restore_cache_key(key: object, body: Json) -> None:
    """Each step is a run of its own here, so with the SDK's key for one run, no two would share a cache."""
    body[_CACHE_KEY] = f"{_KEY_OF_ONE_RUN}routing-test" if str(key).startswith(_KEY_OF_ONE_RUN) else key


def _signing_rewrites(api: ChatApi, endpoint: Endpoint) -> tuple[Rewrite, ...]:
    model = endpoint.model or ""
    if isinstance(api, GenerateContent):
        return (sign_calls,) if _SIGNING_GEMINI.match(model) else ()
    # The mending of other providers' requests is left out: it would hide a refusal that the agent gets.
    return history_rewrites_for(api, endpoint.url, model) if _SIGNING_GEMINI.search(model) else ()


def _split_body(api: ChatApi, body: Json) -> ChatBody | None:
    """Write the body message by message, which is how a recording finds the prefixes to cache."""
    items, keys = body[api.messages_key], list(body)
    if not isinstance(items, list):
        return None
    place = keys.index(api.messages_key)
    start = compact_json({key: body[key] for key in keys[:place]} | {api.messages_key: []})[:-2]
    link = Link(start, None, takes_mark=bool(body.get("system") or body.get("instructions")))
    for item in items:
        is_asking = dig(item, "role") not in (None, "assistant") and dig(item, "content")
        takes_mark = is_asking or (dig(item, "type") == "function_call_output" and item.get("output"))
        link = Link("," * bool(link.messages) + compact_json(item), link, takes_mark=bool(takes_mark))
    ending = "".join(f",{compact_json(key)}:{compact_json(body[key])}" for key in keys[place + 1 :])
    # An SDK may write the system prompt after the messages, so all of the ending decides what is shared.
    return _AgentBody(link, f"]{ending}}}", tools=ending or start)


def _keep_whole(text: str, content_type: str) -> Json | None:
    return assemble_reply(text)


def _keep_raw(text: str, content_type: str, *, is_free: bool) -> Json | None:
    """Wrap a body that is no JSON object, or that no model was paid for, in one that states its cost."""
    whole = None if is_free else assemble_reply(text)
    if whole is not None and (whole.get("error") or json_object(text) is not None):
        return whole
    if "html" in content_type and not is_free:
        return None
    usage = {"cost": 0} if is_free else dig(whole, "usage")
    return {_RAW: {"content_type": content_type, "text": text}, "usage": usage}
