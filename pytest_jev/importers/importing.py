"""One import: logs in, case files and catalogs out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pytest_jev.errors import FileProblems, Problem
from pytest_jev.importers.conversation import HISTORY
from pytest_jev.importers.destination import Destination, folder_name
from pytest_jev.importers.discovery import read_logs
from pytest_jev.importers.findings import Findings
from pytest_jev.importers.labels import labelled_tools, on_own_catalogs, tied_to, without_catalog
from pytest_jev.importers.reading import MOST_STEPS, Logged, Reading, part_name
from pytest_jev.importers.spool import Spool, spooling
from pytest_jev.model.catalog import NO_TOOL, Catalog
from pytest_jev.model.run import Run

_NO_STEPS = "holds no model calls or labelled requests, so it gives no steps"


@dataclass
class Import:
    reading: Reading
    destination: Destination
    # The catalog that wins over the logs' own, and today's name in it of a logged tool.
    catalog: Catalog | None = None
    known_as: Callable[[str], str] = str
    findings: Findings = field(default_factory=Findings)
    # Catalogs of names seen, with how many of their tools have no description.
    undescribed: dict[str, int] = field(default_factory=dict)

    def run(self, logs: dict[str, list[Path]]) -> None:
        with spooling() as uncatalogued:
            names: dict[str, set[str]] = {}
            for logged in self._runs(logs):
                if self.catalog:
                    self._add(logged, tied_to(logged.run, self.catalog, self.known_as))
                elif any(step.tools for step in logged.run.steps):
                    name_of = partial(self._shared_catalog, logged.folder)
                    self._add(logged, on_own_catalogs(logged.run, name_of))
                else:
                    called = (tool for step in logged.run.steps for tool in labelled_tools(step))
                    names.setdefault(_seen_name(logged), set()).update(called)
                    uncatalogued.add("", logged)
            self._add_with_names_seen(uncatalogued, names)
        if not self.findings.steps:
            paths = [path for found in logs.values() for path in found]
            raise FileProblems(self.reading.gaps.values() or (Problem(p, None, _NO_STEPS) for p in paths))
        self.destination.write()

    def _runs(self, logs: dict[str, list[Path]]) -> Iterator[Logged]:
        for name, paths in logs.items():
            stepless: dict[Path, bool] = {}
            for logged in read_logs(name, paths, self.reading):
                has_steps = any(step.skip != HISTORY for step in logged.run.steps)
                stepless[logged.path] = stepless.get(logged.path, True) and not has_steps
                if has_steps:
                    self.findings.count_logged(logged.run, logged.path)
                    yield logged
            explained = {path for path, _ in self.reading.gaps}
            for path in sorted(set(filter(stepless.get, stepless)) - explained):
                self.reading.gaps[path, _NO_STEPS] = Problem(path, None, _NO_STEPS)

    def _shared_catalog(self, folder: str, catalog: Catalog) -> str:
        name = self.destination.shared_catalog(folder, catalog)
        if not any(tool.description for tool in catalog):
            self.undescribed[name] = len(catalog)
        return name

    def _add_with_names_seen(self, runs: Spool[Logged], names: dict[str, set[str]]) -> None:
        catalogs = {}
        for name, tools in names.items():
            catalogs[name] = self.destination.seen_catalog(name, tools - {NO_TOOL})
            spellings: dict[str, str] = {}
            for tool in catalogs[name].names:
                if (other := spellings.setdefault(tool.casefold(), tool)) != tool:
                    self.reading.warn(
                        f"{other} and {tool} count as two tools; if they are one, spell it one way"
                    )
            if missing := sum(not tool.description for tool in catalogs[name]):
                self.undescribed[name] = missing
        for group in runs.groups():
            for logged in group:
                catalog = catalogs[_seen_name(logged)]
                self._add(
                    logged, tied_to(logged.run, catalog, str) if catalog else without_catalog(logged.run)
                )

    def _add(self, logged: Logged, run: Run) -> None:
        self.findings.count_skips(run)
        for start in range(0, len(run.steps), MOST_STEPS):
            part = slice(start, start + MOST_STEPS)
            name = part_name(logged.name, start // MOST_STEPS)
            group = run.group or (logged.name if len(logged.marks) > MOST_STEPS else None)
            self.destination.add_run(
                replace(logged, name=name, marks=logged.marks[part]),
                replace(run, steps=run.steps[part], group=group),
                self.reading.redactor.extra_patterns,
            )


def _seen_name(logged: Logged) -> str:
    return f"{folder_name(logged.folder or logged.path.stem)}-seen"
