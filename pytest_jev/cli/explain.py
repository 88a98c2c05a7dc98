"""jev-routing explain: one step, from its state to its score."""

import argparse
import os
from pathlib import Path

from pytest_jev.cli.options import add_selection, selected_settings
from pytest_jev.cli.output import say
from pytest_jev.errors import NotMeasured
from pytest_jev.evaluation.step_names import case_named
from pytest_jev.evaluation.steps import Evaluator
from pytest_jev.evaluation.suite import load_suite
from pytest_jev.reports.explanation import explanation_lines

_NOT_MEASURED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "step", metavar="STEP", help="a step's id, such as dev/fix-total::s1, or its test's id"
    )
    add_selection(parser)


def run(args: argparse.Namespace) -> int:
    settings = selected_settings(args)
    suite = load_suite(settings)
    case = case_named(args.step, suite)
    if case.skip is not None:
        raise NotMeasured(f"{case.id} is skipped: {case.skip}")
    evaluator = Evaluator(suite)
    outcome = evaluator.outcome(case)
    say(f"{case.id} (router {settings.router}, state {settings.state})")
    if conftest := _conftest_with_rules(suite.paths[case.file], settings.root):
        say(
            f"Note: {os.path.relpath(conftest)} overrides routing_equivalence. Rules from a fixture are not "
            "applied outside pytest, so its verdict on this step may differ."
        )
    say(
        "\n".join(
            explanation_lines(outcome, evaluator.state(case).content, case.catalog.names, settings.menu)
        )
    )
    return 0 if outcome.error is None else _NOT_MEASURED


def _conftest_with_rules(case_file: Path, root: Path) -> Path | None:
    folders = [folder for folder in case_file.parents if folder.is_relative_to(root)]
    conftests = (folder / "conftest.py" for folder in folders)
    return next((at for at in conftests if at.is_file() and b"routing_equivalence" in at.read_bytes()), None)
