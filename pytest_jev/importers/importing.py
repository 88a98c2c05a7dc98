"""One import: logs in, case files and catalogs out, and a count of what was found."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, filterfalse
from pathlib import Path

from pytest_jev.base.errors import FileProblems, Problem
from pytest_jev.base.run import Run
from pytest_jev.base.text import counted
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.importers.destination import Destination, folder_name
from pytest_jev.importers.discovery import read_logs
from pytest_jev.importers.label_cells import (
    OUTSIDE,
    Namer,
    doubts_about,
    is_pattern,
    labelled_tools,
    on_own_catalogs,
    tied_to,
    without_catalog,
)
from pytest_jev.importers.lookalikes import EXPORT
from pytest_jev.importers.messages.evidence import may_write_an_action
from pytest_jev.importers.reading import MOST_STEPS, Logged, Reading, part_name
from pytest_jev.importers.rows import UNLABELLED
from pytest_jev.importers.run_builder import HISTORY, UNREAD, WRITTEN
from pytest_jev.importers.sampling import Sample
from pytest_jev.importers.spool import Spool, spooling

_NO_STEPS = (
    "holds no model calls or labelled requests, so it gives no steps; "
    "if it is a test set, name its column of right tools with --expected-column"
)


@dataclass
class Findings:
    runs: int = 0
    steps: int = 0
    without_tool: int = 0
    several_tools: int = 0
    only_forbidding: int = 0
    history: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    outside: Counter[str] = field(default_factory=Counter)
    # By log: runs that look as if tools ran although they hold no call, and runs without a request.
    actions_as_text: Counter[Path] = field(default_factory=Counter)
    unprompted: Counter[Path] = field(default_factory=Counter)
    # By log: steps whose calls are in a shape that is not read.
    unread: Counter[Path] = field(default_factory=Counter)

    def count_logged(self, run: Run, path: Path) -> None:
        steps = [step for step in run.steps if step.skip != HISTORY]
        self.runs += len(steps) if run.independent else 1
        self.steps += len(steps)
        self.history += len(run.steps) - len(steps)
        for step in steps:
            tools = [call.tool for call in step.calls] or labelled_tools(step)
            only_forbids = bool(step.forbid) and step.expect is None and not tools
            self.only_forbidding += only_forbids
            self.calls.update(tools)
            self.without_tool += not (tools or only_forbids) and step.skip not in (
                UNREAD,
                WRITTEN,
                UNLABELLED,
            )
            if step.skip == UNREAD:
                self.unread[path] += 1
            self.several_tools += len(set(tools)) > 1
        if run.independent:
            return
        if not any(step.user for step in run.steps):
            self.unprompted[path] += 1
        if not any(step.calls for step in steps):
            written = sum(may_write_an_action(step.text or "") for step in steps)
            if written * 2 >= len(steps):
                self.actions_as_text[path] += 1

    def count_skips(self, run: Run) -> None:
        for step in run.steps:
            if step.skip and step.skip.startswith(OUTSIDE):
                self.skipped[OUTSIDE] += 1
                self.outside.update(labelled_tools(step))
            elif step.skip and step.skip != HISTORY:
                self.skipped[step.skip] += 1


@dataclass
class Import:
    reading: Reading
    destination: Destination
    # The catalog that wins over the logs' own, and today's name in it of a logged tool.
    catalog: Catalog | None = None
    known_as: Callable[[str], str] = str
    # The catalog's agent, for the runs whose log names none.
    agent: str | None = None
    sample: Sample | None = None
    # Case files from an earlier import that the sample does not hold.
    left_in_place: int = 0
    findings: Findings = field(default_factory=Findings)
    # Catalogs of names seen, with how many of their tools have no description.
    undescribed: dict[str, int] = field(default_factory=dict)

    def run(self, logs: dict[str, list[Path]]) -> None:
        self.reading.shipped = self.catalog
        namer = Namer()
        with spooling() as read:
            for logged in self._runs(logs):
                namer.note(logged)
                read.add("", logged)
            self._require_steps(logs)

            def named() -> Iterator[Logged]:
                for logged in chain.from_iterable(read.groups()):
                    run = namer.named(logged, self.catalog)
                    yield replace(logged, run=replace(run, agent=run.agent or self.agent))

            if self.sample:
                for logged in named():
                    self.sample.count(logged, self._on_given_catalog(logged.run), self.known_as)
                self.sample.choose()
            self._stage(named())
        self.destination.write()

    def _require_steps(self, logs: dict[str, list[Path]]) -> None:
        found = self.findings
        if not found.steps:
            paths = [path for each in logs.values() for path in each]
            raise FileProblems(self.reading.gaps.values() or (Problem(p, None, _NO_STEPS) for p in paths))
        if 2 * found.unread.total() > found.steps:
            problems = [Problem(path, None, unread_in_words(steps)) for path, steps in found.unread.items()]
            raise FileProblems([*problems, *self.reading.gaps.values()])

    def _on_given_catalog(self, run: Run) -> Run:
        if self.catalog:
            return tied_to(run, self.catalog, self.known_as)
        return run

    def _stage(self, runs: Iterable[Logged]) -> None:
        with spooling() as uncatalogued:
            names: dict[str, set[str]] = {}
            for logged in runs:
                has_catalog = self.catalog or any(step.tools for step in logged.run.steps)
                if not has_catalog:
                    # From the whole log, so that the catalog does not depend on the sample.
                    called = (tool for step in logged.run.steps for tool in labelled_tools(step))
                    forbidden = (entry.tool for step in logged.run.steps for entry in step.forbid)
                    names.setdefault(_seen_name(logged), set()).update(
                        called, filterfalse(is_pattern, forbidden)
                    )
                run = self.sample.part(logged, logged.run) if self.sample else logged.run
                if run is None:
                    self.left_in_place += self.destination.has_run(logged)
                elif self.catalog:
                    self._add_on(self.catalog, self.known_as, replace(logged, run=run))
                elif has_catalog:
                    self._add(logged, on_own_catalogs(run, partial(self._shared_catalog, logged.folder)))
                else:
                    uncatalogued.add("", replace(logged, run=run))
            self._add_with_names_seen(uncatalogued, names)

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
                other = spellings.setdefault(tool.casefold(), tool)
                if other != tool:
                    self.reading.warn(
                        f"{other} and {tool} count as two tools; if they are one, spell it one way"
                    )
            missing = sum(not tool.description for tool in catalogs[name])
            if missing:
                self.undescribed[name] = missing
        for group in runs.groups():
            for logged in group:
                catalog = catalogs[_seen_name(logged)]
                if catalog:
                    self._add_on(catalog, str, logged)
                else:
                    self._add(logged, without_catalog(logged.run))

    def _add_on(self, catalog: Catalog, known_as: Callable[[str], str], logged: Logged) -> None:
        for step in logged.run.steps:
            for doubt in doubts_about(step, catalog, known_as):
                self.reading.warn(doubt)
        self._add(logged, tied_to(logged.run, catalog, known_as))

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


def unread_in_words(steps: int) -> str:
    return (
        f"shows tool use on {counted(steps, 'step')}, such as results or a stop reason, but their calls are "
        f'in a shape that cannot be read, and "no tool" would be a wrong label; {EXPORT}'
    )


def _seen_name(logged: Logged) -> str:
    return f"{folder_name(logged.folder or logged.path.stem)}-seen"
