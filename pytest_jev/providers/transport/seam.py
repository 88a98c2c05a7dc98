"""The one seam that every request to a service passes, so that it can be replayed or recorded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from pytest_jev.base.forking import delaying_forks
from pytest_jev.providers.transport.messages import Reply, Request

Transport = Callable[[Request], Reply]

_current: ContextVar[Transport | None] = ContextVar("transport", default=None)


@contextmanager
def using_transport(transport: Transport) -> Iterator[None]:
    """Send this context's requests through the transport. A new thread needs `contextvars.copy_context`."""
    token = _current.set(transport)
    try:
        yield
    finally:
        _current.reset(token)


def current_transport() -> Transport | None:
    return _current.get()


def send(request: Request) -> Reply:
    """An answer, or a reply that is this request's own failure. Raises NotMeasured for anything else."""
    transport = _current.get() or _production_transport()
    return transport(request)


@cache
def _production_transport() -> Transport:
    # A replay never needs httpx, which is slow to import.
    with delaying_forks():
        from pytest_jev.providers.transport.http import production_transport
    return production_transport
