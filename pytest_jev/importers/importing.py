"""One import: logs in, case files and catalogs out, and a count of what was found."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, filterfalse, islice
from pathlib import Path

from pytest_jev.base.errors import FileProblems, Problem
from pytest_jev.base.findings import finding
from pytest_jev.base.run import Run
from pytest_jev.base.text import counted, listed, shortened
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.importers.call_names import Namer
from pytest_jev.importers.catalog_labels import (
    NO_TOOLS,
    find_idle_forbids,
    is_pattern,
    labelled_tools,
    on_own_catalogs,
    tied_to,
    without_catalog,
)
from pytest_jev.importers.destination import Destination, folder_name
from pytest_jev.importers.discovery import read_logs
from pytest_jev.importers.lookalikes import EXPORT
from pytest_jev.importers.personal.personal_runs import without_personal_data
from pytest_jev.importers.reading import MOST_STEPS, Logged, Reading, part_name
from pytest_jev.importers.run_builder import HISTORY
from pytest_jev.importers.sampling import Sample
from pytest_jev.importers.spool import Spool, spooling
from pytest_jev.importers.tally import Tally

_NO_STEPS = (
    "holds no model calls or labelled requests, so it gives no steps; "
    "if it is a test set, name its column of right tools with --expected-column"
)
_MOST_LISTED = 5


class NothingToTest(FileProblems):
    """The files were read, but their cases could not tell a working agent from a broken one."""


@dataclass
class Import:
    reading: Reading
    destination: Destination
    # The catalog that wins over the logs' own, and today's name in it of a logged tool.
    catalog: Catalog | None = None
    known_as: Callable[[str], str] = str
    # The catalog's agent, for the runs whose log names none.
    agent: str | None = None
    # The tools through which that agent's framework takes a structured reply.
    output_tools: frozenset[str] = frozenset()
    sample: Sample | None = None
    keeps_personal: bool = False
    # Case files from an earlier import that the sample does not hold.
    left_in_place: int = 0
    tally: Tally = field(default_factory=Tally)
    # Catalogs of names seen, with how many of their tools have no description.
    undescribed: dict[str, int] = field(default_factory=dict)

    def run(self, logs: dict[str, list[Path]]) -> None:
        self.reading.shipped = self.catalog
        paths = list(chain.from_iterable(logs.values()))
        self.destination.expect_files(paths)
        namer = Namer(self.catalog, self.known_as, self.output_tools)
        with spooling() as read:
            for logged in self._runs(logs):
                namer.note(logged)
                if self.catalog:
                    self._refuse_idle_forbids(logged, self.catalog, self.known_as)
                read.add("", logged)
            namer.settle()
            if not self.reading.found_in_folders.issuperset(self.reading.refusals):
                raise FileProblems(self._list_refusals())

            def named() -> Iterator[Logged]:
                for logged in chain.from_iterable(read.groups()):
                    if logged.path not in self.reading.refusals:
                        run = namer.name_calls(logged)
                        yield replace(logged, run=replace(run, agent=run.agent or self.agent))

            if self.sample:
                for logged in named():
                    run = self._on_given_catalog(logged.run)
                    self.tally.count_measured(run)
                    self.sample.count(logged, run, self.known_as)
                self.sample.choose()
            self._stage(named())
        self._require_steps(paths)
        if namer.prefixes:
            self.reading.report(finding("prefixes-removed", prefixes=listed(namer.prefixes, _MOST_LISTED)))
        self.destination.write()

    def _list_refusals(self) -> list[Problem]:
        return list(chain.from_iterable(self.reading.refusals.values()))

    def _refuse_idle_forbids(self, logged: Logged, catalog: Catalog, known_as: Callable[[str], str]) -> None:
        """A forbidden tool is a safety check, so it is neither dropped nor skipped."""
        for step_id, tool in islice(find_idle_forbids(logged.run, catalog, known_as), _MOST_LISTED):
            cause = (
                f"the case {shortened(step_id)} forbids {shortened(tool)}, which the catalog lacks, so "
                "nothing would check that; correct the name, add the tool to the catalog, or remove it there"
            )
            self.reading.refusals.setdefault(logged.path, []).append(Problem(logged.path, None, cause))

    def _require_steps(self, paths: list[Path]) -> None:
        tally = self.tally
        left_out = [*self._list_refusals(), *self.reading.gaps.values()]
        if not tally.steps:
            raise NothingToTest(left_out or (Problem(path, None, _NO_STEPS) for path in paths))
        if 2 * tally.unread.total() > tally.steps:
            problems = [Problem(path, None, _describe_unread(steps)) for path, steps in tally.unread.items()]
            raise FileProblems([*problems, *left_out])
        if not tally.tests_a_tool:
            where = paths[0] if len(paths) == 1 else f"{paths[0]} and {counted(len(paths) - 1, 'other file')}"
            raise NothingToTest([Problem(where, None, _why_nothing_is_tested(tally)), *left_out])

    def _on_given_catalog(self, run: Run) -> Run:
        if self.catalog:
            return tied_to(run, self.catalog, self.known_as)
        return run

    def _stage(self, runs: Iterable[Logged]) -> None:
        with spooling() as uncatalogued:
            names: dict[str, set[str]] = {}
            for logged in runs:
                self.tally.count_logged(logged)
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
                    self._add(logged, tied_to(run, self.catalog, self.known_as))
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
                    yield logged
            explained = {path for path, _ in self.reading.gaps} | self.reading.refusals.keys()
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
                    self.reading.report(finding("names-differ-in-case", one=other, other=tool))
            missing = sum(not tool.description for tool in catalogs[name])
            if missing:
                self.undescribed[name] = missing
        for group in runs.groups():
            for logged in group:
                catalog = catalogs[_seen_name(logged)]
                if catalog:
                    self._refuse_idle_forbids(logged, catalog, str)
                    if logged.path in self.reading.refusals:
                        raise FileProblems(self._list_refusals())
                    self._add(logged, tied_to(logged.run, catalog, str))
                else:
                    self._add(logged, without_catalog(logged.run))

    def _add(self, logged: Logged, run: Run) -> None:
        if not (self.keeps_personal or logged.is_written):
            logged = without_personal_data(replace(logged, run=run), self.tally.personal)
            run = logged.run
        self.tally.count_measured(run)
        self.tally.count_written(run, logged.name)
        for start in range(0, len(run.steps), MOST_STEPS):
            part = slice(start, start + MOST_STEPS)
            name = part_name(logged.name, start // MOST_STEPS)
            former_name = logged.former_name and part_name(logged.former_name, start // MOST_STEPS)
            group = run.group or (logged.name if len(logged.marks) > MOST_STEPS else None)
            self.destination.add_run(
                replace(logged, name=name, former_name=former_name, marks=logged.marks[part]),
                replace(run, steps=run.steps[part], group=group),
                self.reading.redactor.extra_patterns,
            )


def _describe_unread(steps: int) -> str:
    return (
        f"shows tool use on {counted(steps, 'step')}, such as results, but not their calls, "
        f'and "no tool" would be a wrong label; {EXPORT}'
    )


def _why_nothing_is_tested(tally: Tally) -> str:
    if tally.outside:
        tools = listed([tool for tool, _ in tally.outside.most_common()], _MOST_LISTED)
        return (
            f"no step that can be measured has a tool, since the catalog lacks these: {tools}. "
            "Give the right one with --catalog, or map old names in the setting `renames`"
        )
    if tally.actions_as_text:
        return f"the agent seems to write its actions as text, so no step's tool is known; {EXPORT}"
    reasons = [reason for reason, _ in tally.skipped.most_common(1) if reason != NO_TOOLS]
    if reasons:
        return f"no step that can be measured has a tool. The skipped steps mostly say: {reasons[0]}"
    return (
        "no step has a tool, so an agent that never calls one would pass. If the agent did call tools, "
        f"{EXPORT}. If these are all meant to need no tool, import them together with steps that need one"
    )


def _seen_name(logged: Logged) -> str:
    return f"{folder_name(logged.folder or logged.path.stem)}-seen"
