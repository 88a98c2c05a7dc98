"""One step to one outcome."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from pytest_jev.errors import NotMeasured
from pytest_jev.evaluation.routers import Routers, state_builder
from pytest_jev.evaluation.suite import Case, Suite
from pytest_jev.files.validation import suggestion
from pytest_jev.model.catalog import NO_TOOL
from pytest_jev.model.decision import Decision, Router, State, text_in
from pytest_jev.model.results import Outcome
from pytest_jev.model.run import Call, is_suspect
from pytest_jev.recording.replay import Job, Library, Playback
from pytest_jev.recording.staleness import NEVER_RECORDED, Staleness, staleness_of
from pytest_jev.scoring.equivalence import Predicate
from pytest_jev.scoring.grading import (
    fallback_under,
    follows_chain,
    options_per_tool,
    regraded,
    renamed,
    right_options,
)
from pytest_jev.states import states_of

_FILES_HELD = 4
_WORDS_FOR_NO_TOOL = ("none", "nothing", "no", "n/a", "-", "no tool")
_UPCOMING_STEPS = 3
# A state holds a message or result if it holds this many of its first characters.
_TELLING_CHARACTERS = 20


@dataclass(frozen=True, slots=True)
class Measured:
    outcome: Outcome
    stale: Staleness | None = None
    # The baseline's answer to this step, under today's label and rules.
    earlier: Outcome | None = None
    # What keeps the step from being measured, and no recording would mend.
    fault: str | None = None


@dataclass(frozen=True, slots=True)
class _Moment:
    state: State
    request: str | None
    last_call: Call | None


class Evaluator:
    """Measures a suite's steps offline, in any order."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self._settings = settings = suite.settings
        self.routers = Routers(settings, suite)
        self.library = Library(settings.cassettes_dir / settings.router / settings.state, self._jobs_of)
        self._builder = state_builder(settings)
        self._moments = lru_cache(_FILES_HELD)(self._moments_of)

    def state(self, case: Case) -> State:
        moments, error = self._moments(case.file)
        if case.index >= len(moments):
            raise NotMeasured(error)
        return moments[case.index].state

    def job(self, case: Case) -> Job:
        return Job(case.file, case.step.id, case.group, partial(self._ask, self.routers.for_case(case), case))

    def play(self, case: Case) -> Playback:
        # Built ahead, so that the time is not counted as the router's.
        self._moments(case.file)
        return self.library.play(self.job(case))

    def outcome(self, case: Case, rules: Sequence[Predicate] | None = None) -> Outcome:
        return self.measure(case, self._settings.rules if rules is None else rules).outcome

    def measure(self, case: Case, rules: Sequence[Predicate], earlier: Outcome | None = None) -> Measured:
        playback = self.play(case)
        stale = staleness_of(playback)
        if fault := fault_of(case, playback):
            return replace(unmeasured(case, fault), stale=stale)
        if stale:
            return Measured(Outcome(**_identity(case), error=_in_words(stale)), stale)
        settings = self._settings
        try:
            outcome = self._graded(case, playback, rules)
            if earlier and earlier.error is None:
                names = case.catalog.names
                earlier = regraded(earlier, names, case.label, rules, settings.renames, settings.deadline_ms)
        except Exception as raised:
            error = f"a rule of routing_equivalence raised {type(raised).__name__}: {raised}"
            return unmeasured(case, f"{error}; a rule is a function (chosen, call) -> bool")
        return Measured(outcome, None, earlier)

    def _ask(self, router: Router, case: Case) -> Decision:
        return router(self.state(case), case.catalog)

    def _jobs_of(self, file: str) -> Iterator[Job]:
        return (self.job(case) for case in self.suite.files.get(file, ()) if case.skip is None)

    def _moments_of(self, file: str) -> tuple[list[_Moment], str | None]:
        """As many of the file's states as could be built, and what stopped the rest."""
        cases, moments = self.suite.files[file], []
        request = last_call = None
        try:
            for case, state in zip(cases, states_of(cases[0].run, self._builder), strict=True):
                if self._settings.renames and state.previous_tool:
                    state = replace(state, previous_tool=self._todays(state.previous_tool, case))
                if case.run.independent:
                    request = last_call = None
                request = case.step.user or request
                moments.append(_Moment(state, request, last_call))
                last_call = case.step.calls[-1] if case.step.calls else last_call
        except Exception as error:
            return moments, f"the state builder raised {type(error).__name__}: {error}"
        return moments, None

    def _todays(self, name: str, case: Case) -> str:
        return renamed(name, self._settings.renames, case.catalog.names)

    def _graded(self, case: Case, playback: Playback, rules: Sequence[Predicate]) -> Outcome:
        decision: Decision = playback.answer
        moment, step, names = self._moments(case.file)[0][case.index], case.step, case.catalog.names
        latency_ms = decision.latency_ms
        if latency_ms is None:
            recorded = [exchange.reply.latency_ms or 0 for exchange in playback.used]
            latency_ms = round(sum(recorded) if recorded else playback.wall_ms or 0, 3)
        fallback = fallback_under(self._settings.deadline_ms, decision.fallback, latency_ms)
        choice = None if decision.fallback else decision.choice or NO_TOOL
        serves = right_options(names, case.label, rules)
        rule = None if fallback else serves.get(choice or "")
        wanted_chain = tuple([self._todays(name, case) for name in step.chain])
        chain_hit = None
        if wanted_chain:
            chain_hit = not fallback and follows_chain(decision.chain or [choice or ""], wanted_chain, rules)
        later = (
            () if case.run.independent else case.run.steps[case.index + 1 : case.index + 1 + _UPCOMING_STEPS]
        )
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
            previous=moment.state.previous_tool,
            upcoming=tuple({self._todays(call.tool, case): None for each in later for call in each.calls}),
            suspect=is_suspect(step),
            missing_input=rule is None and step.state is None and _lacks_input(moment),
            chain=decision.chain,
            expected_chain=wanted_chain,
            chain_hit=chain_hit,
            shortlist=decision.shortlist,
            unavailable=decision.unavailable,
            model=decision.model,
            latency_ms=latency_ms,
            cost_usd=decision.cost_usd,
            notes=decision.notes,
            state=None if rule and chain_hit is not False else self._plain(moment.state.content),
        )

    def _plain(self, content: Any) -> Any:
        if not self._builder.custom:
            return content
        return json.loads(json.dumps(content, default=str, skipkeys=True), parse_constant=str)


def unmeasured(case: Case, fault: str) -> Measured:
    return Measured(Outcome(**_identity(case), error=fault), fault=fault)


def fault_of(case: Case, playback: Playback) -> str | None:
    for call in case.label:
        if call.tool not in case.catalog:
            advice = _advice_on(call.tool, case.catalog.names)
            return f"the label {call.tool} is not in the catalog {case.catalog.name}; {advice}"
    return None if playback.missed or playback.damage else playback.error


def _advice_on(label: str, names: Sequence[str]) -> str:
    if label.lower() in _WORDS_FOR_NO_TOOL:
        return 'write `expect: []` for "no tool"'
    rename = (
        f'if the tool was renamed, add {json.dumps(label)} = "NEW_NAME" under [tool.jev-routing.renames], '
        "or else give the step `expect` or `skip`"
    )
    guess = suggestion(label, names, "", cutoff=0.9)
    return f"{guess} Or, {rename}" if guess else rename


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
    }


def _in_words(stale: Staleness) -> str:
    if stale.refusal:
        return f"the service would refuse its request: {stale.refusal}"
    if stale.causes == (NEVER_RECORDED,):
        return f"its recording is missing: {NEVER_RECORDED}"
    more = f"; and {len(stale.causes) - 3} more changes" if len(stale.causes) > 3 else ""
    return f"its recording is stale: {'; '.join(stale.causes[:3])}{more}"


def _lacks_input(moment: _Moment) -> bool:
    wanted = [moment.request, moment.last_call.result if moment.last_call else ""]
    text = text_in(moment.state.content)
    return any(part is None or part[:_TELLING_CHARACTERS] not in text for part in wanted)
