"""The terminal reports of `ab` and `shadow`."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.experiments.ab import estimate, verdict
from pytest_jev.experiments.ab.experiment import Experiment, Plan
from pytest_jev.experiments.ab.run_counts import Tally
from pytest_jev.experiments.ab.verdict import RULE, Arms, Ratio, Runs
from pytest_jev.experiments.shadow_comparison import MenuAgreement
from pytest_jev.grading.intervals import wilson
from pytest_jev.grading.metrics import nearest_rank, rate
from pytest_jev.settings.targets import Target
from pytest_jev.wording.phrases import (
    UNKNOWN,
    between,
    clustered,
    counted,
    dollars,
    in_columns,
    percent,
    share,
    shortened,
    state_in_words,
)

_MOST_CHANGES_SHOWN = 10


def _done(runs: Runs) -> tuple[int, int]:
    return sum(run.done for run in runs), len(runs)


def _total(field: str) -> Callable[[Runs], str]:
    return lambda runs: f"{sum(getattr(run, field) for run in runs):,}"


def _usd(value: float) -> str:
    if math.isinf(value):
        return UNKNOWN
    return f"${value:.6f}"


_ROWS: dict[str, Callable[[Runs], str]] = {
    "completed": lambda runs: "{}/{}".format(*_done(runs)),
    "  95% interval": lambda runs: between(*wilson(*_done(runs))),
    "steps a run": lambda runs: f"{sum(run.steps for run in runs) / len(runs):.1f}",
    "time p50": lambda runs: f"{verdict.median_seconds(runs):.2f} s",
    "time p95": lambda runs: f"{nearest_rank([run.seconds for run in runs], 95):.2f} s",
    "chat cost": lambda runs: _usd(math.fsum(run.chat_usd for run in runs)),
    "router cost": lambda runs: _usd(math.fsum(run.router_usd for run in runs)),
    "cost per completed task": lambda runs: _usd(verdict.cost_per_completed(runs)),
    "prompt tokens from cache": lambda runs: percent(verdict.cache_share(runs)),
    "menus applied": _total("menus"),
    "router fallbacks": _total("fallbacks"),
    "retries with the catalog": _total("retries"),
    "calls recovered from text": _total("recovered"),
    "calls outside the menu": _total("outside_menu"),
    "provider or agent errors": lambda runs: str(
        sum(run.ended.startswith(("provider error", "the agent raised")) for run in runs)
    ),
}


def run_line(run: Tally, is_voided: bool) -> str:
    if is_voided:
        result = "voided"
    elif run.done:
        result = "done"
    else:
        result = "not done"
    return (
        f"{run.chat}, {run.task}, round {run.round}, router {run.arm}: {result}, "
        f"{counted(run.steps, 'step')}, {dollars(run.usd)} ({shortened(run.ended, 200)})"
    )


def estimate_lines(plan: Plan) -> Iterator[str]:
    yield f"{_size(plan)}: {counted(len(list(plan.slots())), 'run')}. Nothing was sent."
    lengths = sorted({min(estimate.TYPICAL_STEPS, plan.max_steps), plan.max_steps})
    costs: dict[str, list[float | None]] = {}
    for chat in plan.chats:
        by_length = [[estimate.chat_usd(plan, chat, task, steps) for task in plan.tasks] for steps in lengths]
        costs[chat] = [_sum(each, times=2 * plan.rounds) for each in by_length]
    routed_runs = len(plan.chats) * len(plan.tasks) * plan.rounds
    costs[f"router {plan.target.router}"] = [
        _sum([estimate.router_usd(plan, n)], routed_runs) for n in lengths
    ]
    rows = [*costs.items(), ("in all", [_sum(column) for column in zip(*costs.values(), strict=True)])]
    yield ""
    yield from in_columns(
        [["", *(f"at {counted(steps, 'step')} a run" for steps in lengths)]]
        + [[name, *map(dollars, row)] for name, row in rows]
    )
    yield ""
    yield (
        f"Assumed: no cache, the reference agent's prompt, and at each step {estimate.WRITTEN_TOKENS_A_STEP} "
        f"tokens written, {estimate.RESULT_TOKENS_A_STEP} of results and "
        f"{estimate.ROUTER_TOKENS_A_STEP:,} to the router."
    )
    unpriced = [name for name, row in costs.items() if None in row]
    if unpriced:
        yield f"No price for {', '.join(unpriced)}: set usd_per_million_input and usd_per_million_output."
    if len(plan.tasks) * plan.rounds < RULE.min_runs_per_arm:
        yield _too_few(plan)


def experiment_lines(experiment: Experiment) -> Iterator[str]:
    plan, runs = experiment.plan, experiment.runs
    yield f"{_subject(plan.target)}; {_size(plan)}"
    models = {name: Arms.of([run for run in runs if run.chat == name]) for name in plan.chats}
    for name, arms in models.items():
        yield ""
        yield from in_columns(
            [[f"{name} ({plan.chats[name].model})", "router off", "router on"]]
            + [
                [row, *(cell(arm) if arm else UNKNOWN for arm in (arms.off, arms.on))]
                for row, cell in _ROWS.items()
            ]
        )
        if arms.on and arms.off:
            yield ""
            yield from _ratio_lines(arms)
            yield from map(str, _cautions(arms))
    yield ""
    voided = experiment.voided
    if voided:
        cost = _usd(math.fsum(run.usd for run in voided))
        yield f"Not counted above: {counted(len(voided), 'voided run')}, which cost {cost}."
    result, passing = verdict.verdict(models)
    left = len(experiment.remaining())
    if left:
        yield f"No verdict yet: {left} of {counted(left + len(runs), 'run')} still to make."
    elif result == "insufficient sample":
        yield f"Verdict: {result}. {_too_few(plan)}"
    else:
        yield f"Verdict: {result}" + (f" to {', '.join(passing)}" if result == "restrict" else "")


def shadow_lines(result: MenuAgreement, target: Target, chat: str) -> Iterator[str]:
    yield f"{_subject(target)}; chat model {chat}"
    yield f"The menu is smaller than the catalog on {len(result.pairs):,} of {counted(result.steps, 'step')}."
    pairs = [pair for pair in result.pairs if pair.with_catalog and pair.with_menu]
    unusable = len(result.pairs) - len(pairs)
    if unusable:
        yield f"Left out: {counted(unusable, 'step')} with an answer that was refused, cut off or malformed."
    ignored = [pair.step for pair in pairs if pair.was_ignored]
    if ignored:
        yield str(finding("menu-ignored", steps=counted(len(ignored), "step"), example=ignored[0]))
    if not pairs:
        return
    figures = {
        "picks agree": rate((pair.group, pair.agrees) for pair in pairs),
        "  by name alone": rate((pair.group, pair.agrees_strictly) for pair in pairs),
        "the menu allowed it": rate((pair.group, pair.was_possible) for pair in pairs),
        "no tool only with the menu": rate(
            (pair.group, pair.with_menu == NO_TOOL and not pair.agrees) for pair in pairs
        ),
    }
    yield ""
    yield from in_columns(
        [["on those steps", "", "95% interval", "clustered by run"]]
        + [
            [name, share(found), between(found.low, found.high), clustered(found)]
            for name, found in figures.items()
        ]
    )
    differing = [pair for pair in pairs if not pair.agrees]
    changes = Counter((pair.with_catalog, pair.with_menu) for pair in differing)
    if changes:
        examples = {(pair.with_catalog, pair.with_menu): pair.step for pair in reversed(differing)}
        yield ""
        yield "Commonest disagreements, catalog -> menu:"
        for change, steps in changes.most_common(_MOST_CHANGES_SHOWN):
            picks = " -> ".join(shortened(str(pick), 64) for pick in change)
            yield f"  {picks}: {counted(steps, 'step')}, such as {examples[change]}"


def _ratio_lines(arms: Arms) -> Iterator[str]:
    failed = verdict.failed_on(arms)
    points = (verdict.completion(arms.on) - verdict.completion(arms.off)) * 100
    rows = [
        ("completion", "completion", verdict.completion_ratio(arms)),
        ("cost", "cost per completed task", verdict.resampled_ratio(arms, verdict.cost_per_completed)),
        ("time", "median time", verdict.resampled_ratio(arms, verdict.median_seconds)),
    ]
    limits = {
        "completion": f"{points:+.0f} points >= {-RULE.max_completion_drop * 100:g}",
        "cost": f"ratio <= {RULE.max_cost_ratio:g}",
        "time": f"ratio <= {RULE.max_time_ratio:g}",
    }
    yield from in_columns(
        [["on / off", "ratio", "95% interval", "rule", ""]]
        + [
            [name, _times(ratio.value), _span(ratio), limits[part], "not met" if part in failed else "met"]
            for part, name, ratio in rows
        ]
    )


def _cautions(arms: Arms) -> Iterator[Finding]:
    if not any(run.done for run in (*arms.on, *arms.off)):
        yield finding("no-task-completed")
    if not any(run.menus for run in arms.on):
        yield finding("no-menu-applied")
    if any(run.cached_tokens and not run.billed for run in (*arms.on, *arms.off)):
        yield finding("costs-from-settings")


def _subject(target: Target) -> str:
    router = f"Router {target.router}{state_in_words(target.state)}"
    return f"{router}, passing tools on by the {target.settings.menu} policy"


def _size(plan: Plan) -> str:
    parts = [
        counted(len(plan.tasks), "task"),
        counted(len(plan.chats), "model"),
        counted(plan.rounds, "round"),
    ]
    return " x ".join([*parts, "2 arms"])


def _too_few(plan: Plan) -> str:
    rounds = math.ceil(RULE.min_runs_per_arm / len(plan.tasks))
    return f"A verdict needs {RULE.min_runs_per_arm} runs an arm: with these tasks, --rounds {rounds}."


def _sum(costs: Sequence[float | None], times: int = 1) -> float | None:
    if None in costs:
        return None
    return times * sum(cost or 0 for cost in costs)


def _times(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if math.isinf(value):
        return "infinite"
    return f"{value:.2f}"


def _span(ratio: Ratio) -> str:
    if ratio.low is None:
        return UNKNOWN
    return f"{_times(ratio.low)} to {_times(ratio.high)}"
