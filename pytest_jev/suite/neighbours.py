"""The catalogs that a router is offered `beside` each step's own."""

from dataclasses import replace
from typing import NamedTuple

from pytest_jev.base.errors import FileProblems, InputError, SettingsError
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.joining import followed_by
from pytest_jev.catalogs.source_kinds import is_one_server, source_stem
from pytest_jev.settings.load import Settings
from pytest_jev.settings.targets import Target
from pytest_jev.suite.named_catalogs import read_project_sources, sources_named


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
