"""Records and replays a user's function, whatever HTTP client it uses, through vcrpy's patches."""

import math
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.redaction import REDACTED_KEY
from pytest_jev.base.tools import Catalog
from pytest_jev.cassettes.exchange import total_latency
from pytest_jev.cassettes.replay import NO_SLOT, ReplayTransport
from pytest_jev.cassettes.spending.budget import BudgetedTransport
from pytest_jev.cassettes.vcr_bridge import Bridge, Halt, Invocation
from pytest_jev.catalogs.frameworks.interception import is_socketpair
from pytest_jev.providers.transport.failures import own_failure
from pytest_jev.providers.transport.keys import key_for
from pytest_jev.providers.transport.messages import Endpoint, read_model
from pytest_jev.providers.transport.seam import current_transport

_USUAL_KEYS = ("TYPESAFE_API_KEY", "OPENROUTER_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY")
# vcrpy patches the whole process, so calls take turns.
_patching = threading.RLock()
_replaying: ContextVar[ReplayTransport | None] = ContextVar("replaying", default=None)


@contextmanager
def stand_in_keys(key_env: str) -> Iterator[None]:
    """Set a stand-in for each missing key, since SDKs refuse to start without one."""
    # CI sets a secret that a fork does not have to the empty string.
    names = [name for name in ([key_env] if key_env else _USUAL_KEYS) if not os.environ.get(name)]
    empty = {name: "" for name in names if name in os.environ}
    os.environ.update(dict.fromkeys(names, REDACTED_KEY))
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(empty)


class OwnClientRouter:
    def __init__(self, router: Router, endpoint: Endpoint) -> None:
        self._router = router
        self._endpoint = endpoint
        self._bridge = Bridge(self._endpoint, [*filter(None, [endpoint.key_env]), *_USUAL_KEYS])

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        transport = current_transport()
        replay = (
            ReplayTransport(NO_SLOT, (), transport) if isinstance(transport, BudgetedTransport) else transport
        )
        if not isinstance(replay, ReplayTransport):
            return self._router(state, catalog)
        start = len(replay.used)
        invocation, decision = self._with_retries(replay, partial(self._router, state, catalog))
        replies = [exchange.reply for exchange in replay.used[start:]]
        if not replies:
            return decision
        return replace(
            decision,
            fallback=decision.fallback or own_failure(replies[-1]),
            model=decision.model or read_model(replies[-1]),
            latency_ms=total_latency(replay.used[start:]),
            cost_usd=_total_cost(invocation, decision.cost_usd),
        )

    def _with_retries(
        self, replay: ReplayTransport, ask: Callable[[], Decision]
    ) -> tuple[Invocation, Decision]:
        start, retried = len(replay.used), 0
        while True:
            invocation, decision = Invocation(replay), None
            try:
                decision = self._invoke(invocation, ask)
            finally:
                if replay.paid:
                    with replay.noting_failure():
                        replay.paid.enter(invocation.expenses, _declared_for_expenses(invocation, decision))
            # The function may have swallowed the error, and what it then returned is no answer.
            if replay.failure:
                raise replay.failure
            failure = invocation.failure
            if failure is None:
                if decision is None:
                    raise NotMeasured("this request has no recording")
                return invocation, decision
            assert replay.paid
            if not replay.paid.network.wait_to_retry(failure, retried):
                with replay.noting_failure():
                    raise failure.error
            replay.rewind(start)
            retried += 1

    def _invoke(self, invocation: Invocation, ask: Callable[[], Decision]) -> Decision | None:
        """Call the function once. Return None if it raised because a request of its got no answer."""
        replay = invocation.replay
        start = len(replay.used)
        with _patching, ExitStack() as stack:
            if replay.paid is None:
                stack.enter_context(stand_in_keys(self._endpoint.key_env or ""))
                stack.enter_context(_offline(replay))
            else:
                stack.enter_context(replay.noting_failure())
                key_for(self._endpoint)
            stack.enter_context(self._bridge.carrying(invocation))
            try:
                return ask()
            except (Exception, Halt, BaseExceptionGroup):
                if invocation.failure or replay.failure or replay.missed:
                    return None
                fallback = own_failure(replay.used[-1].reply) if replay.used[start:] else None
                if fallback is None:
                    raise
                return Decision(None, fallback=fallback)


def _total_cost(invocation: Invocation, declared_usd: float | None) -> float | None:
    """Return the cost that the function declares, but no less than its answers are known to cost."""
    known_usd = sum(cost or 0.0 for cost in invocation.costs)
    if declared_usd is not None:
        return max(declared_usd, known_usd)
    if None in invocation.costs:
        return None
    return known_usd


def _declared_for_expenses(invocation: Invocation, decision: Decision | None) -> float | None:
    """Subtract from the declared cost the answers that were replayed or are in the ledger already."""
    if decision is None or decision.cost_usd is None:
        return None
    known_usd = sum(cost or 0.0 for cost in invocation.costs)
    if known_usd and math.isclose(decision.cost_usd, known_usd):
        # It passed on a cost that it was told, which says nothing of its other requests.
        return None
    elsewhere_usd = known_usd - sum(each.usd for each in invocation.expenses if each.is_known)
    return decision.cost_usd - elsewhere_usd


@contextmanager
def _offline(replay: ReplayTransport) -> Iterator[None]:
    """Keeps a replay off the network, also where vcrpy's patches do not reach the user's client."""
    _add_audit_hook()
    token = _replaying.set(replay)
    try:
        yield
    finally:
        _replaying.reset(token)


@cache
def _add_audit_hook() -> None:
    """Add the audit hook, once and only where it is needed, since it cannot be removed."""
    sys.addaudithook(_refuse_connection)


def _refuse_connection(event: str, args: tuple[Any, ...]) -> None:
    if event != "socket.connect":
        return
    replay = _replaying.get()
    connection, address = args
    if (
        replay
        and connection.family in (socket.AF_INET, socket.AF_INET6)
        and not is_socketpair(sys._getframe(1))
    ):
        connection.close()
        with replay.noting_failure():
            raise NotMeasured(
                f"the router connects to {address[0]}:{address[1]} in a way that cannot be recorded; "
                "use httpx, requests, urllib or aiohttp there, or set record = false"
            )
