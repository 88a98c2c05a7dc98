"""Weighs a router's intent by each tool's health and priority."""

from dataclasses import replace

from pytest_jev.model.catalog import NO_TOOL, Catalog
from pytest_jev.model.decision import Decision
from pytest_jev.routers.planner.feasibility import Feasibility

# Of a tool without a priority, which counts as 0.5, and of "no tool".
_USUAL_WEIGHT = 0.85
_MOST_SHOWN = 5


def ranked(
    answer: Decision, catalog: Catalog, feasibility: Feasibility, threshold: float
) -> tuple[Decision, bool]:
    """The answer with the best usable tool, and whether it wanted a dropped one and named no stand-in."""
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
    """Likeliest first. The pick leads even where its probability does not, so that it wins among equals."""
    given = answer.probabilities or {}
    pick = answer.choice or NO_TOOL
    rest = [name for name in (*catalog.names, NO_TOOL) if name != pick and given.get(name)]
    rest.sort(key=given.__getitem__, reverse=True)
    return {pick: max(given.values(), default=0) or 1.0} | {name: given[name] for name in rest}
