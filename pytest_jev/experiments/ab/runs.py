"""Makes the runs that an experiment still lacks, one at a time so that their times can be compared."""

import asyncio
import inspect
import os
import time
import uuid
from collections import Counter
from collections.abc import Callable

from pytest_jev.base.errors import BudgetSpent, InputError, NotMeasured, ServiceError
from pytest_jev.base.redaction import fit_to_show, without_keys
from pytest_jev.base.user_code import import_function
from pytest_jev.cassettes.spending.budget import BudgetedTransport
from pytest_jev.experiments.ab.agent import reference_agent
from pytest_jev.experiments.ab.estimate import reserve_usd
from pytest_jev.experiments.ab.experiment import Experiment, Plan
from pytest_jev.experiments.ab.run_counts import Tally
from pytest_jev.experiments.ab.sandbox import Sandbox, throw_away_folder
from pytest_jev.experiments.ab.task import Task, require_sound_check
from pytest_jev.experiments.ab.trial import RunOver, Trial, TrialSetup
from pytest_jev.providers.transport.keys import key_for
from pytest_jev.suite.router_building import Routers
from pytest_jev.suite.state_builder import state_builder

Agent = Callable[[Trial], object]

_MOST_VOIDS_IN_A_ROW = 3
_LONGEST_ENDING = 1000


def run_remaining(
    experiment: Experiment, paid: BudgetedTransport, sandbox: Sandbox, tell: Callable[[Tally, bool], None]
) -> None:
    """Make the missing runs, and pass each to `tell`. Raise NotMeasured if any is left."""
    plan, target = experiment.plan, experiment.plan.target
    agent, tasks = _load_agent(plan), {task.name: task for task in plan.tasks}
    setup = TrialSetup(
        target=target,
        router=Routers(target).whole(),
        builder=state_builder(target),
        paid=paid,
        sandbox=sandbox,
        max_steps=plan.max_steps,
    )
    _require_keys_and_sound_checks(plan, sandbox)
    experiment.save_plan()
    voids = _VoidStreaks()
    for name, task_name, round_, arm in experiment.remaining():
        task, tally = tasks[task_name], Tally(chat=name, task=task_name, round=round_, arm=arm)
        reserve = reserve_usd(plan, name, task, experiment.runs)
        if reserve > paid.left_usd:
            raise BudgetSpent(
                f"a run of {name} needs a reserve of ${reserve:.4f}, and ${max(paid.left_usd, 0):.4f} is "
                "left. Run the command again to resume, with a higher --budget or total_budget_usd."
            )
        try:
            _run(setup, experiment, agent, task, tally)
        except BaseException as error:
            # Whatever cut the run short, its spending stays on the books.
            tally.ended = _storable(str(error) or "interrupted", plan)
            experiment.void(tally)
            if not isinstance(error, NotMeasured):
                raise
            if not isinstance(error, ServiceError) or voids.add(tally) == _MOST_VOIDS_IN_A_ROW:
                raise NotMeasured(
                    f"{tally.ended.rstrip('.')}. Then run the command again to resume."
                ) from None
            tell(tally, True)
        else:
            voids.end(tally)
            experiment.finish(tally)
            tell(tally, False)
    left = len(experiment.remaining())
    if left:
        raise NotMeasured(f"runs voided: {left}. Run the command again to repeat them.")


class _VoidStreaks:
    """Counts voided runs in a row, overall and by arm: a model that refuses menus voids every other."""

    def __init__(self) -> None:
        self._overall = 0
        self._by_arm: Counter[tuple[str, str]] = Counter()

    def add(self, run: Tally) -> int:
        """Count a voided run, and return the longest streak that it is part of."""
        self._overall += 1
        self._by_arm[run.chat, run.arm] += 1
        return max(self._overall, self._by_arm[run.chat, run.arm])

    def end(self, run: Tally) -> None:
        self._overall = self._by_arm[run.chat, run.arm] = 0


def _require_keys_and_sound_checks(plan: Plan, sandbox: Sandbox) -> None:
    for name in [*plan.chats, *plan.routers()]:
        service = plan.settings.routers[name].service()
        if service:
            key_for(service)
    for task in plan.tasks:
        require_sound_check(task, sandbox)


def _run(setup: TrialSetup, experiment: Experiment, agent: Agent, task: Task, tally: Tally) -> None:
    plan = experiment.plan
    chat = plan.chats[tally.chat]
    if experiment.prompt_caching:
        chat = chat.for_a_run()
    # Without a mark of its own, a run would be served from the cache that the other arm's run filled.
    prompt = f"Task {uuid.uuid4().hex[:8]}\n\n{task.prompt}"
    with throw_away_folder() as folder:
        task.lay_out("start", folder)
        trial = Trial(setup, chat, tally, prompt, folder)
        started = time.perf_counter()
        try:
            ending = agent(trial)
            if inspect.iscoroutine(ending):
                ending = asyncio.run(ending)
        except (Exception, SystemExit) as error:
            ending = f"the agent raised {type(error).__name__}: {error}"
        tally.seconds = round(time.perf_counter() - started, 4)
        if trial.stopped and not isinstance(trial.stopped, RunOver):
            raise trial.stopped
        if not isinstance(ending, str):
            ending = "returned"
        tally.ended = _storable(str(trial.stopped or ending), plan)
        if not tally.steps:
            raise InputError(
                f"{plan.agent} ended without calling trial.chat ({tally.ended}), so nothing was measured; "
                "it should take one argument, the trial, and send every chat request through it"
            )
        tally.done = task.check(folder, setup.sandbox).status == 0


def _load_agent(plan: Plan) -> Agent:
    if plan.agent:
        return import_function(plan.agent, plan.settings.root)
    return reference_agent


def _storable(text: str, plan: Plan) -> str:
    variables = [table.key_variable() or "" for table in plan.settings.routers.tables]
    keys = [os.environ.get(name, "").strip() for name in variables]
    return fit_to_show(without_keys(text, keys))[:_LONGEST_ENDING]
