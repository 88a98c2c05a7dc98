"""Asks live MCP servers for their tools, through the official SDK."""

import asyncio
import logging
import os
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from pytest_jev.catalogs.mcp_config import Server
from pytest_jev.errors import InputError, NotMeasured, RoutingError, missing_extra
from pytest_jev.files.text import is_too_deep, too_deep
from pytest_jev.model.catalog import Tool

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")

_MOST_PAGES = 1_000
_MOST_TOOLS = 10_000
_AT_ONCE = 8
_LONGEST_CAUSE = 300
_LOG_TAIL = 64 * 1024


@cache
def require_sdk() -> None:
    try:
        from mcp import Client  # noqa: F401
    except ImportError:
        raise missing_extra("mcp", "Talking to MCP servers") from None
    # Where logging is not set up, the SDK would print tracebacks that quote what a server sent.
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(logging.NullHandler())


def list_tools(servers: Sequence[Server], timeout_s: float) -> list[tuple[str, list[Tool]]]:
    """Each server's name and tools. Raises NotMeasured, naming every server that failed."""
    require_sdk()

    async def ask_all() -> list[tuple[str, list[Tool]] | BaseException]:
        turns = asyncio.Semaphore(_AT_ONCE)

        async def ask(server: Server) -> tuple[str, list[Tool]]:
            async with turns:
                return await _talk(server, timeout_s, lambda client: _listing(client, server))

        return await asyncio.gather(*map(ask, servers), return_exceptions=True)

    answers = asyncio.run(ask_all())
    if failures := [answer for answer in answers if isinstance(answer, BaseException)]:
        is_input = all(isinstance(failure, InputError) for failure in failures)
        raise (InputError if is_input else NotMeasured)("\n".join(map(str, failures)))
    return [answer for answer in answers if isinstance(answer, tuple)]


def probe_ms(server: Server, timeout_s: float) -> float | None:
    """How long the first page of tools took, or None. The newest protocol has no ping."""

    async def timed(client: "Client") -> float:
        start = time.perf_counter()
        await client.list_tools()
        return (time.perf_counter() - start) * 1000

    try:
        return asyncio.run(_talk(server, timeout_s, timed))
    except RoutingError:
        return None


async def _listing(client: "Client", server: Server) -> tuple[str, list[Tool]]:
    reported = client.server_info.name if client.server_info else ""
    name = server.name or server.without_secrets(reported) or server.label
    if client.server_capabilities.tools is None:
        return name, []
    tools: dict[str, Tool] = {}
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        for listed in page.tools:
            if is_too_deep([[listed.input_schema]]):
                raise NotMeasured(f"the schema of {listed.name} {too_deep()}")
            fields = [listed.name, listed.description or listed.title or "", listed.input_schema]
            tool = replace(Tool(*server.without_secrets(fields)), kind="mcp", server=name)
            if not tool.name or tools.setdefault(tool.name, tool) != tool:
                raise NotMeasured(f"it lists a tool whose name, {tool.name!r}, is not its own; rename it")
        # An empty cursor is a cursor.
        if page.next_cursor is None:
            if len(tools) <= _MOST_TOOLS:
                return name, list(tools.values())
        elif page.next_cursor == cursor:
            raise NotMeasured("it sends the same page again and again; mend its paging")
        if len(tools) > _MOST_TOOLS:
            break
        cursor = page.next_cursor
    raise NotMeasured(f"its list is over the limit of {_MOST_TOOLS:,} tools or {_MOST_PAGES:,} pages")


async def _talk(server: Server, timeout_s: float, ask: Callable[["Client"], Awaitable[T]]) -> T:
    import anyio
    from mcp import Client

    statuses: list[int] = []
    answers: list[T] = []
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            with anyio.fail_after(timeout_s):
                async with AsyncExitStack() as stack:
                    transport = await _transport(server, stack, log, statuses)
                    client = await stack.enter_async_context(Client(transport, cache=None))
                    answers.append(await ask(client))
        except Exception as error:
            # Trouble in hanging up takes nothing from an answer.
            if not answers:
                raise _failure(server, error, timeout_s, statuses, _last_line(log)) from None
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
        program, *args = server.command
        env = dict(server.env if server.name else os.environ)
        return stdio_client(StdioServerParameters(command=program, args=args, env=env, cwd=server.cwd), log)
    if server.sse:
        return sse_client(server.url, dict(server.headers))
    http = httpx2.AsyncClient(headers=dict(server.headers), timeout=None, event_hooks={"response": [note]})
    return streamable_http_client(server.url, http_client=await stack.enter_async_context(http))


def _last_line(log: TextIO) -> str:
    log.buffer.seek(max(log.buffer.seek(0, os.SEEK_END) - _LOG_TAIL, 0))
    return log.buffer.read().decode("utf-8", "replace").strip().rpartition("\n")[2]


def _failure(
    server: Server, error: BaseException, timeout_s: float, statuses: list[int], last_line: str
) -> RoutingError:
    import httpx2

    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else [0, *statuses][-1]
    start = f"the MCP server {server.label}"
    if isinstance(error, TimeoutError):
        cause = f"did not answer in {timeout_s:g} s; check that it runs, or raise --timeout"
    elif server.command and isinstance(error, OSError):
        return InputError(f'{start} cannot be started: {error.strerror}; check its "command" and "cwd"')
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
    return NotMeasured(
        f"{start} {cause}" + (f". It last said: {_shown(server, last_line)}" * bool(last_line))
    )


def _shown(server: Server, text: str) -> str:
    return server.fit_to_show(text)[:_LONGEST_CAUSE]
