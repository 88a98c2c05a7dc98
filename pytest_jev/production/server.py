"""HTTP for a served router: routes, the key, and limits on what is read."""

import hmac
import json
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.text import MEGABYTE
from pytest_jev.production.served_router import Refused, Served
from pytest_jev.providers.transport.compression import decompressor_for

TYPESAFE_ROUTE, OPENROUTER_ROUTE = "/v1/systemone", "/api/alpha/decisions"
MAX_BODY_BYTES = 4 * MEGABYTE
_IDLE_S = 30
_LINGER_S = 1.0


class DecisionsServer(ThreadingTCPServer):
    """Listens once made. `log` gets the cause of each 5xx, which the client is not told."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(
        self, served: Served, host: str, port: int, key: str | None, log: Callable[[str], None]
    ) -> None:
        self.served, self.key, self.log = served, key, log
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        if ":" in host:
            return f"http://[{host}]:{port}"
        return f"http://{host}:{port}"


class _Handler(BaseHTTPRequestHandler):
    server: DecisionsServer
    protocol_version = "HTTP/1.1"
    timeout = _IDLE_S
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A client that hangs up or stalls is no fault of the server's.
        with suppress(OSError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Request lines are not logged."""

    def do_POST(self) -> None:
        route, body = self.path.partition("?")[0].rstrip("/"), None
        try:
            self._admit(route)
            body = self._body()
            self._send(200, self._answer(body))
        except Refused as refused:
            # What is left of an unread body would be taken for the next request.
            if body is None:
                self.close_connection = True
            if route.startswith("/api/"):
                self._send(*refused.for_openrouter())
            else:
                self._send(*refused.for_typesafe())
            if body is None:
                self._linger()

    do_GET = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_POST

    def _admit(self, route: str) -> None:
        if route not in (TYPESAFE_ROUTE, OPENROUTER_ROUTE):
            raise Refused(404, f"no such route; POST to {TYPESAFE_ROUTE} or {OPENROUTER_ROUTE}")
        if self.command != "POST":
            raise Refused(405, "this route takes POST")
        # Any web page can post to loopback, and a router may spend money.
        if "origin" in self.headers:
            raise Refused(403, "requests from web pages are refused; call from a program, without Origin")
        scheme, _, sent = self.headers.get("authorization", "").partition(" ")
        key = self.server.key
        if key and not (
            scheme.lower() == "bearer" and hmac.compare_digest(sent.strip().encode(), key.encode())
        ):
            raise Refused(401, "send the server's key as Authorization: Bearer KEY", "authentication_error")

    def _body(self) -> bytes:
        length = self.headers.get("content-length", "")
        if "transfer-encoding" in self.headers or not (length.isascii() and length.isdigit()):
            raise Refused(411, "send the body with a Content-Length, not in chunks")
        too_large = Refused(413, f"the body is over the limit of {MAX_BODY_BYTES // MEGABYTE} MB")
        if len(length) > 10 or int(length) > MAX_BODY_BYTES:
            raise too_large
        body = _decoded(self.rfile.read(int(length)), self.headers.get("content-encoding", "").lower())
        if len(body) > MAX_BODY_BYTES:
            raise too_large
        return body

    def _answer(self, body: bytes) -> dict[str, Any]:
        try:
            return self.server.served.answer(body)
        except Refused:
            raise
        except Exception as error:
            self.server.log(f"the router raised {cause_of(error)}")
            status = 502 if isinstance(error, NotMeasured) else 500
            raise Refused(status, "the router failed; the server's output says why", "router_error") from None

    def _send(self, status: int, payload: dict[str, Any]) -> None:
        body = json.dumps(payload, separators=(",", ":")).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        # The official SDK's `request_id` raises without it.
        self.send_header("x-typesafe-request-id", f"req_{uuid.uuid4().hex}")
        if status == 405:
            self.send_header("allow", "POST")
        if self.close_connection:
            self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def _linger(self) -> None:
        """Closing on a client that is still sending would reset the connection before it read the error."""
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(_LINGER_S)
        until = time.monotonic() + _LINGER_S
        while time.monotonic() < until and self.connection.recv(MEGABYTE):
            pass


def _decoded(body: bytes, encoding: str) -> bytes:
    """At most one byte past the limit."""
    if encoding in ("", "identity"):
        return body
    decompressor = decompressor_for(encoding)
    if decompressor is None:
        raise Refused(415, "send the body plain or as gzip; with typesafe-sdk, pass compression=False")
    try:
        return bytes(decompressor.decompress(body, MAX_BODY_BYTES + 1))
    except Exception as error:
        raise Refused(400, f"the body is not the {encoding} that Content-Encoding says it is") from error
