"""jev-routing shadow: does the chat model pick the same tool from the menu as from the catalog?"""

import argparse

from pytest_jev.base.errors import NotMeasured
from pytest_jev.cli.output import say, warn
from pytest_jev.cli.shared_options import add_selection, add_spending, selected_target
from pytest_jev.experiments.shadow_comparison import shadow
from pytest_jev.reports.live import shadow_lines
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.suite.loading import load_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--chat", required=True, metavar="NAME", help='a router of kind "chat"')
    add_selection(parser)
    add_spending(parser)


def run(args: argparse.Namespace) -> int:
    target = selected_target(args)
    result = shadow(
        Evaluator(load_suite(target.settings), target), args.chat, args.budget, args.concurrency, warn
    )
    say("\n".join(shadow_lines(result, target, args.chat)))
    if not any(pair.with_catalog and pair.with_menu for pair in result.pairs):
        raise NotMeasured("no step has two answers to compare; check the menu policy and the chat model")
    return 0
