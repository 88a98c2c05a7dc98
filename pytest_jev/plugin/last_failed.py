"""Makes `--lf` run the whole suite until it has passed, since the fix of one step can break others."""

from collections.abc import Mapping
from itertools import product

import pytest

from pytest_jev.plugin.pytest_internals import LAST_FAILED_KEY
from pytest_jev.suite.loading import Suite

_OUR_KEY = "jev-routing/unsettled"


class LastFailed:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # Absent under `-p no:cacheprovider`.
        self._cache: pytest.Cache | None = getattr(config, "cache", None)
        self._tests: list[str] = self._cache.get(_OUR_KEY, []) if self._cache else []

    @property
    def is_retrying_suite(self) -> bool:
        return bool(self._tests and self._config.getoption("lf", False))

    def note_failure(self, suite: Suite, test_of_step: Mapping[tuple[str, str], str]) -> None:
        """Every listed router's tests, so that a retry can end in a verdict."""
        from pytest_jev.suite.step_names import spelled_by_pytest

        routers = suite.settings.router
        self._tests = list(test_of_step.values())
        for router, (file, cases) in product(routers, suite.files.items()):
            path, prefix = self._node_path(suite, file), f"{router}-" * (len(routers) > 1)
            for case in cases:
                if (router, case.id) not in test_of_step:
                    # The test of a step that did not run is named as pytest would name it.
                    self._tests.append(f"{path}::test_route[{spelled_by_pytest(prefix + case.step.id)}]")
        self._tests = list(dict.fromkeys(self._tests))
        self._save()

    def note_pass(self) -> None:
        if self._tests:
            self._tests = []
            self._save()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """After pytest has saved its own list, from which it drops every step that ran."""
        if self._cache and self._tests:
            self._cache.set(
                LAST_FAILED_KEY, self._cache.get(LAST_FAILED_KEY, {}) | dict.fromkeys(self._tests, True)
            )

    def _node_path(self, suite: Suite, file: str) -> str:
        path, root = suite.paths[file], self._config.rootpath
        if path.is_relative_to(root):
            return path.relative_to(root).as_posix()
        return path.name

    def _save(self) -> None:
        if self._cache:
            self._cache.set(_OUR_KEY, self._tests)
