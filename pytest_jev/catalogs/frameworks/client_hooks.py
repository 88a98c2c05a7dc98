"""Hands the requests of httpx, requests and aiohttp to the interception of the run that makes them."""

import io
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from pytest_jev.catalogs.frameworks.interception import Outgoing, is_intercepted, let_through, respond

_HOOKED = "_jev_routing_hook"


def hook_clients() -> bool:
    """Hook each client that has been imported. Return whether any of them is new."""
    is_new = False
    for module, owner, method, hook in _HOOKS:
        package = sys.modules.get(module)
        cls = getattr(package, owner, None)
        if cls is not None and not hasattr(getattr(cls, method), _HOOKED):
            original = getattr(cls, method)
            hooked = wraps(original)(hook(original, package))
            setattr(hooked, _HOOKED, True)
            setattr(cls, method, hooked)
            is_new = True
    return is_new


def _outgoing(request: Any, body: bytes) -> Outgoing:
    headers: Mapping[str, Any] = request.headers
    plain = {name.lower(): str(value) for name, value in headers.items()}
    return Outgoing(request.method, str(request.url), plain, body)


def _hook_httpx(original: Any, httpx: Any) -> Callable[..., Any]:
    def handle_request(transport: Any, request: Any) -> Any:
        response = respond(_outgoing(request, request.read())) if is_intercepted() else None
        if response:
            return httpx.Response(200, headers={"content-type": response.content_type}, content=response.body)
        with let_through():
            return original(transport, request)

    return handle_request


def _hook_async_httpx(original: Any, httpx: Any) -> Callable[..., Any]:
    async def handle_async_request(transport: Any, request: Any) -> Any:
        response = respond(_outgoing(request, await request.aread())) if is_intercepted() else None
        if response:
            return httpx.Response(200, headers={"content-type": response.content_type}, content=response.body)
        with let_through():
            return await original(transport, request)

    return handle_async_request


def _hook_requests(original: Any, adapters: Any) -> Callable[..., Any]:
    def send(adapter: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        body = request.body.encode() if isinstance(request.body, str) else request.body or b""
        if not isinstance(body, bytes):
            # A streamed upload cannot be recorded, and is refused when it connects.
            return original(adapter, request, *args, **kwargs)
        response = respond(_outgoing(request, body)) if is_intercepted() else None
        if response:
            headers = {"content-type": response.content_type}
            raw = import_module("urllib3").HTTPResponse(
                io.BytesIO(response.body), headers, 200, preload_content=False
            )
            return adapter.build_response(request, raw)
        with let_through():
            return original(adapter, request, *args, **kwargs)

    return send


def _hook_aiohttp(original: Any, aiohttp: Any) -> Callable[..., Any]:
    async def middleware(request: Any, handler: Any) -> Any:
        outgoing = _outgoing(request, await request.body.as_bytes() if request.body else b"")
        response = respond(outgoing)
        if response is None:
            with let_through():
                return await handler(request)
        stored = {
            "status": {"code": 200, "message": "OK"},
            "headers": {"content-type": response.content_type},
            "body": {"string": response.body},
        }
        build_response = import_module("vcr.stubs.aiohttp_stubs").build_response
        return build_response(SimpleNamespace(**outgoing._asdict()), stored, ())

    def request(session: Any, *args: Any, **kwargs: Any) -> Any:
        if is_intercepted():
            own = kwargs.get("middlewares") or getattr(session, "_middlewares", None) or ()
            kwargs["middlewares"] = (*own, middleware)
        return original(session, *args, **kwargs)

    return request


_HOOKS = (
    ("httpx", "HTTPTransport", "handle_request", _hook_httpx),
    ("httpx", "AsyncHTTPTransport", "handle_async_request", _hook_async_httpx),
    ("httpx2", "HTTPTransport", "handle_request", _hook_httpx),
    ("httpx2", "AsyncHTTPTransport", "handle_async_request", _hook_async_httpx),
    ("requests.adapters", "HTTPAdapter", "send", _hook_requests),
    ("aiohttp", "ClientSession", "_request", _hook_aiohttp),
)
