"""Records and replays a user's function, whatever HTTP client it uses, through vcrpy's patches."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from pytest_jev.model.catalog import Catalog
from pytest_jev.model.decision import Decision, Router, State
from pytest_jev.recording.offline import offline
from pytest_jev.recording.replay_transport import ReplayTransport
from pytest_jev.redaction import REDACTED_KEY
from pytest_jev.spending.budget import BudgetedTransport
from pytest_jev.spending.prices import cost_of
from pytest_jev.transport.failures import own_failure
from pytest_jev.transport.keys import key_for
from pytest_jev.transport.messages import Endpoint, model_of
from pytest_jev.transport.seam import current_transport

_USUAL_KEYS = ("TYPESAFE_API_KEY", "OPENROUTER_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY")
# vcrpy patches the whole process, so calls take turns.
_patching = threading.RLock()


@contextmanager
def stand_in_keys(key_env: str) -> Iterator[None]:
    """SDKs refuse to start without a key, and replay needs none."""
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
        from pytest_jev.recording.vcr_bridge import Bridge

        self._router = router
        self._endpoint = endpoint
        self._bridge = Bridge(self._endpoint, [*filter(None, [endpoint.key_env]), *_USUAL_KEYS])

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        transport = current_transport()
        replay = ReplayTransport("", (), transport) if isinstance(transport, BudgetedTransport) else transport
        if not isinstance(replay, ReplayTransport):
            return self._router(state, catalog)
        start = len(replay.used)
        try:
            decision = self._attempts(replay, state, catalog)
        except Exception:
            if replay.missed or replay.failure or not replay.used[start:]:
                raise
            if not (fallback := own_failure(replay.used[-1].reply)):
                raise
            decision = Decision(None, fallback=fallback)
        replies = [exchange.reply for exchange in replay.used[start:]]
        if not replies:
            return decision
        costs = [cost for reply in replies if (cost := cost_of(reply, self._endpoint)) is not None]
        return replace(
            decision,
            fallback=decision.fallback or own_failure(replies[-1]),
            model=decision.model or model_of(replies[-1]),
            latency_ms=sum(reply.latency_ms or 0 for reply in replies),
            cost_usd=sum(costs) if len(costs) == len(replies) else decision.cost_usd,
        )

    def _attempts(self, replay: ReplayTransport, state: State, catalog: Catalog) -> Decision:
        start, attempt = len(replay.used), 0
        while True:
            with _patching, ExitStack() as stack:
                if replay.paid is None:
                    stack.enter_context(stand_in_keys(self._endpoint.key_env or ""))
                    stack.enter_context(offline(replay))
                else:
                    stack.enter_context(replay.noting_failure())
                    key_for(self._endpoint)
                invocation = stack.enter_context(self._bridge.carrying(replay))
                try:
                    decision = self._router(state, catalog)
                except Exception:
                    if not (invocation.trouble or replay.failure):
                        raise
                # The function may have swallowed the error, and what it then returned is no answer.
                if replay.failure:
                    raise replay.failure
                if (trouble := invocation.trouble) is None:
                    return decision
                network = replay.paid.network if replay.paid and trouble.is_transient else None
                if not (network and network.wait_to_retry(attempt, trouble.asked_wait)):
                    raise trouble.error
            replay.rewind(start)
            attempt += 1
