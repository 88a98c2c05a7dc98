"""Live requests: bounded attempts, and retries."""

import json
import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from functools import partial

import httpx

from pytest_jev.base.errors import ServiceError
from pytest_jev.base.redaction import reply_without_keys, without_account_ids, without_keys
from pytest_jev.base.text import MAX_RESPONSE_BYTES, MEGABYTE, is_too_deep
from pytest_jev.providers.transport.background import Late
from pytest_jev.providers.transport.compression import decompressed
from pytest_jev.providers.transport.connections import ConnectionPool, RawResponse
from pytest_jev.providers.transport.failures import (
    is_page,
    is_result,
    is_transient,
    retry_delay_s,
    service_error,
)
from pytest_jev.providers.transport.keys import headers_for, key_for, secrets_for
from pytest_jev.providers.transport.messages import CHECKED_HEADER, Endpoint, Reply, Request
from pytest_jev.providers.transport.pacing import Pace

RETRIES = 5
FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 120
_KEPT_HEADERS = ("content-type", "x-generation-id", "x-typesafe-request-id")


@dataclass(frozen=True)
class Failure:
    """Why an attempt brought no result, and whether another is worth making."""

    error: ServiceError
    is_transient: bool = False
    asked_wait_s: float | None = None


@dataclass(frozen=True)
class Attempt:
    """One try at a request. Without a `failure`, its reply is the result."""

    reply: Reply | None
    failure: Failure | None = None
    # A request that left may be billed, even if no reply came.
    was_sent: bool = True
    timed_out: bool = False


class HttpTransport:
    """Sends requests over HTTP, from any thread.

    A batch of work gives `stopping`, which ends its waits, and has its requests paced. An agent never waits.
    """

    def __init__(self, retries: int = RETRIES, stopping: threading.Event | None = None) -> None:
        self._retries = retries
        self._pause = time.sleep if stopping is None else stopping.wait
        self._stopping = stopping
        self._connections = ConnectionPool()
        self._paces: dict[str, Pace] = {}
        self._notices: set[str] = set()

    def __call__(self, request: Request) -> Reply:
        if request.endpoint.embedded:
            started = time.perf_counter()
            body = request.endpoint.embedded(request.body)
            latency_ms = round((time.perf_counter() - started) * 1000, 3)
            return Reply(200, body, latency_ms, {"content-type": "application/json"})
        return self.with_retries(partial(self.attempt, request))

    def with_retries(self, try_once: Callable[[], Attempt]) -> Reply:
        retried = 0
        while True:
            attempt = try_once()
            if attempt.failure is None:
                assert attempt.reply is not None
                return attempt.reply
            if not self.wait_to_retry(attempt.failure, retried):
                raise attempt.failure.error
            retried += 1

    def wait_to_retry(self, failure: Failure, retried: int) -> bool:
        """Back off, and tell whether to try again."""
        wait_s = max(failure.asked_wait_s or 0, FIRST_WAIT_S * 2**retried * random.uniform(0.75, 1))
        if not failure.is_transient or retried >= self._retries or wait_s > _LONGEST_WAIT_S:
            return False
        is_stopped = self._pause(wait_s)
        return not is_stopped

    def attempt(self, request: Request) -> Attempt:
        """Raises ServiceError where the settings or the environment keep anything from being sent."""
        endpoint = request.endpoint
        if self._stopping is None:
            return self._attempt(request)
        pace = self._paces.setdefault(endpoint.url, Pace(endpoint.most_at_once, self._stopping))
        with pace.seat() as seat:
            attempt = self._attempt(request)
            if attempt.timed_out and seat.crowd > 1:
                pace.lower_after(seat)
                return replace(attempt, failure=Failure(_too_slow(endpoint), is_transient=True))
        return attempt

    def notices(self) -> list[str]:
        """What was changed, so that the requests would get through."""
        lowered = [
            f"{url} timed out under several requests, so the rest went {pace.limit} at a time. The latencies "
            f"before that may include time in its queue; set the concurrency to {pace.limit}"
            for url, pace in self._paces.items()
            if pace.was_lowered
        ]
        return [*sorted(self._notices), *lowered]

    def _attempt(self, request: Request) -> Attempt:
        if request.endpoint.address:
            request = request._replace(endpoint=replace(request.endpoint, url=request.endpoint.address))
        endpoint = request.endpoint
        key, body = key_for(endpoint), request.delivered_body(self._notices.add)
        try:
            with self._connections.connection_to(endpoint.url) as connection:
                response = connection.exchange(request, body, headers_for(endpoint, key))
        except Late:
            failure = Failure(_too_slow(endpoint), is_transient=not connection.has_sent)
            return Attempt(None, failure, connection.has_sent, timed_out=True)
        except httpx.TimeoutException:
            failure = Failure(_too_slow(endpoint), is_transient=True)
            return Attempt(None, failure, connection.has_sent, timed_out=True)
        except httpx.RequestError as error:
            cause = without_keys(f"{type(error).__name__}: {error}", secrets_for(endpoint, key))
            message = f"cannot reach {endpoint.url} ({cause}). Check the network, the url and HTTPS_PROXY."
            return Attempt(None, Failure(ServiceError(message), is_transient=True), connection.has_sent)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise ServiceError(f"cannot reach {endpoint.url} ({error}). Check the url.") from error
        return _attempt_from(response, endpoint, key)

    def close(self) -> None:
        self._connections.close()


# The agent is waiting, and one retry is all that it can afford.
production_transport = HttpTransport(retries=1)


def scrubbed_reply(
    status: int, body: str, latency_ms: float, headers: Mapping[str, str], keys: Iterable[str | None]
) -> Reply:
    """A response as we keep it: with few headers, and without keys or account ids."""
    keys = list(keys)
    kept = {name: without_keys(headers[name], keys) for name in _KEPT_HEADERS if name in headers}
    raw = Reply(status, body, None, kept)
    data = raw.data
    if data is not None and is_too_deep(data):
        body = "nested too deeply"
    elif data is not None:
        # Written anew, so that a key is found however the service escaped it.
        body = json.dumps(without_account_ids(data), separators=(",", ":"))
    elif status >= 300 and is_page(raw):
        body = "<html>An error page, left out because such pages show the caller's address.</html>"
    return Reply(status, reply_without_keys(body, keys), round(latency_ms, 3), kept)


def failure_in(reply: Reply, endpoint: Endpoint, headers: Mapping[str, str]) -> Failure:
    """For a reply that is no result."""
    wait_s = _asked_wait_s(headers) or retry_delay_s(reply)
    return Failure(service_error(reply, endpoint), is_transient(reply), wait_s)


def too_large(endpoint: Endpoint) -> ServiceError:
    limit = f"{MAX_RESPONSE_BYTES // MEGABYTE} MB"
    return ServiceError(f"{endpoint.url} sent a response past the limit of {limit}. Check the url.")


def _too_slow(endpoint: Endpoint) -> ServiceError:
    return ServiceError(
        f"cannot reach {endpoint.url} and get its whole answer within {endpoint.timeout_s:g} s. "
        "Check the network and the url, or raise the router's timeout_s."
    )


def _attempt_from(response: RawResponse, endpoint: Endpoint, key: str | None) -> Attempt:
    encoding = response.headers.get("content-encoding", "")
    content = decompressed(response.content, encoding, MAX_RESPONSE_BYTES)
    if max(len(content), len(response.content)) > MAX_RESPONSE_BYTES:
        return Attempt(None, Failure(too_large(endpoint)))
    text = content.decode("utf-8-sig", "replace")
    secrets = secrets_for(endpoint, key, response.status)
    reply = scrubbed_reply(response.status, text, response.latency_ms, response.headers, secrets)
    if not is_result(reply, endpoint):
        return Attempt(reply, failure_in(reply, endpoint, response.headers))
    if endpoint.api and endpoint.api.is_chat:
        reply.headers[CHECKED_HEADER] = "1"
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
