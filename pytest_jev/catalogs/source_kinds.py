"""Tells what a catalog's source names: code, skills, MCP servers or a catalog file."""

import os
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from pytest_jev.base.tools import Catalog
from pytest_jev.base.user_code import REFERENCE
from pytest_jev.base.validation import ServerCommand
from pytest_jev.catalogs.catalog_files import CATALOG_SUFFIXES

if TYPE_CHECKING:
    from pytest_jev.catalogs.frameworks.framework import Agent


class Source(NamedTuple):
    catalog: Catalog
    # Where the tools are a framework's agent's.
    agent: "Agent | None" = None


def is_code(source: str) -> bool:
    """Whether the source has the form module:attr."""
    is_reference = REFERENCE.fullmatch(source) and not isinstance(source, ServerCommand)
    return bool(is_reference) and not source.lower().endswith(CATALOG_SUFFIXES)


def is_skills(path: Path) -> bool:
    return os.path.isdir(path) or is_skill_file(path)


def is_skill_file(path: Path) -> bool:
    return path.name.lower() == "skill.md"


def is_server_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def is_one_server(source: str) -> bool:
    """Whether the source is a server's command or URL."""
    return isinstance(source, ServerCommand) or is_server_url(source)


def source_stem(source: str) -> str:
    """A short name for a source: the stem of a file or folder, a module, or a URL's host."""
    if is_server_url(source):
        return urlsplit(source).netloc.rpartition("@")[2]
    if REFERENCE.fullmatch(source):
        return source.partition(":")[0].rpartition(".")[2]
    return PurePosixPath(source).stem
