"""What each menu policy would have offered the chat model, and what that saves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from pytest_jev.grading.menus import ranking
from pytest_jev.grading.metrics import View, figure, rate
from pytest_jev.grading.outcomes import Figure, Outcome

_LONGEST_CURVE = 10


@dataclass(frozen=True, kw_only=True)
class MenuFigures:
    """One menu's figures over the steps with a tool. Tokens and price are over all steps."""

    policy: str
    coverage: Figure
    coverage_strict: Figure
    restriction: Figure
    coverage_when_restricted: Figure
    mean_size: float
    one_tool: int
    cuts_off_a_call: int
    guaranteed: int
    contested: int
    lost: int
    # Of the contested steps, by the first option to be right: "pick", "previous" or "other".
    contested_by: Counter[str]
    tokens: float
    tokens_saved: float
    break_even: float | None


def study_menu(steps: Sequence[Outcome], view: View) -> MenuFigures:
    """Work out one menu's figures. At least one of the steps must expect a tool."""
    menus = [(step, view.menu(step)) for step in steps]
    offers = [(step, menu) for step, menu in menus if step.expected]
    covered = [(step.group, not step.serves.keys().isdisjoint(menu)) for step, menu in offers]
    restricted = [(step.group, len(menu) < len(view.names[step.catalog])) for step, menu in offers]
    fates = Counter(_fate(step, menu) for step, menu in offers)
    guaranteed, lost = fates.pop("guaranteed", 0), fates.pop("lost", 0)
    tokens, saved = _definition_tokens(menus, view)
    return MenuFigures(
        policy=view.policy,
        coverage=rate(covered),
        coverage_strict=rate((step.group, not set(step.expected).isdisjoint(menu)) for step, menu in offers),
        restriction=rate(restricted),
        coverage_when_restricted=rate(
            c for c, (_, is_cut) in zip(covered, restricted, strict=True) if is_cut
        ),
        mean_size=fmean(len(menu) for _, menu in offers),
        one_tool=sum(len(menu) == 1 for _, menu in offers),
        cuts_off_a_call=sum(_cuts_off_a_call(step, menu) for step, menu in offers),
        guaranteed=guaranteed,
        contested=fates.total(),
        lost=lost,
        contested_by=fates,
        tokens=tokens,
        tokens_saved=saved,
        break_even=break_even_price(figure("cost_per_step", steps, view).value, saved),
    )


def break_even_price(cost_per_step: float | None, tokens_saved: float) -> float | None:
    """The chat model's input price, in USD per million tokens, above which the router pays for itself."""
    if cost_per_step is not None and tokens_saved > 0:
        return cost_per_step / tokens_saved * 1e6
    return None


def coverage_curve(steps: Sequence[Outcome], view: View) -> list[tuple[int, Figure]]:
    """For each k, how often the k likeliest tools hold a hit. Empty for a router that ranks nothing."""
    places, longest = [], 0
    for step in steps:
        if step.expected:
            ranked = (
                [] if step.fallback else ranking(step.choice, step.probabilities, view.names[step.catalog])
            )
            longest = max(longest, len(ranked))
            place = next((k for k, name in enumerate(ranked, 1) if name in step.serves), None)
            places.append((step.group, place))
    if longest < 2:
        return []
    return [
        (k, rate((group, place is not None and place <= k) for group, place in places))
        for k in range(1, min(longest, _LONGEST_CURVE) + 1)
    ]


def _fate(step: Outcome, menu: Sequence[str]) -> str:
    right = step.serves.keys() & menu
    if not right:
        return "lost"
    if len(right) == len(menu):
        return "guaranteed"
    if step.hit:
        return "pick"
    if step.previous in right:
        return "previous"
    return "other"


def _cuts_off_a_call(step: Outcome, menu: Sequence[str]) -> bool:
    served = [not set(options).isdisjoint(menu) for options in step.serves_each]
    return any(served) and not all(served)


def _definition_tokens(menus: Sequence[tuple[Outcome, Sequence[str]]], view: View) -> tuple[float, float]:
    """The mean offered, and the mean saved against the full catalog."""
    sizes = {
        key: {tool.name: tool.tokens for tool in catalog.tools} for key, catalog in view.catalogs.items()
    }
    whole = {key: sum(tools.values()) for key, tools in sizes.items()}
    offered = fmean(sum(map(sizes[step.catalog].__getitem__, menu)) for step, menu in menus)
    return offered, fmean(whole[step.catalog] for step, _ in menus) - offered
