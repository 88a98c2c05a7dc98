"""Sorts a service's errors: the step's own failure, worth a retry, or the end of the recording."""

import json
import re

from pytest_jev.errors import ServiceError
from pytest_jev.model.decision import Fallback
from pytest_jev.model.json_values import dig
from pytest_jev.transport.messages import Endpoint, Reply

_TOO_LONG = re.compile(r"max_tokens_exceeded|context_length_exceeded|maximum context length", re.IGNORECASE)
_MODERATED = re.compile(r"flagged|moderation|guardrail", re.IGNORECASE)
_OUT_OF_MONEY = re.compile(r"budget|limit exceeded|credit", re.IGNORECASE)
_UNKNOWN_MODEL = re.compile(
    r"unknown model|model .* (does not exist|not found)|not a valid model", re.IGNORECASE
)
_LONGEST_DETAIL = 200


def status_of(reply: Reply) -> int:
    """The HTTP status or, for an error inside a 200, the status that it stands for."""
    if reply.status != 200 or reply.data is None:
        return reply.status
    error = reply.data.get("error") or dig(reply.data, "choices", 0, "error")
    if not error:
        return 200
    code = dig(error, "code")
    return code if type(code) is int and code >= 400 else 502


def is_page(reply: Reply) -> bool:
    return reply.data is None and ("html" in reply.headers.get("content-type", "") or "<" in reply.body[:20])


def own_failure(reply: Reply) -> Fallback | None:
    """The fallback that an error is, when this request's content caused it."""
    status = status_of(reply)
    if status == 413 or (status == 400 and _TOO_LONG.search(reply.body)):
        return "too_long"
    if status == 403:
        if is_page(reply):
            return "blocked"
        if _MODERATED.search(reply.body) and not _OUT_OF_MONEY.search(_detail(reply)):
            return "blocked"
    return None


def is_result(reply: Reply) -> bool:
    return (status_of(reply) == 200 and reply.data is not None) or own_failure(reply) is not None


def is_transient(reply: Reply) -> bool:
    status = status_of(reply)
    if status == 402:
        return bool(dig(reply.data, "error", "metadata", "limit_source") == "openrouter_in_flight_budget")
    return status in (408, 429) or status >= 500


def service_error(reply: Reply, endpoint: Endpoint) -> ServiceError:
    """What to tell the user about a reply that is no result. Scrub the reply first."""
    status, detail = status_of(reply), _detail(reply)
    key = f"the key in {endpoint.key_env}" if endpoint.key_env else "the key (set key_env for this router)"
    if status == 429 or (status == 402 and is_transient(reply)):
        remedy = "The rate limit outlasted the retries: wait, or lower the concurrency."
    elif is_transient(reply):
        remedy = "The service is failing: try again later."
    elif status == 402 or (status == 403 and _OUT_OF_MONEY.search(detail)):
        remedy = f"Add credit to the account, or raise the limit of {key}."
    elif status == 403 and "error code: 1010" in detail:
        remedy = "A firewall refused the client, not the key: send another User-Agent header."
    elif status in (401, 403):
        remedy = f"Check {key}."
    elif status == 407:
        remedy = "Check the credentials in HTTPS_PROXY."
    elif _UNKNOWN_MODEL.search(detail):
        remedy = "Check the router's model: each service has its own ids."
    elif "too many choices" in detail.lower():
        remedy = "Offer fewer tools, or use a planner with a shortlist."
    elif status in (400, 422):
        remedy = "The service refused the request's form: check the router's settings and the step's state."
    elif status == 200:
        detail, remedy = "the body is not a JSON object", "Check the router's url and any proxy."
    else:
        remedy = "Check the router's url and model."
    return ServiceError(f"{endpoint.url} answered {status} ({detail}). {remedy}", status)


def _detail(reply: Reply) -> str:
    data = reply.data
    if data is None:
        return "no details" if "<" in reply.body or not reply.body else reply.body[:_LONGEST_DETAIL].strip()
    paths: list[tuple[str | int, ...]] = [
        ("error", "message"),
        ("detail", "message"),
        ("detail", 0, "msg"),
        ("choices", 0, "error", "message"),
        ("detail",),
        ("error",),
    ]
    found = next((value for path in paths if (value := dig(data, *path))), "no details")
    return " ".join((found if isinstance(found, str) else json.dumps(found)).split())[:_LONGEST_DETAIL]
