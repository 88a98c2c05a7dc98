"""The user's own function as a router."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytest_jev.model.catalog import NO_TOOL, Catalog
from pytest_jev.model.decision import Decision, State
from pytest_jev.model.numbers import amount
from pytest_jev.routers.decisions import are_probabilities


@dataclass(frozen=True)
class PythonRouter:
    function: Callable[[State, Catalog], Any]

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        answer = self.function(state, catalog)
        if inspect.iscoroutine(answer):
            from pytest_jev.routers.event_loop import awaited

            answer = awaited(answer)
        return checked(answer, catalog)


def checked(answer: object, catalog: Catalog) -> Decision:
    """A Decision that can be scored, from whatever the function returned."""
    if answer is None or isinstance(answer, str):
        answer = Decision(answer)
    if not isinstance(answer, Decision) or not isinstance(answer.choice, str | None):
        return Decision(None, fallback="invalid_answer", notes=(f"returned a {type(answer).__name__}",))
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
