"""jev-routing ab: the same tasks, live, with the router on and off."""

import argparse
from dataclasses import replace
from pathlib import Path

from pytest_jev.base.errors import InputError, NotMeasured
from pytest_jev.base.json_values import non_negative, positive_int
from pytest_jev.cassettes.spending.budget import budgeted_transport
from pytest_jev.cli.output import say, warn
from pytest_jev.cli.shared_options import add_selection, selected_target
from pytest_jev.experiments.ab.experiment import Experiment, Plan
from pytest_jev.experiments.ab.runs import run_remaining
from pytest_jev.experiments.ab.sandbox import Sandbox, working_sandbox
from pytest_jev.experiments.ab.task import SHIPPED, load_tasks
from pytest_jev.providers.price_list import with_list_prices
from pytest_jev.reports.live import estimate_lines, experiment_lines, run_line
from pytest_jev.suite.router_building import chat_router

_MOST_RUNS = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--chat", required=True, nargs="+", action="extend", metavar="NAME", help='routers of kind "chat"')
    add("--out", type=Path, metavar="DIR", help="where the experiment is kept; the same one resumes it")
    add("--tasks", type=Path, default=SHIPPED, metavar="DIR", help="in place of the five shipped tasks")
    add("--rounds", type=positive_int, default=2, metavar="N", help="runs of a task in each arm (default 2)")
    add("--max-steps", type=positive_int, default=20, metavar="N", help="steps in a run (default 20)")
    add("--agent", metavar="MODULE:NAME", help="your own agent, in place of the reference loop")
    add_selection(parser)
    add("--budget", type=non_negative, default=1.0, metavar="USD", help="cap on spending (default 1.00)")
    add("--estimate", action="store_true", help="show what it may cost, and send nothing")
    add("--no-sandbox", action="store_true", help="run a model's commands with all your rights and files")


def run(args: argparse.Namespace) -> int:
    plan = _build_plan(args)
    if args.estimate:
        say("\n".join(estimate_lines(plan)))
        return 0
    if args.out is None:
        raise InputError("give --out DIR to keep the runs in, or --estimate")
    experiment = Experiment(args.out, plan)
    if experiment.remaining():
        sandbox = Sandbox(None) if args.no_sandbox else working_sandbox()
        with budgeted_transport(
            plan.settings.work_dir, "ab", args.budget, plan.settings.total_budget_usd
        ) as paid:
            # Read again under the lock, in case another process has just made some runs.
            experiment = Experiment(args.out, plan)
            try:
                run_remaining(experiment, paid, sandbox, lambda *run: warn(run_line(*run)))
            except NotMeasured:
                if experiment.runs:
                    say("\n".join(experiment_lines(experiment)))
                raise
    say("\n".join(experiment_lines(experiment)))
    return 0


def _build_plan(args: argparse.Namespace) -> Plan:
    target = selected_target(args)
    chats = {name: chat_router(target.settings, name) for name in args.chat}
    chats = {name: replace(chat, endpoint=with_list_prices(chat.endpoint)) for name, chat in chats.items()}
    tasks = load_tasks(args.tasks)
    runs = len(chats) * len(tasks) * args.rounds * 2
    if runs > _MOST_RUNS:
        raise InputError(f"that makes {runs:,} runs, over the limit of {_MOST_RUNS:,}; lower --rounds")
    return Plan(
        target=target,
        chats=chats,
        tasks=tasks,
        rounds=args.rounds,
        max_steps=args.max_steps,
        agent=args.agent,
    )
