"""Live requests: kept-alive connections, bounded responses, and retries."""

import random
import threading
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from functools import cache, cached_property

import httpx

from pytest_jev.errors import ServiceError
from pytest_jev.files.limits import MAX_RESPONSE_BYTES, MEGABYTE
from pytest_jev.redaction import without_keys
from pytest_jev.transport.compression import decompressed
from pytest_jev.transport.failures import is_result, is_transient, service_error
from pytest_jev.transport.keys import headers_for, key_for
from pytest_jev.transport.messages import Endpoint, Reply, Request
from pytest_jev.transport.replies import scrubbed_reply

RETRIES = 5
FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 120
_HEADERS = {"user-agent": "pytest-jev-routing", "accept-encoding": "gzip"}


class HttpTransport:
    """Sends requests over HTTP, from any thread. Setting `stopping` ends the waits between retries."""

    def __init__(self, retries: int = RETRIES, stopping: threading.Event | None = None) -> None:
        self._retries = retries
        self._stopping = stopping or threading.Event()
        self._opening = threading.Lock()

    def __call__(self, request: Request) -> Reply:
        endpoint = request.endpoint
        if endpoint.embedded:
            started = time.perf_counter()
            body = endpoint.embedded(request.body)
            return Reply(200, body, round(_ms_since(started), 3), {"content-type": "application/json"})
        key, attempt = key_for(endpoint), 0
        while True:
            asked_wait = None
            try:
                reply, asked_wait = self._exchange(request, key)
            except httpx.RequestError as error:
                cause = without_keys(f"{type(error).__name__}: {error}", [key])
                failure = ServiceError(
                    f"cannot reach {endpoint.url} ({cause}). Check the network, the url and HTTPS_PROXY."
                )
            except (httpx.InvalidURL, UnicodeError) as error:
                raise ServiceError(f"cannot reach {endpoint.url} ({error}). Check the url.") from None
            else:
                if is_result(reply):
                    return reply
                failure = service_error(reply, endpoint)
                if not is_transient(reply):
                    raise failure
            if not self.wait_to_retry(attempt, asked_wait):
                raise failure
            attempt += 1

    def wait_to_retry(self, attempt: int, asked_wait: float | None) -> bool:
        """Back off, and tell whether to try again."""
        wait = max(asked_wait or 0, FIRST_WAIT_S * 2**attempt * random.uniform(0.75, 1))
        return attempt < self._retries and wait <= _LONGEST_WAIT_S and not self._stopping.wait(wait)

    def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            client.close()

    @cached_property
    def _client(self) -> httpx.Client:
        # No transport is passed, since that would switch off HTTPS_PROXY.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
        try:
            return httpx.Client(limits=limits, headers=_HEADERS)
        except OSError as error:
            raise ServiceError(f"the certificates cannot be loaded ({error}). Check SSL_CERT_FILE.") from None
        except (ValueError, ImportError, httpx.InvalidURL):
            raise ServiceError("the proxy cannot be used. Set HTTPS_PROXY to an http:// address.") from None

    def _exchange(self, request: Request, key: str | None) -> tuple[Reply, float | None]:
        endpoint = request.endpoint
        headers = headers_for(endpoint, key)
        with self._opening:
            client = self._client
        started, body = time.perf_counter(), bytearray()
        content = request.body.encode("utf-8", "replace")
        with client.stream(
            request.method, endpoint.url, content=content, headers=headers, timeout=endpoint.timeout_s
        ) as response:
            for chunk in response.iter_raw():
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    raise too_large(endpoint)
                if _ms_since(started) > endpoint.timeout_s * 1000:
                    raise ServiceError(
                        f"{endpoint.url} was still answering after {endpoint.timeout_s:g} s. "
                        "Check the url, or raise the router's timeout_s."
                    )
        # Not left to httpx, which unpacks without a limit.
        content = decompressed(bytes(body), response.headers.get("content-encoding", ""), MAX_RESPONSE_BYTES)
        if len(content) > MAX_RESPONSE_BYTES:
            raise too_large(endpoint)
        text = content.decode("utf-8-sig", "replace")
        reply = scrubbed_reply(response.status_code, text, _ms_since(started), response.headers, [key])
        return reply, asked_wait_of(response.headers)


@cache
def production_transport() -> HttpTransport:
    """For a router in production, where the agent is waiting and one retry is all it can afford."""
    return HttpTransport(retries=1)


def too_large(endpoint: Endpoint) -> ServiceError:
    limit = f"{MAX_RESPONSE_BYTES // MEGABYTE} MB"
    return ServiceError(f"{endpoint.url} sent a response past the limit of {limit}. Check the url.")


def asked_wait_of(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers.get("retry-after", "0")
        return float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None


def _ms_since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
