"""Offers one catalog's tools after another's, as a host with several servers does."""

from collections.abc import Container, Iterable
from dataclasses import replace

from pytest_jev.base.errors import InputError
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.source_kinds import source_stem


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
