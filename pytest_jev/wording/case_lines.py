"""A written case's verdict in words: its request, what it did before, and what it does now."""

import json
from collections.abc import Iterator

from pytest_jev.base.run import Call
from pytest_jev.base.text import counted, listed
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.grading.answer import Answer, calls_of
from pytest_jev.grading.outcomes import (
    FAILING_KINDS,
    CaseVerdict,
    Outcome,
    Results,
    VerdictKind,
    failed_cases,
    is_missed_must,
)
from pytest_jev.wording.phrases import shortened

_LONGEST_REQUEST = 100
_LONGEST_ANSWER = 140
_TITLES: dict[VerdictKind, str] = {
    "broken": "broken",
    "risky": "newly calls a risky tool",
    "new": "new case missed",
    "edited": "edited case missed",
    "not retried": "missed, not retried",
    "known miss": "known miss",
    "near tie": "near tie",
    "flaky": "flaky",
}


def verdict_title(verdict: CaseVerdict) -> str:
    if verdict.is_unusable:
        return "not measured, since its retries gave no usable reply"
    return _TITLES[verdict.kind]


def answer_in_words(answer: Answer) -> str:
    """Every call with its arguments."""
    if answer.fallback:
        return f"no usable answer ({answer.fallback})"
    return ", then ".join(map(_call_in_words, calls_of(answer))) or "no tool"


def miss_in_words(step: Outcome) -> str:
    picked = " then ".join(step.chain) if step.expected_chain and step.chain else step.choice
    wanted = " then ".join(step.expected_chain) or " or ".join(step.expected) or NO_TOOL
    did = f"fell back ({step.fallback})" if step.fallback else f"picked {picked}"
    return step.miss or f"{did}, expected {wanted}"


def case_lines(step: Outcome) -> Iterator[str]:
    """For a case that fails, or a `must` step that missed."""
    verdict = step.verdict
    title = verdict_title(verdict) if verdict and not is_missed_must(step) else "must step missed"
    yield f"{title}: {step.id}"
    if step.request:
        yield f'  request  "{shortened(step.request, _LONGEST_REQUEST)}"'
    if verdict and verdict.before:
        yield f"  before   {shortened(answer_in_words(verdict.before), _LONGEST_ANSWER)}"
    now = shortened(answer_in_words(step), _LONGEST_ANSWER)
    if verdict and verdict.retries:
        now += f"; missed {verdict.missed_retries} of {counted(verdict.retries, 'retry', 'retries')}"
    yield f"  now      {now}"
    is_plain_from_calls = (
        verdict and verdict.before and verdict.kind != "edited" and step.choice not in step.serves
    )
    if not step.hit and not step.fallback and (step.forbidden or not is_plain_from_calls):
        yield f"  why      {miss_in_words(step)}"


def _call_in_words(call: Call) -> str:
    if not call.args:
        return call.tool
    if not isinstance(call.args, dict):
        return f"{call.tool}({call.args})"
    arguments = (
        f"{name}={json.dumps(value, ensure_ascii=False, default=str)}" for name, value in call.args.items()
    )
    return f"{call.tool}({', '.join(arguments)})"


def failed_case_lines(results: Results, most: int) -> Iterator[str]:
    failed = sorted_failures(results)
    for step in failed[:most]:
        yield from case_lines(step)
    if len(failed) > most:
        yield f"and {len(failed) - most:,} more: {listed([step.id for step in failed[most:]], most)}"


def sorted_failures(results: Results) -> list[Outcome]:
    """The steps whose own tests fail on their answers, the surest first."""
    cases = sorted(
        failed_cases(results), key=lambda step: FAILING_KINDS.index(step.verdict.kind) if step.verdict else 0
    )
    return list({step.id: step for step in [*cases, *filter(is_missed_must, results.steps)]}.values())


def excused_lines(results: Results, most: int) -> Iterator[str]:
    """Name the cases that newly missed and fail nothing, by the reason."""
    ids: dict[str, list[str]] = {}
    for step in results.steps:
        verdict = step.verdict
        if not verdict or verdict.fails or not verdict.before or is_missed_must(step):
            continue
        if step.forbidden:
            reason = "made a forbidden call, though not reliably (`risky` fails on the first)"
        elif verdict.kind == "known miss":
            continue
        elif verdict.retries and verdict.missed_retries == verdict.retries:
            reason = "also missed with the baseline's request, and so no failure"
        else:
            reason = f"{verdict.kind}, and so no failure"
        ids.setdefault(reason, []).append(step.id)
    return (f"{reason}: {listed(each, most)}" for reason, each in ids.items())


def accepted_miss_lines(results: Results, most: int) -> Iterator[str]:
    """Name the cases that accepting turns into known misses, those with a forbidden call first."""
    missed = [
        step
        for step in results.steps
        if step.verdict and step.verdict.fails and not step.hit and not is_missed_must(step)
    ]
    if missed:
        yield f"accepted {counted(len(missed), 'known miss', 'known misses')}, which will fail no later run:"
    for step in sorted(missed, key=lambda step: not step.forbidden)[:most]:
        yield f"      {step.id}: {shortened(miss_in_words(step), _LONGEST_ANSWER)}"
    if len(missed) > most:
        yield f"      and {len(missed) - most:,} more"
