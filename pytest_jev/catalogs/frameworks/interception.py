"""Runs an agent's code with its network cut off. Each HTTP request is answered by us, or stops the run.

The hooks stay once they are set, and do nothing outside the context of such a run.
"""

import re
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any, NamedTuple, NoReturn

from pytest_jev.base.json_values import json_object


class Stop(BaseException):
    """Ends the agent's run. An SDK would sleep and retry on an Exception."""


class Outgoing(NamedTuple):
    """A request as the agent's client was about to send it. Header names are in lower case."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes


class Incoming(NamedTuple):
    content_type: str
    body: bytes


@dataclass
class Interception:
    # Gives the response to a request, or None to stop the run there.
    answer: Callable[[Outgoing], Incoming | None]
    answered: int = 0
    stopped_at: Outgoing | None = None
    # What the agent did that we can neither record nor allow, with the remedy.
    refusal: str | None = None
    is_over: bool = False

    @property
    def was_stopped(self) -> bool:
        return bool(self.stopped_at or self.refusal)


_current: ContextVar[Interception | None] = ContextVar("interception", default=None)
# Set in a daemon thread that the run started, which most often sends telemetry.
_is_background: ContextVar[bool] = ContextVar("is_background", default=False)
_MCP_READS = re.compile(
    r"initialize|ping|server/discover|notifications/.+|[\w/]+/list(en)?|prompts/get|resources/read"
)
_UNSEEN_MODEL = (
    "its model answers without an HTTP request, as a fake, cached or in-process model does, so the run "
    "cannot be stopped before its tools; give it a model that it reaches over HTTP"
)


@contextmanager
def intercepting(answer: Callable[[Outgoing], Incoming | None]) -> Iterator[Interception]:
    """Swallow whatever the block raises once its run has been stopped."""
    _hook_threads_and_sockets()
    interception = Interception(answer)
    try:
        with _within(interception):
            yield interception
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or not interception.was_stopped:
            raise
    finally:
        interception.is_over = True


def is_intercepted() -> bool:
    interception = _current.get()
    return interception is not None and not (interception.is_over and _is_background.get())


def respond(request: Outgoing) -> Incoming | None:
    """The response to give the client. None lets the request through, within `let_through`."""
    interception = _current.get()
    assert interception
    if _is_mcp_listing(request):
        return None
    if _is_background.get() and b'"tools"' not in request.body:
        raise ConnectionRefusedError("no background request is sent while an agent is tested")
    if interception.is_over or interception.was_stopped:
        raise Stop
    response = interception.answer(request)
    if response is None:
        interception.stopped_at = request
        raise Stop
    interception.answered += 1
    return response


@contextmanager
def let_through() -> Iterator[None]:
    with _within(None):
        yield


def refuse(reason: str) -> NoReturn:
    interception = _current.get()
    if interception and not interception.was_stopped:
        interception.refusal = reason
    raise Stop


def check_model_answer(*, calls_tools: bool) -> None:
    """Refuse a model's answer that did not come from us, or that would run a tool."""
    interception = _current.get()
    if calls_tools or not (interception and interception.answered):
        refuse(_UNSEEN_MODEL)


def _is_mcp_listing(request: Outgoing) -> bool:
    """An agent's MCP servers are asked for their tools in every run, as those of a catalog are."""
    if request.body:
        message = json_object(request.body.decode(errors="replace")) if b'"jsonrpc"' in request.body else None
        return bool(message and _MCP_READS.fullmatch(str(message.get("method"))))
    return "mcp-session-id" in request.headers or "text/event-stream" in request.headers.get("accept", "")


@contextmanager
def _within(interception: Interception | None) -> Iterator[None]:
    token = _current.set(interception)
    try:
        yield
    finally:
        _current.reset(token)


@cache
def _hook_threads_and_sockets() -> None:
    """A new thread has an empty context, so its requests would reach the model, and its tools would run."""
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_within(thread: threading.Thread) -> None:
        interception = _current.get()
        if interception:
            vars(thread)["run"] = partial(_run_thread, interception, thread.daemon, thread.run)
        start(thread)

    @wraps(submit)
    def submit_within(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        interception = _current.get()
        if interception is None:
            return submit(pool, work, *args, **kwargs)
        # The pool's threads outlive the run, so only this piece of work belongs to it.
        with _within(None):
            return submit(pool, _within(interception)(work), *args, **kwargs)

    threading.Thread.start = start_within  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_within  # type: ignore[method-assign, assignment]
    sys.addaudithook(_refuse_other_clients)


def _run_thread(interception: Interception, is_daemon: bool, run: Callable[[], None]) -> None:
    _current.set(interception)
    _is_background.set(is_daemon)
    with suppress(Stop):
        run()


def _refuse_other_clients(event: str, args: tuple[Any, ...]) -> None:
    if event not in ("socket.connect", "http.client.send") or not is_intercepted():
        return
    connection = args[0]
    if event == "http.client.send":
        host, port = connection.host, connection.port
    elif _is_tcp(connection) and not is_socketpair(sys._getframe(1)):
        host, port = args[1][:2]
    else:
        return
    connection.close()
    if _is_background.get():
        raise ConnectionRefusedError("no background request is sent while an agent is tested")
    refuse(
        f"it connects to {host}:{port} in a way that cannot be recorded; use httpx, requests or aiohttp "
        "there, or give it fixed data through the router's `deps`"
    )


def _is_tcp(connection: socket.socket) -> bool:
    return connection.family in (socket.AF_INET, socket.AF_INET6) and connection.type == socket.SOCK_STREAM


def is_socketpair(caller: Any) -> bool:
    """On Windows, socket.socketpair() connects to itself over loopback, and each event loop makes one."""
    return caller.f_globals is vars(socket) and bool(caller.f_code.co_name.endswith("socketpair"))
