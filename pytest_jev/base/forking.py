"""What a fork needs. A child inherits every lock and connection, but only the thread that forked."""

# Imported first so that its fork hook and logging's, which take locks, run after ours has waited.
import concurrent.futures.thread  # noqa: F401
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_LONGEST_WAIT_S = 10

_resets: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()
_forking = threading.Lock()
_awaited: set[threading.Event] = set()


def reset_after_fork(owner: T, reset: Callable[[T], None]) -> None:
    """Call `reset(owner)` in each forked child, for as long as the owner lives."""
    _resets[owner] = reset


class ForkSafeLock:
    """A lock that is free in a forked child, whichever thread held it."""

    def __init__(self) -> None:
        self._renew()
        reset_after_fork(self, ForkSafeLock._renew)

    def _renew(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


@contextmanager
def delaying_forks() -> Iterator[None]:
    """A fork waits for this block, which may take locks that we cannot reset, as an import does.

    Any number of threads may be in such blocks at once. They must not nest.
    """
    done = threading.Event()
    with _forking:
        _awaited.add(done)
    try:
        yield
    finally:
        _awaited.discard(done)
        done.set()


def _before_fork() -> None:
    _forking.acquire()
    until = time.monotonic() + _LONGEST_WAIT_S
    for done in list(_awaited):
        done.wait(until - time.monotonic())


def _in_child() -> None:
    _awaited.clear()
    _forking.release()
    if sys.version_info < (3, 12):
        _free_cached_properties()
    for owner, reset in list(_resets.items()):
        reset(owner)


def _free_cached_properties() -> None:
    """Before Python 3.12, all instances of a class share one lock for each cached_property."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("pytest_jev.")]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    for each in classes:
        for member in vars(each).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_forking.release, after_in_child=_in_child)
