"""The MCP SDK's servers, high and low level, as a client in the same process lists them."""

from importlib import import_module
from typing import Any

from pytest_jev.base.tools import Tool
from pytest_jev.catalogs.frameworks.framework import INSTRUCTIONS, Definition, Framework, is_a
from pytest_jev.catalogs.mcp_listing import ToolListing, list_served_skills, rename_taken_skills, steady_name
from pytest_jev.catalogs.tool_definitions import is_app_only


def _owns(value: object) -> bool:
    return is_a(value, "mcp", "MCPServer", "Server")


async def _read(servers: list[Any]) -> list[Definition]:
    definitions = []
    for server in servers:
        listing = ToolListing()
        async with import_module("mcp").Client(server, cache=None, middleware=[listing]) as client:
            tools = await listing.all_tools(client)
            skills = await list_served_skills(client)
            definitions += shown_to_a_model(tools, skills, server.name, client.instructions)
    return definitions


def shown_to_a_model(
    tools: list[Definition], skills: list[Tool], server: str | None, instructions: str | None
) -> list[Definition]:
    keys = ("name", "description", "inputSchema")
    shared = {"server": server and steady_name(server), INSTRUCTIONS: (instructions or "").strip()}
    shown = [{key: tool.get(key) for key in keys} | shared for tool in tools if not is_app_only(tool)]
    for skill in rename_taken_skills(skills, [str(tool["name"]) for tool in shown]):
        shown.append({"name": skill.name, "description": skill.description, "kind": "skill"} | shared)
    return shown


MCP_SDK = Framework(_owns, _read)
