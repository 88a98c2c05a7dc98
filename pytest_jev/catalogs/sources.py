"""Reads a catalog from its sources: files, folders of skills, module:attr and MCP servers.

The readers of code, skills and servers are imported on first use, so a replay on a file loads none.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_jev.base.errors import FileProblems, InputError, NotMeasured
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.catalog_files import CATALOG_SUFFIXES, load_catalog
from pytest_jev.catalogs.source_kinds import Source, followed_by, is_code, is_one_server, is_skills

# By source: the tools that its servers listed, or why they listed none.
Listings = dict[str, Catalog | str]


def read_sources(sources: Sequence[str], name: str, root: Path, listings: Listings | None = None) -> Source:
    """Join the sources' tools into one catalog, and find the first agent among them.

    Paths are relative to `root`. A server is asked only if `listings` lacks it, and is then added there.
    Raises InputError, or NotMeasured if a server fails.
    """
    listings = {} if listings is None else listings
    (catalog, agent), *others = [_read_source(source, name, root, listings) for source in sources]
    for other in others:
        catalog = replace(
            followed_by(catalog, other.catalog), source=f"{catalog.source} and {other.catalog.source}"
        )
        agent = agent or other.agent
    return Source(catalog, agent)


def _read_source(source: str, name: str, root: Path, listings: Listings) -> Source:
    if is_code(source):
        from pytest_jev.catalogs.code import read_code

        return read_code(name, source, root)
    if not is_one_server(source) and _looks_like_command(source) and not os.path.exists(root / source):
        raise InputError('names no file or folder; write a server\'s command as {command = "..."}')
    catalog = None if is_one_server(source) else _read_path(root / source)
    if catalog is None:
        return Source(replace(_list_once(source, root, listings), name=name))
    return Source(replace(catalog, name=name, source=Path(os.path.relpath(root / source, root)).as_posix()))


def _looks_like_command(source: str) -> bool:
    return " " in source and not source.lower().endswith(CATALOG_SUFFIXES)


def _read_path(path: Path) -> Catalog | None:
    """Read skills or a catalog file. Return None for a file that lists servers."""
    if is_skills(path):
        from pytest_jev.catalogs.skills import read_skills_catalog

        return read_skills_catalog(path)
    try:
        return load_catalog(path)
    except FileProblems:
        from pytest_jev.catalogs.mcp_config import lists_servers

        if lists_servers(path):
            return None
        raise


def _list_once(source: str, root: Path, listings: Listings) -> Catalog:
    if source not in listings:
        from pytest_jev.catalogs.live_servers import list_live_source

        try:
            listings[source] = list_live_source(source, root)
        except NotMeasured as error:
            listings[source] = str(error)
    listing = listings[source]
    if isinstance(listing, str):
        raise NotMeasured(listing)
    return listing
