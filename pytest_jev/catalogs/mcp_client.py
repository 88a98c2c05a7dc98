"""Asks live MCP servers for their tools, through the official SDK."""

import asyncio
import logging
import os
import re
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from pytest_jev.base.errors import InputError, NotMeasured, RoutingError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.catalogs.mcp_listing import ToolListing, list_served_skills, rename_taken_skills, steady_name
from pytest_jev.catalogs.mcp_server import Server
from pytest_jev.catalogs.server_processes import ServerProcesses
from pytest_jev.catalogs.tool_definitions import is_app_only

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")
_Question = Callable[["Client", ToolListing], Awaitable[T]]

_AT_ONCE = 8
_TIMEOUT_S = 30.0
# For a command that builds the server first.
BUILD_TIMEOUT_S = 180.0
_LONGEST_CAUSE = 300
_LINES_SHOWN = 8
# Node's stack frames and closing line, which would crowd out the error above them.
_NOISE = re.compile(r"\s+at .*|Node\.js v.*|\s*")
_LOG_TAIL = 64 * 1024
# What a server that speaks only SSE answers to a POST.
_NOT_STREAMABLE = (400, 404, 405)


@cache
def load_sdk() -> None:
    """Import the SDK, which takes about a second."""
    from mcp import Client  # noqa: F401

    # Where logging is not set up, the SDK would print tracebacks that quote what a server sent.
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(logging.NullHandler())


def list_tools(servers: Sequence[Server], timeout_s: float | None = None) -> list[Catalog]:
    """A catalog for each server, under its name. Raises NotMeasured, naming every server that failed."""
    defaults = {id(server): BUILD_TIMEOUT_S if server.script else _TIMEOUT_S for server in servers}
    limits = {
        key: startup_timeout_s(each) if timeout_s is None else timeout_s for key, each in defaults.items()
    }
    load_sdk()

    async def ask_all() -> list[Catalog | BaseException]:
        turns = asyncio.Semaphore(_AT_ONCE)

        async def ask(server: Server) -> Catalog:
            async with turns:
                return await _talk(server, limits[id(server)], partial(_read_catalog, server))

        return await asyncio.gather(*map(ask, servers), return_exceptions=True)

    with ServerProcesses() as processes:
        answers = processes.run(ask_all())
    failures = [answer for answer in answers if isinstance(answer, BaseException)]
    if failures:
        raise NotMeasured("\n".join(map(str, failures)))
    return [answer for answer in answers if isinstance(answer, Catalog)]


def startup_timeout_s(default_s: float) -> float:
    """MCP_TIMEOUT is in milliseconds, as it is for Claude Code."""
    given = os.environ.get("MCP_TIMEOUT", "").strip()
    if not given:
        return default_s
    if not given.isdecimal():
        raise InputError("MCP_TIMEOUT should be a whole number of milliseconds, such as 60000")
    return float(given) / 1000


def probe_ms(server: Server, timeout_s: float) -> float | None:
    """How long the first page of tools took, or None. The newest protocol has no ping."""

    async def timed(client: "Client", _: ToolListing) -> float:
        start = time.perf_counter()
        await client.list_tools()
        return (time.perf_counter() - start) * 1000

    try:
        return asyncio.run(_talk(server, timeout_s, timed))
    except RoutingError:
        return None


async def _read_catalog(server: Server, client: "Client", listing: ToolListing) -> Catalog:
    reported = steady_name(client.server_info.name) if client.server_info else ""
    name = server.name or server.without_secrets(reported) or server.label
    tools = []
    for tool in await listing.all_tools(client):
        if server.offers(tool["name"]) and not is_app_only(tool):
            fields = [tool["name"], tool.get("description") or tool.get("title") or "", tool["inputSchema"]]
            tools.append(replace(Tool(*server.without_secrets(fields)), kind="mcp", server=name))
    for skill in rename_taken_skills(await list_served_skills(client), [tool.name for tool in tools]):
        fields = [skill.name, skill.description]
        tools.append(replace(Tool(*server.without_secrets(fields)), kind="skill", server=name))
    instructions = server.without_secrets((client.instructions or "").strip())
    return Catalog(tuple(tools), name, instructions={name: instructions} if instructions else {})


async def _talk(server: Server, timeout_s: float, ask: _Question[T]) -> T:
    """Ask the server. Like the editors, try SSE at a URL that does not take streamable HTTP."""
    statuses: list[int] = []
    deadline = time.monotonic() + timeout_s
    try:
        return await _session(server, timeout_s, ask, statuses)
    except NotMeasured:
        if statuses and all(status in _NOT_STREAMABLE for status in statuses):
            with suppress(NotMeasured):
                return await _session(replace(server, sse=True), deadline - time.monotonic(), ask, [])
        raise


async def _session(server: Server, timeout_s: float, ask: _Question[T], statuses: list[int]) -> T:
    """Connect once and ask. The status of each HTTP POST is added to `statuses`."""
    import anyio
    from mcp import Client

    listing = ToolListing()
    answers: list[T] = []
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            with anyio.fail_after(timeout_s):
                async with AsyncExitStack() as stack:
                    transport = await _transport(server, stack, log, statuses)
                    client = Client(transport, cache=None, middleware=[listing])
                    answers.append(await ask(await stack.enter_async_context(client), listing))
        except Exception as error:
            # Trouble in hanging up takes nothing from an answer.
            if not answers:
                raise _failure(server, error, timeout_s, statuses, last_lines(server, log)) from None
    return answers[0]


async def _transport(server: Server, stack: AsyncExitStack, log: TextIO, statuses: list[int]) -> Any:
    import httpx2
    from mcp.client.sse import sse_client
    from mcp.client.stdio import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            statuses.append(response.status_code)

    if server.command:
        program, *args = server.argv
        env = {**({} if server.name else os.environ), **server.env}
        return stdio_client(StdioServerParameters(command=program, args=args, env=env, cwd=server.cwd), log)
    if server.sse:
        return sse_client(server.url, dict(server.headers))
    http = httpx2.AsyncClient(headers=dict(server.headers), timeout=None, event_hooks={"response": [note]})
    return streamable_http_client(server.url, http_client=await stack.enter_async_context(http))


def last_lines(server: Server, log: TextIO) -> list[str]:
    """The end of what the server wrote to stderr, without secrets."""
    log.buffer.seek(max(log.buffer.seek(0, os.SEEK_END) - _LOG_TAIL, 0))
    lines = server.fit_to_show(log.buffer.read().decode("utf-8", "replace")).splitlines()
    return [line[:_LONGEST_CAUSE] for line in lines if not _NOISE.fullmatch(line)][-_LINES_SHOWN:]


def _failure(
    server: Server, error: BaseException, timeout_s: float, statuses: list[int], written: list[str]
) -> NotMeasured:
    import httpx2

    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    status = statuses[-1] if statuses else 0
    if isinstance(error, httpx2.HTTPStatusError):
        status = error.response.status_code
    if isinstance(error, TimeoutError):
        cause = f"did not answer in {timeout_s:g} s; check that it runs, or set MCP_TIMEOUT, in milliseconds"
    elif server.command and isinstance(error, OSError):
        cause = f"cannot be started: {error.strerror}; check its command, and that the program is installed"
    elif status in (401, 403):
        cause = f'answered HTTP {status}; give it a valid key under "headers" in a .mcp.json'
    elif status >= 300:
        cause = f"answered HTTP {status}; check that the URL is its MCP endpoint, which often ends in /mcp"
    elif isinstance(error, NotMeasured):
        cause = f"cannot be read: {_shown(server, str(error))}"
    else:
        # Only the first line: the rest of a validation error quotes values, cut where no secret is found.
        said = _shown(server, str(error)).partition("\n")[0] or type(error).__name__
        cause = f"failed: {said}; check that it runs and speaks MCP"
    if written:
        cause += ". It wrote:" + "".join(f"\n  {line}" for line in written)
    return NotMeasured(f"the MCP server {server.label} {cause}")


def _shown(server: Server, text: str) -> str:
    return server.fit_to_show(text)[:_LONGEST_CAUSE]
