"""Loads a suite: every case file, with the catalogs and instructions that its steps have today."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_jev.base.errors import FileProblems, InputError, Problem, bad_file
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.renames import Renames
from pytest_jev.base.run import Run
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import suggestion
from pytest_jev.grading.outcomes import DRAFT_TAG, Half
from pytest_jev.settings.load import Settings
from pytest_jev.suite.agent_tables import Agents, idle_tables
from pytest_jev.suite.case_files import CASE_SUFFIXES, line_of_step, load_cases
from pytest_jev.suite.frozen_split import load_split
from pytest_jev.suite.label_checks import file_faults
from pytest_jev.suite.named_catalogs import CatalogLoader, Neighbours
from pytest_jev.suite.steps import Case, label_for

if TYPE_CHECKING:
    from pytest_jev.catalogs.frameworks.framework import Agent


if TYPE_CHECKING:
    from pytest_jev.catalogs.frameworks.framework import Agent

_MOST_LABEL_FAULTS = 50
_STARTER_TAG = "init-sample"


@dataclass(frozen=True)
class Suite:
    settings: Settings
    files: Mapping[str, tuple[Case, ...]]
    paths: Mapping[str, Path]
    split: Mapping[str, Half] | None = None
    # What a file holds as its `context`, where the settings give its agent's instructions in place of that.
    logged_contexts: Mapping[str, str] = field(default_factory=dict)
    # By the name of the catalog that is read from each.
    linked_agents: Mapping[str, "Agent"] = field(default_factory=dict)
    # The model and settings of each, once they have been read.
    agent_profiles: dict[str, dict[str, str]] = field(default_factory=dict)

    def context(self, file: str) -> str:
        """As its steps have it today."""
        return next((case.run.context for case in self.files[file]), None) or ""

    def logged_context(self, file: str) -> str:
        return self.logged_contexts.get(file, self.context(file))

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: case for cases in self.files.values() for case in cases}

    @cached_property
    def routed(self) -> list[Case]:
        """The cases that are not skipped."""
        return [case for case in self.cases.values() if case.skip is None]

    @cached_property
    def catalogs(self) -> dict[str, Catalog]:
        """Those that its steps name."""
        named = (case.catalog for case in self.cases.values() if case.step.tools is None)
        return {catalog.name: catalog for catalog in named if catalog.name}

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.settings)

    def require_catalogs(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.catalogs:
                remedy = suggestion(
                    name, self.catalogs, f"the steps use: {', '.join(self.catalogs) or 'none'}"
                )
                raise InputError(f"no step uses a catalog named {name!r}; {remedy}")

    def with_catalogs(self, catalogs: Mapping[str, Catalog]) -> "Suite":
        """The same steps, offered other tools. No file is read."""
        self.require_catalogs(catalogs)
        loader = CatalogLoader(self.settings, [], {**self.catalogs, **catalogs})
        files = {
            file: tuple(_cases_of(file, self.paths[file], cases[0].run, self.settings, loader, self.split))
            for file, cases in self.files.items()
            if cases
        }
        return replace(self, files=_without_starter_cases(files))


def load_suite(settings: Settings, given_catalogs: Mapping[str, Catalog] | None = None) -> Suite:
    """Raises FileProblems with every problem of every file."""
    problems: list[Problem] = []
    catalogs = CatalogLoader(settings, problems, given_catalogs or {})
    files: dict[str, tuple[Case, ...]] = {}
    paths: dict[str, Path] = {}
    agents, logged_contexts = Agents(settings, catalogs), {}
    try:
        split = load_split(settings.split_path)
    except FileProblems as error:
        split = None
        problems += error.problems
    for path in case_paths(settings.cases_dir):
        file = path.relative_to(settings.cases_dir).with_suffix("").as_posix()
        if file in paths:
            problems.append(Problem(path, None, f"has the same name as {paths[file].name}; rename one"))
        paths[file] = path
        try:
            run = load_cases(path)
        except FileProblems as error:
            problems += error.problems
        else:
            if agents.instructs(run):
                logged_contexts[file] = run.context or ""
            files[file] = tuple(_cases_of(file, path, agents.as_shipped(run), settings, catalogs, split))
            problems += _label_problems(path, files[file], settings.renames)
    if len(files) == len(paths) and any(files.values()):
        problems += idle_tables(settings, {cases[0].agent for cases in files.values() if cases})
    if problems:
        raise FileProblems(problems)
    suite = Suite(settings, _without_starter_cases(files), paths, split, logged_contexts, catalogs.agents)
    suite.require_catalogs(given_catalogs or ())
    return suite


def last_case_of(run: Run, file: str, settings: Settings, catalogs: CatalogLoader) -> Case:
    """The last step of a run that stands in no case file."""
    shipped = Agents(settings, catalogs).as_shipped(run)
    *_, case = _cases_of(file, Path(file), shipped, settings, catalogs, None)
    return case


def existing_suite(settings: Settings) -> Suite:
    """For commands that would mislead, or do harm, if they took a wrong folder for an empty suite."""
    suite = load_suite(settings)
    if not suite.cases:
        raise InputError(no_cases(settings).text)
    return suite


def no_cases(settings: Settings) -> Finding:
    first = "synth --keep" if settings.catalogs else "init"
    return finding("no-cases", folder=settings.cases_dir, first=first)


def _label_problems(path: Path, cases: Sequence[Case], renames: Renames) -> Iterator[Problem]:
    # Finding a line reads the file again.
    for index, key, fault in islice(file_faults(cases, renames), _MOST_LABEL_FAULTS):
        yield Problem(path, line_of_step(path, cases[0].run, index, key), fault)


def _without_starter_cases(files: dict[str, tuple[Case, ...]]) -> dict[str, tuple[Case, ...]]:
    """The cases that `init` wrote say nothing of the user's tools, so they go once there are others."""
    firsts = [cases[0] for cases in files.values() if cases]
    starters = [case.file for case in firsts if _STARTER_TAG in case.tags]
    others = (case for file, cases in files.items() if file not in starters for case in cases)
    if not starters or all(case.skip is not None or DRAFT_TAG in case.tags for case in others):
        return files
    skip = "it is a sample case of `jev-routing init`, and the suite has cases of its own; delete its file"
    return files | {file: tuple(replace(case, skip=skip) for case in files[file]) for file in starters}


def case_paths(folder: Path) -> list[Path]:
    paths: list[Path] = []
    seen: dict[str, str] = {}
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        first = seen.setdefault(os.path.realpath(parent), parent)
        if first != parent:
            raise bad_file(
                parent, None, f"and {first} are one folder, so its steps would count twice; remove the link"
            )
        is_top = parent == str(folder)
        folders[:] = [name for name in folders if name[0] != "." and not (is_top and name == "catalogs")]
        paths += [
            Path(parent, name) for name in names if name.lower().endswith(CASE_SUFFIXES) and name[0] != "."
        ]
    return sorted(paths)


def _refuse_unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise bad_file(error.filename, None, f"cannot be read: {error.strerror}; check its permissions")


def _cases_of(
    file: str,
    path: Path,
    run: Run,
    settings: Settings,
    catalogs: CatalogLoader,
    split: Mapping[str, Half] | None,
) -> Iterator[Case]:
    history = ""
    for index, step in enumerate(run.steps):
        case_id = f"{file}::{step.id}"
        catalog = catalogs.of(path, run, index)
        skip = step.skip
        if skip is None and len(catalog) < max(settings.min_tools, 1):
            skip = f"it is offered {len(catalog)} tools, fewer than min_tools"
        # Stored in baselines: a change here would make every step look replaced.
        seen = f"{history}\0{step.user or ''}\0{'' if step.state is None else json.dumps(step.state)}"
        fingerprint = hashlib.blake2b(seen.encode("utf-8", "replace"), digest_size=6).hexdigest()
        if not run.independent:
            history = "\0".join([fingerprint, *(call.tool for call in step.calls)])
        group = step.group or run.group or (case_id if run.independent else file)
        half = None if split is None else split.get(group, "new")
        yield Case(
            case_id,
            file,
            run,
            index,
            step,
            catalog,
            label_for(step, run, catalog, settings.renames),
            group,
            tuple(dict.fromkeys(run.tags + step.tags)) if step.tags else run.tags,
            half,
            skip,
            fingerprint,
        )
