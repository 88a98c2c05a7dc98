"""The tools that a router chooses among, and how much of their text a host shows its model."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal

from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.text import shortened

NO_TOOL = "no_tool"
# Claude Code's limits. A chat model is sent no more, so that words which no host shows pass no test.
LONGEST_SKILL_DESCRIPTION = 1_536
LONGEST_SERVER_INSTRUCTIONS = 4_096

ToolKind = Literal["tool", "mcp", "skill"]


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool, MCP tool or skill that a router may choose.

    Args:
        name: What labels and answers call it. It is unique in a catalog, and never `no_tool`.
        description: What the tool does. Every router reads it.
        parameters: A JSON Schema of its arguments. Only chat models are sent it.
        kind: "tool", "mcp" or "skill".
        server: The server that provides it. A step's `health` may name that in place of the tool.
        examples: Requests that the tool serves. Routers read them with the description.
        priority: From 0 to 1, for the planner's ranking.
        hidden_from_codex: Whether a skill's agents/openai.yaml keeps Codex from choosing it.
    """

    name: str
    description: str = ""
    parameters: Mapping[str, Any] | None = field(default=None, hash=False)
    kind: ToolKind = "tool"
    server: str | None = None
    examples: tuple[str, ...] = ()
    priority: float | None = None
    hidden_from_codex: bool = field(default=False, compare=False, repr=False)


@dataclass(frozen=True)
class Catalog:
    """The tools that a router chooses among.

    Iterate over it for the tools. `in` and `[]` take a tool's name, and `[]` raises KeyError for an
    unknown one. Two catalogs are equal when their tools are, parameters and order included.

    Args:
        tools: The tools, in the order in which they are offered.
        name: What case files call it.
        source: Where it was read from, for messages and reports.
        instructions: What MCP servers tell a model about their tools, by server. Equality ignores them.
        findings: What reading its sources found, such as a description that a host cuts short.
    """

    tools: tuple[Tool, ...]
    name: str = field(default="", compare=False)
    source: str = field(default="", compare=False)
    instructions: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    findings: tuple[Finding, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "tools", tuple(self.tools))
        for tool in self.tools:
            if not isinstance(tool, Tool):
                raise TypeError(
                    f"a Catalog holds only Tool objects, not a {type(tool).__name__}; read a framework's "
                    'tools, or definitions in a dict, with load_catalog("module:attr")'
                )

    def __iter__(self) -> Iterator[Tool]:
        return iter(self.tools)

    def __len__(self) -> int:
        return len(self.tools)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Tool:
        return self._by_name[name]

    def __hash__(self) -> int:
        return hash(self._digest)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The tools' names, in order."""
        return tuple(self._by_name)

    @cached_property
    def _by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools}

    @cached_property
    def _digest(self) -> str:
        sent = [(tool.name, tool.description, tool.examples) for tool in self.tools]
        return hashlib.sha256(json.dumps(sent).encode()).hexdigest()[:12]


def digest_of(catalog: Catalog) -> str:
    """A short name for the tools' names, descriptions and examples.

    Stored files hold it, so it stays blind to parameters. Key a cache on the catalog, never on this.
    """
    return catalog._digest


def function_definition(tool: Tool) -> dict[str, Any]:
    """The tool as a chat model is given it."""
    parameters = tool.parameters or {"type": "object", "properties": {}}
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    }


def names_tool(pattern: str, name: str) -> bool:
    """A name that holds a wildcard's characters still names itself."""
    return pattern == name or fnmatchcase(name, pattern)


def names_any(patterns: Iterable[str], name: str) -> bool:
    return any(names_tool(pattern, name) for pattern in patterns)


def truncate_skill(tool: Tool) -> Tool:
    if tool.kind == "skill" and len(tool.description) > LONGEST_SKILL_DESCRIPTION:
        return replace(tool, description=tool.description[:LONGEST_SKILL_DESCRIPTION])
    return tool


def truncate_instructions(instructions: Mapping[str, str]) -> dict[str, str]:
    return {server: text[:LONGEST_SERVER_INSTRUCTIONS] for server, text in instructions.items()}


def find_truncated(catalog: Catalog, *, with_instructions: bool) -> Iterator[Finding]:
    """Name each text of the catalog that a chat model does not read to its end."""
    limit = LONGEST_SKILL_DESCRIPTION
    for tool in catalog:
        if tool.kind == "skill" and (lost := tool.description[limit:].strip()):
            yield finding("description-truncated", skill=tool.name, limit=f"{limit:,}", lost=shortened(lost))
    limit = LONGEST_SERVER_INSTRUCTIONS
    for server, text in catalog.instructions.items() if with_instructions else ():
        if lost := text[limit:].strip():
            name = server or catalog.name
            yield finding("instructions-truncated", server=name, limit=f"{limit:,}", lost=shortened(lost))
