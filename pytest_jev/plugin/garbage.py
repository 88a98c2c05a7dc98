"""Keeps Python's garbage collector from searching the loaded suite again and again, for this run only."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Allocations between searches. A router may leave real garbage behind, so steps get the smaller number.
_WHILE_LOADING, WHILE_GRADING = 1_000_000, 200_000


@contextmanager
def rare_searches(allocations: int = _WHILE_LOADING) -> Iterator[None]:
    """Nearly all that loading and grading allocate is kept, so frequent searches find little."""
    thresholds = gc.get_threshold()
    gc.set_threshold(allocations)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def frozen_heap() -> Iterator[None]:
    """For a run of nothing but steps, so that no other test can mind."""
    if gc.get_freeze_count():
        # Someone else froze it, and would lose that by our thaw.
        yield
        return
    gc.freeze()
    atexit.unregister(_skip_searches_at_exit)
    atexit.register(_skip_searches_at_exit)
    try:
        yield
    finally:
        gc.unfreeze()


def _skip_searches_at_exit() -> None:
    """They take up to a tenth of a replay, and only the user's own objects may need to be finalised."""
    from pytest_jev.base.user_code import has_loaded_user_code

    if not has_loaded_user_code():
        gc.freeze()
