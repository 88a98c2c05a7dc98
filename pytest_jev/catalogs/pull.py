"""Gathers tools from any number of sources, and folds them into a catalog."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pytest_jev.base.errors import InputError, bad_file
from pytest_jev.base.tools import NO_TOOL, Catalog, Tool
from pytest_jev.base.user_code import REFERENCE
from pytest_jev.catalogs.catalog_files import CATALOG_SUFFIXES, read_catalog_file
from pytest_jev.catalogs.code import catalog_from_code
from pytest_jev.catalogs.joining import add_instructions, prefix_for
from pytest_jev.catalogs.mcp_config import CONFIG_SUFFIXES, lists_servers, read_servers
from pytest_jev.catalogs.mcp_server import Server, server_at, server_started_by
from pytest_jev.catalogs.skills import is_skill_file, read_skills
from pytest_jev.catalogs.tool_definitions import catalog_from

DEFAULT_TIMEOUT_S = 30.0
_SourceKind = Literal["file", "skills", "code", "url", "servers", "command"]


@dataclass(frozen=True)
class Pulled:
    """`servers` has every server that was read, and `has_skills` holds, even where they offer nothing."""

    tools: tuple[Tool, ...]
    servers: tuple[str, ...]
    has_skills: bool
    instructions: Mapping[str, str]

    def covers(self, tool: Tool) -> bool:
        """Whether the tool's source was read, so that its absence means that it is gone."""
        if tool.kind == "skill":
            return self.has_skills
        if tool.server:
            return tool.server in self.servers
        return tool.kind == "mcp" and bool(self.servers)


def pull(sources: Sequence[str | Catalog], timeout_s: float, root: Path, folder: Path = Path()) -> Pulled:
    """Code is imported from `root`, and paths are relative to `folder`."""
    kinds = {source: _kind_of_source(source, folder) for source in sources if isinstance(source, str)}
    # Skills are named together, since two plugins may each have one of a name.
    skill_sources = [source for source, kind in kinds.items() if kind == "skills"]
    # Every file is checked before any server is started.
    parts: list[Server | Catalog] = []
    for source in dict.fromkeys(sources):
        if isinstance(source, Catalog):
            parts.append(_filed_under(source.name, source))
        elif kinds[source] == "url":
            parts.append(server_at(source))
        elif kinds[source] == "command":
            parts.append(server_started_by(source))
        elif kinds[source] == "servers":
            parts += read_servers(folder / source)
        elif kinds[source] == "code":
            parts.append(_filed_under(source.replace(":", "."), catalog_from_code("", source, root)))
        elif kinds[source] == "file":
            catalog = read_catalog_file(folder / source, keep_app_only=False)
            parts.append(_filed_under(Path(source).stem, catalog))
        elif source == skill_sources[0]:
            parts.append(Catalog(tuple(read_skills(*(folder / each for each in skill_sources)))))
    return _gathered(parts, timeout_s, has_skills=bool(skill_sources))


def _filed_under(server: str, catalog: Catalog) -> Catalog:
    """The next pull tells by their server which tools and instructions are from this source."""
    tools = [
        tool if tool.server or tool.kind == "skill" else replace(tool, server=server) for tool in catalog
    ]
    instructions = {name or server: text for name, text in catalog.instructions.items()}
    return Catalog(tuple(tools), instructions=instructions)


def _gathered(parts: list[Server | Catalog], timeout_s: float, *, has_skills: bool) -> Pulled:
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
    has_skills = has_skills or any(tool.kind == "skill" for tool in tools.values())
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
    """Those of a server that was not pulled stay. The empty name goes with the tools that name no server."""
    covered = {tool.server or "" for tool in old if tool.kind == "mcp" and pulled.covers(tool)}
    covered.update(pulled.servers)
    return {
        server: text
        for server, text in {**old.instructions, **pulled.instructions}.items()
        if server in pulled.instructions or server not in covered
    }


def _match(tool: Tool, fresh: dict[tuple[str | None, str], Tool]) -> tuple[str | None, str]:
    """A saved tools/list result does not say which server it came from."""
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


def _kind_of_source(source: str, folder: Path) -> _SourceKind:
    """A path is relative to `folder`. Whatever is nothing else is taken for a command."""
    if source.lower().startswith(("http://", "https://")):
        return "url"
    if is_code(source):
        return "code"
    path = folder / source
    if not (source and os.path.exists(path)):
        return "command"
    if is_skills(path):
        return "skills"
    if path.suffix.lower() in CONFIG_SUFFIXES and lists_servers(path):
        return "servers"
    if path.suffix.lower() not in CATALOG_SUFFIXES:
        remedy = f'to start it as a server, give its whole command in quotes, such as "python {source}"'
        raise bad_file(path, None, f"is not a .mcp.json, a catalog or a SKILL.md; {remedy}")
    return "file"


def is_code(source: str) -> bool:
    return bool(REFERENCE.fullmatch(source)) and not source.lower().endswith(CATALOG_SUFFIXES)


def is_skills(path: Path) -> bool:
    return os.path.isdir(path) or is_skill_file(path)
