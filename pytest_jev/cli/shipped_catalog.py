"""Ties imported cases to the catalog that ships, so that an edit to it reaches the tests."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from pytest_jev.base.errors import FileProblems, InputError
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.frameworks.framework import Agent
from pytest_jev.catalogs.source_kinds import is_code
from pytest_jev.catalogs.sources import read_sources
from pytest_jev.catalogs.tool_definitions import catalog_from
from pytest_jev.cli.agent_start import lacks_router
from pytest_jev.importers.destination import Destination, stem_for
from pytest_jev.settings.load import Settings
from pytest_jev.suite.case_files import load_cases
from pytest_jev.suite.loading import case_paths
from pytest_jev.suite.named_catalogs import (
    agent_of_catalog,
    linked_catalogs,
    read_project_sources,
    sources_named,
)


@dataclass(frozen=True)
class Shipped:
    catalog: Catalog
    # What the settings must name under the catalog's name, if they do not yet.
    source_to_link: str | None = None
    is_copy: bool = False
    agent: Agent | None = None


def shipped_catalog(given: str, settings: Settings, destination: Destination) -> Shipped:
    """Read what --catalog names: a catalog of the project, a file, a folder of skills or module:attr."""
    path = Path(given)
    named = [] if path.is_file() else sources_named(settings, given)
    if named:
        catalog, agent = read_project_sources(settings, named, given)
        return Shipped(catalog, agent=agent)
    agent = None
    if path.exists():
        source = Path(os.path.relpath(path.resolve(), settings.root.resolve())).as_posix()
        catalog, wanted = read_sources([given], path.stem, Path()).catalog, path.resolve().stem
    elif is_code(given):
        source, wanted = given, given.rpartition(":")[2]
        catalog, agent = read_sources([given], "", settings.root)
        if agent and lacks_router(settings):
            # The agent is about to become the router, and may offer these later in a conversation.
            catalog = replace(
                catalog, tools=catalog.tools + catalog_from(agent.list_withheld(catalog.names)).tools
            )
    else:
        raise InputError(
            f"--catalog {given} is not a file, a folder of skills, module:attr, a catalog in "
            f"{os.path.relpath(settings.cases_dir / 'catalogs')} or a name "
            f"{settings.file.place('catalogs')}; check the spelling"
        )
    for name, (known, *others) in linked_catalogs(settings).items():
        if not others and (known == source or (settings.root / known).resolve() == path.resolve()):
            return Shipped(replace(catalog, name=name), agent=agent)
    if path.is_file() and path.resolve().parent == (settings.cases_dir / "catalogs").resolve():
        return Shipped(catalog)
    if source.startswith("../"):
        name = destination.given_catalog(wanted, catalog, settings.catalogs)
        return Shipped(replace(catalog, name=name), is_copy=True)
    return Shipped(replace(catalog, name=_free_name(wanted, settings, destination)), source, agent=agent)


def find_owner(catalog: str, settings: Settings) -> str | None:
    """Name the agent in the settings whose catalog this is, so that its table holds for the new runs too."""
    owner = agent_of_catalog(settings, catalog)
    if owner or all(table.source for table in settings.agents.values()):
        return owner
    # A table without a `source` is tied to a catalog only by its case files.
    owners = set()
    for path in case_paths(settings.cases_dir):
        with suppress(FileProblems):
            run = load_cases(path)
            if run.catalog == catalog and run.agent:
                owners.add(run.agent)
    return owners.pop() if len(owners) == 1 and owners <= settings.agents.keys() else None


def _free_name(wanted: str, settings: Settings, destination: Destination) -> str:
    """Find a name for the link. It may take that of a copy that an earlier import made."""
    stem = stem_for(wanted)
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        is_copy = name not in settings.catalogs and destination.has_copy(name)
        if is_copy or not sources_named(settings, name):
            break
    return name
