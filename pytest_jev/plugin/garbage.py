"""Keeps Python's garbage collector from searching the loaded suite again and again, for this run only."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Most of what a step allocates is kept for the summary, so frequent searches find little.
_ALLOCATIONS_BETWEEN_SEARCHES = 50_000


@contextmanager
def paused_collector() -> Iterator[None]:
    """Loading makes many objects and frees none, so looking for garbage meanwhile is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def frozen_heap() -> Iterator[None]:
    """For a run of nothing but steps, so that no other test can mind."""
    if gc.get_freeze_count():
        # Someone else froze it, and would lose that by our thaw.
        yield
        return
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_SEARCHES)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
