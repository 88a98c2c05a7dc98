"""Runs the agent until it is about to send a request that has no answer yet, and takes that request."""

import asyncio
import inspect
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_jev.base.agent_setup import AgentSetup, fixture_scope
from pytest_jev.base.errors import NotMeasured, RoutingError
from pytest_jev.base.json_values import compact_json
from pytest_jev.base.redaction import cause_of
from pytest_jev.catalogs.frameworks.client_hooks import hook_clients
from pytest_jev.catalogs.frameworks.framework import Messages
from pytest_jev.catalogs.frameworks.interception import Incoming, Outgoing
from pytest_jev.catalogs.frameworks.isolation import isolated
from pytest_jev.providers.agent.agent_requests import AgentRequest, RequestKey, identify_request
from pytest_jev.providers.event_loop import awaited
from pytest_jev.providers.transport.messages import Reply, Request
from pytest_jev.providers.transport.seam import using_transport

_TIMEOUT_S = 60.0
_MOST_BYTES_KEPT = 64_000_000


class Taken(NamedTuple):
    """Where the agent's run stopped. Without a `request`, it ended by itself with `last_words`."""

    request: AgentRequest | None
    key: RequestKey = ("", "", b"")
    last_words: str = ""
    # How many of the answers that it was given it has asked for.
    answered: int = 0


@dataclass(frozen=True, eq=False)
class RunnableAgent:
    source: str
    run: Callable[[Messages, Any], Any]
    make_deps: Callable[[], Any]
    setup: AgentSetup
    output_tools: frozenset[str] = frozenset()


class RequestTaker:
    """Agents run one at a time and never wait for a service, so their code need not be thread-safe.

    A recording plans, sends and replays the same requests, so the latest are kept.
    """

    def __init__(self, convert: Callable[[Outgoing, Collection[str]], AgentRequest]) -> None:
        self._convert = convert
        self._kept: OrderedDict[object, Taken] = OrderedDict()
        self._bytes_kept = 0
        self._keeping = threading.Lock()

    def take(
        self,
        agent: RunnableAgent,
        messages: Messages,
        answers: Mapping[RequestKey, Incoming],
        tools: Collection[str],
    ) -> Taken:
        """`answers` are those to the agent's earlier requests. `tools` are the catalog's names."""
        key = (agent, compact_json(messages), tuple(answers.values()), tools, fixture_scope())
        taken = self._kept.get(key)
        if taken is None:
            taken = self._run(agent, messages, answers, tools)
            with self._keeping:
                if key not in self._kept:
                    self._kept[key] = taken
                    self._bytes_kept += len(taken.key[2])
                while self._bytes_kept > _MOST_BYTES_KEPT:
                    self._bytes_kept -= len(self._kept.popitem(last=False)[1].key[2])
        return taken

    def _run(
        self,
        agent: RunnableAgent,
        messages: Messages,
        answers: Mapping[RequestKey, Incoming],
        tools: Collection[str],
    ) -> Taken:
        last_words = ""
        try:
            with (
                agent.setup.applied(),
                using_transport(_send_directly),
                isolated(lambda outgoing: answers.get(identify_request(outgoing))) as run,
            ):
                deps = _finish(agent.make_deps(), agent.source)
                last_words = _finish(_run_with_room(agent, messages, deps), agent.source)
        except RoutingError:
            raise
        except Exception as error:
            raise NotMeasured(
                f"before it asked its model, {agent.source} raised {cause_of(error).rstrip('.')}; in a "
                'router with kind = "agent", set `deps` for its deps or context, or `call` for anything else'
            ) from None
        if run.refusal and hook_clients():
            # It imported its HTTP client only during the run.
            return self._run(agent, messages, answers, tools)
        if run.refusal:
            raise NotMeasured(f"{agent.source} cannot be tested: {run.refusal}")
        if run.stopped_at is None:
            return Taken(None, last_words=str(last_words or ""), answered=run.answered)
        return Taken(
            self._convert(run.stopped_at, tools), identify_request(run.stopped_at), answered=run.answered
        )


def _run_with_room(agent: RunnableAgent, messages: Messages, deps: Any) -> Any:
    """CPython keeps frames in 16 KB chunks, and maps and unmaps one whenever a call crosses their edge.

    Under pytest's deep stack, that took a fifth of a LangChain agent's replay. This function's frame is
    made so large that it gets a chunk of 1 MB, half of which is left for the agent's calls.
    """
    return agent.run(messages, deps)


_run_with_room.__code__ = _run_with_room.__code__.replace(co_stacksize=2**16)


def _send_directly(request: Request) -> Reply:
    """One of our routers within the agent is intercepted like any other client of the agent's."""
    from pytest_jev.providers.transport.http import production_transport

    hook_clients()
    return production_transport(request)


def _finish(result: Any, source: str) -> Any:
    """Await a result, or run a generator to its end. A function that streams does nothing until then."""
    if inspect.isgenerator(result):
        return "".join(map(str, result))
    if inspect.isawaitable(result) or inspect.isasyncgen(result):
        return awaited(_within_limit(result, source))
    return result


async def _within_limit(result: Any, source: str) -> Any:
    try:
        async with asyncio.timeout(_TIMEOUT_S) as limit:
            if inspect.isasyncgen(result):
                return "".join([str(piece) async for piece in result])
            return await result
    except TimeoutError:
        if not limit.expired():
            raise
    raise NotMeasured(f"{source} asked no model in {_TIMEOUT_S:g} s; check what it waits for")
