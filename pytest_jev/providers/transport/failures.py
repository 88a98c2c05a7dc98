"""Sorts a service's errors: the step's own failure, worth a retry, or the end of the recording."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

from pytest_jev.base.decision import Fallback
from pytest_jev.base.errors import ServiceError
from pytest_jev.base.json_values import dig, json_object, list_in
from pytest_jev.base.redaction import without_keys
from pytest_jev.providers.transport.keys import secrets_for
from pytest_jev.providers.transport.messages import Endpoint, Reply

# An error's codes and the parameter at fault, also where a gateway quotes the provider's JSON as text.
_CODE = re.compile(r'"(?:code|type|error_type|error_code)\\*":\s?\\*"(\w+)')
_ABOUT_THE_CATALOG = re.compile(r'"param\\*":\s?\\*"(?:tools|questions)\b')
_BLOCKED_CODES = frozenset(
    {
        "content_policy_violation",
        "content_filter",
        "invalid_prompt",
        "bio_policy",
        "misalignment_policy_violation",
    }
)
_TOO_LONG_CODES = frozenset(
    {
        "context_length_exceeded",
        "max_tokens_exceeded",
        "string_too_long",
        "string_above_max_length",
        "exceed_context_size_error",
    }
)
# Groq refuses a call of the model's that it cannot parse.
_FAILED_CALL_CODE = "tool_use_failed"
_SPEND_LIMIT_CODE = "enforced_spend_limit_reached"
_NO_CREDIT_CODES = frozenset(
    {
        "insufficient_quota",
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "billing_not_active",
        "billing_error",
        _SPEND_LIMIT_CODE,
    }
)
_TOO_LONG = re.compile(
    r"max_tokens_exceeded|context_length_exceeded|maximum context length|prompt is too long"
    r"|exceeds the context window|exceeds the available context size"
    r"|input token count.{0,20} exceeds the maximum",
    re.IGNORECASE,
)
_MODERATED = re.compile(r"flagged|moderation|guardrail", re.IGNORECASE)
_OUT_OF_MONEY = re.compile(r"budget|limit exceeded|credit", re.IGNORECASE)
# Anthropic says so in a 400.
_SPEND_LIMIT = re.compile(r"credit balance|usage limits?\b|spend limit", re.IGNORECASE)
_UNKNOWN_MODEL = re.compile(
    r"unknown model|model .* (does not exist|not found)|not a valid model", re.IGNORECASE
)
_LACKS_TOOLS = re.compile(r"([^\s/]+) does not support tools")
_TOO_MANY_TOOLS = re.compile(r"'tools': array too long")
_REFUSED_KEY = re.compile(
    r"\b(max_tokens|max_completion_tokens|max_output_tokens|temperature|top_p|top_k|reasoning_effort)\b"
)
_BASE_PATH = re.compile(r"(.*/v\d\w*(/openai)?)?")
_RETRY_DELAY = re.compile(r"\d+(\.\d+)?s")
_MESSAGE_PATHS: tuple[tuple[str | int, ...], ...] = (
    ("error", "message"),
    ("detail", "message"),
    ("detail", 0, "msg"),
    ("choices", 0, "error", "message"),
    ("errors", 0, "message"),
    ("detail",),
    ("error",),
    ("message",),
)
_LONGEST_DETAIL = 400


class RouterRefused(ServiceError):
    """The service refuses the router's model or settings, whichever step is asked."""


def meant_status(reply: Reply) -> int:
    """The HTTP status or, for an error inside a 200, the status that it stands for."""
    data = reply.data
    if reply.status != 200 or data is None:
        return reply.status
    error = data.get("error")
    if not error and "choices" in data:
        error = dig(data, "choices", 0, "error")
    if not error and data.get("success") is False:
        error = data.get("errors")
    if not error:
        return 200
    code = dig(error, "code")
    if type(code) is int and code >= 400:
        return code
    codes = _codes_in(reply)
    if codes & (_BLOCKED_CODES | _TOO_LONG_CODES) or _FAILED_CALL_CODE in codes:
        return 400
    if codes & _NO_CREDIT_CODES or "rate_limit_exceeded" in codes:
        return 429
    return 502


def is_page(reply: Reply) -> bool:
    return reply.data is None and ("html" in reply.headers.get("content-type", "") or "<" in reply.body[:20])


def own_failure(reply: Reply) -> Fallback | None:
    """The fallback that an error is, when this request's content caused it."""
    status = meant_status(reply)
    if status == 413:
        return "too_long"
    if status not in (400, 403):
        return None
    codes = _codes_in(reply)
    if _FAILED_CALL_CODE in codes:
        return "invalid_answer"
    if status == 400 and _TOO_LONG.search(reply.body):
        return "too_long"
    # A description that is too long is in every step's request.
    if codes & _TOO_LONG_CODES and not _ABOUT_THE_CATALOG.search(reply.body):
        return "too_long"
    if codes & _BLOCKED_CODES:
        return "blocked"
    if status == 403 and is_page(reply):
        return "blocked"
    if status == 403 and _MODERATED.search(reply.body) and not _is_out_of_credit(reply):
        return "blocked"
    return None


def is_result(reply: Reply, endpoint: Endpoint | None = None) -> bool:
    """Whether a live reply is to be kept: an answer in the shape of the endpoint's API, or a fallback."""
    if meant_status(reply) != 200:
        return own_failure(reply) is not None
    if reply.data is None:
        return False
    return endpoint is None or endpoint.api is None or endpoint.api.has_shape(reply.data)


def is_transient(reply: Reply) -> bool:
    status = meant_status(reply)
    if status == 402:
        return bool(dig(reply.data, "error", "metadata", "limit_source") == "openrouter_in_flight_budget")
    if status == 429:
        return not _codes_in(reply) & _NO_CREDIT_CODES
    return status == 408 or status >= 500


def retry_delay_s(reply: Reply) -> float | None:
    """Gemini says how long to wait in the body, and not in a header."""
    for detail in list_in(dig(reply.data, "error", "details")):
        delay = str(dig(detail, "retryDelay"))
        if _RETRY_DELAY.fullmatch(delay):
            return float(delay.removesuffix("s"))
    return None


def service_error(reply: Reply, endpoint: Endpoint) -> ServiceError:
    """What to tell the user about a reply that is no result, or that is refused. Scrub the reply first."""
    status = meant_status(reply)
    detail = _detail(reply) if status != 200 else _wrong_shape(reply, endpoint)
    detail = without_keys(detail, secrets_for(endpoint, None))[:_LONGEST_DETAIL]
    answered = f"{endpoint.url} answered {status} ({detail})."
    if status in (400, 422) and not own_failure(reply):
        remedy = _remedy_in_the_settings(detail)
        if remedy:
            return RouterRefused(f"{answered} {remedy}", status)
    # However it is sent, no credit is the account's fault and not the request's.
    return ServiceError(f"{answered} {_remedy(reply, endpoint)}", 402 if _is_out_of_credit(reply) else status)


def _remedy_in_the_settings(detail: str) -> str | None:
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
    status, detail = meant_status(reply), _detail(reply)
    key = f"the key in {endpoint.key_env}" if endpoint.key_env else "the key (set key_env for this router)"
    if status == 200:
        return "Check the router's url and api, and any proxy."
    if _SPEND_LIMIT_CODE in _codes_in(reply):
        return "The account has reached its spend limit, and no retry will pass. Raise it with the provider."
    if _is_out_of_credit(reply):
        return f"The account is out of credit. Add credit, or raise the limit of {key}."
    if status in (402, 429):
        return "The rate limit outlasted the retries: wait, or lower the concurrency."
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
    if status in (404, 405) and endpoint.api:
        return _route_remedy(endpoint.url, endpoint.api.route)
    return "Check the router's url and model."


def _route_remedy(url: str, route: str) -> str:
    """SDKs take a base URL, so that is what users often give."""
    base = url.partition("?")[0].rstrip("/")
    if not _BASE_PATH.fullmatch(urlsplit(base).path):
        return "Check the router's url and model."
    if not urlsplit(base).path:
        base += "/v1"
    return f"The router's url is the whole route, such as {base}/{route}."


def _is_out_of_credit(reply: Reply) -> bool:
    status = meant_status(reply)
    if status in (402, 429):
        return not is_transient(reply)
    if status == 403:
        return bool(_OUT_OF_MONEY.search(_detail(reply)))
    return status == 400 and bool(_codes_in(reply) & _NO_CREDIT_CODES or _SPEND_LIMIT.search(_detail(reply)))


def _codes_in(reply: Reply) -> set[str]:
    return set(_CODE.findall(reply.body))


def _wrong_shape(reply: Reply, endpoint: Endpoint) -> str:
    if reply.data is None or endpoint.api is None:
        return "the body is not a JSON object"
    return f"the body is no reply of {endpoint.api.title}: {reply.body}"


def _detail(reply: Reply) -> str:
    """The service's own words and, behind a gateway, the provider's."""
    if reply.data is None:
        if "<" in reply.body or not reply.body:
            return "no details"
        return reply.body.strip()
    detail = _message_in(reply.data) or "no details"
    raw = dig(reply.data, "error", "metadata", "raw")
    if raw:
        quoted = json_object(raw) if isinstance(raw, str) else raw
        detail += f": {_message_in(quoted) or _as_line(raw)}"
    return detail


def _message_in(data: Any) -> str | None:
    for path in _MESSAGE_PATHS:
        found = dig(data, *path)
        if found:
            return _as_line(found)
    return None


def _as_line(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return " ".join(text.split())
