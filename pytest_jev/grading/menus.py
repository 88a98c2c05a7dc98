"""Which tools the chat model is offered, given the router's answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, get_args

from pytest_jev.base.decision import Decision, State
from pytest_jev.base.errors import InputError
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.grading.outcomes import Outcome

Policy = Literal["full", "top2", "pick-or-last", "guarded", "top2-or-last"]
POLICIES: tuple[Policy, ...] = get_args(Policy)


def menu(decision: Decision, state: State, catalog: Catalog, policy: str = "guarded") -> Catalog:
    """The part of the catalog to offer the chat model. A fallback gets all that is available.

    Args:
        decision: The router's answer.
        state: The state that it answered, which tells the previous tool.
        catalog: The tools that it chose among.
        policy: "guarded", "top2", "pick-or-last", "top2-or-last" or "full".

    Returns:
        The tools of the menu, in the catalog's order.

    Raises:
        RoutingError: There is no such policy.
    """
    if policy not in POLICIES:
        raise InputError(f"there is no menu policy {policy!r}; choose from {', '.join(POLICIES)}")
    choice = None if decision.fallback else decision.choice or NO_TOOL
    names = _offered(
        policy, choice, decision.probabilities, state.previous_tool, catalog.names, decision.unavailable
    )
    return replace(catalog, tools=tuple(catalog[name] for name in names))


def menu_of(step: Outcome, names: Sequence[str], policy: str) -> Sequence[str]:
    """The same menu, from a saved outcome and the names in its catalog."""
    choice = None if step.fallback else step.choice
    return _offered(policy, choice, step.probabilities, step.previous, names, step.unavailable)


def ranking(choice: str | None, probabilities: Mapping[str, float] | None, names: Sequence[str]) -> list[str]:
    """The pick, then tools by probability, ties in catalog order; none at probability 0."""
    likely = probabilities or {}
    others = [name for name in filter(likely.get, names) if name != choice]
    rest = sorted(others, key=likely.__getitem__, reverse=True)
    if choice is not None and choice in names:
        return [choice, *rest]
    return rest


def _offered(
    policy: str,
    choice: str | None,
    probabilities: Mapping[str, float] | None,
    previous: str | None,
    names: Sequence[str],
    unavailable: Sequence[str],
) -> Sequence[str]:
    if unavailable:
        names = [name for name in names if name not in unavailable]
    if (
        policy == "full"
        or choice is None
        or (policy == "guarded" and (choice == NO_TOOL or previous not in names))
    ):
        return names
    wanted: set[str | None] = {choice} if policy == "top2" else {choice, previous}
    if policy in ("top2", "top2-or-last"):
        wanted.update(ranking(choice, probabilities, names)[:2])
    return list(filter(wanted.__contains__, names)) or names
