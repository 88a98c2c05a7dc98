"""Gathers tools from servers, skills and saved lists, and folds them into a catalog."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_jev.catalogs.files import CATALOG_SUFFIXES, load_catalog
from pytest_jev.catalogs.mcp_client import list_tools
from pytest_jev.catalogs.mcp_config import Server, lists_servers, read_servers, server_at
from pytest_jev.catalogs.skills import is_skill_file, read_skills
from pytest_jev.errors import InputError, bad_file
from pytest_jev.files.limits import MAX_YAML_BYTES
from pytest_jev.files.text import parse_json, read_text
from pytest_jev.files.tools import catalog_from
from pytest_jev.model.catalog import NO_TOOL, Catalog, Tool


@dataclass(frozen=True)
class Pulled:
    """`servers` has every server that was read, those without tools too."""

    tools: tuple[Tool, ...]
    servers: tuple[str, ...]

    def covers(self, tool: Tool) -> bool:
        """Whether the tool's source was read, so that its absence means that it is gone."""
        if tool.kind == "skill":
            return any(other.kind == "skill" for other in self.tools)
        return tool.server in self.servers if tool.server else tool.kind == "mcp" and bool(self.servers)


def pull(sources: Sequence[str], timeout_s: float) -> Pulled:
    # Every file is checked before any server is started.
    parts = [part for source in dict.fromkeys(sources) for part in _parts_of(source)]
    live = [part for part in parts if isinstance(part, Server)]
    listings = iter(list_tools(live, timeout_s) if live else [])
    tools: dict[tuple[str | None, str], Tool] = {}
    servers: dict[str, None] = {}
    for part in parts:
        name, listed = next(listings) if isinstance(part, Server) else (None, [part])
        if name in servers:
            raise InputError(f"two servers are named {name!r}; give each its own name in a .mcp.json")
        servers |= {server: None for server in [name, *(tool.server for tool in listed)] if server}
        for tool in listed:
            if tools.setdefault(_identity(tool), tool) != tool:
                raise InputError(f"two sources have a {tool.kind} named {tool.name!r}; leave one out")
    return Pulled(tuple(tools.values()), tuple(servers))


def _parts_of(source: str) -> Sequence[Server | Tool]:
    if source.lower().startswith(("http://", "https://")):
        return [server_at(source)]
    path = Path(source)
    if not (source and os.path.exists(source)):
        return [_command(source)]
    if path.is_dir() or is_skill_file(path):
        return read_skills(path)
    if path.suffix.lower() not in CATALOG_SUFFIXES:
        remedy = f'to start it as a server, give its whole command in quotes, such as "python {path}"'
        raise bad_file(path, None, f"is not a .mcp.json, a catalog or a SKILL.md; {remedy}")
    if path.suffix.lower() == ".json" and lists_servers(parse_json(read_text(path, MAX_YAML_BYTES), path)):
        return read_servers(path)
    return [
        tool if tool.server or tool.kind == "skill" else replace(tool, server=path.stem)
        for tool in load_catalog(path)
    ]


def _command(source: str) -> Server:
    try:
        words = shlex.split(source, posix=os.name != "nt")
    except ValueError:
        raise InputError("a server's command has a quote that is never closed; close it") from None
    if not (words and shutil.which(words[0])):
        # What follows may be a key.
        first = re.sub(r"(=|://).*", r"\1...", "".join(words[:1]), flags=re.DOTALL)
        raise InputError(
            f"{first!r} is not a file, a folder, an http(s) URL or a program; check the spelling"
        )
    return Server(command=tuple(words))


def merged(old: Catalog, pulled: Pulled, *, prefix: bool) -> Catalog:
    """The old catalog brought up to date. Known tools keep their place, name, examples and priority.

    Servers need not list in a stable order, and a new order or name would make every recording stale.
    """
    fresh = {_identity(tool): tool for tool in pulled.tools}
    tools = []
    for tool in old:
        if not pulled.covers(tool):
            tools.append(tool)
        elif now := fresh.pop(_identity(tool) if tool.server else _match(tool, fresh), None):
            name = _prefixed(now) if prefix and now.kind == "mcp" else tool.name
            priority = now.priority if tool.priority is None else tool.priority
            tools.append(replace(now, name=name, examples=tool.examples or now.examples, priority=priority))
    uses = Counter([NO_TOOL, *(tool.name for tool in [*tools, *fresh.values()])])
    for tool in fresh.values():
        is_prefixed = uses[tool.name] > 1 or (prefix and tool.kind == "mcp")
        tools.append(replace(tool, name=_prefixed(tool)) if is_prefixed else tool)
    return catalog_from(tools, old.name, old.source)


def _match(tool: Tool, fresh: dict[tuple[str | None, str], Tool]) -> tuple[str | None, str]:
    """A saved tools/list result does not say which server it came from."""
    same = (key for key, now in fresh.items() if now.kind == tool.kind and now.name == tool.name)
    return next(same, _identity(tool))


def _prefix(tool: Tool) -> str:
    return f"mcp__{tool.server}__" if tool.server else "skill__"


def _prefixed(tool: Tool) -> str:
    return _prefix(tool) + _identity(tool)[1]


def _identity(tool: Tool) -> tuple[str | None, str]:
    return tool.server, tool.name.removeprefix(_prefix(tool))
