"""jev-routing report: saved results as Markdown or HTML."""

import argparse
from pathlib import Path

from pytest_jev.base.errors import InputError
from pytest_jev.cli.output import say, warn
from pytest_jev.gate.results_file import load_results
from pytest_jev.reports.headlines import shortfall
from pytest_jev.reports.saving import save_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS.json", help="a .json report, or a baseline")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the .md or .html file to write"
    )


def run(args: argparse.Namespace) -> int:
    if args.output.suffix.lower() not in (".md", ".html"):
        raise InputError(f"{args.output}: the report's name must end in .md or .html")
    results = load_results(args.results)
    save_report(results, args.output)
    warning = shortfall(results)
    if warning:
        warn(warning)
    say(f"wrote {args.output}")
    return 0
