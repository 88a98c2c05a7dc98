"""A project's catalogs by name, and those that a router is offered `beside` each step's own."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pytest_jev.base.errors import FileProblems, InputError, Problem, RoutingError, SettingsError, bad_file
from pytest_jev.base.redaction import fit_to_show
from pytest_jev.base.run import Run
from pytest_jev.base.text import listed, shortened
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import suggestion
from pytest_jev.catalogs.catalog_files import CATALOG_SUFFIXES
from pytest_jev.catalogs.source_kinds import Source, followed_by, is_code, is_one_server, source_stem
from pytest_jev.catalogs.sources import read_sources
from pytest_jev.settings.load import Settings
from pytest_jev.settings.targets import Target
from pytest_jev.suite.case_files import line_of_step

if TYPE_CHECKING:
    from pytest_jev.catalogs.frameworks.framework import Agent

_NO_CATALOG = Catalog(())


def find_catalog(settings: Settings, name: str) -> Catalog | None:
    """The catalog that the settings, or else cases/catalogs/, give this name."""
    sources = sources_named(settings, name)
    if not sources:
        return None
    return read_project_sources(settings, sources, name).catalog


def read_project_sources(settings: Settings, sources: Sequence[str], name: str) -> Source:
    """Read sources as the settings write them. A server is started once, however often it is named."""
    return read_sources(sources, name, settings.root, settings.server_listings)


def list_all_servers(settings: Settings) -> None:
    """Fill `settings.server_listings`. A failure is raised later, by whatever needs that catalog."""
    groups = [*linked_catalogs(settings).values(), *(table.beside for table in settings.routers.values())]
    for source in dict.fromkeys(source for group in groups for source in group):
        # Only reading a JSON file tells whether it lists servers.
        if is_one_server(source) or source.lower().endswith((".json", ".jsonc")):
            with suppress(RoutingError):
                read_project_sources(settings, [source], "")


def sources_named(settings: Settings, name: str) -> list[str]:
    """The sources of the catalog with this name. A path is relative to the project's folder."""
    linked = linked_catalogs(settings)
    if name in linked:
        return linked[name]
    found = [path for path in _catalog_files(settings) if path.stem == name]
    if len(found) > 1:
        raise bad_file(found[1], None, f"has the same name as {found[0].name}; remove one")
    return list(map(str, found))


def linked_catalogs(settings: Settings) -> dict[str, list[str]]:
    """The sources of each catalog that the settings name, agents' included."""
    agents = {name: agent.source for name, agent in settings.agents.items() if agent.source}
    return settings.catalogs | {agents_catalog(settings, name): source for name, source in agents.items()}


def agents_catalog(settings: Settings, agent: str) -> str:
    """The name of the catalog of an agent that has a `source`."""
    for name, sources in settings.catalogs.items():
        if sources == settings.agents[agent].source:
            return name
    if agent in settings.catalogs or any(path.stem == agent for path in _catalog_files(settings)):
        return f"agents.{agent}"
    return agent


def agent_of_catalog(settings: Settings, catalog: str) -> str | None:
    agents = (name for name, agent in settings.agents.items() if agent.source)
    return next((name for name in agents if agents_catalog(settings, name) == catalog), None)


def given_catalog(given: str, settings: Settings) -> Catalog:
    """What a command's argument names: a catalog of the project, or any source. Raises InputError."""
    if not os.path.isfile(given):
        named = find_catalog(settings, given)
        if named is not None:
            return named
    if is_code(given):
        return read_sources([given], "", settings.root).catalog
    if os.path.exists(given) or given.lower().endswith(CATALOG_SUFFIXES):
        return read_sources([given], Path(given).stem, Path()).catalog
    from pytest_jev.catalogs.live_servers import mark_command

    if is_one_server(source := mark_command(given)):
        return read_sources([source], "", Path()).catalog
    remedy = suggestion(given, catalog_names(settings), "check the spelling")
    raise InputError(
        f"{fit_to_show(shortened(given))!r} is not a file, a folder of skills, a catalog's name, "
        f"module:attr or an MCP server; {remedy}"
    )


def named_catalogs(settings: Settings) -> dict[str, Catalog]:
    found = {name: find_catalog(settings, name) for name in dict.fromkeys(catalog_names(settings))}
    return {name: catalog for name, catalog in found.items() if catalog}


def catalog_names(settings: Settings) -> list[str]:
    return [*linked_catalogs(settings), *(path.stem for path in _catalog_files(settings))]


def _catalog_files(settings: Settings) -> list[Path]:
    paths = sorted((settings.cases_dir / "catalogs").glob("*"))
    return [path for path in paths if path.suffix.lower() in CATALOG_SUFFIXES and path.name[0] != "."]


class CatalogLoader:
    """Loads each catalog once, and notes each problem once a file. Those that are `given` are not loaded."""

    def __init__(self, settings: Settings, problems: list[Problem], given: Mapping[str, Catalog]) -> None:
        self._settings = settings
        self._problems = problems
        self._found: dict[str, Catalog | None] = {
            name: replace(catalog, name=name) for name, catalog in given.items()
        }
        self._reported: set[tuple[str, Path]] = set()
        self._sources: dict[str, Source | None] = {}

    @property
    def agents(self) -> dict[str, "Agent"]:
        """The framework's agent behind each catalog that was read from one."""
        return {name: source.agent for name, source in self._sources.items() if source and source.agent}

    def agent_of(self, name: str) -> "Agent | None":
        source = self._source(name)
        return source.agent if source else None

    def of(self, path: Path, run: Run, index: int) -> Catalog:
        step = run.steps[index]
        name = step.catalog or run.catalog
        if step.tools is None and name is None and step.skip is None and ("", path) not in self._reported:
            self._reported.add(("", path))
            message = (
                "has no catalog; add `catalog: NAME` at the top of the file, or give its agent a `source`"
            )
            self._problems.append(Problem(path, line_of_step(path, run, index, "user"), message))
        if step.tools is not None or name is None:
            return step.tools or _NO_CATALOG
        if name not in self._found:
            source = self._source(name)
            self._found[name] = source.catalog if source else None
        catalog = self._found[name]
        if catalog is None and (name, path) not in self._reported:
            self._reported.add((name, path))
            known, name = catalog_names(self._settings), shortened(name)
            remedy = f"add {self._settings.cases_dir.name}/catalogs/{name}.yaml or name it in the settings"
            if known:
                remedy += f", or use one of: {listed(sorted(known), 5)}"
            if name.lower().endswith(CATALOG_SUFFIXES):
                remedy = "give its name alone, without folder or suffix"
            message = f"there is no catalog {name!r}; {suggestion(name, known, remedy)}"
            self._problems.append(
                Problem(path, line_of_step(path, run, index if step.catalog else None, "catalog"), message)
            )
        return catalog or _NO_CATALOG

    def _source(self, name: str) -> Source | None:
        if name not in self._sources:
            self._sources[name] = self._load(name)
        return self._sources[name]

    def _load(self, name: str) -> Source | None:
        try:
            sources = sources_named(self._settings, name)
            return read_project_sources(self._settings, sources, name) if sources else None
        except FileProblems as error:
            self._problems += error.problems
        except InputError as error:
            key = f"catalogs.{name}"
            if name not in self._settings.catalogs:
                key = f"agents.{name.removeprefix('agents.')}.source"
            raise SettingsError(f"{self._settings.file.path}: {key}: {error}") from error
        return Source(_NO_CATALOG)


class Offer(NamedTuple):
    catalog: Catalog
    # For each tool that is not the step's own, the neighbour that it came from.
    neighbours: dict[str, str]


class Neighbours:
    """Reads each neighbour once, and joins it to each catalog once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loaded: dict[str, Catalog] = {}
        # By a catalog's identity, since equal ones may differ in their instructions. Holding it keeps its id.
        self._offers: dict[tuple[int, tuple[str, ...]], tuple[Catalog, Offer]] = {}

    def offer(self, own: Catalog, target: Target) -> Offer:
        """The step's own tools, followed by those of the target's neighbours. Raises InputError."""
        beside = tuple(dict.fromkeys(given for table in target.tables for given in table.beside))
        if not beside:
            return Offer(own, {})
        key = id(own), beside
        if key not in self._offers:
            try:
                self._offers[key] = own, self._joined(own, beside)
            except FileProblems:
                raise
            except InputError as error:
                place = f"{self._settings.file.path}: routers.{target.router}.beside"
                raise SettingsError(f"{place}: {error}") from error
        return self._offers[key][1]

    def _joined(self, own: Catalog, beside: tuple[str, ...]) -> Offer:
        root, catalog = self._settings.root, own
        neighbours: dict[str, str] = {}
        offered = {(root / source).resolve() for source in sources_named(self._settings, own.name)}
        for given in beside:
            sources = sources_named(self._settings, given) or [given]
            # Two catalogs of a suite may stand beside each other, and neither stands beside itself.
            if offered.issuperset((root / source).resolve() for source in sources):
                continue
            if given not in self._loaded:
                self._loaded[given] = self._read(given, sources)
            neighbour, count = self._loaded[given], len(catalog)
            # A baseline's answer under a tool's old name is taken for that tool.
            catalog = followed_by(catalog, neighbour, reserved=self._settings.renames)
            neighbours |= dict.fromkeys(catalog.names[count:], neighbour.name)
        return Offer(catalog, neighbours)

    def _read(self, given: str, sources: list[str]) -> Catalog:
        catalog = read_project_sources(self._settings, sources, source_stem(given)).catalog
        if is_one_server(given):
            return replace(catalog, name=catalog.tools[0].server or catalog.name)
        return catalog
