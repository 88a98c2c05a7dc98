"""Asks again for the flips that a verdict waits for, in waves: each answer decides the next question."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from pytest_jev.base.words import counted
from pytest_jev.cassettes.replay import Job
from pytest_jev.gate.baseline import Baseline
from pytest_jev.grading.outcomes import Regression
from pytest_jev.runner.confirmations import Confirmations
from pytest_jev.runner.evaluator import Evaluator, Measured
from pytest_jev.runner.record import Recording
from pytest_jev.suite.loading import Case


def confirm_flips(
    opened: Recording,
    evaluator: Evaluator,
    baseline: Baseline,
    measured: Mapping[str, Measured],
    regression_of: Callable[[Mapping[str, Measured]], Regression | None],
) -> dict[str, Measured]:
    """Gives the steps as they are measured with the new answers. The verdict itself says what is due."""
    steps, asked = dict(measured), set[tuple[str, str, int]]()
    while regression := regression_of(steps):
        cases = [evaluator.suite.cases[step_id] for step_id in regression.unconfirmed]
        waves = {}
        for part, own in evaluator.by_router(cases).items():
            jobs_due = (
                job for case in own for job in _due(part.confirmations(baseline), case, steps[case.id])
            )
            due = {(job.file, *job.slot): job for job in jobs_due}
            # An answer that could not be had is not asked for twice.
            waves[part] = {key: job for key, job in due.items() if key not in asked}
        if not any(waves.values()):
            break
        if not asked:
            flips = counted(len(regression.broken) + len(regression.fixed), "step")
            opened.say(f"{flips} flipped; asking again with today's requests and with the baseline's")
        for part, jobs in waves.items():
            asked.update(jobs)
            target, store = part.target, part.confirmations(baseline).store
            if jobs:
                purpose = f"confirm {target.router}/{target.state}"
                replace(opened, is_brief=True).for_router_of(target).ask(
                    target, store, list(jobs.values()), purpose
                )
        for case in cases:
            rules = evaluator.part_for(case).confirmations(baseline).rules[case.id]
            steps[case.id] = evaluator.measure(case, rules, baseline)
    if asked:
        opened.say(f"asked for {counted(len(asked), 'more answer')}")
    return steps


def _due(confirmations: Confirmations, case: Case, measured: Measured) -> Iterator[Job]:
    for each in filter(None, [measured, measured.unhurried]):
        if each.reasked and not each.reasked.is_settled:
            yield confirmations.next_job(case, each.outcome, each.reasked)
