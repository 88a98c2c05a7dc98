"""Options that several subcommands share."""

import argparse

from pytest_jev.model.numbers import amount
from pytest_jev.settings.load import Settings, load_settings


def non_negative(text: str) -> float:
    try:
        value = amount(float(text))
    except ValueError:
        value = None
    if value is None:
        raise argparse.ArgumentTypeError(f"{text!r} should be a number from 0 up, such as 0.5")
    return value


def positive_int(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} should be a whole number from 1 up")
    return int(text)


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--router", metavar="NAME", help="in place of the settings' router")
    parser.add_argument("--state", metavar="NAME", help="in place of the settings' state")


def selected_settings(args: argparse.Namespace) -> Settings:
    return load_settings().using(args.router, args.state)


def add_spending(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget", type=non_negative, default=1.0, metavar="USD", help="cap on spending (default 1.00)"
    )
    parser.add_argument(
        "--concurrency", type=positive_int, default=8, metavar="N", help="requests at once (default 8)"
    )
