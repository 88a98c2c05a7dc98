"""The user's own function as a router."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.errors import SettingsError
from pytest_jev.base.forking import delaying_forks
from pytest_jev.base.json_values import amount, are_probabilities
from pytest_jev.base.redaction import own_secrets, without_keys
from pytest_jev.base.run import Call
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.base.user_code import import_function
from pytest_jev.base.validation import Reference, Variable
from pytest_jev.providers.apis.conversation import parsed_arguments, plain_arguments
from pytest_jev.providers.router_table import BuildContext, PriceTable, RouterTable
from pytest_jev.providers.transport.messages import Endpoint


@dataclass(frozen=True)
class PythonRouter:
    function: Callable[[State, Catalog], Any]

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        answer = self.function(state, catalog)
        if inspect.iscoroutine(answer):
            answer = _awaiter()(answer)
        return _to_decision(answer, catalog)


@cache
def _awaiter() -> Callable[[Any], Any]:
    # asyncio is slow to import, and few routers need it.
    with delaying_forks():
        from pytest_jev.providers.event_loop import awaited
    return awaited


def _to_decision(answer: object, catalog: Catalog) -> Decision:
    """Turn whatever the function returned into a Decision that can be graded."""
    if answer is None or isinstance(answer, str):
        answer = Decision(answer)
    if not isinstance(answer, Decision) or not isinstance(answer.choice, str | None):
        return Decision(None, fallback="invalid_answer", notes=(f"returned a {type(answer).__name__}",))
    if not all(isinstance(call, Call) and isinstance(call.tool, str) for call in answer.calls):
        return Decision(None, fallback="invalid_answer", notes=("its `calls` are not all of the class Call",))
    answer = _with_plain_calls(answer)
    probabilities: Any = answer.probabilities
    if isinstance(probabilities, Mapping):
        probabilities = {str(name or NO_TOOL): amount(value) for name, value in probabilities.items()}
    decision = replace(
        answer,
        choice=None if answer.choice in (None, NO_TOOL) else str.__str__(answer.choice),
        probabilities=probabilities,
        confidence=amount(answer.confidence),
        latency_ms=amount(answer.latency_ms),
        cost_usd=amount(answer.cost_usd),
        chain=tuple(answer.chain),
    )
    if not are_probabilities(probabilities):
        return replace(decision, choice=None, probabilities=None, fallback="invalid_answer")
    if decision.choice is not None and decision.choice not in catalog:
        note = f"picked {decision.choice}, which is not in the catalog"
        return replace(decision, choice=None, probabilities=None, fallback="unknown_choice", notes=(note,))
    return decision


def _with_plain_calls(answer: Decision) -> Decision:
    """Make the first call the pick, and remove our keys from the arguments, which go into reports."""
    if not answer.calls:
        return answer
    calls = []
    for call in answer.calls:
        text = without_keys(json.dumps(plain_arguments(parsed_arguments(call.args))), own_secrets())
        calls.append(Call(call.tool, None if call.args is None else parsed_arguments(text)))
    tools = tuple({call.tool: None for call in calls})
    chain = answer.chain or (tools if len(tools) > 1 else ())
    return replace(answer, choice=tools[0], chain=chain, calls=tuple(calls))


class PythonTable(RouterTable, PriceTable):
    kind: Literal["python"]
    call: Reference
    options: dict[str, Any] = Field(default_factory=dict)
    record: bool = False
    key_env: Variable = ""

    reads: ClassVar[frozenset[str]] = frozenset({"description", "examples", "parameters", "priority"})

    def endpoint(self) -> Endpoint | None:
        if not self.record:
            return None
        return self.priced_endpoint("the router's service", self.key_env)

    def records_serially(self) -> bool:
        """Its client is recorded by patching the whole process."""
        return self.record

    def key_variable(self) -> str | None:
        return self.key_env or None

    def build(self, context: BuildContext) -> Router:
        endpoint = self.endpoint()
        if endpoint is None:
            return self._router(context.root)
        from pytest_jev.cassettes.own_client import OwnClientRouter, stand_in_keys

        # A module that makes its client on import needs a key by then.
        with stand_in_keys(self.key_env):
            router = self._router(context.root)
        return OwnClientRouter(router, endpoint)

    def _router(self, root: Path) -> PythonRouter:
        function = import_function(self.call, root)
        if not self.options:
            return PythonRouter(function)
        try:
            inspect.signature(function).bind_partial(None, None, **self.options)
        except TypeError as error:
            raise SettingsError(
                f"{self.call} cannot take the router's options ({error}); "
                "each is a keyword argument, after the state and the catalog"
            ) from None
        return PythonRouter(partial(function, **self.options))
