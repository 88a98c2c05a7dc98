"""A request with its answer, the request's digest, and their entry in a cassette or a journal."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple

from pytest_jev.base.json_values import amount, total
from pytest_jev.providers.transport.chat_body import ChatBody
from pytest_jev.providers.transport.messages import Reply, Request

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


def body_digest(body: str) -> str:
    """The digest of the bytes that are sent. A digest is its own digest."""
    if is_digest(body):
        return body
    return _digest_of(body.encode("utf-8", "replace"))


def is_digest(body: str) -> bool:
    return _DIGEST.fullmatch(body) is not None


def digest_request(request: Any) -> Any:
    """Replace a request's body by its SHA-256, so that stock vcrpy replays cassettes that hold digests.

    Pass it as vcrpy's `before_record_request`. vcrpy also applies it to the requests that it loads, so the
    same options replay cassettes that hold whole requests. Applying it twice changes nothing.

    Args:
        request: A `vcr.request.Request`. It is left as it is.

    Returns:
        A copy whose body is `sha256:` and 64 hexadecimal digits.
    """
    # aiohttp's `json=` reaches vcrpy before it is encoded.
    if isinstance(request.body, dict | list):
        digest = body_digest(json.dumps(request.body))
    else:
        content = request.body_bytes or b""
        digest = content.decode("latin-1")
        if not is_digest(digest):
            digest = _digest_of(content)
    return type(request)(request.method, request.uri, digest, dict(request.headers))


def short_digest(*texts: str, length: int = 16) -> str:
    return hashlib.sha256("\0".join(texts).encode("utf-8", "replace")).hexdigest()[:length]


def _digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


_REASONS = {status.value: status.phrase for status in HTTPStatus}

# A step and an attempt: what one job asks for.
Slot = tuple[str, int]


class Asked(NamedTuple):
    """All that decides whether a recording is fresh. Each turn is a request of its own."""

    method: str
    url: str
    digest: str
    # Counts the times that a step is asked the same, from 0. Each has an answer of its own.
    attempt: int = 0


# Tells an answer from others to the same request by its latency, in whichever file and form it is stored.
AnswerKey = tuple[Asked, float | None]


@dataclass(frozen=True, slots=True, eq=False)
class Exchange:
    step: str
    asked: Asked
    reply: Reply
    # The request's body, where it is stored in full.
    body: str | None = None
    # Otherwise, what finds the request's outline in the folder's `RequestParts`.
    parts: str | None = None

    @property
    def slot(self) -> Slot:
        return self.step, self.asked.attempt

    @property
    def key(self) -> AnswerKey:
        return self.asked, self.reply.latency_ms


def asked_by(request: Request, attempt: int = 0) -> Asked:
    content = request.content
    digest = f"sha256:{content.digest}" if isinstance(content, ChatBody) else body_digest(content)
    return Asked(request.method, request.endpoint.url, digest, attempt)


def total_latency(exchanges: Iterable[Exchange]) -> float | None:
    return total(exchange.reply.latency_ms for exchange in exchanges)


def exchange_from(entry: Any) -> Exchange:
    """Raises LookupError or TypeError for anything but an entry as we write it."""
    request, response = entry["request"], entry["response"]
    step, status, answer = entry["step"], response["status"]["code"], response["body"]["string"]
    method, url, body, parts = request["method"], request["uri"], request["body"], entry.get("parts", "")
    attempt = entry.get("attempt", 0)
    if set(map(type, (step, answer, method, url, body, parts))) != {str} or {type(status), type(attempt)} != {
        int
    }:
        raise TypeError
    headers = {name: str(response["headers"][name][0]) for name in response["headers"]}
    reply = Reply(status, answer, amount(entry["latency_ms"]), headers, amount(entry.get("cost_usd")))
    digest = body_digest(body)
    return Exchange(
        step, Asked(method, url, digest, attempt), reply, None if body == digest else body, parts or None
    )


def entry_of(exchange: Exchange) -> dict[str, Any]:
    (method, url, digest, attempt), reply = exchange.asked, exchange.reply
    request = {"method": method, "uri": url, "headers": {}, "body": digest}
    if exchange.body is not None:
        request.update(headers={"content-type": ["application/json"]}, body=exchange.body)
    entry = {
        "step": exchange.step,
        "latency_ms": reply.latency_ms,
        "response": {
            "status": {"code": reply.status, "message": _REASONS.get(reply.status, "")},
            "headers": {name: [value] for name, value in reply.headers.items()},
            "body": {"string": reply.body},
        },
        "request": request,
    }
    if reply.cost_usd is not None:
        entry["cost_usd"] = reply.cost_usd
    if attempt:
        entry["attempt"] = attempt
    if exchange.parts:
        entry["parts"] = exchange.parts
    return entry
