"""jev-routing explain: one step, from its state to its score."""

import argparse

from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.text import listed
from pytest_jev.cli.output import say
from pytest_jev.cli.shared_options import add_selection, note_on_fixture_rules
from pytest_jev.reports.explanation import explanation_lines
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.settings.load import load_settings
from pytest_jev.settings.targets import lineup_of
from pytest_jev.suite.loading import load_suite
from pytest_jev.suite.step_names import case_named, router_named

_NOT_MEASURED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "step", metavar="STEP", help="a step's id, such as dev/fix-total::s1, or its test's id"
    )
    add_selection(parser)


def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    suite = load_suite(settings)
    case, router = case_named(args.step, suite), args.router or router_named(args.step, suite)
    if case.skip is not None:
        raise NotMeasured(f"{case.id} is skipped: {case.skip}")
    targets = lineup_of(settings, [router] if router else (), args.state).targets
    note, status = note_on_fixture_rules(suite, [case]), 0
    for target in targets:
        evaluator, is_last = Evaluator(suite, target), target is targets[-1]
        outcome = evaluator.outcome(case)
        say(f"{case.id} (router {target.of_agent(case.agent).router}, state {target.state})")
        if note and target is targets[0]:
            say(note)
        # The routers share it, so it is shown once.
        state = evaluator.state(case).content if is_last else None
        say(
            "\n".join(explanation_lines(outcome, state, evaluator.offered(case).names, settings.menu))
            + "\n" * (not is_last)
        )
        if outcome.error is not None:
            status = _NOT_MEASURED
    parts = (target.of_agent(case.agent) for target in targets)
    sent_runs = [part.router for part in parts if part.sends_runs]
    if sent_runs and case.step.state is None:
        say(f"\nWith `history`, the whole run so far goes to {listed(sent_runs)}, in place of this state.")
    return status
