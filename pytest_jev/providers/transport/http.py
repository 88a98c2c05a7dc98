"""Live requests: bounded attempts, and retries."""

import encodings.idna  # noqa: F401  # Or the first look-up of a name imports it, which a fork can cut short.
import json
import random
import threading
import time
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import httpx

from pytest_jev.base.errors import ServiceError
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.forking import ForkSafeLock, delaying_forks, reset_after_fork
from pytest_jev.base.redaction import reply_without_keys, without_account_ids, without_keys
from pytest_jev.base.text import MAX_RESPONSE_BYTES, MEGABYTE, is_too_deep
from pytest_jev.providers.transport.background import Late, is_done_within, started
from pytest_jev.providers.transport.compression import decompressed
from pytest_jev.providers.transport.failures import (
    is_page,
    is_result,
    is_transient,
    meant_status,
    retry_delay_s,
)
from pytest_jev.providers.transport.keys import headers_for, key_for, secrets_for
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request
from pytest_jev.providers.transport.pacing import Pace
from pytest_jev.providers.transport.remedies import service_error

# The waits double from the first. They add up to 8 s for a service that cannot be reached, where the address
# is most likely wrong, and to two minutes for one that says that it is overloaded.
_RETRIES_IF_UNREACHABLE, RETRIES = 5, 10
FIRST_WAIT_S = 0.25
_LONGEST_BACKOFF_S = 30
_LONGEST_WAIT_S = 120
_KEPT_HEADERS = ("content-type", "x-generation-id", "x-typesafe-request-id")
_OWN_HEADERS = {"user-agent": "pytest-jev-routing", "accept-encoding": "gzip"}
# Lets httpx report a silent server first, which is worth a retry where one that trickles is not.
_GRACE_S = 0.1


@dataclass(frozen=True)
class Failure:
    """Why an attempt brought no result, and whether another is worth making."""

    error: ServiceError
    is_transient: bool = False
    asked_wait_s: float | None = None
    # Whether the service itself answered, to say that it is busy or failing.
    is_overload: bool = False


@dataclass(frozen=True)
class Attempt:
    """One try at a request. Without a `failure`, its reply is the result."""

    reply: Reply | None
    failure: Failure | None = None
    # A request that left may be billed, even if no reply came.
    was_sent: bool = True
    timed_out: bool = False
    # How many requests the model had answered when it refused this one for its rate.
    answers_before_limit: int | None = None


class _Call:
    """One HTTP request under one deadline. httpx times each read apart, and a name's look-up not at all."""

    def __init__(self, timeout_s: float) -> None:
        self.was_sent = False
        self.latency_ms = 0.0
        self._timeout_s = timeout_s
        self._deadline = time.monotonic() + timeout_s

    def send(self, client: httpx.Client, request: httpx.Request) -> tuple[httpx.Response, bytes]:
        """Return the response and its raw body. Raises httpx's errors, or Late."""
        request.extensions |= {"timeout": httpx.Timeout(self._timeout_s).as_dict(), "trace": self._trace}
        response = started(partial(self._read, client, request))
        if not is_done_within(response, (self._timeout_s + _GRACE_S) * 1000):
            raise Late
        return response.result()

    def _read(self, client: httpx.Client, request: httpx.Request) -> tuple[httpx.Response, bytes]:
        began, content = time.perf_counter(), bytearray()
        with closing(client.send(request, stream=True)) as response:
            # The body stays compressed, since httpx would unpack it without a limit.
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    break
                if time.monotonic() > self._deadline:
                    raise Late
        self.latency_ms = (time.perf_counter() - began) * 1000
        return response, bytes(content)

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        """Note when the request leaves, and keep it from leaving once its caller has given up."""
        if event.endswith("send_request_headers.started"):
            if time.monotonic() > self._deadline:
                raise httpx.ConnectTimeout("timed out")
            self.was_sent = details["request"].method != b"CONNECT"


class HttpTransport:
    """Sends requests over HTTP, from any thread.

    A batch of work gives `stopping`, which ends its waits, and has its requests paced. An agent never waits.
    """

    def __init__(self, retries: int = RETRIES, stopping: threading.Event | None = None) -> None:
        self._retries = retries
        self._pause = time.sleep if stopping is None else stopping.wait
        self._stopping = stopping
        self._forget_client()
        self._opening = ForkSafeLock()
        reset_after_fork(self, HttpTransport._forget_client)
        self._paces: dict[tuple[str, str | None], Pace] = {}
        self._findings: dict[Finding, None] = {}

    def __call__(self, request: Request) -> Reply:
        if request.endpoint.embedded:
            began = time.perf_counter()
            body = request.endpoint.embedded(request.body)
            latency_ms = round((time.perf_counter() - began) * 1000, 3)
            return Reply(200, body, latency_ms, {"content-type": "application/json"})
        return self.with_retries(partial(self.attempt, request))

    def with_retries(self, try_once: Callable[[], Attempt]) -> Reply:
        retried = answers = 0
        while True:
            attempt = try_once()
            if (attempt.answers_before_limit or 0) > answers:
                # Other requests get through, so this one's turn will come.
                retried, answers = 0, attempt.answers_before_limit or 0
            if attempt.failure is None:
                assert attempt.reply is not None
                return attempt.reply
            if not self.wait_to_retry(attempt.failure, retried):
                raise attempt.failure.error
            retried += 1

    def wait_to_retry(self, failure: Failure, retried: int) -> bool:
        """Back off, and tell whether to try again."""
        backoff_s = min(FIRST_WAIT_S * 2**retried, _LONGEST_BACKOFF_S) * random.uniform(1, 1.25)
        wait_s = max(failure.asked_wait_s or 0, backoff_s)
        retries = self._retries if failure.is_overload else min(self._retries, _RETRIES_IF_UNREACHABLE)
        if not failure.is_transient or retried >= retries or wait_s > _LONGEST_WAIT_S:
            return False
        is_stopped = self._pause(wait_s)
        return not is_stopped

    def attempt(self, request: Request) -> Attempt:
        """Raises ServiceError where the settings or the environment keep anything from being sent."""
        endpoint = request.endpoint
        if self._stopping is None:
            return self._attempt(request)
        pace = self._paces.setdefault(
            (endpoint.shown_url, endpoint.model), Pace(endpoint.most_at_once, self._stopping)
        )
        with pace.seat() as seat:
            attempt = self._attempt(request)
            if attempt.timed_out and seat.crowd > 1:
                pace.lower_limit(seat)
                return replace(attempt, failure=Failure(_too_slow(endpoint), is_transient=True))
            if attempt.failure is None:
                pace.count_answer()
            elif attempt.reply and attempt.failure.is_transient and meant_status(attempt.reply) in (402, 429):
                pace.slow_down(seat, FIRST_WAIT_S / 2)
                return replace(attempt, answers_before_limit=pace.answers)
        return attempt

    def findings(self) -> list[Finding]:
        """What was changed so that the requests would get through."""
        lowered = [
            finding("fewer-at-once", url=url, limit=pace.limit)
            for (url, _), pace in self._paces.items()
            if pace.was_lowered
        ]
        return [*sorted(self._findings, key=str), *lowered]

    def _attempt(self, request: Request) -> Attempt:
        if request.endpoint.program:
            return request.endpoint.program(request)
        endpoint = request.endpoint
        key, body = key_for(endpoint), request.delivered_body(self._findings.setdefault)
        client, call = self._open_client(), _Call(endpoint.timeout_s)
        try:
            sent = client.build_request(
                request.method,
                endpoint.address or endpoint.url,
                content=body.encode("utf-8", "replace"),
                headers=headers_for(endpoint, key),
            )
            response, content = call.send(client, sent)
        except Late:
            failure = Failure(_too_slow(endpoint), is_transient=not call.was_sent)
            return Attempt(None, failure, call.was_sent, timed_out=True)
        except httpx.TimeoutException:
            failure = Failure(_too_slow(endpoint), is_transient=True)
            return Attempt(None, failure, call.was_sent, timed_out=True)
        except httpx.RequestError as error:
            cause = without_keys(f"{type(error).__name__}: {error}", secrets_for(endpoint, key))
            where = endpoint.address_env or "the url"
            message = (
                f"cannot reach {endpoint.shown_url} ({cause}). Check the network, {where} and HTTPS_PROXY."
            )
            return Attempt(None, Failure(ServiceError(message), is_transient=True), call.was_sent)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise ServiceError(f"cannot reach {endpoint.shown_url} ({error}). Check the url.") from error
        return _read_response(response, content, call.latency_ms, endpoint, key, body)

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._forget_client()

    def _forget_client(self) -> None:
        """A forked child must not share its parent's connections."""
        self._client: httpx.Client | None = None

    def _open_client(self) -> httpx.Client:
        try:
            with self._opening:
                if self._client is None:
                    # httpx imports most of its parts here.
                    with delaying_forks():
                        unlimited = httpx.Limits(max_connections=None, max_keepalive_connections=None)
                        self._client = httpx.Client(headers=_OWN_HEADERS, limits=unlimited)
                return self._client
        except OSError as error:
            raise ServiceError(
                f"the certificates cannot be loaded ({error}). Check SSL_CERT_FILE."
            ) from error
        except (ValueError, ImportError, httpx.InvalidURL):
            # The cause quotes the proxy's address, password and all.
            raise ServiceError("the proxy cannot be used. Set HTTPS_PROXY to an http:// address.") from None


# The agent is waiting, and one retry is all that it can afford.
production_transport = HttpTransport(retries=1)


def scrubbed_reply(
    status: int,
    body: str,
    latency_ms: float,
    headers: Mapping[str, str],
    keys: Iterable[str | None],
    dropped: Container[str] = (),
) -> Reply:
    """Return a response as we keep it: with few headers, and no keys, account ids or `dropped` fields."""
    keys = list(keys)
    kept = {name: without_keys(headers[name], keys) for name in _KEPT_HEADERS if name in headers}
    raw = Reply(status, body, None, kept)
    data = raw.data
    if data is not None and is_too_deep(data):
        body = "nested too deeply"
    elif data is not None:
        # Written anew, so that a key is found however the service escaped it.
        data = {name: value for name, value in data.items() if name not in dropped}
        body = json.dumps(without_account_ids(data), separators=(",", ":"))
    elif status >= 300 and is_page(raw):
        body = "<html>An error page, left out because such pages show the caller's address.</html>"
    return Reply(status, reply_without_keys(body, keys), round(latency_ms, 3), kept)


def failure_in(reply: Reply, endpoint: Endpoint, headers: Mapping[str, str], sent_body: str = "") -> Failure:
    """Describe a reply that is no result, and say whether to retry."""
    wait_s = _asked_wait_s(headers) or retry_delay_s(reply)
    return Failure(service_error(reply, endpoint, sent_body), is_transient(reply), wait_s, is_overload=True)


def too_large(endpoint: Endpoint) -> ServiceError:
    limit = f"{MAX_RESPONSE_BYTES // MEGABYTE} MB"
    return ServiceError(f"{endpoint.shown_url} sent a response past the limit of {limit}. Check the url.")


def _too_slow(endpoint: Endpoint) -> ServiceError:
    return ServiceError(
        f"cannot reach {endpoint.shown_url} and get its whole answer within {endpoint.timeout_s:g} s. "
        "Check the network and the url, or raise the router's timeout_s."
    )


def _read_response(
    response: httpx.Response,
    raw: bytes,
    latency_ms: float,
    endpoint: Endpoint,
    key: str | None,
    sent_body: str,
) -> Attempt:
    encoding = response.headers.get("content-encoding", "")
    content = decompressed(raw, encoding, MAX_RESPONSE_BYTES)
    if max(len(content), len(raw)) > MAX_RESPONSE_BYTES:
        return Attempt(None, Failure(too_large(endpoint)))
    text = content.decode("utf-8-sig", "replace")
    if endpoint.decode and response.is_success:
        decoded = endpoint.decode(text, response.headers.get("content-type", ""))
        if decoded is not None:
            text, response.status_code = json.dumps(decoded), 200
            response.headers["content-type"] = "application/json"
    secrets = secrets_for(endpoint, key, response.status_code)
    repeated = endpoint.api.repeated_keys if endpoint.api else ()
    reply = scrubbed_reply(response.status_code, text, latency_ms, response.headers, secrets, repeated)
    if not is_result(reply, endpoint):
        return Attempt(reply, failure_in(reply, endpoint, response.headers, sent_body))
    return Attempt(reply)


def _asked_wait_s(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers.get("retry-after", "0")
        if value[:1].isdigit():
            return float(value)
        return parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
