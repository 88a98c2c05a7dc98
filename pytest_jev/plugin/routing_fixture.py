"""Marks and parametrizes the tests that use the `routing` fixture."""

from collections.abc import Generator
from functools import cached_property
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_jev.plugin.python_tests import PythonTests, Routing
    from pytest_jev.plugin.step_runner import StepRunner
    from pytest_jev.settings.targets import Lineup

PLUGIN_NAME = "jev_routing_fixture"


class RoutingFixture:
    """Registered wherever there are settings, so that `-m "not routing"` can leave these tests out too."""

    def __init__(self) -> None:
        # Both are set as the plugin is activated.
        self.lineup: Lineup | None = None
        self.runner: StepRunner | None = None

    @pytest.fixture
    def routing(self, request: pytest.FixtureRequest) -> "Routing":
        """`routing.ask(user)` gives the recorded answer of each listed router: its calls, tools and text."""
        return self._tests.fixture_for(request)

    def is_used_by(self, item: pytest.Item) -> bool:
        """False where the name is a fixture or a parameter of the project's own."""
        if "routing" not in getattr(item, "fixturenames", ()):
            return False
        from pytest_jev.plugin.pytest_internals import fixture_functions

        return any(getattr(each, "__self__", None) is self for each in fixture_functions(item, "routing"))

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if self.lineup and self.lineup.is_list and self.is_used_by(metafunc.definition):
            metafunc.parametrize("routing", [target.router for target in self.lineup.targets], indirect=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        own = list(filter(self.is_used_by, items))
        for item in own:
            item.add_marker("routing")
        if own:
            config.pluginmanager.register(_ReportMarker(set(own)))

    @cached_property
    def _tests(self) -> "PythonTests":
        from pytest_jev.plugin.python_tests import PythonTests

        assert self.lineup
        return PythonTests(self.lineup, self.runner)


class _ReportMarker:
    """Under xdist, the process that judges sees only the reports."""

    def __init__(self, items: set[pytest.Item]) -> None:
        self._items = items

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if item in self._items:
            report.__dict__["routing_test"] = True
        return report
