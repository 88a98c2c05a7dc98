"""The kinds of catalog source, and how the tools of several are joined."""

import os
from collections.abc import Container, Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from pytest_jev.base.errors import InputError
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


def followed_by(first: Catalog, later: Catalog, reserved: Container[str] = ()) -> Catalog:
    """Join two catalogs. A later tool whose name is taken gets its server's name as a prefix."""
    stem = source_stem(later.source)
    tools = {tool.name: tool for tool in first}
    for tool in later:
        name = tool.name
        if name in tools or name in reserved:
            name = prefix_for(tool.server or stem) + name
        if name in tools:
            raise InputError(
                f"{later.source} has a tool named {tool.name!r}, and both that and {name!r} are taken; "
                "give it another `server`, or leave a source out"
            )
        tools[name] = replace(tool, name=name)
    instructions = dict(first.instructions)
    add_instructions(instructions, ((server or stem, text) for server, text in later.instructions.items()))
    findings = first.findings + later.findings
    return replace(first, tools=tuple(tools.values()), instructions=instructions, findings=findings)


def add_instructions(known: dict[str, str], more: Iterable[tuple[str, str]]) -> None:
    """Add servers' instructions. Where two sources have a server of one name, keep both texts."""
    for server, text in more:
        if known.setdefault(server, text) != text:
            known[server] += f"\n\n{text}"


def prefix_for(server: str) -> str:
    return f"mcp__{server}__"
