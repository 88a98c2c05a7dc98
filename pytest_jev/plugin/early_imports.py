"""Loads the agent's modules under its clock, also where a conftest.py or another test imports them first."""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

import pytest

from pytest_jev.base.agent_setup import AgentSetup, setup_for
from pytest_jev.base.errors import RoutingError
from pytest_jev.catalogs.source_kinds import is_code
from pytest_jev.settings.load import settings_at


def watch_agent_imports(config: pytest.Config) -> None:
    # A fault in the settings is reported once pytest is configured.
    with suppress(RoutingError):
        settings = settings_at(config.rootpath)
        setup = setup_for(settings.root)
        calls = [getattr(table, "call", None) for table in settings.routers.values() if table.is_the_agent]
        sources = [*filter(None, calls), *(each for sources in setup.catalogs.values() for each in sources)]
        finder = _Finder(setup, {each.split(":")[0].split(".")[0] for each in sources if is_code(each)})
        # Last before the usual finder, so that pytest still rewrites the assertions of its own modules.
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
        config.add_cleanup(lambda: sys.meta_path.remove(finder))


class _Finder:
    def __init__(self, setup: AgentSetup, packages: set[str]) -> None:
        self._setup = setup
        self._packages = packages

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another thread imports only for a run that has the setup already, and would wait for its lock.
        if (
            name.partition(".")[0] not in self._packages
            or threading.current_thread() != threading.main_thread()
        ):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path, self._setup)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, setup: AgentSetup) -> None:
        super().__init__(name, path)
        self._setup = setup

    def exec_module(self, module: ModuleType) -> None:
        with self._setup.applied():
            super().exec_module(module)
