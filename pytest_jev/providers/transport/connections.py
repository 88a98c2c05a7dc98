"""Kept-alive connections, on which an exchange ends at its deadline however slowly the bytes come."""

import encodings.idna  # noqa: F401  # Or the first look-up of a name imports it, which a fork can cut short.
import socket
import ssl
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx

from pytest_jev.base.errors import ServiceError
from pytest_jev.base.forking import ForkSafeLock, delaying_forks, reset_after_fork
from pytest_jev.base.text import MAX_RESPONSE_BYTES
from pytest_jev.providers.transport.background import Late, is_done_within, started
from pytest_jev.providers.transport.messages import Request

_HEADERS = {"user-agent": "pytest-jev-routing", "accept-encoding": "gzip"}
_PHASES = ("connect", "write", "read", "pool")
# Lets httpx report a silent server first, which is worth a retry where one that trickles is not.
_GRACE_S = 0.1


@dataclass(frozen=True)
class RawResponse:
    status: int
    headers: Mapping[str, str]
    # Still compressed, since httpx unpacks without a limit. Cut off soon after MAX_RESPONSE_BYTES.
    content: bytes
    latency_ms: float


class Connection:
    """A client for one origin and one exchange at a time, so that we know which socket to shut down."""

    def __init__(self, client: httpx.Client) -> None:
        self.client = client
        # Whether the latest request left, so that the service may bill it.
        self.has_sent = False
        self._socket: socket.socket | None = None
        self._deadline = 0.0
        self._timeouts: dict[str, float] = {}

    def exchange(self, request: Request, body: str, headers: Mapping[str, str]) -> RawResponse:
        """Raises httpx's errors, or Late. httpx times each read apart, and the name's look-up not at all."""
        timeout_s = request.endpoint.timeout_s
        self.has_sent = False
        self._deadline = time.monotonic() + timeout_s
        self._timeouts = dict.fromkeys(_PHASES, timeout_s)
        response = started(partial(self._exchange, request, body, headers))
        try:
            if not is_done_within(response, (timeout_s + _GRACE_S) * 1000):
                raise Late
            return response.result()
        except BaseException:
            self._hang_up()
            response.add_done_callback(lambda _: self.client.close())
            raise

    def _exchange(self, request: Request, body: str, headers: Mapping[str, str]) -> RawResponse:
        began, content = time.perf_counter(), bytearray()
        with self.client.stream(
            request.method,
            request.endpoint.url,
            content=body.encode("utf-8", "replace"),
            headers=headers,
            extensions={"timeout": self._timeouts, "trace": self._trace},
        ) as response:
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    break
        latency_ms = (time.perf_counter() - began) * 1000
        return RawResponse(response.status_code, response.headers, bytes(content), latency_ms)

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        """httpx calls this around each phase of a request."""
        left_s = self._deadline - time.monotonic()
        self._timeouts.update(dict.fromkeys(_PHASES, max(left_s, 0.001)))
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
        elif event.endswith("send_request_headers.started"):
            if left_s <= 0:
                raise httpx.ConnectTimeout("timed out")
            self.has_sent = details["request"].method != b"CONNECT"

    def _hang_up(self) -> None:
        """Wakes the thread that waits on the socket, and keeps it from sending if it has yet to."""
        self._deadline = 0.0
        if self._socket is not None:
            # Not SSLSocket's own, which would take the encryption away from under that thread.
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class ConnectionPool:
    """Lends each connection to one thread of one process."""

    def __init__(self) -> None:
        self._idle: defaultdict[tuple[str, bytes], list[Connection]] = defaultdict(list)
        self._certificates: ssl.SSLContext | None = None
        self._lock = ForkSafeLock()
        # Closing a child's copy of a socket sends nothing, so the parent's stays good.
        reset_after_fork(self, ConnectionPool.close)

    @contextmanager
    def connection_to(self, url: str) -> Iterator[Connection]:
        """One on which an exchange raised is not lent again."""
        parsed = httpx.URL(url)
        origin = parsed.scheme, parsed.netloc
        try:
            connection = self._idle[origin].pop()
        except IndexError:
            connection = Connection(self._new_client())
        yield connection
        self._idle[origin].append(connection)

    def close(self) -> None:
        idle, self._idle = self._idle, defaultdict(list)
        self._certificates = None
        for connections in list(idle.values()):
            for connection in connections:
                connection.client.close()

    def _new_client(self) -> httpx.Client:
        try:
            # httpx imports most of its parts here.
            with self._lock, delaying_forks():
                if self._certificates is None:
                    self._certificates = httpx.create_ssl_context()
                # No transport is passed, since that would switch off HTTPS_PROXY.
                return httpx.Client(headers=_HEADERS, verify=self._certificates)
        except OSError as error:
            raise ServiceError(
                f"the certificates cannot be loaded ({error}). Check SSL_CERT_FILE."
            ) from error
        except (ValueError, ImportError, httpx.InvalidURL):
            # The cause quotes the proxy's address, password and all.
            raise ServiceError("the proxy cannot be used. Set HTTPS_PROXY to an http:// address.") from None
