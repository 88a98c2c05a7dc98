"""The steps on disk, each with its catalog, label and cluster."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pytest_jev.errors import FileProblems, InputError, Problem, SettingsError, bad_file
from pytest_jev.files.cases import CASE_SUFFIXES, line_of_step, load_cases
from pytest_jev.files.catalogs import CATALOG_SUFFIXES, catalog_from, load_catalog
from pytest_jev.files.objects import REFERENCE, import_object
from pytest_jev.files.split import load_split
from pytest_jev.files.text import shortened
from pytest_jev.files.validation import suggestion
from pytest_jev.model.catalog import NO_TOOL, Catalog, digest_of
from pytest_jev.model.results import DRAFT_TAG, Half
from pytest_jev.model.run import Call, Run, Step, label_of
from pytest_jev.scoring.grading import renamed
from pytest_jev.settings.load import Settings

_NO_CATALOG = Catalog(())
_SAMPLE_TAG = "init-sample"


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Case:
    """One step in its place in the suite."""

    id: str
    # The case file under cases/, without its suffix.
    file: str
    run: Run
    index: int
    step: Step
    catalog: Catalog
    # Under today's tool names.
    label: tuple[Call, ...]
    group: str
    tags: tuple[str, ...]
    split: Half | None
    skip: str | None
    fingerprint: str

    @property
    def agent(self) -> str | None:
        return self.run.agent

    @property
    def expected(self) -> tuple[str, ...]:
        return tuple({call.tool: None for call in self.label})

    @property
    def catalog_key(self) -> str:
        return self.catalog.name if self.step.tools is None else f"inline-{digest_of(self.catalog)}"


@dataclass(frozen=True)
class Suite:
    settings: Settings
    files: Mapping[str, tuple[Case, ...]]
    paths: Mapping[str, Path]

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: case for cases in self.files.values() for case in cases}

    @cached_property
    def routed(self) -> list[Case]:
        """The cases that are not skipped."""
        return [case for case in self.cases.values() if case.skip is None]


def load_suite(settings: Settings) -> Suite:
    """Raises FileProblems with every problem of every file."""
    problems: list[Problem] = []
    catalogs = _Catalogs(settings, problems)
    files: dict[str, tuple[Case, ...]] = {}
    paths: dict[str, Path] = {}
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
            files[file] = tuple(_cases_of(file, path, run, settings, catalogs, split))
    if problems:
        raise FileProblems(problems)
    return Suite(settings, files, paths)


def existing_suite(settings: Settings) -> Suite:
    """For commands that would mislead, or do harm, if they took a wrong folder for an empty suite."""
    suite = load_suite(settings)
    if not suite.cases:
        raise InputError(
            f"there are no cases in {settings.cases_dir}; run `jev-routing init` or `jev-routing import`"
        )
    return suite


def sample_warning(suite: Suite) -> str | None:
    samples = dict.fromkeys(case.file for case in suite.routed if _SAMPLE_TAG in case.tags)
    if not samples or all(_SAMPLE_TAG in case.tags or DRAFT_TAG in case.tags for case in suite.routed):
        return None
    paths = ", ".join(os.path.relpath(suite.paths[file], suite.settings.root) for file in samples)
    return f"the sample cases of `jev-routing init` still count in your figures; delete {paths}"


def case_paths(folder: Path) -> list[Path]:
    paths: list[Path] = []
    seen: dict[str, str] = {}
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        if (first := seen.setdefault(os.path.realpath(parent), parent)) != parent:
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


def find_catalog(settings: Settings, name: str) -> Catalog | None:
    """The catalog that the settings, or else cases/catalogs/, give this name."""
    source = settings.catalogs.get(name)
    if source is not None and REFERENCE.fullmatch(source) and not source.lower().endswith(CATALOG_SUFFIXES):
        return _catalog_from_code(name, source, settings.root)
    if source is not None:
        found = [settings.root / source]
    else:
        found = [path for path in _catalog_files(settings) if path.stem == name]
    if len(found) > 1:
        raise FileProblems([Problem(found[1], None, f"has the same name as {found[0].name}; remove one")])
    if not found:
        return None
    return Catalog(
        load_catalog(found[0]).tools, name, Path(os.path.relpath(found[0], settings.root)).as_posix()
    )


def named_catalogs(settings: Settings) -> dict[str, Catalog]:
    return {name: found for name in _catalog_names(settings) if (found := find_catalog(settings, name))}


def _catalog_names(settings: Settings) -> list[str]:
    return [*settings.catalogs, *(path.stem for path in _catalog_files(settings))]


def _catalog_files(settings: Settings) -> list[Path]:
    paths = sorted((settings.cases_dir / "catalogs").glob("*"))
    return [path for path in paths if path.suffix.lower() in CATALOG_SUFFIXES and path.name[0] != "."]


def _catalog_from_code(name: str, source: str, root: Path) -> Catalog:
    tools = import_object(source, root)
    try:
        tools = tools() if callable(tools) else tools
    except Exception as error:
        raise SettingsError(f"the catalog {source} raised {type(error).__name__}: {error}") from None
    if isinstance(tools, Mapping):
        tools = tools.get("tools")
    if not isinstance(tools, list | tuple | Catalog) or not tools:
        raise SettingsError(f"the catalog {source} should be a list of tools, or a function that returns one")
    return catalog_from(tools, name, source)


class _Catalogs:
    """Loads each catalog once, and notes each problem once a file."""

    def __init__(self, settings: Settings, problems: list[Problem]) -> None:
        self._settings = settings
        self._problems = problems
        self._found: dict[str, Catalog | None] = {}
        self._reported: set[tuple[str, Path]] = set()

    def of(self, path: Path, run: Run, index: int) -> Catalog:
        step = run.steps[index]
        name = step.catalog or run.catalog
        if step.tools is not None or name is None:
            return step.tools or _NO_CATALOG
        if name not in self._found:
            self._found[name] = self._load(name)
        catalog = self._found[name]
        if catalog is None and (name, path) not in self._reported:
            self._reported.add((name, path))
            known, name = _catalog_names(self._settings), shortened(name)
            remedy = f"add {self._settings.cases_dir.name}/catalogs/{name}.yaml or name it in the settings"
            if name.lower().endswith(CATALOG_SUFFIXES):
                remedy = "give its name alone, without folder or suffix"
            message = f"there is no catalog {name!r}; {suggestion(name, known, remedy)}"
            self._problems.append(
                Problem(path, line_of_step(path, run, index if step.catalog else None, "catalog"), message)
            )
        return catalog or _NO_CATALOG

    def _load(self, name: str) -> Catalog | None:
        try:
            return find_catalog(self._settings, name)
        except FileProblems as error:
            self._problems += error.problems
        except InputError as error:
            raise SettingsError(
                f"{self._settings.root / 'pyproject.toml'}: catalogs.{name}: {error}"
            ) from None
        return _NO_CATALOG


def _cases_of(
    file: str, path: Path, run: Run, settings: Settings, catalogs: _Catalogs, split: Mapping[str, Half] | None
) -> Iterator[Case]:
    history = ""
    for index, step in enumerate(run.steps):
        case_id = f"{file}::{step.id}"
        catalog = catalogs.of(path, run, index)
        label = label_of(step)
        if step.expect == (NO_TOOL,):
            label = ()
        if settings.renames:
            label = tuple(replace(c, tool=renamed(c.tool, settings.renames, catalog.names)) for c in label)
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
            label,
            group,
            tuple(dict.fromkeys(run.tags + step.tags)) if step.tags else run.tags,
            half,
            skip,
            fingerprint,
        )
