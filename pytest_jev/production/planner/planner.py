"""Wraps any router in three layers: what is wanted, what can be used, and what is best."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import amount
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.production.planner.chains import part_states
from pytest_jev.production.planner.feasibility import (
    Feasibility,
    HealthSource,
    HealthWatch,
    RecentPicks,
    assess,
    repeat_flood,
)
from pytest_jev.production.planner.intent import Clock, InnerRouter, Inquiry
from pytest_jev.providers.transport.background import started

THRESHOLD = 0.05
SHORTLIST_SIZE = 20
# Under the default deadline, so that a quick fallback router's answer still counts.
TIMEOUT_MS = 1500.0
MAX_LOAD = 0.9
# Of a tool without a priority, which counts as 0.5, and of "no tool".
_USUAL_WEIGHT = 0.85
_MOST_SHOWN = 5


class Planner:
    """A router that never picks a tool that is down. Safe to share among threads, and across a fork.

    `Decision.notes` tells what each layer did. In production, an error in one of its routers gives a
    Decision with a `fallback`, and is not raised.

    Args:
        inner: The router that says which tool is wanted.
        health: Returns tool or server names with their Health. Not called for a state that has its own.
        fallback: The router that answers when `inner` fails or is late.
        shortlist: A cheap router that cuts a larger catalog down for `inner`.
        shortlist_size: How many tools it keeps.
        threshold: The least probability, from 0 to 1, at which a tool is a candidate.
        timeout_ms: How long `shortlist` and `inner` may take together, and `fallback` by itself.
        max_load: The load, from 0 to 1, above which a tool is dropped.
        max_repeats: Drops a tool that the run has just called this many times in a row.
        max_per_minute: Drops a tool that this process picked this many times in the last minute.
        chains: Whether a request for several things is cut into parts, to give `Decision.chain`.

    Raises:
        RoutingError: A router is not callable, or a number is out of range.
    """

    def __init__(
        self,
        inner: Router,
        *,
        health: HealthSource | None = None,
        fallback: Router | None = None,
        shortlist: Router | None = None,
        shortlist_size: int = SHORTLIST_SIZE,
        threshold: float = THRESHOLD,
        timeout_ms: float = TIMEOUT_MS,
        max_load: float = MAX_LOAD,
        max_repeats: int | None = None,
        max_per_minute: int | None = None,
        chains: bool = True,
    ) -> None:
        _check_callables(inner=inner, health=health, fallback=fallback, shortlist=shortlist)
        _check_shares(threshold=threshold, max_load=max_load)
        _check_counts(shortlist_size=shortlist_size, max_repeats=max_repeats, max_per_minute=max_per_minute)
        if not amount(timeout_ms):
            raise InputError(f"timeout_ms should be a number above 0, not {timeout_ms!r}")
        self._inner = InnerRouter("inner", inner)
        self._fallback = None if fallback is None else InnerRouter("fallback", fallback)
        self._shortlist = None if shortlist is None else InnerRouter("shortlist", shortlist)
        self._watch = None if health is None else HealthWatch(health, timeout_ms)
        self._picks = None if max_per_minute is None else RecentPicks(max_per_minute)
        self._shortlist_size = shortlist_size
        self._threshold = threshold
        self._timeout_ms = timeout_ms
        self._max_load = max_load
        self._max_repeats = max_repeats
        self._chains = chains

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        clock = Clock()
        feasibility = self._assessment(state, catalog, clock.is_live)
        plan = partial(self._plan, catalog, feasibility)
        parts = part_states(state) if self._chains else []
        if clock.is_live:
            pending = [started(partial(plan, part)) for part in parts]
            plans = [plan(state), *(future.result() for future in pending)]
        else:
            plans = [plan(each) for each in (state, *parts)]
        decision = _joined(plans[0], [part.request for part in parts], plans[1:])
        if self._picks and clock.is_live and decision.choice is not None:
            self._picks.add(decision.choice)
        costs = [each.cost_usd for each in plans if each.cost_usd is not None]
        # The parts are asked about side by side, so the slowest sets the time.
        slowest = max((each.latency_ms for each in plans if each.latency_ms is not None), default=None)
        shortlisted = {name for each in plans for name in each.shortlist or ()}
        return replace(
            decision,
            latency_ms=clock.elapsed_ms if clock.is_live else slowest,
            cost_usd=sum(costs) if len(costs) == len(plans) else None,
            shortlist=tuple(name for name in catalog.names if name in shortlisted) or None,
            unavailable=tuple(dict.fromkeys([*feasibility().dropped, *decision.unavailable])),
            notes=feasibility().notes + decision.notes,
        )

    def _assessment(self, state: State, catalog: Catalog, is_live: bool) -> Callable[[], Feasibility]:
        """Start the live health check now, to be waited for once the inner router has answered."""
        reading = None
        if self._watch and is_live and state.health is None:
            reading = self._watch.start()
        lock = threading.Lock()
        found: list[Feasibility] = []

        def feasibility() -> Feasibility:
            # All parts of a request must see the same tools dropped.
            with lock:
                if not found:
                    health, notes = reading() if reading else (state.health or {}, ())
                    floods = repeat_flood(state, self._max_repeats)
                    if self._picks and is_live:
                        floods |= self._picks.floods()
                    assessed = assess(catalog, health, floods, self._max_load, state.max_latency_ms)
                    found.append(replace(assessed, notes=notes + assessed.notes))
                return found[0]

        return feasibility

    def _plan(self, catalog: Catalog, assessment: Callable[[], Feasibility], state: State) -> Decision:
        inquiry = Inquiry(state, catalog, self._inner, self._fallback, self._timeout_ms)
        if self._shortlist and len(catalog) > self._shortlist_size:
            inquiry.narrow(self._shortlist, self._shortlist_size)
        answer = inquiry.intent()
        feasibility = assessment()
        decision, needs_stand_in = _ranked(answer, catalog, feasibility, self._threshold)
        inquiry.notes += decision.notes
        if needs_stand_in and len(feasibility.dropped) < len(catalog):
            # A sure router gives a stand-in no probability until its first choice is off the table.
            inquiry.notes.append("intent: asked again, without the dropped tools")
            answer = inquiry.intent(without=frozenset(feasibility.dropped))
            decision, _ = _ranked(answer, catalog, feasibility, self._threshold)
            inquiry.notes += decision.notes
        return replace(
            decision,
            latency_ms=inquiry.clock.elapsed_ms,
            cost_usd=inquiry.cost_usd,
            shortlist=tuple(inquiry.shortlisted or ()),
            notes=tuple(inquiry.notes),
        )


def _joined(whole: Decision, texts: list[str], parts: list[Decision]) -> Decision:
    """Chain the tools picked for a request's parts, unless the router gave a chain of its own."""
    if whole.chain or not parts:
        return whole
    notes = list(whole.notes)
    for number, (text, part) in enumerate(zip(texts, parts, strict=True), 1):
        notes.append(f'part {number}: "{text}" -> {part.choice or part.fallback or "no tool"}')
        notes += [f"part {number}: {note}" for note in part.notes]
    chosen = [part for part in parts if part.choice is not None]
    chain = tuple(name for name, _ in groupby(part.choice for part in chosen) if name)
    # With a part unanswered, the chain could lack a step without anyone knowing which.
    if len(chain) < 2 or any(part.fallback for part in parts):
        return replace(whole, notes=tuple(notes))
    return replace(chosen[0], chain=chain, notes=(*notes, f"chain: {' -> '.join(chain)}"))


def _check_callables(**arguments: object) -> None:
    for name, value in arguments.items():
        if not callable(value) and (value is not None or name == "inner"):
            raise InputError(f"{name} should be callable, not a {type(value).__name__}")


def _check_shares(**arguments: object) -> None:
    for name, value in arguments.items():
        share = amount(value)
        if share is None or share > 1:
            raise InputError(f"{name} should be a number from 0 to 1, not {value!r}")


def _check_counts(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None and (type(value) is not int or value < 1):
            raise InputError(f"{name} should be a whole number from 1 up, not {value!r}")


def _ranked(
    answer: Decision, catalog: Catalog, feasibility: Feasibility, threshold: float
) -> tuple[Decision, bool]:
    """Pick the best usable tool. Also say whether only a dropped tool was wanted."""
    if answer.fallback:
        return Decision(None, fallback=answer.fallback, model=answer.model), False
    intents = _intents(answer, catalog)
    health, dropped = feasibility.scores, feasibility.dropped
    weights = {tool.name: 0.7 + 0.3 * tool.priority for tool in catalog if tool.priority is not None}
    scores = {
        name: intent * health.get(name, 1) * weights.get(name, _USUAL_WEIGHT)
        for name, intent in intents.items()
        if name not in dropped
    }
    # A tool that the router thinks less likely than none at all is no candidate.
    floor = max(threshold, intents.get(NO_TOOL, 0))
    candidates = [name for name in scores if name != NO_TOOL and intents[name] >= floor]
    candidates.sort(key=scores.__getitem__, reverse=True)
    choice = candidates[0] if candidates and answer.choice is not None else None

    shown = ", ".join(f"{name} {intent:.2f}" for name, intent in list(intents.items())[:_MOST_SHOWN])
    notes = [f"intent: {shown} (threshold {threshold:g})"]
    if choice is not None:
        notes += [
            f"ranking: {name} {scores[name]:.3f} = intent {intents[name]:.2f}"
            f" x health {health.get(name, 1):.2f} x priority weight {weights.get(name, _USUAL_WEIGHT):.2f}"
            for name in candidates[:_MOST_SHOWN]
        ]
    elif answer.choice is not None:
        notes.append("ranking: no tool that can be used is likely enough")
    total = sum(scores.values())
    shares = {name: round(score / total, 4) for name, score in scores.items()} if total else None
    chain = tuple(name for name in answer.chain if name in catalog and name not in dropped)
    if len(chain) > 1:
        choice = chain[0]
    wanted_dropped = choice is None and answer.choice in dropped
    needs_stand_in = wanted_dropped or any(name in dropped for name in answer.chain)
    decision = replace(
        answer,
        choice=choice,
        probabilities=shares if answer.probabilities else None,
        confidence=answer.confidence if choice == answer.choice else None,
        chain=chain if len(chain) > 1 else (),
        notes=tuple(notes),
    )
    return decision, needs_stand_in


def _intents(answer: Decision, catalog: Catalog) -> dict[str, float]:
    """List the wanted tools, likeliest first. The pick always leads, so that it wins a tie."""
    given = answer.probabilities or {}
    pick = answer.choice or NO_TOOL
    rest = [name for name in (*catalog.names, NO_TOOL) if name != pick and given.get(name)]
    rest.sort(key=given.__getitem__, reverse=True)
    return {pick: max(given.values(), default=0) or 1.0} | {name: given[name] for name in rest}
