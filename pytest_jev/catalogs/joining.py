"""Offers one catalog's tools after another's, as a host with several servers does."""

from collections.abc import Container, Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from pytest_jev.base.errors import InputError
from pytest_jev.base.tools import Catalog
from pytest_jev.base.user_code import REFERENCE


def followed_by(first: Catalog, later: Catalog, reserved: Container[str] = ()) -> Catalog:
    """The first one's tools keep their names, and a later tool whose name is taken gets its server's."""
    stem = stem_of(later.source)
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
    return replace(first, tools=tuple(tools.values()), instructions=instructions)


def add_instructions(known: dict[str, str], more: Iterable[tuple[str, str]]) -> None:
    """Two sources may each have a server of one name, and neither's text is lost."""
    for server, text in more:
        if known.setdefault(server, text) != text:
            known[server] += f"\n\n{text}"


def prefix_for(server: str) -> str:
    return f"mcp__{server}__"


def stem_of(source: str) -> str:
    """Of a file, a folder, or the module of module:attr."""
    if REFERENCE.fullmatch(source):
        return source.partition(":")[0].rpartition(".")[2]
    return PurePosixPath(source).stem
