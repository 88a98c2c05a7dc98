"""Keeps the baseline's answers when an edit's replace them, so that undoing the edit costs nothing."""

from collections.abc import Sequence
from itertools import groupby

from pytest_jev.cassettes.exchange import Exchange
from pytest_jev.gate.baseline import Baseline
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.requests import digest_of, request_digest
from pytest_jev.suite.loading import Case


def keep_accepted_answers(evaluator: Evaluator, cases: Sequence[Case], baseline: Baseline | None) -> None:
    """Among the spare ones. Asked anew, a chat model would also flip some steps for no cause."""
    if baseline is None or baseline.requests is None:
        return
    accepted = baseline.requests.digests
    for part, own in evaluator.by_router(cases).items():
        known = [case for case in own if case.skip is None and case.id in accepted]
        edited = [case for case in known if request_digest(part.job(case)) != accepted[case.id]]
        for file, of_file in groupby(edited, lambda case: case.file):
            opened, kept = part.store.open(file), []
            for case in of_file:
                stored = [each for job in part.jobs([case]) for each in opened.by_slot.get(job.slot, ())]
                if any(digest_of(each.asked) == accepted[case.id] for each in stored):
                    kept += [Exchange(each.step, each.asked, each.reply) for each in stored]
            if kept:
                part.store.spare.add(file, kept)
