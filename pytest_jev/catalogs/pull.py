"""Gathers tools from any number of sources, and folds them into a catalog."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pytest_jev.base.errors import InputError, bad_file
from pytest_jev.base.tools import NO_TOOL, Catalog, Tool
from pytest_jev.base.validation import ServerCommand
from pytest_jev.catalogs.catalog_files import CATALOG_SUFFIXES, read_catalog_file
from pytest_jev.catalogs.code import catalog_from_code
from pytest_jev.catalogs.mcp_config import lists_servers, read_servers
from pytest_jev.catalogs.mcp_server import Server, command_words, server_named_by
from pytest_jev.catalogs.skills import read_skills
from pytest_jev.catalogs.source_kinds import add_instructions, is_code, is_one_server, is_skills, prefix_for
from pytest_jev.catalogs.tool_definitions import catalog_from

_SourceKind = Literal["file", "skills", "code", "server", "servers", "command"]


@dataclass(frozen=True)
class Pulled:
    """What some sources offer. `servers` and `has_skills` also count those that offer nothing."""

    tools: tuple[Tool, ...]
    servers: tuple[str, ...]
    has_skills: bool
    instructions: Mapping[str, str]

    def covers(self, tool: Tool) -> bool:
        """Whether the tool's source was read, so that its absence means that it is gone."""
        if tool.server:
            return tool.server in self.servers
        if tool.kind == "skill":
            return self.has_skills
        return tool.kind == "mcp" and bool(self.servers)


def pull(sources: Sequence[str | Catalog], timeout_s: float | None, root: Path) -> Pulled:
    """Read the sources. Code is imported from `root`, and a ServerCommand runs there."""
    kinds = {source: _classify(source) for source in sources if isinstance(source, str)}
    # Skills are named together, since two plugins may each have one of a name.
    skill_sources = [source for source, kind in kinds.items() if kind == "skills"]
    # Every file is checked before any server is started.
    parts: list[Server | Catalog] = []
    for source in dict.fromkeys(sources):
        if isinstance(source, Catalog):
            parts.append(_assign_server(source.name, source))
        elif kinds[source] == "server":
            parts.append(server_named_by(source, root))
        elif kinds[source] == "command":
            parts.append(server_named_by(_require_program(source), Path()))
        elif kinds[source] == "servers":
            parts += read_servers(Path(source))
        elif kinds[source] == "code":
            parts.append(_assign_server(source.replace(":", "."), catalog_from_code("", source, root)))
        elif kinds[source] == "file":
            catalog = read_catalog_file(Path(source), keep_app_only=False)
            parts.append(_assign_server(Path(source).stem, catalog))
        elif source == skill_sources[0]:
            parts.append(Catalog(tuple(read_skills(*map(Path, skill_sources)))))
    return gather(parts, timeout_s, has_skills=bool(skill_sources))


def _assign_server(server: str, catalog: Catalog) -> Catalog:
    """Give a source's tools and instructions a server, by which the next pull will know them."""
    tools = [
        tool if tool.server or tool.kind == "skill" else replace(tool, server=server) for tool in catalog
    ]
    instructions = {name or server: text for name, text in catalog.instructions.items()}
    return Catalog(tuple(tools), instructions=instructions)


def gather(
    parts: Sequence[Server | Catalog], timeout_s: float | None = None, *, has_skills: bool = False
) -> Pulled:
    """Ask the servers among the parts, and put the tools of all parts together."""
    # It loads asyncio, which a replay would otherwise pay for.
    from pytest_jev.catalogs.mcp_client import list_tools

    live = [part for part in parts if isinstance(part, Server)]
    listings = iter(list_tools(live, timeout_s) if live else [])
    tools: dict[tuple[str | None, str], Tool] = {}
    servers: dict[str, None] = {}
    instructions: dict[str, str] = {}
    for part in parts:
        listed = next(listings) if isinstance(part, Server) else part
        if listed.name in servers:
            raise InputError(f"two servers are named {listed.name!r}; give each its own name in a .mcp.json")
        servers |= {server: None for server in [listed.name, *(tool.server for tool in listed)] if server}
        add_instructions(instructions, listed.instructions.items())
        for tool in listed:
            if tools.setdefault(_identity(tool), tool) != tool:
                raise InputError(f"two sources have a {tool.kind} named {tool.name!r}; leave one out")
    has_skills = has_skills or any(tool.kind == "skill" and not tool.server for tool in tools.values())
    return Pulled(tuple(tools.values()), tuple(servers), has_skills, instructions)


def merged(old: Catalog, pulled: Pulled, *, prefix: bool) -> Catalog:
    """The old catalog brought up to date. Known tools keep their place, name, examples and priority.

    Servers need not list in a stable order, and a new order or name would make every recording stale.
    """
    fresh = {_identity(tool): tool for tool in pulled.tools}
    tools = []
    for tool in old:
        if not pulled.covers(tool):
            tools.append(tool)
            continue
        now = fresh.pop(_identity(tool) if tool.server else _match(tool, fresh), None)
        if now is not None:
            name = _prefixed(now) if prefix and now.kind == "mcp" else tool.name
            priority = now.priority if tool.priority is None else tool.priority
            tools.append(replace(now, name=name, examples=tool.examples or now.examples, priority=priority))
    uses = Counter([NO_TOOL, *(tool.name for tool in [*tools, *fresh.values()])])
    for tool in fresh.values():
        is_prefixed = uses[tool.name] > 1 or (prefix and tool.kind == "mcp")
        tools.append(replace(tool, name=_prefixed(tool)) if is_prefixed else tool)
    return replace(catalog_from(tools, old.name, old.source), instructions=_merged_instructions(old, pulled))


def _merged_instructions(old: Catalog, pulled: Pulled) -> dict[str, str]:
    """Replace the instructions of the pulled servers. The empty name is that of tools without a server."""
    covered = {tool.server or "" for tool in old if tool.kind == "mcp" and pulled.covers(tool)}
    covered.update(pulled.servers)
    return {
        server: text
        for server, text in {**old.instructions, **pulled.instructions}.items()
        if server in pulled.instructions or server not in covered
    }


def _match(tool: Tool, fresh: dict[tuple[str | None, str], Tool]) -> tuple[str | None, str]:
    """Find a tool by kind and name, since a saved tools/list result does not name its server."""
    same = (key for key, now in fresh.items() if now.kind == tool.kind and now.name == tool.name)
    return next(same, _identity(tool))


def _prefix(tool: Tool) -> str:
    if not tool.server:
        return "skill__"
    return prefix_for(tool.server)


def _prefixed(tool: Tool) -> str:
    return _prefix(tool) + _identity(tool)[1]


def _identity(tool: Tool) -> tuple[str | None, str]:
    return tool.server, tool.name.removeprefix(_prefix(tool))


def _classify(source: str) -> _SourceKind:
    """Whatever is no other kind of source is taken for a command."""
    if is_one_server(source):
        return "server"
    if is_code(source):
        return "code"
    path = Path(source)
    if not (source and os.path.exists(path)):
        return "command"
    if is_skills(path):
        return "skills"
    if lists_servers(path):
        return "servers"
    if path.suffix.lower() not in CATALOG_SUFFIXES:
        remedy = f'to start it as a server, give its whole command in quotes, such as "python {source}"'
        raise bad_file(path, None, f"is not a .mcp.json, a catalog or a SKILL.md; {remedy}")
    return "file"


def _require_program(command: str) -> ServerCommand:
    words = command_words(command, is_windows=os.name == "nt")
    if not (words and (shutil.which(words[0]) or "&&" in words)):
        # What follows may be a key.
        first = re.sub(r"(=|://).*", r"\1...", "".join(words[:1]), flags=re.DOTALL)
        raise InputError(
            f"{first!r} is not a file, a folder, a catalog's name, module:attr, an http(s) URL or a program; "
            "check the spelling"
        )
    return ServerCommand(command)
