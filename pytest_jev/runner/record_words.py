"""What a recording says at the start and the end of a wave."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from pytest_jev.base.findings import finding
from pytest_jev.base.text import counted
from pytest_jev.cassettes.plan import RecordingPlan, steps_of
from pytest_jev.cassettes.replay import Job
from pytest_jev.cassettes.session import RecordingSession
from pytest_jev.cassettes.spending.budget import BudgetedTransport
from pytest_jev.cassettes.spending.prompt_cache import cache_in_words
from pytest_jev.providers.prices import price_in_words, usd_in_words

_MOST_NAMED = 5


class Spending(NamedTuple):
    """Where a budget stood when a wave began."""

    spent_usd: float = 0.0
    assumed_usd: float = 0.0
    cache_uses: int = 0

    @classmethod
    def read(cls, paid: BudgetedTransport) -> "Spending":
        return cls(paid.spent_usd, paid.assumed_usd, len(paid.cache_uses))


def foresight_lines(routers: int, costs: Sequence[float | None], paid: BudgetedTransport) -> Iterator[str]:
    if not costs:
        return
    cap = usd_in_words(paid.left_usd)
    yield f"{routers} routers, estimated cost {price_in_words(costs)} in all, cap {cap}"
    if sum(filter(None, costs)) > paid.left_usd:
        yield str(finding("cap-too-low", option=paid.to_raise))


def opening_lines(
    plan: RecordingPlan, selected: Sequence[Job], paid: BudgetedTransport, *, is_candidate: bool
) -> Iterator[str]:
    yield from _named("not sending {} that the service would refuse:", plan.refused)
    if plan.damaged:
        cassettes = counted(len(plan.damaged), "damaged or conflicted cassette")
        yield f"rebuilding {cassettes} from what is still fresh"
    if plan.adopted:
        yield f"reusing the answers of {_steps(plan.adopted)} that were paid for earlier"
    if plan.resumed:
        yield f"resuming an interrupted recording, which had renewed {_steps(plan.resumed)}"
    if plan.pending:
        attempts = f" in {len(plan.pending):,} attempts" if len(plan.pending) > plan.steps else ""
        cost = price_in_words([each.cost_usd for each in plan.pending])
        yield (
            f"recording {plan.steps:,} of {_steps(selected)}{attempts}, "
            f"estimated cost {cost}, cap {usd_in_words(paid.left_usd)}"
        )
        yield from _early_stop(plan, paid)
        if plan.hint:
            yield str(plan.hint)
    elif not plan.refused and not plan.adopted:
        yield "nothing to ask, so the cost is $0" if is_candidate else "nothing to record"


def closing_lines(
    session: RecordingSession, plan: RecordingPlan, paid: BudgetedTransport, before: Spending
) -> Iterator[str]:
    saved = {(job.file, job.slot) for job in session.saved}
    unfinished = steps_of(each.job for each in plan.pending if (each.job.file, each.job.slot) not in saved)
    recorded = plan.steps - len(unfinished)
    line = f"recorded {recorded:,} of {counted(plan.steps, 'step')}, {_describe_spending(paid, before)}"
    if session.fallbacks:
        kinds = ", ".join(f"{count} {name}" for name, count in session.fallbacks.most_common())
        line += f"; without a pick: {kinds}"
    yield line
    yield from filter(None, [cache_in_words(paid.cache_uses[before.cache_uses :])])
    yield from _named("the router failed on {}:", session.raised)
    yield from _named("kept the earlier answer of {} whose new one failed:", session.kept)


def moved_line(steps: int) -> str:
    return f"moved the answers of {counted(steps, 'step')} to the cassettes of their new files"


def total_line(paid: BudgetedTransport) -> str:
    spent = f"in all, {_describe_spending(paid, Spending())}"
    return "; ".join(filter(None, [spent, cache_in_words(paid.cache_uses)]))


def _describe_spending(paid: BudgetedTransport, before: Spending) -> str:
    spent = f"{usd_in_words(paid.spent_usd - before.spent_usd)} spent"
    return f"{spent} at assumed prices" if paid.assumed_usd > before.assumed_usd else spent


def _early_stop(plan: RecordingPlan, paid: BudgetedTransport) -> Iterator[str]:
    so_far = list(accumulate(each.cost_usd or 0.0 for each in plan.pending))
    affordable = bisect_right(so_far, max(paid.left_usd, 0))
    if affordable < len(so_far):
        reached = plan.steps - len(steps_of(each.job for each in plan.pending[affordable:]))
        yield str(finding("cap-stops-early", steps=counted(reached, "step"), option=paid.to_raise))


def _steps(jobs: Iterable[Job]) -> str:
    return counted(len(steps_of(jobs)), "step")


def _named(heading: str, jobs: Sequence[tuple[Job, str]]) -> Iterator[str]:
    """List steps with their reasons. `heading` has a place for the number of steps."""
    reasons = {f"{job.file}::{job.step}": reason for job, reason in jobs}
    if reasons:
        yield heading.format(counted(len(reasons), "step"))
    for step, reason in list(reasons.items())[:_MOST_NAMED]:
        yield f"  {step}: {reason}"
    if len(reasons) > _MOST_NAMED:
        yield f"  and {len(reasons) - _MOST_NAMED} more"
