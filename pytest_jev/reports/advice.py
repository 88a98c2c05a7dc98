"""Whether a router that ranks tools is worth putting in front of a chat model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_jev.gate.free_baselines import Contest
from pytest_jev.gate.statistics import steps_for_bound
from pytest_jev.grading.outcomes import is_whole, offered_tools
from pytest_jev.reports.accuracy import shows
from pytest_jev.reports.blocks import Tone
from pytest_jev.reports.menus_section import menu_name
from pytest_jev.reports.plain_names import gives_probabilities
from pytest_jev.reports.study.confidence import falls_short
from pytest_jev.reports.study.figures import Study
from pytest_jev.reports.study.menu_study import MenuFigures
from pytest_jev.reports.study.tool_health import unexercised
from pytest_jev.wording.phrases import clustered, counted, difference, limit, listed, percent, share

# With fewer, the estimate of how alike a group's steps are is itself mostly noise.
_FEW_GROUPS = 10
_MOST_UNTESTED = 0.25


@dataclass(frozen=True)
class Headline:
    question: str
    verdict: str
    tone: Tone
    reason: str


def answers(study: Study) -> list[Headline]:
    """Answer the study's questions. A partial run supports no advice, and a chat model needs none."""
    if not (study.steps and is_whole(study.results) and gives_probabilities(study.results)):
        return []
    found = [Headline("Does it beat guessing?", *_on_baselines(study))]
    if shows(study, "coverage"):
        found.append(Headline("Which menu is safe?", *_on_menus(study)))
    return [*found, Headline("Is there enough data to say?", *_on_data(study))]


def _on_baselines(study: Study) -> tuple[str, Tone, str]:
    contests = study.baselines
    if not contests:
        return (
            "Not measured",
            "open",
            "No step with a tool has an earlier call, or other groups to learn from.",
        )
    reason = " ".join(
        f"It is right on {percent(result.ours.value)} of {counted(result.ours.n, 'step')} where {name} gets "
        f"{percent(result.theirs.value)}: {difference(result)}."
        for name, result in sorted(contests.items(), key=lambda item: item[1].difference)
    )
    better = [name for name, result in contests.items() if result.is_lost]
    if better:
        return f"No, it loses to {' and '.join(better)}", "bad", reason
    same = [name for name, result in contests.items() if _is_tied(result)]
    if same:
        return f"No, it hits the same steps as {' and '.join(same)}", "bad", reason
    close = [name for name, result in contests.items() if not result.is_won]
    if close:
        return f"Too close to call against {' and '.join(close)}", "open", reason
    return "Yes", "good", reason


def _is_tied(result: Contest) -> bool:
    return not result.only_ours and not result.only_theirs


def _on_menus(study: Study) -> tuple[str, Tone, str]:
    best = _best_menu(study)
    if best is None:
        return "Only the full catalog", "bad", "No policy shortens the catalog on half of the steps or more."
    bound = best.coverage.clustered_low
    trust = "one group gives no lower bound" if bound is None else f"its lower bound is {percent(bound)}"
    record = (
        f"has a right tool on {share(best.coverage)} of steps with {best.mean_size:.1f} tools on average; "
        f"{trust}, against a target of {limit(study.target)}."
    )
    if study.safe_menus:
        others = [menu_name(menu.policy) for menu in study.safe_menus[1:]]
        also = f" Also safe: {listed(others)}." if others else ""
        return f"The {menu_name(best.policy)}", "good", f"It {record}{also}"
    reason = f"The best short one, the {menu_name(best.policy)}, {record}"
    if falls_short(best.coverage, study.target):
        return "Only the full catalog", "bad", reason
    return "None is shown to be safe", "open", reason


def _best_menu(study: Study) -> MenuFigures | None:
    if not shows(study, "coverage"):
        return None
    if study.safe_menus:
        return study.safe_menus[0]
    return max(study.restricting_menus, key=lambda menu: (menu.coverage.hits, -menu.tokens), default=None)


def _on_data(study: Study) -> tuple[str, Tone, str]:
    groups, top1 = len({step.group for step in study.steps}), study.metrics["top1"]
    size = f"{counted(len(study.steps), 'step')} in {counted(groups, 'group')}"
    if not top1.n:
        return "No", "bad", f"Of {size}, none called a tool."
    if top1.clustered_low is None:
        return "No", "bad", "The steps with a tool are all of one group, which gives no interval. Add runs."
    reason = f"{size} put its rate of right tools at {clustered(top1)}."
    tools = offered_tools(study.steps, study.results.catalogs)
    untested = len(unexercised(study.steps, tools))
    if untested:
        reason += f" No step tests {untested:,} of the {counted(len(tools), 'tool')}."
    if untested > _MOST_UNTESTED * len(tools):
        return "No", "bad", f"{reason} Add steps for them."
    doubts = " ".join(_open_questions(study))
    if doubts:
        return "Not yet", "open", f"{reason} {doubts}"
    if groups < _FEW_GROUPS:
        return "Barely", "open", f"{reason} Intervals from under {_FEW_GROUPS} groups are rough; add runs."
    if untested:
        return "For the tested tools", "open", f"{reason} For the others, the findings lie outside the noise."
    return "Yes", "good", f"{reason} The findings lie outside the noise."


def _open_questions(study: Study) -> Iterator[str]:
    if not study.baselines:
        yield "No guess could be measured."
    if not any(result.is_lost or _is_tied(result) for result in study.baselines.values()):
        for name, result in study.baselines.items():
            if not result.is_won:
                yield _to_tell_apart(name, result)
    best = _best_menu(study)
    if best and not study.safe_menus and not falls_short(best.coverage, study.target):
        yield _to_show_safe(best, study.target)


def _to_tell_apart(name: str, result: Contest) -> str:
    if result.low is not None and result.high is not None and result.difference:
        # An interval narrows with the square root of the data.
        growth = ((result.high - result.low) / 2 / result.difference) ** 2
        if growth > 1:
            steps = _rough(result.ours.n * growth)
            return f"At this gap, telling it from {name} takes about {steps} such steps."
    return f"These steps cannot tell it from {name}."


def _to_show_safe(menu: MenuFigures, target: float) -> str:
    observed, bound = menu.coverage.value or 0, menu.coverage.clustered_low or 0
    name = menu_name(menu.policy)
    needed = steps_for_bound(observed, target) if observed > target else None
    if not needed:
        return f"At its present coverage, more data cannot show the {name} safe; only a better router can."
    # The suite is worth the number of independent steps that would give its clustered bound.
    worth = min(steps_for_bound(observed, bound) or 1, menu.coverage.n)
    steps = _rough(max(needed * menu.coverage.n / worth, menu.coverage.n + 1))
    return f"At this rate, showing the {name} safe takes about {steps} steps with a tool."


def _rough(steps: float) -> str:
    """Round up to two digits, since the number is an extrapolation."""
    unit = 10 ** max(len(str(int(steps))) - 2, 0)
    return f"{math.ceil(steps / unit) * unit:,}"
