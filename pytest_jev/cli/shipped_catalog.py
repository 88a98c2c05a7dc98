"""Ties imported cases to the catalog that ships, so that an edit to it reaches the tests."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path

from pytest_jev.base.errors import InputError, RoutingError
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.code import instructions_of
from pytest_jev.catalogs.frameworks.framework import Agent
from pytest_jev.catalogs.source_kinds import is_code
from pytest_jev.catalogs.sources import read_sources
from pytest_jev.importers.destination import Destination, stem_for
from pytest_jev.importers.importing import ShippedAgent
from pytest_jev.settings.editing import save_settings, with_agent
from pytest_jev.settings.load import Settings
from pytest_jev.suite.agent_tables import is_logged_as
from pytest_jev.suite.named_catalogs import linked_catalogs, read_project_sources, sources_named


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


def shipped_agent(shipped: Shipped, settings: Settings) -> ShippedAgent | None:
    """Describe the framework's agent that the catalog was read from, if there is one."""
    if shipped.agent is None:
        return None
    sources = _list_sources(shipped, settings)
    for name, table in settings.agents.items():
        if table.source == sources:
            # Its instructions may have been edited since the log was written.
            return ShippedAgent(_match_instructions(shipped), name, {None})
    # A name is part of the state, so giving one to the runs of an earlier import would stale them.
    is_free = shipped.source_to_link and shipped.catalog.name not in settings.agents
    return ShippedAgent(_match_instructions(shipped), shipped.catalog.name if is_free else None)


def link_agents(shipped: Shipped, agent: ShippedAgent, settings: Settings) -> Iterator[str]:
    """Gives each agent of the log that had these instructions its `source`, and says so."""
    first, *others = sources = _list_sources(shipped, settings)
    for name in sorted({logged or agent.name or "" for logged in agent.logged_names} - {""}):
        if name not in settings.agents or not settings.agents[name].source:
            save_settings(settings.root, with_agent(settings.root, name, sources if others else first))
            yield (
                f"Added {settings.file.header('agents', name)}, so the tests read the agent's "
                "instructions afresh too, in place of the log's."
            )


def _list_sources(shipped: Shipped, settings: Settings) -> list[str]:
    if shipped.source_to_link:
        return [shipped.source_to_link]
    return sources_named(settings, shipped.catalog.name)


def _match_instructions(shipped: Shipped) -> Callable[[str], bool]:
    assert shipped.agent
    try:
        instructions = instructions_of(shipped.agent, shipped.catalog.source)
    except RoutingError:
        # The tests warn of it.
        instructions = None
    return cache(lambda context: instructions is not None and is_logged_as(instructions, context))


def _free_name(wanted: str, settings: Settings, destination: Destination) -> str:
    """Find a name for the link. It may take that of a copy that an earlier import made."""
    stem = stem_for(wanted)
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        is_copy = name not in settings.catalogs and destination.has_copy(name)
        if is_copy or not sources_named(settings, name):
            break
    return name
