"""Asks a router again after each turn of lookups or expected calls. No tool is ever run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import total
from pytest_jev.base.run import Call
from pytest_jev.base.tools import Catalog
from pytest_jev.grading.answer import Checks
from pytest_jev.grading.checks import later_results, next_results

# The step's state after these turns, each call with its result.
StateAfter = Callable[[Sequence[tuple[Call, ...]]], State]
# From a call, and the result that its step gives, to the result that it is told.
ComputeResult = Callable[[Call, str], str]


@dataclass(frozen=True, slots=True)
class DecisionInTurns(Decision):
    """`calls` has those of all turns, and `turns` how many each made."""

    turns: tuple[int, ...] = ()


class Dialogue(Protocol):
    """One step's turns with a model that is given its own messages back."""

    def ask(self) -> Decision: ...
    def tell(self, results: Sequence[str]) -> None: ...


def takes_turns(router: Router, checks: Checks) -> bool:
    is_chat = hasattr(router, "start_dialogue") or hasattr(router, "start_scripted")
    return bool(checks.lookups or checks.expect_all) or (is_chat and checks.watches_later_calls)


def guess_turns(router: Router, checks: Checks) -> int:
    """Count a turn for each expected call, one for lookups, and one in which a forbidden call may follow."""
    goes_on = hasattr(router, "start_dialogue") and checks.watches_later_calls
    return max(len(checks.expect_all), 1) + bool(checks.lookups) + goes_on


def ask_in_turns(
    router: Router,
    state: State,
    catalog: Catalog,
    checks: Checks,
    state_after: StateAfter,
    compute: ComputeResult | None = None,
) -> Decision:
    if compute and hasattr(router, "start_scripted"):
        raise InputError("a host needs every result before it starts; give `lookups` values, not functions")
    chat = _start_dialogue(router, state, catalog, checks)
    decisions: list[Decision] = []
    turns: list[tuple[Call, ...]] = []
    while True:
        decision = chat.ask() if chat else router(state, catalog)
        decisions.append(decision)
        turns.append(_calls_in(decision))
        results = later_results(turns, checks) if chat else next_results(turns, checks)
        if results is None:
            return _merge_turns(decisions, checks)
        if compute:
            results = list(map(compute, turns[-1], results))
        if chat:
            chat.tell(results)
        else:
            turns[-1] = tuple(
                replace(call, result=result) for call, result in zip(turns[-1], results, strict=True)
            )
            state = state_after(turns)


def _start_dialogue(router: Router, state: State, catalog: Catalog, checks: Checks) -> Dialogue | None:
    dialogue: Dialogue | None = None
    if hasattr(router, "start_dialogue"):
        dialogue = router.start_dialogue(state, catalog)
    elif hasattr(router, "start_scripted"):
        # A host takes all its turns in one run, so it needs the results before it starts.
        dialogue = router.start_scripted(
            state,
            catalog,
            lookups=checks.lookups,
            expected=checks.expect_all,
            results=checks.results,
            goes_on=checks.watches_later_calls,
        )
    return dialogue


def _calls_in(decision: Decision) -> tuple[Call, ...]:
    if decision.fallback or decision.choice is None:
        return ()
    return decision.calls or tuple(map(Call, decision.chain or [decision.choice]))


def _merge_turns(decisions: Sequence[Decision], checks: Checks) -> Decision:
    if len(decisions) == 1:
        return decisions[0]
    turns, last = list(map(_calls_in, decisions)), decisions[-1]
    picking = (each for each in decisions if any(call.tool not in checks.lookups for call in _calls_in(each)))
    picked = next(picking, last)
    latencies = [each.latency_ms for each in decisions if each.latency_ms is not None]
    return DecisionInTurns(
        picked.choice,
        picked.probabilities,
        confidence=picked.confidence,
        chain=picked.chain,
        fallback=last.fallback,
        model=last.model or picked.model,
        # The deadline is for one answer, so each turn is held against it.
        latency_ms=max(latencies, default=None),
        cost_usd=total(each.cost_usd for each in decisions),
        shortlist=picked.shortlist,
        unavailable=picked.unavailable,
        notes=tuple({note: None for each in decisions for note in each.notes}),
        calls=tuple(call for turn in turns for call in turn),
        text="\n".join(filter(None, (each.text for each in decisions))),
        turns=tuple(map(len, turns)),
    )
