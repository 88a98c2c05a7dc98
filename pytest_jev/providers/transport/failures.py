"""Sorts a service's errors: the step's own failure, worth a retry, or the end of the recording."""

import json
import re
from typing import Any

from pytest_jev.base.decision import Fallback
from pytest_jev.base.errors import ServiceError
from pytest_jev.base.json_values import dig, json_object, list_in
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
        "cyber_policy",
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
SPEND_LIMIT_CODE = "enforced_spend_limit_reached"
_NO_CREDIT_CODES = frozenset(
    {
        "insufficient_quota",
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "billing_not_active",
        "billing_error",
        SPEND_LIMIT_CODE,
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


class RouterRefused(ServiceError):
    """The service refuses the router's model, settings or tools, whichever step is asked."""


class ReasoningRefused(ServiceError):
    """The service cannot read an earlier turn's sealed reasoning, as when another account recorded it."""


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
    codes = error_codes(reply)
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
    codes = error_codes(reply)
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
    if status == 403 and _MODERATED.search(reply.body) and not is_out_of_credit(reply):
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
        return not error_codes(reply) & _NO_CREDIT_CODES
    return status == 408 or status >= 500


def retry_delay_s(reply: Reply) -> float | None:
    """Gemini says how long to wait in the body, and not in a header."""
    for detail in list_in(dig(reply.data, "error", "details")):
        delay = str(dig(detail, "retryDelay"))
        if _RETRY_DELAY.fullmatch(delay):
            return float(delay.removesuffix("s"))
    return None


def is_out_of_credit(reply: Reply) -> bool:
    status = meant_status(reply)
    if status in (402, 429):
        return not is_transient(reply)
    if status == 403:
        return bool(_OUT_OF_MONEY.search(error_message(reply)))
    return status == 400 and bool(
        error_codes(reply) & _NO_CREDIT_CODES or _SPEND_LIMIT.search(error_message(reply))
    )


def error_codes(reply: Reply) -> set[str]:
    return set(_CODE.findall(reply.body))


def error_message(reply: Reply) -> str:
    """Return the service's own words and, behind a gateway, the provider's."""
    if reply.data is None:
        if "<" in reply.body or not reply.body:
            return "no details"
        return reply.body.strip()
    detail = _find_message(reply.data) or "no details"
    raw = dig(reply.data, "error", "metadata", "raw")
    if raw:
        quoted = json_object(raw) if isinstance(raw, str) else raw
        detail += f": {_find_message(quoted) or _one_line(raw)}"
    return detail


def _find_message(data: Any) -> str | None:
    for path in _MESSAGE_PATHS:
        found = dig(data, *path)
        if found:
            return _one_line(found)
    return None


def _one_line(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return " ".join(text.split())
