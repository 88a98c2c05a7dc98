"""Records and replays a user's function, whatever HTTP client it uses, through vcrpy's patches."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from pytest_jev.model.catalog import Catalog
from pytest_jev.model.decision import Decision, Router, State
from pytest_jev.recording.budget import PaidLine
from pytest_jev.recording.offline import offline
from pytest_jev.recording.tape import Tape
from pytest_jev.routers.decisions import model_of
from pytest_jev.routers.failures import own_failure
from pytest_jev.routers.secrets import REDACTED, key_for
from pytest_jev.routers.wire import Endpoint, cost_of, current_line

_USUAL_KEYS = ("TYPESAFE_API_KEY", "OPENROUTER_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY")
# vcrpy patches the whole process, so calls take turns.
_patching = threading.RLock()


@contextmanager
def stand_in_keys(key_env: str) -> Iterator[None]:
    """SDKs refuse to start without a key, and replay needs none."""
    # CI sets a secret that a fork does not have to the empty string.
    names = [name for name in ([key_env] if key_env else _USUAL_KEYS) if not os.environ.get(name)]
    empty = {name: "" for name in names if name in os.environ}
    os.environ.update(dict.fromkeys(names, REDACTED))
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(empty)


class OwnClientRouter:
    def __init__(self, router: Router, key_env: str, usd_per_million_input: float) -> None:
        from pytest_jev.recording.vcr_bridge import Bridge

        self._router = router
        self._endpoint = Endpoint("the router's service", key_env or None, usd_per_million_input)
        self._bridge = Bridge(self._endpoint, [key_env, *_USUAL_KEYS] if key_env else _USUAL_KEYS)

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        line = current_line()
        tape = Tape("", (), line) if isinstance(line, PaidLine) else line
        if not isinstance(tape, Tape):
            return self._router(state, catalog)
        start = len(tape.used)
        try:
            decision = self._attempts(tape, state, catalog)
        except Exception:
            if tape.missed or tape.failure or not tape.used[start:]:
                raise
            if not (fallback := own_failure(tape.used[-1].reply)):
                raise
            decision = Decision(None, fallback=fallback)
        replies = [exchange.reply for exchange in tape.used[start:]]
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

    def _attempts(self, tape: Tape, state: State, catalog: Catalog) -> Decision:
        start, attempt = len(tape.used), 0
        while True:
            with _patching, ExitStack() as stack:
                if tape.paid is None:
                    stack.enter_context(stand_in_keys(self._endpoint.key_env or ""))
                    stack.enter_context(offline(tape))
                else:
                    stack.enter_context(tape.noting_failure())
                    key_for(self._endpoint)
                call = stack.enter_context(self._bridge.carrying(tape))
                try:
                    decision = self._router(state, catalog)
                except Exception:
                    if not (call.trouble or tape.failure):
                        raise
                # The function may have swallowed the error, and what it then returned is no answer.
                if tape.failure:
                    raise tape.failure
                if (trouble := call.trouble) is None:
                    return decision
                network = tape.paid.network if tape.paid and trouble.is_transient else None
                if not (network and network.wait_to_retry(attempt, trouble.asked_wait)):
                    raise trouble.error
            tape.rewind(start)
            attempt += 1
