"""jev-routing try: a candidate catalog, judged against today's answers."""

import argparse
from dataclasses import replace
from pathlib import Path

from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import positive_int
from pytest_jev.base.text import counted
from pytest_jev.base.tools import Catalog
from pytest_jev.cli.output import say
from pytest_jev.cli.shared_options import (
    add_selection,
    add_spending,
    note_on_fixture_rules,
    selected_lineup,
)
from pytest_jev.experiments.candidates import (
    CandidateJudge,
    Comparison,
    catalog_to_replace,
    foresee,
    sample_of_groups,
    steps_on,
)
from pytest_jev.gate.results_file import REPORT_SUFFIXES
from pytest_jev.grading.outcomes import Results
from pytest_jev.reports.candidate import comparison_lines, verdict_line
from pytest_jev.reports.saving import save_report, stamped, withdraw_report
from pytest_jev.runner.judging import merge_router_results
from pytest_jev.settings.targets import Lineup
from pytest_jev.suite.loading import Suite, existing_suite
from pytest_jev.suite.named_catalogs import given_catalog
from pytest_jev.suite.steps import Case

_REGRESSION, _NOT_MEASURED = 1, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="the candidate: a file, a folder of skills, module:attr or a server")
    add("--catalog", metavar="NAME", help="the catalog that it replaces, if the suite uses several")
    add("--steps", type=positive_int, metavar="N", help="a random sample of whole groups, about N steps")
    add("--split", choices=("tune", "validation"), help="one half of the frozen split")
    add("--report", type=Path, metavar="FILE", help="also write a .json, .md or .html report")
    add_selection(parser)
    add_spending(parser)


def run(args: argparse.Namespace) -> int:
    if args.report:
        withdraw_report(args.report, Path.cwd())
    lineup = selected_lineup(args)
    settings, suite = lineup.settings, existing_suite(lineup.settings)
    if args.report:
        _require_report_path(args.report, suite)
    today, candidate = catalog_to_replace(suite, args.catalog), given_catalog(args.source, settings)
    cases = _steps_to_ask(suite, today, args.split, args.steps)
    judges = [
        CandidateJudge(suite, target, today, args.budget, args.concurrency, say, routers=len(lineup.targets))
        for target in lineup.targets
    ]
    # All before anything is paid for.
    befores = [judge.todays_results(cases) for judge in judges]
    foresee(judges, candidate, cases)
    comparisons, left_usd = {}, args.budget
    for judge, before in zip(judges, befores, strict=True):
        judge.left_usd = left_usd
        comparisons[judge.target.router] = _judged(judge, before, candidate, is_named=len(judges) > 1)
        left_usd = judge.left_usd
    note = note_on_fixture_rules(suite, cases)
    if note:
        say(note)
    if args.report:
        parts = {router: comparison.as_results() for router, comparison in comparisons.items()}
        # No baseline has a say here.
        ungated = Lineup(settings, tuple(replace(target, is_gated=False) for target in lineup.targets))
        save_report(stamped(merge_router_results(ungated, parts), settings.root), args.report)
        say(f"report: {args.report}")
    if any(each.is_worse for each in comparisons.values()):
        return _REGRESSION
    if not all(each.after.complete for each in comparisons.values()):
        say("Only a part of the suite was measured, which cannot show that nothing got worse.")
        return _NOT_MEASURED
    return 0


def _judged(judge: CandidateJudge, before: Results, candidate: Catalog, *, is_named: bool) -> Comparison:
    if is_named:
        say(f"\nRouter {judge.target.router}")
    if judge.is_free:
        say(f"The router {judge.asked[0].router} runs in this process: estimated cost $0.")
    comparison = judge.compare(before, candidate, retrying=True)
    say(verdict_line(comparison.regression, is_worse=comparison.is_worse))
    say("\n".join(comparison_lines(comparison)))
    return comparison


def _require_report_path(path: Path, suite: Suite) -> None:
    if path.suffix.lower() not in REPORT_SUFFIXES:
        raise InputError(f"--report {path}: end the name in {', '.join(REPORT_SUFFIXES)}")
    settings = suite.settings
    if any(
        path.resolve().is_relative_to(at.resolve()) for at in (settings.cassettes_dir, settings.cases_dir)
    ):
        raise InputError(f"--report {path} is among the suite's own files; put it elsewhere")


def _steps_to_ask(suite: Suite, catalog: Catalog, half: str | None, size: int | None) -> list[Case]:
    cases = steps_on(suite, catalog, half)
    sample = sample_of_groups(cases, size or len(cases))
    if len(sample) < len(cases):
        groups = counted(len({case.group for case in sample}), "group")
        say(f"A seeded random sample of {groups}: {len(sample):,} of {counted(len(cases), 'step')}.")
        return sample
    # The other catalogs' steps cost nothing, and the gate counts them too.
    return [case for case in suite.routed if half in (None, case.split)]
