"""One lasting event loop for async routers: a client's kept-alive connections die with their loop."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from contextlib import suppress
from functools import cache
from typing import Any

from pytest_jev.base.forking import ForkSafeLock

_THREAD_NAME = "jev-routing-loop"
_starting = ForkSafeLock()


def awaited(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Its result, from any thread, also one that runs a loop of its own. It sees the caller's context."""
    if threading.current_thread().name == _THREAD_NAME:
        coroutine.close()
        raise RuntimeError("an async router that calls another one must do so through asyncio.to_thread")
    with _starting:
        loop = _loop_of(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """A forked child has lost the thread, and starts its own.

    The parent's loop stays in this cache: closing it in the child would empty the selector that they share.
    """
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # These end a loop, and reach the caller through its future as well.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run, name=_THREAD_NAME, daemon=True).start()
    return loop
