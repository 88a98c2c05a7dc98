"""A catalog that the user's code defines: tools, an agent or a server, or a function that returns one."""

import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, ValuesView
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, TypeVar

from pytest_jev.base.agent_setup import AgentSetup, clock_at, is_production, real_now, setup_for
from pytest_jev.base.errors import NotMeasured, RoutingError, SettingsError
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.text import MAX_ENTRIES
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.frameworks.framework import INSTRUCTIONS, Agent, Unreadable, given_deps
from pytest_jev.catalogs.frameworks.known_frameworks import find_framework
from pytest_jev.catalogs.source_kinds import Source
from pytest_jev.catalogs.tool_definitions import catalog_from, type_name

_Result = TypeVar("_Result")
_TIMEOUT_S = 60.0
# Time to stop the servers that were started.
_GRACE_S = 5.0
# It differs from today in the year, month, day, weekday, hour and minute.
_ANOTHER_DATE = timedelta(days=403, hours=7, minutes=7)
_REMEDY = (
    "it should be a list of tools, an agent, toolset or server of LangChain, pydantic-ai, OpenAI Agents, "
    "FastMCP or the MCP SDK, or a function that returns one"
)


def catalog_from_code(name: str, source: str, root: Path) -> Catalog:
    return read_code(name, source, root).catalog


def read_code(name: str, source: str, root: Path) -> Source:
    setup = setup_for(root)
    with _loaded(source, setup) as (value, make_deps):
        if inspect.isawaitable(value) or find_framework(value):
            value, definitions, agent = _run_async(partial(_read_whole, value, make_deps, source), source)
        else:
            definitions, agent = _read_definitions(_list_members(value, source), source), None
        if agent and setup.routing(source).is_the_agent:
            # The agent itself decides at each step which of its tools to offer.
            definitions += agent.list_withheld([each.get("name") for each in definitions])
        elif agent and setup.now is None and not is_production.get():
            agent = _without_dated_instructions(agent, value, source)
    if not definitions:
        raise SettingsError(f"the catalog {source} offers no tools; {_REMEDY}")
    if isinstance(value, Catalog):
        return Source(replace(catalog_from(definitions, name, source), instructions=value.instructions))
    return Source(_build_catalog(definitions, name, source), agent)


def agent_from_code(source: str, root: Path) -> Agent | None:
    """Load the agent that a source names, if it is one, without reading its tools."""

    async def describe(value: Any, make_deps: Callable[[], Any]) -> Agent | None:
        given_deps.set(await resolved(make_deps()))
        return await _describe(await resolved(value))

    with _loaded(source, setup_for(root)) as (value, make_deps):
        if not (inspect.isawaitable(value) or find_framework(value)):
            return None
        return _run_async(partial(describe, value, make_deps), source)


def load_deps(reference: str | None, setup: AgentSetup) -> Callable[[], Any]:
    """Return what makes the deps of a run. A router's `deps` may name a function, or the value itself."""
    value = setup.load(reference) if reference else None
    return value if inspect.isroutine(value) or isinstance(value, type | partial) else lambda: value


async def resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


@contextmanager
def _loaded(source: str, setup: AgentSetup) -> Iterator[tuple[Any, Callable[[], Any]]]:
    """Yield the source's object, and what makes its deps, under the agent's clock."""
    with _reporting_errors(source):
        value, make_deps = setup.load(source), load_deps(setup.routing(source).deps, setup)
        with setup.applied():
            # Outside any event loop, since a factory may start one.
            yield value() if _is_factory(value) else value, make_deps


async def _describe(value: Any) -> Agent | None:
    framework = find_framework(value)
    return await framework.describe(value) if framework else None


def _without_dated_instructions(agent: Agent, value: Any, source: str) -> Agent:
    """Drop instructions that read the real clock, which would make every recording stale by tomorrow."""
    if not agent.instructions:
        return agent
    with clock_at(real_now() + _ANOTHER_DATE):
        later = _run_async(partial(_describe, value), source)
    return agent if later and later.instructions == agent.instructions else replace(agent, instructions=None)


@contextmanager
def _reporting_errors(source: str) -> Iterator[None]:
    try:
        yield
    except RoutingError:
        raise
    except (Exception, SystemExit) as error:
        raise SettingsError(f"the catalog {source} raised {cause_of(error)}") from None


def catalog_of(tools: Iterable[Any], source: str = "tools") -> Catalog:
    """Build a catalog from tools of any kind, those of agent frameworks included."""
    if isinstance(tools, Catalog):
        return tools
    members = [tools] if find_framework(tools) else list(tools)
    return _build_catalog(_read_definitions(members, source), "", source)


def _build_catalog(definitions: list[Any], name: str, source: str) -> Catalog:
    instructions = {
        each["server"] or "": each[INSTRUCTIONS]
        for each in definitions
        if isinstance(each, dict) and each.get(INSTRUCTIONS)
    }
    return replace(catalog_from(definitions, name, source), instructions=instructions)


def _is_factory(value: Any) -> bool:
    """Whether the value is a function that makes the tools. A tool may be callable too, and must not run."""
    if find_framework(value) or not callable(value):
        return False
    if any(hasattr(value, key) for key in ("name", "description", "metadata", "tool_name")):
        return False
    try:
        inspect.signature(value).bind()
    except TypeError:
        return False
    except ValueError:
        # Some built-in functions have no signature.
        pass
    return True


def _list_members(value: Any, source: str) -> list[Any]:
    if find_framework(value):
        return [value]
    tools = value.get("tools") if isinstance(value, Mapping) else value
    if isinstance(tools, list | tuple | Catalog | ValuesView | Iterator):
        return list(islice(tools, MAX_ENTRIES + 1))
    if inspect.isroutine(value):
        raise SettingsError(f"the catalog {source} is a function that needs arguments; {_REMEDY}")
    raise SettingsError(
        f"the catalog {source} is of the type {type_name(value)}; {_REMEDY}. For any other agent, "
        "list its tools' names and set routers.agent.call"
    )


def _read_definitions(members: list[Any], source: str) -> list[Any]:
    if not any(map(find_framework, members)):
        return members
    return _run_async(partial(_read, members, source), source)


async def _read_whole(
    value: Any, make_deps: Callable[[], Any], source: str
) -> tuple[Any, list[Any], Agent | None]:
    """Read in one event loop, since what an async factory returns may hold connections that it opened."""
    value = await resolved(value)
    given_deps.set(await resolved(make_deps()))
    return value, await _read(_list_members(value, source), source), await _describe(value)


async def _read(members: list[Any], source: str) -> list[Any]:
    definitions: list[Any] = []
    for framework, group in groupby(members, find_framework):
        values = list(group)
        try:
            definitions += await framework.read(values) if framework else values
        except Exception as error:
            kinds = " or ".join(dict.fromkeys(map(type_name, values)))
            raise SettingsError(
                f"the {kinds} of the catalog {source} cannot be read: {_explain_failure(error)}"
            ) from None
    return definitions


def _explain_failure(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # A framework may wrap what a user's filter raised.
    for cause in (error, error.__cause__):
        if isinstance(cause, Unreadable | NotMeasured):
            return str(cause)
    return (
        f"{cause_of(error)}; fix that, or name a list of its tools, or a file from jev-routing catalog pull"
    )


def _run_async(work: Callable[[], Awaitable[_Result]], source: str) -> _Result:
    """Await the work in a new thread: the caller's may be running an event loop, and the work may hang."""
    # Slow to import, and a catalog in a file never needs them.
    import asyncio

    from pytest_jev.catalogs.server_processes import ServerProcesses

    future: Future[_Result] = Future()

    async def within_limit() -> None:
        async with asyncio.timeout(_TIMEOUT_S):
            try:
                future.set_result(await work())
            except (Exception, SystemExit) as error:
                future.set_exception(error)

    def run() -> None:
        with suppress(TimeoutError):
            processes.run(within_limit())

    thread = threading.Thread(target=copy_context().run, args=(run,), name="jev-routing-catalog", daemon=True)
    with ServerProcesses() as processes:
        thread.start()
        thread.join(_TIMEOUT_S + _GRACE_S)
    if not future.done():
        remedy = "check the servers that it connects to, or use a file from jev-routing catalog pull"
        raise SettingsError(f"the catalog {source} gave no tools in {_TIMEOUT_S:g} s; {remedy}")
    return future.result()
