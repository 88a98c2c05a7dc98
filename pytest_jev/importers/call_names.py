"""Gives each call the name that the catalog has for it, whatever a host or a framework logged."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from pytest_jev.base.run import Call, Run, Step
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.tool_definitions import namespaced
from pytest_jev.importers.messages.parts import joined
from pytest_jev.importers.reading import Logged
from pytest_jev.importers.scripts import find_script_calls
from pytest_jev.importers.values import get_first, read_name, read_object

# The tool through which a host starts a skill, and the arguments that may name the skill.
_SKILL_TOOLS = {
    "skill": ("skill", "command", "name"),
    "activate_skill": ("name",),
    "load_skill": ("skill_name", "name"),
}
# The tools through which Cursor calls an MCP server's.
_MCP_TOOLS = ("CallMcpTool", "CallDynamicTool")
# Through these, pydantic-ai, Google ADK, Claude's SDK and LiteLLM take a structured reply.
_OUTPUT_TOOL = re.compile(r"final_result(?:_\w+)?|set_model_response|StructuredOutput|json_tool_call")
# A framework's own words to an output tool that the user has named.
_OUTPUT_RESULTS = (
    "Returning structured response:",
    "Error: Failed to parse structured output",
    "Final result processed.",
)
_SEPARATOR = re.compile("__|[.:/]")


def split_prefix(name: str) -> Iterator[tuple[str, str]]:
    """Each way in which a host may have put a server's or a plugin's name before a tool's."""
    separator = re.compile("_") if re.match("mcp_[^_]", name) else _SEPARATOR
    for found in separator.finditer(name, len("mcp__") if name.startswith("mcp_") else 1):
        yield name[: found.end()], name[found.end() :]


def find_in_catalog(name: str, catalog: Catalog, known_as: Callable[[str], str]) -> tuple[str, str] | None:
    """Match a name to the catalog's by a host's prefix. Return the prefix taken off, and that name."""
    for prefix, bare in split_prefix(name):
        if known_as(bare) in catalog:
            return prefix, bare
    longer = [tool for tool in catalog.names if any(bare == name for _, bare in split_prefix(tool))]
    return ("", longer[0]) if len(longer) == 1 else None


class Namer:
    """It must see every run first, since what a name means may show only in another run."""

    def __init__(
        self, given: Catalog | None, known_as: Callable[[str], str], output_tools: Iterable[str]
    ) -> None:
        # The catalog that wins over the tools that the log lists.
        self._given = given
        self._known_as = known_as
        self._namespaces: dict[str, set[str]] = {}
        self._called: set[str] = set()
        self._output_tools = set(output_tools)
        self._bare_names: dict[str, str] = {}
        # The hosts' prefixes that were taken off.
        self.prefixes: list[str] = []

    def note(self, logged: Logged) -> None:
        for (step, place), namespace in logged.namespaces.items():
            self._namespaces.setdefault(logged.run.steps[step].calls[place].tool, set()).add(namespace)
        for logged_call in (call for step in logged.run.steps for call in step.calls):
            for call in self._in_script(logged_call):
                self._called.add(call.tool)
                if (call.result or "").startswith(_OUTPUT_RESULTS):
                    self._output_tools.add(call.tool)

    def settle(self) -> None:
        """Decide which names are output tools, and which prefixes stand for the catalog's servers."""
        self._output_tools.update(filter(_OUTPUT_TOOL.fullmatch, self._called))
        catalog = self._given
        if catalog is None:
            return
        self._output_tools.difference_update(catalog.names)
        by_prefix: dict[str, dict[str, str]] = {}
        for name in sorted(self._called - self._output_tools):
            if self._known_as(name) not in catalog and (
                found := find_in_catalog(name, catalog, self._known_as)
            ):
                by_prefix.setdefault(found[0], {})[name] = found[1]
        self._bare_names = by_prefix.pop("", {})
        for prefix, names in by_prefix.items():
            # Another server may have a tool of the same name, but most of its tools are not the catalog's.
            if 2 * len(names) >= sum(name.startswith(prefix) for name in self._called):
                self._bare_names |= names
                self.prefixes.append(prefix)

    def name_calls(self, logged: Logged) -> Run:
        steps, listed = [], next((step.tools for step in logged.run.steps if step.tools), None)
        for index, step in enumerate(logged.run.steps):
            listed = step.tools or listed
            calls = tuple(
                self._rename(call, logged.namespaces.get((index, place), ""), self._given or listed)
                for place, logged_call in enumerate(step.calls)
                for call in self._in_script(logged_call)
            )
            step = step if calls == step.calls else replace(step, calls=calls)
            steps.append(self._without_output_tools(step) if self._output_tools else step)
        return replace(logged.run, steps=tuple(steps))

    def _in_script(self, call: Call) -> list[Call]:
        """Codex calls MCP tools from a script, which it gives to its tool `exec`."""
        if call.tool != "exec" or not isinstance(call.args, str) or "exec" in (self._given or ()):
            return [call]
        calls = find_script_calls(call.args)
        if not any(each.tool.startswith("mcp__") or each.tool in (self._given or ()) for each in calls):
            return [call]
        return [*calls[:-1], replace(calls[-1], result=call.result, ok=call.ok)]

    def _without_output_tools(self, step: Step) -> Step:
        """A call of an output tool is the agent's reply, and no choice of a tool."""
        if step.tools and not self._output_tools.isdisjoint(step.tools.names):
            tools = tuple(tool for tool in step.tools if tool.name not in self._output_tools)
            step = replace(step, tools=replace(step.tools, tools=tools) if tools else None)
        replies = [call for call in step.calls if call.tool in self._output_tools]
        if not replies:
            return step
        texts = [json.dumps(call.args, ensure_ascii=False) for call in replies if call.args is not None]
        calls = tuple(call for call in step.calls if call.tool not in self._output_tools)
        return replace(step, calls=calls, text=joined([step.text, *texts]) or None)

    def _rename(self, call: Call, namespace: str, catalog: Catalog | None) -> Call:
        if namespace:
            name: str | None = self._name_in_namespace(call.tool, namespace, catalog)
        elif catalog and call.tool.lower() in _SKILL_TOOLS:
            name = _find_skill(call, catalog)
        elif catalog and call.tool in _MCP_TOOLS:
            name = _find_mcp_tool(call, catalog)
        else:
            name = self._bare_names.get(call.tool)
        return replace(call, tool=name) if name else call

    def _name_in_namespace(self, tool: str, namespace: str, catalog: Catalog | None) -> str:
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


def _find_skill(call: Call, catalog: Catalog) -> str | None:
    """A catalog names a skill's plugin only where two skills share a name."""
    given = read_name(get_first(read_object(call.args), *_SKILL_TOOLS[call.tool.lower()])).removeprefix("/")
    in_plugins = [name for name in catalog.names if name.endswith(f":{given}")]
    only_one = in_plugins if len(in_plugins) == 1 else []
    return _first_in(catalog, [given, given.rpartition(":")[2], *only_one])


def _find_mcp_tool(call: Call, catalog: Catalog) -> str | None:
    args = read_object(call.args)
    server, tool = read_name(get_first(args, "server", "namespace")), read_name(args.get("toolName"))
    # Cursor puts user- before the servers of its global settings.
    return _first_in(catalog, [*_spellings(server, server.removeprefix("user-"), tool), tool])


def _first_in(catalog: Catalog, names: Iterable[str]) -> str | None:
    return next((name for name in names if name in catalog), None)
