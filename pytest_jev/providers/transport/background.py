"""Calls that can be given up on. Python cannot stop a thread, so one that hangs is left behind."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import TypeVar

from pytest_jev.base.forking import reset_after_fork

T = TypeVar("T")

MOST_LEFT_BEHIND = 64


def started(call: Callable[[], T]) -> Future[T]:
    """Runs in a daemon thread: a pool's worker that hangs would keep the program from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="jev-routing", daemon=True).start()
    return future


def is_done_within(future: Future[T], milliseconds: float) -> bool:
    return bool(wait([future], min(max(milliseconds, 0) / 1000, threading.TIMEOUT_MAX)).done)


class Late(Exception):
    """No answer came in time."""


class TimeLimiter:
    """Waits for calls of one kind, and starts no more while too many of them hang."""

    def __init__(self) -> None:
        self._left_behind: set[object] = set()
        reset_after_fork(self, TimeLimiter._forget)

    def run_within(self, call: Callable[[], T], milliseconds: float) -> T:
        if milliseconds <= 0 or len(self._left_behind) >= MOST_LEFT_BEHIND:
            raise Late
        future = started(call)
        if not is_done_within(future, milliseconds):
            self._left_behind.add(future)
            future.add_done_callback(self._left_behind.discard)
            raise Late
        return future.result()

    def _forget(self) -> None:
        self._left_behind.clear()
