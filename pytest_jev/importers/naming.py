"""Gives each call the name that its catalog has for it: a skill's, or one with or without its namespace."""

from collections.abc import Iterable
from dataclasses import replace

from pytest_jev.files.tools import namespaced
from pytest_jev.importers.reading import Logged
from pytest_jev.importers.values import as_name, as_object, first_of
from pytest_jev.model.catalog import Catalog
from pytest_jev.model.run import Call, Run

# The tool through which a host starts a skill, and the arguments that may name the skill.
_SKILL_TOOLS = {
    "skill": ("skill", "command", "name"),
    "activate_skill": ("name",),
    "load_skill": ("skill_name", "name"),
}
# The tools through which Cursor calls an MCP server's.
_MCP_TOOLS = ("CallMcpTool", "CallDynamicTool")


class Namer:
    """It must see every run first, since two namespaces may share a name in different runs."""

    def __init__(self) -> None:
        self._namespaces: dict[str, set[str]] = {}

    def note(self, logged: Logged) -> None:
        for (step, call), namespace in logged.namespaces.items():
            self._namespaces.setdefault(logged.run.steps[step].calls[call].tool, set()).add(namespace)

    def named(self, logged: Logged, given: Catalog | None) -> Run:
        """`given` wins over the tools that the log lists."""
        steps, listed = [], next((step.tools for step in logged.run.steps if step.tools), None)
        for index, step in enumerate(logged.run.steps):
            listed = step.tools or listed
            calls = tuple(
                self._renamed(call, logged.namespaces.get((index, place), ""), given or listed)
                for place, call in enumerate(step.calls)
            )
            steps.append(step if calls == step.calls else replace(step, calls=calls))
        return replace(logged.run, steps=tuple(steps))

    def _renamed(self, call: Call, namespace: str, catalog: Catalog | None) -> Call:
        name = None
        if namespace:
            name = self._in_namespace(call.tool, namespace, catalog)
        elif catalog and call.tool.lower() in _SKILL_TOOLS:
            name = _skill(call, catalog)
        elif catalog and call.tool in _MCP_TOOLS:
            name = _mcp_tool(call, catalog)
        if name:
            return replace(call, tool=name)
        return call

    def _in_namespace(self, tool: str, namespace: str, catalog: Catalog | None) -> str:
        server = namespace.removeprefix("mcp__").removesuffix("__")
        if catalog:
            known = _first_in(catalog, _spellings(namespace, server, tool))
            if known:
                return known
            if tool in catalog and catalog[tool].server == server:
                return tool
        if len(self._namespaces[tool]) > 1:
            return namespaced(namespace, tool)
        return tool


def _spellings(namespace: str, server: str, tool: str) -> list[str]:
    prefixes = (namespace, f"mcp__{server}", server)
    return [*(namespaced(prefix, tool) for prefix in prefixes), f"{server}.{tool}", f"{server}_{tool}"]


def _skill(call: Call, catalog: Catalog) -> str | None:
    """A catalog names a skill's plugin only where two skills share a name."""
    given = as_name(first_of(as_object(call.args), *_SKILL_TOOLS[call.tool.lower()])).removeprefix("/")
    in_plugins = [name for name in catalog.names if name.endswith(f":{given}")]
    only_one = in_plugins if len(in_plugins) == 1 else []
    return _first_in(catalog, [given, given.rpartition(":")[2], *only_one])


def _mcp_tool(call: Call, catalog: Catalog) -> str | None:
    args = as_object(call.args)
    server, tool = as_name(first_of(args, "server", "namespace")), as_name(args.get("toolName"))
    # Cursor puts user- before the servers of its global settings.
    return _first_in(catalog, [*_spellings(server, server.removeprefix("user-"), tool), tool])


def _first_in(catalog: Catalog, names: Iterable[str]) -> str | None:
    return next((name for name in names if name in catalog), None)
