"""From a step and the router's answer to its outcome."""

import json
from collections.abc import Sequence
from typing import Any

from pytest_jev.evaluation.states import StepInput
from pytest_jev.evaluation.suite import Case
from pytest_jev.model.catalog import NO_TOOL
from pytest_jev.model.decision import Decision, text_in
from pytest_jev.model.results import Outcome
from pytest_jev.model.run import Call
from pytest_jev.recording.replay import Playback
from pytest_jev.redaction import fit_to_show
from pytest_jev.scoring.equivalence import Predicate
from pytest_jev.scoring.grading import fallback_under, follows_chain, options_per_tool, renamed, right_options
from pytest_jev.scoring.quoting import is_quoted
from pytest_jev.scoring.suspects import failed_call
from pytest_jev.settings.load import Settings

_UPCOMING_STEPS = 3
_EXCERPT = 300
# A state holds a message or result if it holds this many of its first characters.
_TELLING_CHARACTERS = 20


def not_measured(case: Case, error: str) -> Outcome:
    return Outcome(**_identity(case), error=error)


def graded(
    case: Case, given: StepInput, playback: Playback, rules: Sequence[Predicate], settings: Settings
) -> Outcome:
    decision: Decision = playback.answer
    step, names = case.step, case.catalog.names
    latency_ms = decision.latency_ms
    if latency_ms is None:
        recorded = [exchange.reply.latency_ms or 0 for exchange in playback.used]
        latency_ms = round(sum(recorded) if recorded else playback.wall_ms or 0, 3)
    fallback = fallback_under(settings.deadline_ms, decision.fallback, latency_ms)
    choice = None if decision.fallback else decision.choice or NO_TOOL
    serves = right_options(names, case.label, rules)
    rule = None if fallback else serves.get(choice or "")
    wanted_chain = tuple([renamed(name, settings.renames, names) for name in step.chain])
    chain_hit = None
    if wanted_chain:
        chain_hit = not fallback and follows_chain(decision.chain or [choice or ""], wanted_chain, rules)
    later = () if case.run.independent else case.run.steps[case.index + 1 : case.index + 1 + _UPCOMING_STEPS]
    is_miss = rule is None or chain_hit is False
    failed = failed_call(step)
    request = (given.request or "") if step.state is None else given.state.request
    return Outcome(
        **_identity(case),
        choice=choice,
        hit=rule is not None,
        rule=rule,
        probabilities={name: p for name, p in (decision.probabilities or {}).items() if p} or None,
        confidence=decision.confidence,
        fallback=fallback,
        serves=serves,
        serves_each=options_per_tool(names, case.label, rules) if step.expect is None else (),
        previous=given.state.previous_tool,
        upcoming=tuple(
            {renamed(call.tool, settings.renames, names): None for each in later for call in each.calls}
        ),
        suspect=failed is not None,
        failure=_failure_in_words(failed) if failed else None,
        quoted=is_quoted(request, case.catalog),
        missing_input=rule is None and step.state is None and _lacks_input(given),
        chain=decision.chain,
        expected_chain=wanted_chain,
        chain_hit=chain_hit,
        shortlist=decision.shortlist,
        unavailable=decision.unavailable,
        model=decision.model,
        latency_ms=latency_ms,
        cost_usd=decision.cost_usd,
        notes=tuple(fit_to_show(str(note)) for note in decision.notes),
        request=request[:_EXCERPT],
        state=_plain(given.state.content, settings) if is_miss or failed else None,
    )


def _failure_in_words(call: Call) -> str:
    return f"{call.tool}: {call.result or 'no result'}"[:_EXCERPT]


def _plain(content: Any, settings: Settings) -> Any:
    """The user's own state builder may return what JSON cannot hold."""
    if not settings.states[settings.state].call:
        return content
    return json.loads(json.dumps(content, default=str, skipkeys=True), parse_constant=str)


def _identity(case: Case) -> dict[str, Any]:
    return {
        "id": case.id,
        "expected": case.expected,
        "agent": case.run.agent,
        "group": case.group,
        "tags": case.tags,
        "split": case.split,
        "catalog": case.catalog_key,
        "fingerprint": case.fingerprint,
        "must": case.step.must,
    }


def _lacks_input(given: StepInput) -> bool:
    wanted = [given.request, given.last_call.result if given.last_call else ""]
    text = text_in(given.state.content)
    return any(part is None or part[:_TELLING_CHARACTERS] not in text for part in wanted)
