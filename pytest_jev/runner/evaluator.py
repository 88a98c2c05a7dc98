"""The one path that measures a step: its state, the router's replayed answer, and the grade."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NoReturn

from pytest_jev.base.decision import Router, State
from pytest_jev.base.errors import NotMeasured, SettingsError
from pytest_jev.base.numbers import total
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.base.validation import suggestion
from pytest_jev.cassettes.replay import Job, Playback
from pytest_jev.cassettes.staleness import NEVER_RECORDED, Briefing, Narrowing, Staleness, staleness_of
from pytest_jev.cassettes.store import CassetteStore
from pytest_jev.gate.baseline import Baseline, load_baseline
from pytest_jev.gate.differences import instructions_by_file
from pytest_jev.gate.regrading import is_only_reread, is_same_answer, regraded, under_new_names
from pytest_jev.gate.retry_rules import Reasked
from pytest_jev.grading.answer import Answer
from pytest_jev.grading.arguments import ToolSchemas
from pytest_jev.grading.equivalence import Predicate, definitions_of, following_renames
from pytest_jev.grading.outcomes import Outcome, Requests, deadline_of
from pytest_jev.runner.confirmations import Confirmations
from pytest_jev.runner.requests import requests_of
from pytest_jev.runner.step_outcomes import not_measured, outcome_of
from pytest_jev.settings.targets import Target, target_of
from pytest_jev.suite.dialogue import ask_in_turns
from pytest_jev.suite.loading import Case, Suite
from pytest_jev.suite.router_building import Routers
from pytest_jev.suite.step_states import SuiteStates

_WORDS_FOR_NO_TOOL = ("none", "nothing", "no", "n/a", "-", "no tool")


@dataclass(frozen=True, slots=True)
class Measured:
    outcome: Outcome
    stale: Staleness | None = None
    # The baseline's answer under today's label and rules, where it is not today's answer.
    earlier: Outcome | None = None
    # The same for the anchor's answer, where it is not the baseline's.
    anchor: Outcome | None = None
    # What keeps the step from being measured, and no recording would mend.
    fault: str | None = None
    # Each router that a planner called, with the model that answered for it.
    inner_models: tuple[tuple[str, str], ...] = ()
    # For a flip that can be asked again.
    reasked: Reasked | None = None
    # The step under the baseline's deadline, where today's is shorter.
    unhurried: "Measured | None" = None


class Evaluator:
    """Measures a suite's steps offline, in any order. For other catalogs, give it `suite.with_catalogs`.

    `target` is by default what the settings name, and `router` takes the place of its router. With
    `answers_embedded`, a router that runs in process is asked wherever it has no recording. A candidate
    records among the spare answers, and never changes a cassette.

    Where agents have routers of their own, it hands each step to the one of its `parts` that has that router.
    Only a part's `store` and `confirmations` are then of use.
    """

    def __init__(
        self,
        suite: Suite,
        target: Target | None = None,
        *,
        router: Router | None = None,
        answers_embedded: bool = False,
        is_candidate: bool = False,
    ) -> None:
        self.suite = suite
        self.target = target or target_of(suite.settings)
        self.states = SuiteStates(suite, self.target)
        self.store = CassetteStore(
            self.target.folder, self._jobs_of, suite.settings.work_dir, is_candidate=is_candidate
        )
        self.own_router = router
        self._settings = suite.settings
        self._routers = Routers(self.target, suite)
        self._answers_embedded = answers_embedded
        self._schemas = ToolSchemas()
        self._confirmations: Confirmations | None = None
        self._shortlist_cause = _shortlist_cause(self.target)
        self._parts: dict[str, Evaluator] = {}
        for name, part in self.target.parts.items() if self.target.agents_routers else ():
            embedded = not part.asks_a_service if is_candidate else answers_embedded
            self._parts[name] = Evaluator(suite, part, answers_embedded=embedded, is_candidate=is_candidate)

    @property
    def parts(self) -> list["Evaluator"]:
        return list(self._parts.values()) or [self]

    def part_for(self, case: Case) -> "Evaluator":
        if not self._parts:
            return self
        return self._parts[self.target.of_agent(case.agent).router]

    def by_router(self, cases: Sequence[Case]) -> dict["Evaluator", Sequence[Case]]:
        """Each part that has some of these steps, with them."""
        if not self._parts:
            return {self: cases}
        own = {part: [case for case in cases if self.part_for(case) is part] for part in self.parts}
        return {part: cases for part, cases in own.items() if cases}

    def check_setup(self) -> None:
        """Raises, once and before any step, what is wrong with the settings' router or rules."""
        definitions_of(self._settings.rules)
        offers: dict[str, Catalog] = {}
        for cases in self.by_router(self.suite.routed).values():
            if cases:
                self.router_for(cases[0])
            for key, case in {case.catalog_key: case for case in cases}.items():
                # Results and baselines hold one offer for each catalog.
                if offers.setdefault(key, self.offered(case)).names != self.offered(case).names:
                    raise SettingsError(
                        f"agents that share the catalog {key} have routers that differ in `beside`; "
                        "give them the same, or give the agents catalogs of their own"
                    )

    def state(self, case: Case) -> State:
        return self.states.state_of(case)

    def offered(self, case: Case) -> Catalog:
        """The step's own tools, and then those that the router has `beside` them."""
        return self.suite.neighbours.offer(case.catalog, self.target.of_agent(case.agent)).catalog

    def router_for(self, case: Case) -> Router:
        return self.own_router or self.part_for(case)._routers.for_case(case)

    def job(self, case: Case, attempt: int = 0, *, offered: Catalog | None = None) -> Job:
        ask: Callable[[], Any]
        try:
            router, state, checks = self.router_for(case), self.state(case), case.checks
            catalog = offered or self.offered(case)
            ask = partial(router, state, catalog)
            if checks and (checks.lookups or checks.expect_all):
                ask = partial(
                    ask_in_turns, router, state, catalog, checks, partial(self.states.after_turns, case)
                )
        except NotMeasured as error:
            ask = partial(_raise, str(error))
        return Job(case.file, case.step.id, case.group, ask, self._answers_embedded, attempt)

    def jobs(self, cases: Iterable[Case]) -> Iterator[Job]:
        """One for each attempt at each step that is not skipped."""
        return (self.job(case, at) for case in cases if case.skip is None for at in range(case.attempts))

    def play(self, case: Case, attempt: int = 0) -> Playback:
        part = self.part_for(case)
        return part.store.play(part.job(case, attempt))

    def playbacks(self, case: Case) -> list[Playback]:
        return [self.play(case, attempt) for attempt in range(case.attempts)]

    def staleness(self, case: Case, *playbacks: Playback) -> Staleness | None:
        """The first stale attempt's causes, with the cost of them all."""
        if not any(playback.missed or playback.damage for playback in playbacks):
            return None
        narrowing, briefing = Narrowing(self.offered(case), self.part_for(case)._shortlist_cause), None
        if case.agent and case.file in self.suite.logged_contexts:
            briefing = Briefing(
                case.agent, case.run.context or "", partial(self._earlier_contexts, case.file)
            )
        stale = list(filter(None, (staleness_of(playback, narrowing, briefing) for playback in playbacks)))
        if not stale:
            return None
        return replace(stale[0], cost_usd=total(each.cost_usd for each in stale))

    def _earlier_contexts(self, file: str) -> list[str]:
        return [self._accepted_instructions.get(file, ""), self.suite.logged_context(file)]

    @cached_property
    def _accepted_instructions(self) -> dict[str, str]:
        baseline = load_baseline(self.target)
        if baseline is None or baseline.results is None:
            return {}
        return instructions_by_file(baseline.results)

    def confirmations(self, baseline: Baseline) -> Confirmations:
        if self._confirmations is None or self._confirmations.baseline is not baseline:
            self._confirmations = Confirmations(
                self.suite,
                self.target,
                baseline,
                self.job,
                lambda suite: Evaluator(suite, self.target).job,
                is_candidate=self.store.is_candidate,
            )
        return self._confirmations

    def requests(self, cases: Iterable[Case]) -> Requests | None:
        """What sends these steps' requests again, once they are a baseline's."""
        return requests_of(self.target, cases, self.play, self.offered)

    def outcome(self, case: Case, rules: Sequence[Predicate] | None = None) -> Outcome:
        return self.measure(case, self._settings.rules if rules is None else rules).outcome

    def measure(self, case: Case, rules: Sequence[Predicate], baseline: Baseline | None = None) -> Measured:
        if self._parts:
            return self.part_for(case).measure(case, rules, baseline)
        self._routers.answered.clear()
        playbacks = self.playbacks(case)
        stale = self.staleness(case, *playbacks)
        fault = fault_of(case, *playbacks)
        if fault:
            return replace(unmeasured(case, fault), stale=stale)
        if stale:
            return Measured(not_measured(case, _in_words(stale), needs_recording=not stale.refusal), stale)
        rules = following_renames(rules, self._settings.renames, case.catalog)
        try:
            outcome = outcome_of(
                case,
                self.states.input_of(case),
                playbacks,
                rules,
                self.target,
                self._schemas,
            )
            measured = Measured(outcome, inner_models=tuple(self._routers.answered))
            if baseline and baseline.results:
                measured = self._beside_baseline(measured, case, rules, baseline, self.target.deadline_ms)
                deadline_ms = deadline_of(baseline.results, baseline.steps.get(case.id, outcome).agent)
                if _is_shorter(self.target.deadline_ms, deadline_ms):
                    in_time = Measured(self._regraded(outcome, outcome, case, rules, deadline_ms))
                    unhurried = self._beside_baseline(in_time, case, rules, baseline, deadline_ms)
                    measured = replace(measured, unhurried=unhurried)
        except Exception as raised:
            error = f"a rule of routing_equivalence raised {cause_of(raised)}"
            return unmeasured(case, f"{error}; a rule is a function (chosen, call) -> bool")
        return measured

    def _beside_baseline(
        self,
        measured: Measured,
        case: Case,
        rules: Sequence[Predicate],
        baseline: Baseline,
        deadline_ms: float | None,
    ) -> Measured:
        outcome, earlier, anchor = measured.outcome, None, None
        accepted = baseline.steps.get(case.id)
        if accepted and is_only_reread(accepted, baseline.results, outcome):
            earlier = outcome
        elif accepted and not is_same_answer(accepted, outcome, deadline_ms):
            earlier = self._regraded(accepted, outcome, case, rules, deadline_ms)
        anchored = baseline.anchor_of(case, self.suite)
        if anchored and anchored is not accepted:
            if is_only_reread(anchored, baseline.results, outcome):
                anchor = outcome
            else:
                anchor = self._regraded(anchored, outcome, case, rules, deadline_ms)
        if not earlier and not anchor:
            return measured
        reasked = None
        if earlier and earlier.hit != outcome.hit and self.target.confirms_flips:
            reasked = self.confirmations(baseline).reasked(
                case,
                outcome,
                rules,
                partial(self._regraded, today=outcome, case=case, rules=rules, deadline_ms=deadline_ms),
            )
        return replace(measured, earlier=earlier, anchor=anchor, reasked=reasked)

    def _regraded(
        self,
        answer: Answer,
        today: Outcome,
        case: Case,
        rules: Sequence[Predicate],
        deadline_ms: float | None,
    ) -> Outcome:
        answer = under_new_names(answer, case.catalog.names, self._settings.renames, today)
        return regraded(answer, today, case.label, rules, deadline_ms)

    def _jobs_of(self, file: str) -> Iterator[Job]:
        return self.jobs(self.suite.files.get(file, ()))


def unmeasured(case: Case, fault: str) -> Measured:
    return Measured(not_measured(case, fault), fault=fault)


def _is_shorter(deadline_ms: float | None, accepted_ms: float | None) -> bool:
    return deadline_ms is not None and (accepted_ms is None or deadline_ms < accepted_ms)


def _raise(message: str) -> NoReturn:
    raise NotMeasured(message)


def _shortlist_cause(target: Target) -> str | None:
    """Why a request may offer other tools though the catalog is the same."""
    names = [name for table in target.tables if (name := table.shortlist_router())]
    if not names:
        return None
    if any(table.learns for name in names for table in target.settings.tables_under(name)):
        return "the shortlist changed: it is learnt from the labels, so an edit to any case can change it"
    return "the shortlist changed"


def fault_of(case: Case, *playbacks: Playback) -> str | None:
    for tool in case.expected:
        if tool not in case.catalog and tool != NO_TOOL:
            advice = _advice_on(tool, case.catalog.names)
            return f"the label {tool} is not in the catalog {case.catalog.name}; {advice}"
    for playback in playbacks:
        if playback.error and not playback.missed and not playback.damage:
            return playback.error
    return None


def _advice_on(label: str, names: Sequence[str]) -> str:
    if label.lower() in _WORDS_FOR_NO_TOOL:
        return 'write `expect: []` for "no tool"'
    rename = (
        f'if the tool was renamed, add {json.dumps(label)} = "NEW_NAME" under [tool.jev-routing.renames], '
        "or else give the step `expect` or `skip`"
    )
    guess = suggestion(label, names, "", cutoff=0.9)
    if guess:
        return f"{guess} Or, {rename}"
    return rename


def _in_words(stale: Staleness) -> str:
    if stale.refusal:
        return f"the service would refuse its request: {stale.refusal}"
    if stale.causes == (NEVER_RECORDED,):
        return f"its recording is missing: {NEVER_RECORDED}"
    more = f"; and {len(stale.causes) - 3} more changes" if len(stale.causes) > 3 else ""
    return f"its recording is stale: {'; '.join(map(str, stale.causes[:3]))}{more}"
