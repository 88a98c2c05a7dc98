"""Turns each case file into a module with one parametrized test."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_jev.base.errors import NotMeasured, RoutingError, SettingsError
from pytest_jev.base.text import printable
from pytest_jev.grading.equivalence import Predicate
from pytest_jev.plugin.garbage import WHILE_GRADING, frozen_heap, rare_searches
from pytest_jev.plugin.left_out import log_result
from pytest_jev.plugin.pytest_internals import GeneratedModule
from pytest_jev.plugin.run_options import Options
from pytest_jev.plugin.step_runner import StepRunner, case_of
from pytest_jev.plugin.terminal import Flagged, Summary
from pytest_jev.suite.steps import Case


class CaseFile(GeneratedModule):
    def __init__(self, *, cases: Sequence[Case], runner: StepRunner, **node: Any) -> None:
        super().__init__(**node)
        self._cases = cases
        self._runner = runner

    def build(self) -> ModuleType:
        runner = self._runner
        routers = list(runner.evaluators)

        def of_one(routing_step: Case, routing_equivalence: Sequence[Predicate]) -> None:
            runner.measure(routers[0], routing_step, routing_equivalence)

        def of_each(
            routing_router: str, routing_step: Case, routing_equivalence: Sequence[Predicate]
        ) -> None:
            runner.measure(routing_router, routing_step, routing_equivalence)

        test_route: Callable[..., None] = of_one
        if runner.lineup.is_list:
            test_route = pytest.mark.parametrize("routing_router", routers)(of_each)
        test_route.__name__ = "test_route"
        # Reports then point at the case file, not at this one.
        test_route.__code__ = test_route.__code__.replace(co_filename=str(self.path), co_firstlineno=1)
        # Collected whatever the project's python_functions says.
        test_route.__dict__["__test__"] = True
        steps = [
            case if case.skip is None else pytest.param(case, marks=pytest.mark.skip(printable(case.skip)))
            for case in self._cases
        ]
        parametrize = pytest.mark.parametrize("routing_step", steps, ids=[c.step.id for c in self._cases])
        module = ModuleType(self.path.stem)
        module.__file__ = str(self.path)
        module.__dict__["test_route"] = pytest.mark.routing(parametrize(test_route))
        return module

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        nodes = list(super().collect())
        items = [node for node in nodes if isinstance(node, pytest.Function)]
        for item in items:
            # They share one function, whose file pytest would otherwise look up on disk for each.
            item.location = (*items[0].location[:2], item.name)
            self._runner.fill_own_arguments(item)
        return nodes


class Collection:
    def __init__(self, runner: StepRunner, cleanup: ExitStack, *, is_worker: bool) -> None:
        self._runner = runner
        self._cleanup = cleanup
        self._is_worker = is_worker
        self._files: dict[Path, Sequence[Case]] = {}
        self._folders: set[Path] = set()
        self._cassette_folders = {part.folder for target in runner.lineup.targets for part in target.routers}
        # Why an MCP server gave no tools.
        self._server_failure: str | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        with rare_searches():
            self._load(session)
            collected = yield
            has_only_steps = bool(session.items) and all(map(case_of, session.items))
            if has_only_steps:
                self._cleanup.enter_context(frozen_heap())
        if has_only_steps:
            self._cleanup.enter_context(rare_searches(WHILE_GRADING))
        return collected

    def _load(self, session: pytest.Session) -> None:
        try:
            suite = self._runner.load()
        except RoutingError as error:
            self._runner.stopped = str(error)
            if isinstance(error, SettingsError):
                raise pytest.UsageError(printable(str(error))) from None
            if isinstance(error, NotMeasured):
                self._server_failure = str(error)
            elif not self._is_worker:
                report = pytest.CollectReport(
                    self._runner.settings.cases_dir.name, "failed", printable(str(error)), []
                )
                session.config.hook.pytest_collectreport(report=report)
            return
        self._files = {suite.paths[file]: cases for file, cases in suite.files.items() if cases}
        top = suite.settings.cases_dir
        self._folders = {folder for path in self._files for folder in path.parents if top in folder.parents}

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """An agent called `build` or `dist` keeps its cases, whatever norecursedirs says."""
        if collection_path in self._cassette_folders:
            return True
        if collection_path not in self._folders:
            return None
        is_named = any(collection_path.match(pattern) for pattern in config.getini("norecursedirs"))
        if is_named:
            return False
        return None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> CaseFile | None:
        cases = self._files.get(file_path)
        if not cases:
            return None
        return CaseFile.from_parent(parent, path=file_path, cases=cases, runner=self._runner)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self._server_failure and not self._is_worker and not session.config.option.collectonly:
            first, *others = self._server_failure.split("\n")
            summary = Summary(session.config)
            summary.lines = [Flagged("not measured", first), *others, "No test was run."]
            session.config.pluginmanager.register(summary)
            log_result(session, "server", "fail", f"not measured: {self._server_failure}")
            raise session.Failed
        if self._runner.suite is None:
            raise session.Interrupted(self._server_failure or "the routing suite cannot be loaded")
        return (yield)

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        options = self._runner.options
        if options.split or options.tags:
            others = {item for item in items if (case := case_of(item)) and not _is_selected(case, options)}
            config.hook.pytest_deselected(items=[item for item in items if item in others])
            items[:] = [item for item in items if item not in others]


def _is_selected(case: Case, options: Options) -> bool:
    if options.split and case.split != options.split:
        return False
    return not options.tags or not options.tags.isdisjoint(case.tags)
