"""jev-routing power: how many steps or runs a question needs."""

import argparse

from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import non_negative
from pytest_jev.cli.output import say
from pytest_jev.gate.statistics import runs_for_noninferiority, steps_for_bound, steps_for_test

_FINEST = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rate", type=_share, required=True, help="the rate that you expect, such as 0.94")
    parser.add_argument("--target", type=_share, help="steps to show that the rate is above this")
    parser.add_argument(
        "--margin", type=_share, help="runs per arm to show that an A/B arm is at most this much worse"
    )


def _share(text: str) -> float:
    value = round(non_negative(text.removesuffix("%")) / (100 if text.endswith("%") else 1), _FINEST)
    if not 0 < value <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} should be above 0 and at most 1; write 0.9 or 90%")
    return value


def run(args: argparse.Namespace) -> int:
    rate, target, margin = args.rate, args.target, args.margin
    if target is None and margin is None:
        raise InputError("give --target or --margin, as in: jev-routing power --rate 0.94 --target 0.90")
    if margin is not None and rate == 1:
        raise InputError("--margin needs a --rate below 1, such as 0.99: at 1 there is no noise to plan for")
    if target is not None:
        _say_steps(rate, target)
    if margin is not None:
        say(
            f"{runs_for_noninferiority(rate, margin):,} runs per arm show that an arm is at most "
            f"{margin:g} worse, when both complete {rate:g} of their tasks (one-sided 5%, power 80%)."
        )
    return 0


def _say_steps(rate: float, target: float) -> None:
    needed = steps_for_bound(rate, target)
    if needed is None:
        say(f"No amount of data shows that a rate of {rate:g} is above {target:g}; only a better router can.")
        return
    say(f"{needed:,} steps give an observed rate of {rate:g} a 95% Wilson lower bound of {target:g}.")
    say(
        f"{steps_for_test(rate, target):,} steps show that a true rate of {rate:g} is above {target:g} "
        "(two-sided 5%, power 80%)."
    )
    say("Both count independent steps. Steps of one run are alike, so a suite of long runs needs more.")
