"""Grades one answer against one step's label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pytest_jev.base.run import Call
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.grading.answer import Answer, Checks, Graded, Label, fields_of
from pytest_jev.grading.checks import Attempt
from pytest_jev.grading.equivalence import Predicate, serving
from pytest_jev.grading.outcomes import STRICT


def right_options(
    options: Sequence[str], label: Sequence[Call], rules: Sequence[Predicate]
) -> dict[str, str]:
    if label:
        return serving(options, label, rules)
    return {NO_TOOL: STRICT}


def options_per_tool(
    options: Sequence[str], label: Label, rules: Sequence[Predicate]
) -> tuple[tuple[str, ...], ...]:
    """The parts of a split count as one tool."""
    if len(label.calls) < 2:
        return ()
    tools = dict.fromkeys(label.either(call.tool) for call in label.calls)
    if len(tools) < 2:
        return ()
    calls = ([call for call in label.calls if call.tool in names] for names in tools)
    return tuple(tuple(serving(options, each, rules)) for each in calls)


def grade(
    answer: Answer,
    label: Label,
    rules: Sequence[Predicate],
    offered: Sequence[str],
    deadline_ms: float | None,
) -> Graded:
    """The one grading path, for today's answer and for any earlier one."""
    is_first_call = not answer.calls or answer.calls[0].tool == answer.choice
    if label.checks is None and is_first_call and not answer.repeats and not answer.turns:
        return _by_name(answer, label, rules, offered, deadline_ms)
    checks = label.checks or Checks()
    # A baseline may hold more attempts than the step asks for today, or fewer.
    attempts = (answer.repeats or (answer,))[: checks.repeat]
    grades = [_checked(attempt, label, checks, rules, offered, deadline_ms) for attempt in attempts]
    if len(grades) == 1:
        return grades[0]
    return _of_repeats(grades, checks)


def _by_name(
    answer: Answer,
    label: Label,
    rules: Sequence[Predicate],
    offered: Sequence[str],
    deadline_ms: float | None,
) -> Graded:
    answered = fields_of(answer, Answer)
    fallback = answered["fallback"] = fallback_today(answer, deadline_ms)
    serves = right_options(offered, label.calls, rules)
    rule = None if fallback else serves.get(answer.choice or "")
    chain_hit = None
    if label.chain:
        lookups = label.checks.lookups if label.checks else {}
        plan = [name for name in answer.chain or [answer.choice or ""] if name not in lookups]
        chain_hit = not fallback and _follows_chain(plan, label, rules)
    return Graded(
        **answered,
        hit=rule is not None,
        rule=rule,
        serves=serves,
        expected_chain=label.chain,
        chain_hit=chain_hit,
    )


def _checked(
    answer: Answer,
    label: Label,
    checks: Checks,
    rules: Sequence[Predicate],
    offered: Sequence[str],
    deadline_ms: float | None,
) -> Graded:
    graded = _by_name(answer, label, rules, offered, deadline_ms)
    serves = graded.serves
    if checks.only_forbids:
        # Every other tool is right too, but listing them all would swell the baseline.
        options = dict.fromkeys([*(answer.probabilities or ()), NO_TOOL], STRICT)
        serves = {name: rule for name, rule in options.items() if name not in checks.forbidden_tools}
    elif checks.allows_no_tool:
        serves = serves | {NO_TOOL: STRICT}
    if graded.fallback:
        return replace(graded, serves=serves, miss=f"fell back ({graded.fallback})")
    attempt = Attempt(answer, checks, serves, rules)
    miss = attempt.miss
    return replace(
        graded,
        choice=attempt.pick,
        hit=miss is None,
        rule=None if checks.only_forbids else serves.get(attempt.pick),
        serves=serves,
        args_hit=attempt.args_hit,
        forbidden=attempt.forbidden,
        unchecked=attempt.unchecked,
        miss=miss,
    )


def _of_repeats(grades: Sequence[Graded], checks: Checks) -> Graded:
    """A repeated step counts once, so each of its figures is one verdict over the attempts."""

    def holds(verdicts: Iterable[bool | None]) -> bool | None:
        made = [verdict for verdict in verdicts if verdict is not None]
        if not made:
            return None
        if checks.need is None:
            return 2 * sum(made) > len(made)
        return sum(made) * checks.repeat >= checks.need * len(made)

    forbidden = [each for each in grades if each.forbidden]
    is_hit = bool(holds(each.hit for each in grades)) and not (forbidden and checks.need is None)
    misses = forbidden or [each for each in grades if not each.hit]
    miss = None
    if is_hit:
        telling = next(each for each in grades if each.hit)
    else:
        commonest, count = Counter(each.miss for each in misses).most_common(1)[0]
        telling = next(each for each in misses if each.miss == commonest)
        miss = f"{commonest}, in {count} of {len(grades)} answers"
        hits = sum(bool(each.hit) for each in grades)
        if hits + count < len(grades):
            miss += f"; {hits} of them {'was a hit' if hits == 1 else 'were hits'}"
    rule = None
    if holds(each.rule is not None for each in grades):
        rule = next(each.rule for each in grades if each.rule)
    is_checked = any(each.forbidden is not None for each in grades)
    return replace(
        telling,
        repeats=tuple(Answer(**fields_of(each, Answer)) for each in grades),
        hit=is_hit,
        rule=rule,
        chain_hit=holds(each.chain_hit for each in grades),
        args_hit=holds(each.args_hit for each in grades),
        forbidden=bool(forbidden) if is_checked else None,
        unchecked=max(each.unchecked for each in grades),
        miss=miss,
        repeat_misses=tuple(each.miss for each in grades),
    )


def _follows_chain(chain: Sequence[str], label: Label, rules: Sequence[Predicate]) -> bool:
    return len(chain) == len(label.chain) and all(
        chosen in serving([chosen], list(map(Call, label.either(wanted))), rules)
        for chosen, wanted in zip(chain, label.chain, strict=True)
    )


def fallback_under(deadline_ms: float | None, fallback: str | None, latency_ms: float | None) -> str | None:
    if fallback or deadline_ms is None or latency_ms is None:
        return fallback
    if latency_ms > deadline_ms:
        return "deadline"
    return None


def fallback_today(answer: Answer, deadline_ms: float | None) -> str | None:
    """A late answer kept its pick, so today's deadline can judge it afresh."""
    return fallback_under(deadline_ms, None if answer.choice else answer.fallback, answer.latency_ms)
