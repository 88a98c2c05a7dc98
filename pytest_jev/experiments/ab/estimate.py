"""What a run may cost, worked out offline, and the reserve that must be left before one starts."""

import json
from collections.abc import Sequence

from pytest_jev.base.tools import function_definition
from pytest_jev.experiments.ab.agent import INSTRUCTIONS, TOOLS
from pytest_jev.experiments.ab.experiment import Plan
from pytest_jev.experiments.ab.run_counts import Tally
from pytest_jev.experiments.ab.sandbox import MOST_OUTPUT_BYTES
from pytest_jev.experiments.ab.task import Task

# Assumptions, not measurements: the report of an estimate states them.
TYPICAL_STEPS = 8
WRITTEN_TOKENS_A_STEP = 250
RESULT_TOKENS_A_STEP = 250
ROUTER_TOKENS_A_STEP = 1500
_RESERVE_WITHOUT_A_PRICE_USD = 0.05
_RESERVE_IN_RUNS = 2


def chat_usd(plan: Plan, chat: str, task: Task, steps: int) -> float | None:
    """Estimate one uncached run, in which each step resends the earlier ones. None without a price."""
    endpoint = plan.chats[chat].endpoint
    if endpoint.usd_per_million_input is None:
        return None
    opening = json.dumps([INSTRUCTIONS, task.prompt, *map(function_definition, TOOLS)])
    first = (len(opening) + min(task.size("start"), MOST_OUTPUT_BYTES)) / 4
    read = steps * first + (WRITTEN_TOKENS_A_STEP + RESULT_TOKENS_A_STEP) * steps * (steps - 1) / 2
    written = steps * WRITTEN_TOKENS_A_STEP
    return (read * endpoint.usd_per_million_input + written * endpoint.usd_per_million_output) / 1e6


def router_usd(plan: Plan, steps: int) -> float | None:
    usd_per_million = 0.0
    for table in plan.target.tables:
        endpoint = table.endpoint()
        if endpoint:
            if endpoint.usd_per_million_input is None:
                return None
            usd_per_million += endpoint.usd_per_million_input
    return usd_per_million * steps * ROUTER_TOKENS_A_STEP / 1e6


def reserve_usd(plan: Plan, chat: str, task: Task, finished: Sequence[Tally]) -> float:
    """Return twice this model's costliest run or, until one has been billed, twice the estimate."""
    dearest = max((run.usd for run in finished if run.chat == chat), default=0)
    if dearest:
        return _RESERVE_IN_RUNS * dearest
    steps = min(TYPICAL_STEPS, plan.max_steps)
    expected = chat_usd(plan, chat, task, steps)
    if expected is None:
        return _RESERVE_WITHOUT_A_PRICE_USD
    return _RESERVE_IN_RUNS * (expected + (router_usd(plan, steps) or 0))
