"""From a step and the router's answer to its outcome, or to why it cannot be measured."""

import json
from collections.abc import Sequence
from typing import Any

from pytest_jev.base.decision import Decision, text_in
from pytest_jev.base.json_values import total
from pytest_jev.base.redaction import fit_to_show
from pytest_jev.base.renames import successors
from pytest_jev.base.run import Call
from pytest_jev.base.settings_file import SettingsFile
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.base.validation import suggestion
from pytest_jev.cassettes.exchange import total_latency
from pytest_jev.cassettes.replay import NEVER_RECORDED, Playback, Staleness
from pytest_jev.grading.answer import Answer, Graded, fields_of
from pytest_jev.grading.arguments import ToolSchemas
from pytest_jev.grading.equivalence import Predicate
from pytest_jev.grading.grader import grade, options_per_tool
from pytest_jev.grading.logged_calls import failed_call, is_quoted
from pytest_jev.grading.outcomes import Outcome
from pytest_jev.providers.chat_replies import find_exchange_flaw, is_prompt_cut
from pytest_jev.settings.targets import Target
from pytest_jev.suite.dialogue import DecisionInTurns
from pytest_jev.suite.state_builder import StepInput
from pytest_jev.suite.steps import Case, is_written

# How a stale step's error starts. The changes follow it.
STALE_PREFIX = "its recording is stale: "
_UPCOMING_STEPS = 3
_EXCERPT = 300
_CALL_EXCERPT = 70
# A state holds a message or result if it holds this many of its first characters.
_TELLING_CHARACTERS = 20


def not_measured(case: Case, error: str, *, needs_recording: bool = False) -> Outcome:
    return Outcome(**_identity(case), error=error, needs_recording=needs_recording)


def answer_in(playback: Playback, target: Target) -> Answer:
    decision: Decision = playback.answer
    latency_ms = decision.latency_ms
    if latency_ms is None:
        latency_ms = total_latency(playback.used) if playback.used else playback.wall_ms
        latency_ms = latency_ms and round(latency_ms, 3)
    return Answer(
        choice=None if decision.fallback else decision.choice or NO_TOOL,
        probabilities={name: p for name, p in (decision.probabilities or {}).items() if p} or None,
        fallback=decision.fallback,
        latency_ms=latency_ms,
        chain=decision.chain,
        calls=decision.calls,
        turns=decision.turns if isinstance(decision, DecisionInTurns) else (),
        gives_arguments=any(call.args is not None for call in decision.calls)
        or (decision.choice is None and target.tables[0].gives_arguments),
    )


def outcome_of(
    case: Case,
    given: StepInput,
    playbacks: Sequence[Playback],
    rules: Sequence[Predicate],
    target: Target,
    schemas: ToolSchemas | None,
) -> Outcome:
    """`playbacks` has one for each attempt. Without `schemas`, it has only what a verdict needs."""
    decision: Decision = playbacks[0].answer
    attempts = [answer_in(playback, target) for playback in playbacks]
    answer, cost_usd = attempts[0], decision.cost_usd
    if len(attempts) > 1:
        answer, cost_usd = Answer(repeats=tuple(attempts)), total(each.answer.cost_usd for each in playbacks)
    graded = grade(answer, case.label, rules, case.catalog.names, target.deadline_ms)
    request = (given.request or "") if case.step.state is None else given.state.request
    return Outcome(
        **_identity(case),
        **fields_of(graded, Graded),
        **(_details(case, given, graded, decision, rules, target, schemas) if schemas else {}),
        wrong_identifier=case.wrong_identifier(graded),
        previous=given.state.previous_tool,
        quoted=is_quoted(request, case.catalog),
        flaw=_flaw_in_replies(playbacks, target),
        unavailable=decision.unavailable,
        model=decision.model,
        cost_usd=cost_usd and cost_usd / len(attempts),
        request=request[:_EXCERPT],
    )


def _details(
    case: Case,
    given: StepInput,
    graded: Graded,
    decision: Decision,
    rules: Sequence[Predicate],
    target: Target,
    schemas: ToolSchemas,
) -> dict[str, Any]:
    """The fields of an outcome that only reports, the baseline and `valid_args` read."""
    step, names, renames = case.step, case.catalog.names, target.settings.renames
    calls = [call for attempt in graded.repeats or [graded] for call in attempt.calls]
    invalid_args, unusable_schemas = schemas.check(calls, case.catalog)
    later = () if case.run.independent else case.run.steps[case.index + 1 : case.index + 1 + _UPCOMING_STEPS]
    upcoming = (
        name for each in later for call in each.calls for name in successors(call.tool, renames, names)
    )
    is_miss, failed = not graded.hit or graded.chain_hit is False, failed_call(step)
    return {
        "confidence": decision.confidence,
        "invalid_args": invalid_args,
        "unusable_schemas": unusable_schemas,
        "serves_each": options_per_tool(names, case.label, rules) if step.expect is None else (),
        "upcoming": tuple(dict.fromkeys(upcoming)),
        "suspect": failed is not None,
        "failure": _failure_in_words(failed) if failed else None,
        "missing_input": not graded.hit and step.state is None and _lacks_input(given, target),
        "shortlist": decision.shortlist,
        "notes": tuple(fit_to_show(str(note)) for note in decision.notes),
        "last_call": _call_in_words(given.last_call) if given.last_call and not step.user else "",
        "reviewed": case.is_reviewed(renames),
        "state": _plain(given.state.content, target) if is_miss or failed else None,
    }


def _call_in_words(call: Call) -> str:
    words = call.tool
    if call.args:
        words += f" {_cut(json.dumps(call.args, ensure_ascii=False, default=str))}"
    if call.result:
        words += f" -> {_cut(call.result)}"
    return words


def _cut(text: str) -> str:
    return " ".join(text[:_CALL_EXCERPT].split()) + "..." * (len(text) > _CALL_EXCERPT)


def _failure_in_words(call: Call) -> str:
    return f"{call.tool}: {call.result or 'no result'}"[:_EXCERPT]


def _plain(content: Any, target: Target) -> Any:
    """The user's own state builder may return what JSON cannot hold."""
    if not target.state_table.call:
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
        "written": is_written(case.run),
        "must": case.step.must,
        "split_from": tuple(case.label.splits),
        "checks": case.label.checks,
    }


def _lacks_input(given: StepInput, target: Target) -> bool:
    wanted = [given.request, given.last_call.result if given.last_call else ""]
    if target.sends_runs:
        return None in wanted
    text = text_in(given.state.content)
    return any(part is None or part[:_TELLING_CHARACTERS] not in text for part in wanted)


def _flaw_in_replies(playbacks: Sequence[Playback], target: Target) -> str | None:
    for playback in playbacks:
        # A planner may have put another router's pick in place of an invalid answer.
        if playback.answer.fallback or len(target.tables) > 1:
            for request, exchange in zip(playback.requests, playback.used, strict=False):
                flaw = find_exchange_flaw(request, exchange.reply)
                if flaw:
                    return flaw
    return None


_WORDS_FOR_NO_TOOL = ("none", "nothing", "no", "n/a", "-", "no tool")
_PROMPT_TRUNCATED = (
    "the server counted far fewer tokens than it was sent. Either it truncated the prompt (raise Ollama's "
    "OLLAMA_CONTEXT_LENGTH), or the model's template has no place for tools. Fix that, and record again"
)


def fault_of(case: Case, file: SettingsFile, *playbacks: Playback) -> str | None:
    for tool in case.expected:
        if tool not in case.catalog and tool != NO_TOOL:
            advice = _advice_on(tool, case.catalog.names, file)
            return f"the label {tool} is not in the catalog {case.catalog.name}; {advice}"
    for playback in playbacks:
        if playback.error and not playback.missed and not playback.damage:
            return playback.error
        if has_truncated_prompt(playback):
            return _PROMPT_TRUNCATED
    return None


def has_truncated_prompt(playback: Playback) -> bool:
    return any(map(is_prompt_cut, playback.requests, (exchange.reply for exchange in playback.used)))


def _advice_on(label: str, names: Sequence[str], file: SettingsFile) -> str:
    if label.lower() in _WORDS_FOR_NO_TOOL:
        return 'write `expect: []` for "no tool"'
    place = file.place("renames")
    rename = (
        f'if the tool was renamed, add {json.dumps(label)} = "NEW_NAME" {place}, '
        "or else correct the label with `expect`, or `skip` the step"
    )
    guess = suggestion(label, names, "", cutoff=0.8)
    if guess:
        return f"{guess} Or, {rename}"
    return rename


def staleness_in_words(stale: Staleness) -> str:
    if stale.refusal:
        return f"the service would refuse its request: {stale.refusal}"
    if stale.causes == (NEVER_RECORDED,):
        return f"its recording is missing: {NEVER_RECORDED}"
    more = f"; and {len(stale.causes) - 3} more changes" if len(stale.causes) > 3 else ""
    return f"{STALE_PREFIX}{'; '.join(map(str, stale.causes[:3]))}{more}"
