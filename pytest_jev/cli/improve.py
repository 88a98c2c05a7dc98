"""jev-routing improve: a catalog proposed from the tune half, and confirmed once on validation."""

import argparse
import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pytest_jev.base.errors import InputError, NotMeasured, bad_file
from pytest_jev.base.findings import finding
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import require_version
from pytest_jev.base.workdir import append_line, read_lines, sole_writer
from pytest_jev.cassettes.exchange import short_digest
from pytest_jev.catalogs.catalog_files import require_place_for_catalog, save_catalog
from pytest_jev.catalogs.source_kinds import is_code
from pytest_jev.cli.output import say
from pytest_jev.cli.shared_options import add_selection, add_spending, note_on_fixture_rules, selected_target
from pytest_jev.experiments.candidates import (
    CandidateJudge,
    Comparison,
    catalog_to_replace,
    steps_on,
    targets_on,
)
from pytest_jev.experiments.improve.proposal import Proposal, propose
from pytest_jev.gate.regression_rules import SUITE_LEVEL, fewest_groups
from pytest_jev.gate.run_status import cases_in_words
from pytest_jev.gate.statistics import growth_to_settle
from pytest_jev.grading.outcomes import Regression, failed_cases
from pytest_jev.reports.candidate import comparison_lines, edit_lines, signed_change
from pytest_jev.settings.commands import Commands
from pytest_jev.suite.loading import Suite, existing_suite
from pytest_jev.suite.named_catalogs import linked_catalogs
from pytest_jev.suite.router_building import chat_router
from pytest_jev.wording.case_lines import failed_case_lines

_NOT_CONFIRMED = 1
_VERSION = 1
_MOST_CASES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the .yaml or .json file to write")
    add("--catalog", metavar="NAME", help="the catalog to improve, if the suite uses several")
    add("--chat", metavar="ROUTER", help="a `chat` router whose model also rewrites descriptions")
    add_selection(parser)
    add_spending(parser)


def run(args: argparse.Namespace) -> int:
    target = selected_target(args)
    suite = existing_suite(target.settings)
    settings, today = suite.settings, catalog_to_replace(suite, args.catalog)
    _require_output(args.output, suite)
    asked = targets_on(suite, target, today)
    if not any("description" in table.reads for part in asked for table in part.tables):
        raise InputError(
            f"the router {asked[0].router} reads no description or example; name another --router"
        )
    writer = chat_router(settings, args.chat) if args.chat else None
    tune, validation = steps_on(suite, today, "tune"), steps_on(suite, today, "validation")
    judge = CandidateJudge(suite, target, today, args.budget, args.concurrency, say)
    # Both before anything is paid for.
    on_tune, on_validation = map(judge.todays_results, (tune, validation))

    proposal = propose(judge, tune, on_tune, writer)
    save_catalog(proposal.catalog, args.output, settings.cases_dir)
    if proposal.catalog == today:
        say(f"Not confirmed: no edit is left to propose, so {args.output} is today's catalog.")
        if proposal.on_tune:
            say(f"On tune, the last candidate gave {signed_change(proposal.on_tune.regression)}:")
            say("\n".join(comparison_lines(proposal.on_tune)))
        return _NOT_CONFIRMED
    say("\n".join(["", *edit_lines(today, proposal.catalog), "", f"Wrote {args.output}."]))

    comparison = judge.compare(on_validation, proposal.catalog, retrying=True)
    confirmations = count_confirmation(suite)
    if is_confirmed(comparison.regression) and _breaks_written_cases(judge, proposal):
        return _NOT_CONFIRMED
    say(_verdict(comparison))
    say("\n".join(comparison_lines(comparison)))
    say("\n".join(_advice(comparison, confirmations, args.output, Commands(suite.settings).record())))
    note = note_on_fixture_rules(suite, validation)
    if note:
        say(note)
    if comparison.regression.lost:
        raise NotMeasured("some steps of validation got no answer; fix that, and run it again")
    if is_confirmed(comparison.regression):
        return 0
    return _NOT_CONFIRMED


def _breaks_written_cases(judge: CandidateJudge, proposal: Proposal) -> bool:
    """Say which written cases of the tune half break. One fails the gate, whatever validation gains."""
    if proposal.on_tune is None:
        return False
    on_tune = proposal.on_tune.before
    written = tuple(step for step in on_tune.steps if step.written)
    if not written:
        return False
    after = judge.compare(replace(on_tune, steps=written), proposal.catalog, retrying=True).after
    if not failed_cases(after):
        return False
    say(f"Not confirmed: validation gains, but on tune {', '.join(cases_in_words(after))}")
    say("\n".join(failed_case_lines(after, _MOST_CASES)))
    return True


def _require_output(path: Path, suite: Suite) -> None:
    settings = suite.settings
    require_place_for_catalog(path, settings.cases_dir)
    sources = [
        *chain(*linked_catalogs(settings).values()),
        *(catalog.source for catalog in suite.catalogs.values()),
    ]
    taken = [settings.root / source for source in sources] + [settings.cassettes_dir, settings.split_path]
    is_twin = path.stem in suite.catalogs and path.resolve().is_relative_to(settings.cases_dir.resolve())
    if is_twin or any(path.resolve().is_relative_to(each.resolve()) for each in taken):
        raise bad_file(path, None, "is a shipped catalog's place, or one of the suite's files; name another")


def _verdict(comparison: Comparison) -> str:
    regression = comparison.regression
    change = signed_change(regression)
    if is_confirmed(regression):
        return f"Confirmed on validation: {change}"
    if regression.failures:
        failures = "; ".join(regression.failures)
        return f"Not confirmed on validation: {change}, and the gate would fail: {failures}"
    more = steps_to_settle(comparison)
    if more is None:
        return f"Not confirmed on validation: {change}, which is no gain"
    return (
        f"Not confirmed on validation: {change}, which noise could give; "
        f"at this rate about {more:,} more validation steps would settle it"
    )


def _advice(comparison: Comparison, confirmations: int, output: Path, record_command: str) -> Iterator[str]:
    yield str(finding("examples-quote-users"))
    if confirmations > 1:
        yield str(finding("validation-worn", count=confirmations))
    if is_confirmed(comparison.regression):
        yield _how_to_adopt(comparison.today, output, record_command)


def _how_to_adopt(today: Catalog, output: Path, command: str) -> str:
    if is_code(today.source) or Path(today.source).suffix.lower() not in (".yaml", ".yml", ".json"):
        return (
            f"The catalog lives in {today.source}, so make the edits above there: add each example to its "
            f"description as a line `Example: ...`. Then run: {command}"
        )
    return f"To adopt it, carry the edits in {output} over to {today.source}, then run: {command}"


def is_confirmed(regression: Regression) -> bool:
    return regression.is_better and not regression.failures


def steps_to_settle(comparison: Comparison) -> int | None:
    """How many more validation steps would show a gain of this size. None where there is no gain."""
    regression = comparison.regression
    if regression.difference <= 0:
        return None
    group_of = {step.id: step.group for step in comparison.after.steps}
    gains = Counter(group_of[flip.id] for flip in regression.fixed)
    gains.subtract(group_of[flip.id] for flip in regression.broken)
    growth = max(growth_to_settle(list(gains.values()), SUITE_LEVEL), fewest_groups() / len(+gains))
    return max(1, math.ceil(regression.paired * (growth - 1)))


def count_confirmation(suite: Suite) -> int:
    """Notes one more, and gives the number made on this half so far."""
    work_dir = suite.settings.work_dir
    path = work_dir / "confirmations.jsonl"
    half = short_digest(*sorted(group for group, half in (suite.split or {}).items() if half == "validation"))
    with sole_writer(work_dir):
        earlier = [entry for _, entry in read_lines(path)]
        for entry in earlier:
            require_version(entry, _VERSION, path)
        append_line(path, json.dumps({"version": _VERSION, "half": half}))
    return 1 + sum(entry.get("half") == half for entry in earlier)
