"""jev-routing status: which recordings are fresh, offline."""

import argparse
from collections import Counter
from collections.abc import Sequence

from pytest_jev.cassettes.replay import NEVER_RECORDED, fallback_in, has_stored_fallback
from pytest_jev.cassettes.store import size_hint
from pytest_jev.cli.output import say
from pytest_jev.cli.shared_options import add_selection, note_on_fixture_rules, selected_lineup
from pytest_jev.gate.baseline import load_baseline
from pytest_jev.gate.run_status import awaits_retries
from pytest_jev.gate.untested_edits import linked_agent_findings, untested_instructions, untested_settings
from pytest_jev.runner.asking import Asker
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.judging import measure_suite
from pytest_jev.runner.step_outcomes import fault_of
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import existing_suite
from pytest_jev.suite.steps import Case
from pytest_jev.suite.suite_warnings import check_settings, suite_warnings
from pytest_jev.wording.cautions import error_lines, stale_lines
from pytest_jev.wording.phrases import counted, listed

_MOST_CAUSES = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)


def run(args: argparse.Namespace) -> int:
    lineup = selected_lineup(args)
    suite = existing_suite(lineup.settings)
    are_fresh, findings = [], [*suite_warnings(suite), *linked_agent_findings(suite)]
    for target in lineup.targets:
        check_settings(suite, target)
        evaluator = Evaluator(suite, target)
        parts = evaluator.by_router(suite.routed).items()
        fresh = [_is_fresh(part, cases, target) for part, cases in parts]
        are_fresh.append(all(fresh) and not _lacks_retries(evaluator))
        baseline = (suite.settings.agents or suite.linked_agents) and load_baseline(target)
        if baseline and baseline.results:
            breaches, unread = untested_instructions(suite, target, baseline.results, evaluator.state)
            findings += unread
            for breach in (*breaches, *untested_settings(suite, target, baseline.results)):
                say(f"untested, which fails the run: {breach.words}")
    for line in dict.fromkeys(map(str, findings)):
        say(line)
    return int(not all(are_fresh))


def _is_fresh(asker: Asker, cases: Sequence[Case], whole: Target) -> bool:
    """Says how one router's recordings stand. It may answer for only some agents of the `whole`."""
    suite, target, settings = asker.suite, asker.target, asker.suite.settings
    stale, errors = {}, {}
    fallbacks: Counter[str | None] = Counter()
    for case in cases:
        playbacks = asker.playbacks(case)
        staleness = asker.staleness(case, *playbacks)
        if staleness:
            stale[case.id] = staleness
        fault = fault_of(case, settings.file, *playbacks)
        if fault:
            errors[case.id] = fault
        elif not staleness:
            deadline_ms = target.deadline_ms
            stored = [each for each in playbacks if has_stored_fallback(each, deadline_ms)]
            fallbacks.update(fallback_in(each, deadline_ms) for each in stored)
    missing = sum(each.causes == (NEVER_RECORDED,) for each in stale.values())
    fresh = len(cases) - len(stale | errors)
    counts = f"{fresh:,} fresh, {len(stale) - missing:,} stale, {missing:,} missing"
    if not stale and not target.is_recorded:
        counts = "it runs in process and needs no recordings"
    steps, agents = counted(len(cases), "step"), sorted({case.agent or "no agent" for case in cases})
    if whole.agents_routers:
        steps += f" of {listed(agents)}"
    say(f"router {target.router}, state {target.state}, {steps}: {counts}")
    command = whole.record_command()
    for line in (*stale_lines(stale, command, _MOST_CAUSES), *error_lines(errors, _MOST_CAUSES)):
        say(line)
    if fallbacks:
        kinds = ", ".join(f"{count:,} {name}" for name, count in fallbacks.most_common())
        say(f"{counted(fallbacks.total(), 'stored fallback')} among the fresh answers: {kinds}")
        say(f"to ask for them again: {whole.record_command('fallbacks')}")
    if asker.store.work_files.journal.path.exists():
        say("an interrupted recording left answers, which the next recording takes up without paying again")
    hint = size_hint(asker.store, suite.files, settings.cassette_requests)
    if hint:
        say(str(hint))
    return not (stale or errors)


def _lacks_retries(evaluator: Evaluator) -> bool:
    suite, target = evaluator.suite, evaluator.target
    baseline = any(each.calls_a_model for each in target.routers) and load_baseline(target)
    if (
        not baseline
        or not baseline.results
        or not awaits_retries(measure_suite(evaluator, suite.routed, baseline))
    ):
        return False
    say(f"steps that changed since the baseline have yet to be retried; to do so: {target.record_command()}")
    note = note_on_fixture_rules(suite, suite.routed)
    if note:
        # Other steps may have flipped under those rules, so a recording might never clear this.
        say(note)
    return not note
