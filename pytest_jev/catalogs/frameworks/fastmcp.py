"""FastMCP's servers and tools, as a client in the same process lists them."""

import inspect
from importlib import import_module
from typing import Any

from pytest_jev.base.tools import Tool
from pytest_jev.catalogs.frameworks.framework import Definition, Framework, is_a
from pytest_jev.catalogs.frameworks.mcp_sdk import shown_to_a_model
from pytest_jev.catalogs.mcp_listing import read_served_skills, serves_skills

_PACKAGE = "fastmcp"


def _owns(value: object) -> bool:
    # The decorator marks a function and returns it.
    is_marked = inspect.isroutine(value) and is_a(getattr(value, "__fastmcp__", None), _PACKAGE, "ToolMeta")
    return is_marked or is_a(value, _PACKAGE, "FastMCP")


async def _read(values: list[Any]) -> list[Definition]:
    package = import_module(_PACKAGE)
    definitions = []
    for value in values:
        is_server = is_a(value, _PACKAGE, "FastMCP")
        server = value if is_server else package.FastMCP(tools=[value])
        async with package.Client(server) as client:
            tools = [tool.model_dump(by_alias=True) for tool in await client.list_tools()]
            skills = await _list_skills(server) if serves_skills(client) else []
            name = value.name if is_server else None
            definitions += shown_to_a_model(tools, skills, name, client.instructions)
    return definitions


async def _list_skills(server: Any) -> list[Tool]:
    extension = import_module(f"{_PACKAGE}.skills").SkillsClientExtension()
    async with import_module(_PACKAGE).Client(server, extensions=[extension]) as client:
        listed = await client.list_skills()
    return read_served_skills(skill.model_dump(by_alias=True)["frontmatter"] for skill in listed)


FASTMCP = Framework(_owns, _read)
