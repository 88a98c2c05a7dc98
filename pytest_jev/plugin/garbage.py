"""Keeps Python's garbage collector from searching the loaded suite again and again."""

import atexit
import gc

import pytest

from pytest_jev.plugin.steps import case_of
from pytest_jev.settings.load import Settings

# Most of what a step allocates is kept for the summary, so frequent searches find little.
_ALLOCATIONS_BETWEEN_SEARCHES = 50_000


class Freezer:
    """Acts only where nothing but steps runs, so that no other test can mind."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        tables = [*settings.tables_under(settings.router), settings.states[settings.state]]
        self._calls_users_code = any(getattr(table, "call", None) for table in tables)
        self._usual_thresholds: tuple[int, int, int] | None = None
        # Added early so that it runs late, after pytest's own collections.
        config.add_cleanup(self._thaw)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not gc.get_freeze_count() and session.items and all(map(case_of, session.items)):
            gc.freeze()
            self._usual_thresholds = gc.get_threshold()
            gc.set_threshold(_ALLOCATIONS_BETWEEN_SEARCHES)

    def _thaw(self) -> None:
        if self._usual_thresholds:
            gc.set_threshold(*self._usual_thresholds)
            gc.unfreeze()
            # Skips the search at exit too, unless a router or builder may count on it to close a file.
            if not self._calls_users_code:
                atexit.register(gc.freeze)
