"""Turns a service's error into a message with its remedy."""

import re
from urllib.parse import urlsplit

from pytest_jev.base.errors import ServiceError
from pytest_jev.base.json_values import dig, json_object
from pytest_jev.base.redaction import without_keys
from pytest_jev.providers.transport.failures import (
    SPEND_LIMIT_CODE,
    ReasoningRefused,
    RouterRefused,
    error_codes,
    error_message,
    is_out_of_credit,
    is_transient,
    meant_status,
    own_failure,
)
from pytest_jev.providers.transport.keys import secrets_for
from pytest_jev.providers.transport.messages import Endpoint, Reply

_UNKNOWN_MODEL = re.compile(
    r"unknown model|model .* (does not exist|not found)|not a valid model", re.IGNORECASE
)
_LACKS_TOOLS = re.compile(r"([^\s/]+) does not support tools")
_TOO_MANY_TOOLS = re.compile(r"'tools': array too long")
_REFUSED_KEY = re.compile(
    r"\b(max_tokens|max_completion_tokens|max_output_tokens|temperature|top_p|top_k|reasoning_effort)\b"
)
_BASE_PATH = re.compile(r"(.*/v\d\w*(/openai)?)?")
# Gemini says so in a 400.
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|pass a valid API key", re.IGNORECASE)
_UNREADABLE_REASONING = re.compile(r"invalid_encrypted_content|Invalid `?signature`? in `?thinking")
# Anthropic and Gemini give a refused tool's place in the request, and OpenAI its place or its name.
_TOOL_PLACE = re.compile(r"(?:function_declarations\[|\btools[.\[](?!0\]\.function_declarations))(\d{1,4})")
_TOOL_NAME = re.compile(r"schema for function '([^']+)'")
_LONGEST_DETAIL = 400


def service_error(reply: Reply, endpoint: Endpoint, sent_body: str = "") -> ServiceError:
    """Describe a reply that is no result, or that is refused. Scrub the reply first."""
    status = meant_status(reply)
    detail = error_message(reply) if status != 200 else _wrong_shape(reply, endpoint)
    detail = without_keys(detail, secrets_for(endpoint, None))[:_LONGEST_DETAIL]
    answered = f"{endpoint.shown_url} answered {status} ({detail})."
    if status in (400, 422) and not own_failure(reply):
        if _BAD_KEY.search(reply.body):
            return ServiceError(f"{answered} Check {_name_key(endpoint)}.", 401)
        if _UNREADABLE_REASONING.search(reply.body):
            return ReasoningRefused(
                f"{answered} Record all answers again: jev-routing check --record=all", status
            )
        remedy = _tool_remedy(reply, sent_body) or _settings_remedy(detail)
        if remedy:
            return RouterRefused(f"{answered} {remedy}", status)
    # However it is sent, no credit is the account's fault and not the request's.
    return ServiceError(f"{answered} {_remedy(reply, endpoint)}", 402 if is_out_of_credit(reply) else status)


def _tool_remedy(reply: Reply, sent_body: str) -> str | None:
    """Name the tool whose definition was refused. The service's own words give the rule."""
    said = f"{error_message(reply)} {dig(reply.data, 'error', 'param')}"
    named, placed = _TOOL_NAME.search(said), _TOOL_PLACE.search(said)
    name = named and named[1]
    if placed and not name:
        tools = dig(json_object(sent_body), "tools")
        tool = dig(dig(tools, 0, "functionDeclarations") or tools, int(placed[1]))
        name = dig(tool, "function", "name") or dig(tool, "name")
    if not name:
        return None
    return (
        f"This provider refuses the tool {name}, whichever step is asked: change its definition as it says."
    )


def _name_key(endpoint: Endpoint) -> str:
    return f"the key in {endpoint.key_env}" if endpoint.key_env else "the key (set key_env for this router)"


def _settings_remedy(detail: str) -> str | None:
    model = _LACKS_TOOLS.search(detail)
    if model:
        return f"The model {model[1]} cannot call tools: give the router one that can."
    if _TOO_MANY_TOOLS.search(detail):
        return 'Offer fewer tools, or set api = "responses".'
    keys = _REFUSED_KEY.findall(detail)
    if keys[:2] == ["max_tokens", "max_completion_tokens"]:
        return "In the router's body, write max_completion_tokens in place of max_tokens."
    if keys:
        return f"This model refuses {keys[0]} as it was sent: change or remove it in the router's body."
    return None


def _remedy(reply: Reply, endpoint: Endpoint) -> str:
    status, detail = meant_status(reply), error_message(reply)
    key = _name_key(endpoint)
    if status == 200:
        return "Check the router's url and api, and any proxy."
    if SPEND_LIMIT_CODE in error_codes(reply):
        return "The account has reached its spend limit, and no retry will pass. Raise it with the provider."
    if is_out_of_credit(reply):
        return f"The account is out of credit. Add credit, or raise the limit of {key}."
    if status in (402, 429):
        return "The rate limit outlasted the retries: try again later, or have the provider raise it."
    if is_transient(reply):
        return "The service is failing: try again later."
    if "error code: 1010" in detail:
        return "A firewall refused the client, not the key: set another User-Agent in the router's headers."
    if own_failure(reply):
        return "The service refused what this request holds."
    if status in (401, 403):
        return f"Check {key}."
    if status == 407:
        return "Check the credentials in HTTPS_PROXY."
    if _UNKNOWN_MODEL.search(detail[:_LONGEST_DETAIL]):
        return "Check the router's model: each service has its own ids."
    if "too many choices" in detail.lower():
        return "Offer fewer tools, or use a planner with a shortlist."
    if "bound to a different conversation" in detail:
        return (
            "This model's thinking is tied to its tool list, so it refuses a menu that changes within a run. "
            "Use another model, or tell it to drop such thinking with the router's body and headers."
        )
    if status in (400, 422):
        return "The service refused the request's form: check the router's settings and the step's state."
    if endpoint.address_env:
        return f"Check {endpoint.address_env}, and the router's model."
    if status in (404, 405) and endpoint.api:
        return _route_remedy(endpoint.shown_url, endpoint.api.route)
    return "Check the router's url and model."


def _route_remedy(url: str, route: str) -> str:
    """SDKs take a base URL, so that is what users often give."""
    base = url.partition("?")[0].rstrip("/")
    if not _BASE_PATH.fullmatch(urlsplit(base).path):
        return "Check the router's url and model."
    if not urlsplit(base).path:
        base += "/v1"
    return f"The router's url is the whole route, such as {base}/{route}."


def _wrong_shape(reply: Reply, endpoint: Endpoint) -> str:
    if reply.data is None or endpoint.api is None:
        return "the body is not a JSON object"
    return f"the body is no reply of {endpoint.api.title}: {reply.body}"
