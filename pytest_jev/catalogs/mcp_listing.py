"""Reads the tools and skills that a connected MCP server lists."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_jev.base.errors import InputError, NotMeasured
from pytest_jev.base.text import is_too_deep, shortened, too_deep
from pytest_jev.base.tools import Tool
from pytest_jev.catalogs.skills import skill_from_front_matter

if TYPE_CHECKING:
    from mcp import Client

_MOST_PAGES = 1_000
_MOST_TOOLS = 10_000
_SKILLS_EXTENSION = "io.modelcontextprotocol/skills"
_RANDOM_NAME = re.compile(r"^(FastMCP\w*)-[0-9a-f]{4}$")


class ToolListing:
    """Middleware that takes the tools out of each page before the SDK checks it.

    The SDK refuses a whole page over one schema that hosts accept, and does not name the tool.
    """

    def __init__(self) -> None:
        self._tools: list[Any] = []

    async def __call__(self, message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        self._tools += result["tools"]
        return result | {"tools": []}

    async def all_tools(self, client: "Client") -> list[dict[str, Any]]:
        """Read every page from a client that has this listing as its middleware. Raises NotMeasured."""
        if client.server_capabilities.tools is None:
            return []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            if len(self._tools) > _MOST_TOOLS:
                break
            # An empty cursor is a cursor.
            if page.next_cursor is None:
                return _each_once([_checked(tool) for tool in self._tools])
            if page.next_cursor == cursor:
                raise NotMeasured("it sends the same page again and again; fix its paging")
            cursor = page.next_cursor
        raise NotMeasured(f"its list is over the limit of {_MOST_TOOLS:,} tools or {_MOST_PAGES:,} pages")


def serves_skills(client: "Client") -> bool:
    return _SKILLS_EXTENSION in (getattr(client.server_capabilities, "extensions", None) or {})


async def list_served_skills(client: "Client") -> list[Tool]:
    """The skills that a model may use, of a server that has skills/list. Raises NotMeasured."""
    if not serves_skills(client):
        return []
    from mcp.extensions.skills.client import SkillsClient

    return read_served_skills(
        skill.frontmatter for skill in (await SkillsClient(client).list_skills()).skills
    )


def read_served_skills(front_matters: Iterable[Mapping[str, Any]]) -> list[Tool]:
    try:
        return list(filter(None, map(skill_from_front_matter, front_matters)))
    except InputError as error:
        raise NotMeasured(f"one of its skills {error}") from None


def rename_taken_skills(skills: list[Tool], tools: Collection[str]) -> list[Tool]:
    """Call a skill skill__NAME if its server has a tool of the same name."""
    return [replace(skill, name=f"skill__{skill.name}") if skill.name in tools else skill for skill in skills]


def steady_name(server: str) -> str:
    """Drop the random suffix that FastMCP gives a nameless server, which would make every recording stale."""
    return _RANDOM_NAME.sub(r"\1", server)


def _checked(tool: Any) -> dict[str, Any]:
    if not (isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"]):
        raise NotMeasured("it lists a tool without a name; give it one")
    name, schema = shortened(tool["name"]), tool.get("inputSchema") or {}
    if not all(isinstance(tool.get(key), str | None) for key in ("description", "title")):
        raise NotMeasured(f"the description or title of {name} is not text; fix it")
    if not isinstance(schema, dict):
        raise NotMeasured(f"the inputSchema of {name} is not an object; fix it")
    if is_too_deep([[schema]]):
        raise NotMeasured(f"the schema of {name} {too_deep()}")
    # Arguments are always an object, and the model APIs refuse a schema that does not say so.
    return tool | {"inputSchema": schema if "type" in schema else {"type": "object"} | schema}


def _each_once(tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    by_name: dict[str, dict[str, Any]] = {}
    for tool in tools:
        first = by_name.setdefault(tool["name"], tool)
        if any(first.get(key) != tool.get(key) for key in ("description", "inputSchema")):
            raise NotMeasured(f"it lists two tools named {shortened(tool['name'])!r}; rename one")
    return list(by_name.values())
