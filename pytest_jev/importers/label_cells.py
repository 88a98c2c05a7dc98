"""Ties a run's steps to catalogs: each call has the catalog's name, and no label names a tool not offered."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from pytest_jev.base.run import Call, Expectation, Run, Step, label_of
from pytest_jev.base.tools import NO_TOOL, Catalog, names_tool
from pytest_jev.catalogs.tool_definitions import namespaced
from pytest_jev.importers.reading import Logged
from pytest_jev.importers.values import as_name, as_object, first_of

OUTSIDE = "calls only tools outside the catalog"
CONTRADICTION = "the test set both expects and forbids a tool here"
FORBIDS_NOTHING = "it only forbids tools outside the catalog"
NO_TOOLS = "the log names no tools; import it with --catalog"
# The tool through which a host starts a skill, and the arguments that may name the skill.
_SKILL_TOOLS = {
    "skill": ("skill", "command", "name"),
    "activate_skill": ("name",),
    "load_skill": ("skill_name", "name"),
}
# The tools through which Cursor calls an MCP server's.
_MCP_TOOLS = ("CallMcpTool", "CallDynamicTool")


def tied_to(run: Run, catalog: Catalog, known_as: Callable[[str], str]) -> Run:
    """Every step on the one catalog. `known_as` gives today's name of a logged tool."""
    steps = tuple(
        _within(_spelt_as(replace(step, tools=None), catalog), catalog, known_as) for step in run.steps
    )
    return replace(run, steps=steps, catalog=catalog.name)


def on_own_catalogs(run: Run, name_of: Callable[[Catalog], str]) -> Run:
    """Every step on the catalog that its log gives. Independent cases keep theirs inline."""
    catalog = next(step.tools for step in run.steps if step.tools)
    if run.independent:
        return replace(run, steps=tuple(_within(s, s.tools, str) if s.tools else s for s in run.steps))
    first, steps = name_of(catalog), []
    for step in run.steps:
        catalog = step.tools or catalog
        name = name_of(catalog)
        steps.append(
            _within(replace(step, tools=None, catalog=None if name == first else name), catalog, str)
        )
    return replace(run, steps=tuple(steps), catalog=first)


def without_catalog(run: Run) -> Run:
    return replace(run, steps=tuple(replace(step, skip=step.skip or NO_TOOLS) for step in run.steps))


def labelled_tools(step: Step) -> list[str]:
    return list({call.tool: None for call in label_of(step)})


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def contradicts_itself(step: Step) -> bool:
    return any(_bans(entry, wanted) for entry in step.forbid for wanted in _expected(step))


def _expected(step: Step) -> list[Expectation]:
    return [*step.expectations, *step.expect_all] or list(map(Expectation, labelled_tools(step)))


def _bans(entry: Expectation, wanted: Expectation) -> bool:
    is_whole = not entry.checks_arguments or (entry.args, entry.args_schema) == (
        wanted.args,
        wanted.args_schema,
    )
    return is_whole and wanted.tool != NO_TOOL and names_tool(entry.tool, wanted.tool)


def _spelt_as(step: Step, catalog: Catalog) -> Step:
    """A typed label takes the catalog's letter case."""
    entries = (*step.expectations, *step.expect_all, *step.forbid)
    if all(name in catalog for name in [*(step.expect or ()), *(entry.tool for entry in entries)]):
        return step

    def spelt(typed: str) -> str:
        alike = [] if typed in catalog else [n for n in catalog.names if n.casefold() == typed.casefold()]
        if len(alike) == 1:
            return alike[0]
        return typed

    expectations, expect_all, forbid = (
        tuple(replace(entry, tool=spelt(entry.tool)) for entry in listed)
        for listed in (step.expectations, step.expect_all, step.forbid)
    )
    expect = step.expect and tuple(dict.fromkeys(map(spelt, step.expect)))
    return replace(step, expect=expect, expectations=expectations, expect_all=expect_all, forbid=forbid)


def _within(step: Step, catalog: Catalog, known_as: Callable[[str], str]) -> Step:
    if step.forbid:
        step = _forbidding_within(step, catalog, known_as)
    tools = labelled_tools(step)
    inside = tuple(tool for tool in tools if known_as(tool) in catalog)
    if len(inside) == len(tools) or step.skip:
        return step
    if not inside:
        return replace(step, skip=f"{OUTSIDE}: {', '.join(tools)}")
    if step.expect_all:
        return replace(step, expect_all=tuple(entry for entry in step.expect_all if entry.tool in inside))
    if NO_TOOL in (step.expect or ()):
        inside += (NO_TOOL,)
    entries = tuple(entry for entry in step.expectations if entry.tool in inside)
    return replace(step, expect=inside, expectations=entries if any(e.args for e in entries) else ())


def _forbidding_within(step: Step, catalog: Catalog, known_as: Callable[[str], str]) -> Step:
    """A case may forbid neither a tool that is not offered, nor one that it expects."""
    expected = [replace(wanted, tool=known_as(wanted.tool)) for wanted in _expected(step)]
    forbid = []
    for entry in step.forbid:
        names = _offered_as(entry.tool, catalog, known_as)
        each_tool = [replace(entry, tool=name) for name in names]
        harmless = [each for each in each_tool if not any(_bans(each, wanted) for wanted in expected)]
        if harmless == each_tool:
            forbid += [entry] if names else []
        elif is_pattern(entry.tool):
            forbid += harmless
        else:
            step = replace(step, skip=step.skip or CONTRADICTION)
    if not forbid and step.expect is None and not step.expect_all:
        step = replace(step, skip=step.skip or FORBIDS_NOTHING)
    return replace(step, forbid=tuple(forbid))


def _offered_as(name: str, catalog: Catalog, known_as: Callable[[str], str]) -> list[str]:
    """The catalog's tools that a name or a pattern stands for."""
    if known_as(name) in catalog:
        return [known_as(name)]
    return [tool for tool in catalog.names if names_tool(name, tool)]


def doubts_about(step: Step, catalog: Catalog, known_as: Callable[[str], str]) -> Iterator[str]:
    """What a typed label names that the catalog does not have, and the case cannot keep."""
    step = _spelt_as(step, catalog)
    for entry in step.forbid:
        if not _offered_as(entry.tool, catalog, known_as):
            yield f"the forbidden {entry.tool} is not in the catalog, so no case forbids it"
    tools = labelled_tools(step) if step.expect or step.expect_all else []
    outside = [tool for tool in tools if known_as(tool) not in catalog]
    if len(outside) < len(tools):
        yield from (
            f"{tool} is not in the catalog, so labels keep only the tools beside it" for tool in outside
        )


class Namer:
    """Names a call as a skill, or with or without its namespace.

    It must see every run first, since two namespaces may share a name in different runs.
    """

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
