"""Serves a router over HTTP: the routes, the key, and the limits on a request."""

import asyncio
import hmac
import json
import socket
import uuid
from collections.abc import Callable
from typing import Any

import anyio
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.text import MEGABYTE
from pytest_jev.production.served_router import Refused, Served
from pytest_jev.providers.transport.compression import decompressor_for

TYPESAFE_ROUTE, OPENROUTER_ROUTE = "/v1/systemone", "/api/alpha/decisions"
MAX_BODY_BYTES = 4 * MEGABYTE
_IDLE_S = 30
_MOST_AT_ONCE = 256
_TOO_LARGE = f"the body is over the limit of {MAX_BODY_BYTES // MEGABYTE} MB"


class DecisionsServer:
    """Listens as soon as it is made. `log` gets the cause of each 5xx, which the client is not told."""

    def __init__(
        self, served: Served, host: str, port: int, key: str | None, log: Callable[[str], None]
    ) -> None:
        self._served, self._key, self._log = served, key, log
        self._threads = anyio.CapacityLimiter(_MOST_AT_ONCE)
        self._socket = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            self._respond,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            timeout_keep_alive=_IDLE_S,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)

    @property
    def url(self) -> str:
        host, port = self._socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def serve(self) -> None:
        """Answer requests until Ctrl-C or `stop`."""
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, route = Request(scope, receive), scope["path"].rstrip("/")
        try:
            self._admit(request, route)
            status, payload = 200, await self._answer(await _read_body(request))
        except Refused as refused:
            status, payload = (
                refused.for_openrouter() if route.startswith("/api/") else refused.for_typesafe()
            )
        except ClientDisconnect:
            return
        # The official SDK's `request_id` raises without this header.
        headers = {"x-typesafe-request-id": f"req_{uuid.uuid4().hex}"}
        headers |= {405: {"allow": "POST"}, 408: {"connection": "close"}}.get(status, {})
        body = json.dumps(payload, separators=(",", ":"))
        await Response(body, status, headers, "application/json")(scope, receive, send)

    def _admit(self, request: Request, route: str) -> None:
        if route not in (TYPESAFE_ROUTE, OPENROUTER_ROUTE):
            raise Refused(404, f"no such route; POST to {TYPESAFE_ROUTE} or {OPENROUTER_ROUTE}")
        if request.method != "POST":
            raise Refused(405, "this route takes POST")
        # Any web page can post to loopback, and a router may spend money.
        if "origin" in request.headers:
            raise Refused(403, "requests from web pages are refused; call from a program, without Origin")
        scheme, _, sent = request.headers.get("authorization", "").partition(" ")
        if self._key and not (
            scheme.lower() == "bearer" and hmac.compare_digest(sent.strip().encode(), self._key.encode())
        ):
            raise Refused(401, "send the server's key as Authorization: Bearer KEY", "authentication_error")

    async def _answer(self, body: bytes) -> dict[str, Any]:
        try:
            return await anyio.to_thread.run_sync(
                self._served.answer, body, limiter=self._threads, abandon_on_cancel=True
            )
        except Refused:
            raise
        except Exception as error:
            self._log(f"the router raised {cause_of(error)}")
            status = 502 if isinstance(error, NotMeasured) else 500
            raise Refused(status, "the router failed; the server's output says why", "router_error") from None


async def _read_body(request: Request) -> bytes:
    if "transfer-encoding" in request.headers or "content-length" not in request.headers:
        raise Refused(411, "send the body with a Content-Length, not in chunks")
    if int(request.headers["content-length"]) > MAX_BODY_BYTES:
        raise Refused(413, _TOO_LARGE)
    try:
        body = await asyncio.wait_for(request.body(), _IDLE_S)
    except TimeoutError:
        raise Refused(408, f"the body did not arrive within {_IDLE_S} seconds") from None
    body = _decompress(body, request.headers.get("content-encoding", "").lower())
    if len(body) > MAX_BODY_BYTES:
        raise Refused(413, _TOO_LARGE)
    return body


def _decompress(body: bytes, encoding: str) -> bytes:
    """Undo the Content-Encoding, and stop one byte past the limit."""
    if encoding in ("", "identity"):
        return body
    decompressor = decompressor_for(encoding)
    if decompressor is None:
        raise Refused(415, "send the body plain or as gzip; with typesafe-sdk, pass compression=False")
    try:
        return bytes(decompressor.decompress(body, MAX_BODY_BYTES + 1))
    except Exception as error:
        raise Refused(400, f"the body is not the {encoding} that Content-Encoding says it is") from error
