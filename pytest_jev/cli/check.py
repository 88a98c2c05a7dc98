"""jev-routing check: the verdict and status of `pytest -m routing`, for people who do not use pytest."""

import argparse
from pathlib import Path

from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import non_negative
from pytest_jev.base.settings_file import find_project
from pytest_jev.gate.results_file import REPORT_SUFFIXES
from pytest_jev.plugin.launching import run_routing_tests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--record",
        nargs="?",
        const="stale",
        choices=("stale", "fallbacks", "all"),
        help="first ask the model for these answers (default: those that are stale or missing)",
    )
    parser.add_argument("--accept", action="store_true", help="save this run as the baseline")
    parser.add_argument(
        "--budget", type=non_negative, metavar="USD", help="cap for this recording (default 1.00)"
    )
    parser.add_argument(
        "--report",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="write a .html, .md or .json report; repeatable",
    )
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="show every failed case, and the figures"
    )


def run(args: argparse.Namespace) -> int:
    if args.report:
        from pytest_jev.reports.saving import withdraw_report

        for path in args.report:
            withdraw_report(path.expanduser(), Path.cwd())
    if args.budget is not None and not args.record:
        raise InputError("--budget caps a recording; add --record, or drop it")
    for path in args.report:
        if path.suffix.lower() not in REPORT_SUFFIXES:
            raise InputError(f"--report {path.name}: end the name in {', '.join(REPORT_SUFFIXES)}")
    options = ["-v" if args.verbose else "-q"]
    options += [f"--routing-report={path.expanduser().absolute()}" for path in args.report]
    if args.record:
        options.append(f"--routing-record={args.record}")
    if args.accept:
        options.append("--routing-accept")
    if args.budget is not None:
        options.append(f"--routing-budget={args.budget}")
    return run_routing_tests(find_project(Path.cwd()), options)
