"""Keeps a replay off the network, also where vcrpy's patches do not reach the user's client."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FrameType
from typing import Any

from pytest_jev.errors import NotMeasured
from pytest_jev.recording.replay_transport import ReplayTransport

_replaying: ContextVar[ReplayTransport | None] = ContextVar("replaying", default=None)


@contextmanager
def offline(replay: ReplayTransport) -> Iterator[None]:
    _listen()
    token = _replaying.set(replay)
    try:
        yield
    finally:
        _replaying.reset(token)


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so it is added once, and only where it is needed."""
    sys.addaudithook(_refuse_connection)


def _refuse_connection(event: str, args: tuple[Any, ...]) -> None:
    if event != "socket.connect":
        return
    replay = _replaying.get()
    connection, address = args
    if replay and connection.family in (socket.AF_INET, socket.AF_INET6) and not _is_pair(sys._getframe(1)):
        connection.close()
        with replay.noting_failure():
            raise NotMeasured(
                f"the router connects to {address[0]}:{address[1]} in a way that cannot be recorded; "
                "use httpx, requests, urllib or aiohttp there, or set record = false"
            )


def _is_pair(caller: FrameType) -> bool:
    """On Windows, socket.socketpair() connects to itself over loopback, and each event loop makes one."""
    return caller.f_globals is vars(socket) and caller.f_code.co_name.endswith("socketpair")
