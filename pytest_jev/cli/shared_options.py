"""Options and notes that several subcommands share."""

import argparse
import os
from collections.abc import Iterable

from pytest_jev.base.findings import finding
from pytest_jev.base.json_values import non_negative, positive_int
from pytest_jev.settings.load import load_settings
from pytest_jev.settings.targets import Lineup, Target, lineup_of, target_of
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--router", metavar="NAME", help="one of the listed routers, or another in their place"
    )
    parser.add_argument("--state", metavar="NAME", help="in place of the settings' state")


def selected_target(args: argparse.Namespace) -> Target:
    return target_of(load_settings(), args.router, args.state)


def selected_lineup(args: argparse.Namespace) -> Lineup:
    """For the commands that take each listed router in turn."""
    return lineup_of(load_settings(), [args.router] if args.router else (), args.state)


def add_spending(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget", type=non_negative, default=1.0, metavar="USD", help="cap on spending (default 1.00)"
    )
    parser.add_argument(
        "--concurrency", type=positive_int, default=8, metavar="N", help="requests at once (default 8)"
    )


def note_on_fixture_rules(suite: Suite, cases: Iterable[Case]) -> str | None:
    root = suite.settings.root
    files = dict.fromkeys(case.file for case in cases)
    for folder in dict.fromkeys(folder for file in files for folder in suite.paths[file].parents):
        conftest = folder / "conftest.py"
        if (
            folder.is_relative_to(root)
            and conftest.is_file()
            and b"routing_equivalence" in conftest.read_bytes()
        ):
            return str(finding("fixture-rules", path=os.path.relpath(conftest)))
    return None
