"""jev-routing compare: saved results, paired step by step with the first."""

import argparse
from collections.abc import Mapping
from dataclasses import replace

from pytest_jev.base.errors import InputError
from pytest_jev.base.renames import Renames
from pytest_jev.base.text import counted, listed
from pytest_jev.cli.output import say
from pytest_jev.gate.pairing import Regraded, pairing_of
from pytest_jev.gate.pairs import is_near_tie
from pytest_jev.gate.regression import is_worse, regression_between
from pytest_jev.gate.regression_rules import change_in_words
from pytest_jev.gate.results_file import load_results
from pytest_jev.grading.outcomes import CaseVerdict, Regression, Results, is_whole
from pytest_jev.reports.compare_lines import aligned, variant_lines
from pytest_jev.reports.headlines import shortfall
from pytest_jev.settings.load import load_settings
from pytest_jev.wording.regression_lines import regression_lines

_REGRESSION, _NOT_MEASURED = 1, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A.json", help="the results to compare the others with")
    parser.add_argument("others", metavar="B.json", nargs="+", help="later results, or other variants")
    parser.add_argument(
        "--router", metavar="NAME", help="only this one, from files that contain several routers"
    )


def run(args: argparse.Namespace) -> int:
    variants: dict[str, Results] = {}
    for place, path in enumerate([args.first, *args.others], 1):
        name = f"{path} ({place})" if path in variants else path
        variants[name] = load_results(path)
    if not any(results.routers for results in variants.values()):
        return _compare(variants)
    first = next(iter(variants.values()))
    routers = [args.router] if args.router else list(first.routers) or [first.router]
    parts = {
        router: {name: _part_of(each, name, router, args.router) for name, each in variants.items()}
        for router in routers
    }
    statuses = []
    for router, own in parts.items():
        say(f"\nRouter {router}")
        statuses.append(_compare(own, len(routers)))
    if not args.router and not all(each.complete for each in variants.values()):
        statuses.append(_NOT_MEASURED)
    return min(filter(None, statuses), default=0)


def _part_of(results: Results, file: str, router: str, chosen: str | None) -> Results:
    if router in results.routers:
        return results.routers[router]
    if not results.routers and (chosen or results.router == router):
        return results
    raise InputError(f"{file} has no results of {router}, only of {results.router}; name one with --router")


def _compare(variants: Mapping[str, Results], routers: int = 1) -> int:
    _require_same_rules(variants)
    first, *others = variants
    settings = load_settings()
    judged = {name: _with_case_verdicts(variants[first], variants[name], settings.renames) for name in others}
    regressions = {
        name: regression_between(
            variants[first],
            judged[name],
            Regraded(renames=settings.renames),
            risky=settings.risky,
            max_loss=settings.max_loss,
            routers=routers,
        )
        for name in others
    }
    worse = [name for name in others if is_worse(regressions[name], judged[name])]
    unretried = {
        step.id: None
        for each in judged.values()
        for step in each.steps
        if step.verdict and step.verdict.kind == "not retried"
    }
    is_partial = not all(map(is_whole, variants.values()))
    if worse:
        names = [_with_its_gain(name, regressions[name]) for name in worse]
        say(f"FAIL: a regression against {first} in {', '.join(names)}")
    elif is_partial:
        say("NOT MEASURED: partial results cannot show that nothing got worse")
    elif unretried:
        say(
            f"NOT MEASURED: {counted(len(unretried), 'written case')} newly missed "
            f"({listed(list(unretried), 3)}), "
            "and saved results cannot be retried to tell a break from noise; "
            "use `jev-routing try`, or the gate"
        )
    else:
        say(f"PASS: no regression against {first}")
    for name, results in variants.items():
        warning = shortfall(results)
        if warning:
            say(f"{name}: {warning}")
    for name, regression in regressions.items():
        if name in worse or not is_partial:
            say(f"\n{first} -> {name}")
            say("\n".join(f"  {line}" for line in regression_lines(regression)))
    say()
    say("\n".join(variant_lines(variants, aligned(variants), worse)))
    if worse:
        return _REGRESSION
    if is_partial or unretried:
        return _NOT_MEASURED
    return 0


def _with_case_verdicts(before: Results, after: Results, renames: Renames) -> Results:
    """The gate's rule for written cases, as far as it goes without asking. Earlier verdicts are dropped."""
    verdicts = {}
    for old, new in pairing_of(before, after, Regraded(renames=renames)).since_baseline.broken:
        if new.written and not is_near_tie(old, new):
            verdicts[new.id] = CaseVerdict(kind="broken" if after.is_deterministic else "not retried")
    return replace(after, steps=tuple(replace(step, verdict=verdicts.get(step.id)) for step in after.steps))


def _with_its_gain(name: str, regression: Regression) -> str:
    if regression.difference <= 0:
        return name
    return f"{name}, though overall it gained {change_in_words(regression)}"


def _require_same_rules(variants: Mapping[str, Results]) -> None:
    (first, reference), *others = variants.items()
    for name, results in others:
        old, new = reference.rules, results.rules
        differing = [rule for rule in old | new if old.get(rule) != new.get(rule)]
        if differing:
            raise InputError(
                f"{first} and {name} were graded under different equivalence rules ({', '.join(differing)}), "
                "so their hits cannot be compared; save both again under the same rules, as .json reports"
            )
