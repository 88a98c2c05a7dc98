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
    """Run a coroutine in the caller's context, from any thread, even one that has a loop of its own."""
    if threading.current_thread().name == _THREAD_NAME:
        coroutine.close()
        raise RuntimeError("an async router that calls another one must do so through asyncio.to_thread")
    with _starting:
        loop = _start_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


@cache
def _start_loop(process: int) -> asyncio.AbstractEventLoop:
    """Start the loop of this process. A forked child has lost the thread, and starts its own.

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
