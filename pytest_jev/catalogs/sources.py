"""Loads a catalog from whatever names it: a file, a folder of skills, module:attribute or MCP servers."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_jev.base.errors import InputError, bad_file
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import is_url
from pytest_jev.catalogs.catalog_files import load_catalog
from pytest_jev.catalogs.code import Source, catalog_from_code, read_code
from pytest_jev.catalogs.joining import followed_by
from pytest_jev.catalogs.mcp_config import CONFIG_SUFFIXES, lists_servers
from pytest_jev.catalogs.mcp_server import command_words
from pytest_jev.catalogs.pull import DEFAULT_TIMEOUT_S, is_code, is_skills, merged, pull
from pytest_jev.catalogs.skills import read_skills


def load_source(source: str, name: str, root: Path) -> Catalog:
    """Any source that `catalog pull` takes. A path is relative to `root`. MCP servers are asked."""
    if not is_live(source, root):
        return load_local_source(source, name, root)
    # A URL or a command may hold a key, so the catalog does not keep it.
    empty = Catalog((), name, "MCP servers")
    catalog = merged(empty, pull([source], DEFAULT_TIMEOUT_S, root, root), prefix=False)
    if not catalog:
        raise InputError("the MCP servers offer no tools; check their settings")
    return catalog


def load_local_source(source: str, name: str, root: Path) -> Catalog:
    """The sources that the settings may name: a test run starts no server from a file, and asks no URL."""
    if is_code(source):
        return catalog_from_code(name, source, root)
    if is_url(source):
        raise InputError("is a URL; write its tools to a file with jev-routing catalog pull, and name that")
    path = root / source
    catalog = Catalog(tuple(read_skills(path))) if is_skills(path) else load_catalog(path)
    if not catalog:
        raise bad_file(path, None, "has no skill that a model may use: each has disable-model-invocation")
    return replace(catalog, name=name, source=Path(os.path.relpath(path, root)).as_posix())


def load_local_sources(sources: Sequence[str], name: str, root: Path) -> Catalog:
    return read_sources(sources, name, root).catalog


def read_sources(sources: Sequence[str], name: str, root: Path) -> Source:
    """Their tools as one catalog, with the first agent among them."""
    (catalog, agent), *others = [
        read_code(name, source, root) if is_code(source) else Source(load_local_source(source, name, root))
        for source in sources
    ]
    for other in others:
        catalog = replace(
            followed_by(catalog, other.catalog), source=f"{catalog.source} and {other.catalog.source}"
        )
        agent = agent or other.agent
    return Source(catalog, agent)


def is_live(source: str, root: Path) -> bool:
    """Whether it names MCP servers: by URL, in a host's settings, or by a command with arguments."""
    path = root / source
    if os.path.exists(path):
        return path.is_file() and path.suffix.lower() in CONFIG_SUFFIXES and lists_servers(path)
    # A mistyped name or path must not start a program that happens to have that name.
    words = command_words(source, is_windows=os.name == "nt") if " " in source else []
    return is_url(source) or (len(words) > 1 and shutil.which(words[0]) is not None)
