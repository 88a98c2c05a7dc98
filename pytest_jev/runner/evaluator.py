"""The one way of a step through the core: ask its router, grade the answer, and compare with the baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pytest_jev.base.decision import Router, State
from pytest_jev.base.errors import SettingsError
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.tools import Catalog
from pytest_jev.cassettes.replay import Playback
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.comparison import Measured, compare_step
from pytest_jev.gate.request_frames import keep_requests, routing_request
from pytest_jev.grading.arguments import ToolSchemas
from pytest_jev.grading.equivalence import Predicate, definitions_of, following_renames
from pytest_jev.grading.outcomes import Outcome, Requests
from pytest_jev.runner.asking import Asker
from pytest_jev.runner.retries import RecordedRetries
from pytest_jev.runner.step_outcomes import fault_of, not_measured, outcome_of, staleness_in_words
from pytest_jev.settings.targets import Target, target_of
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.state_builder import SuiteStates
from pytest_jev.suite.steps import Case
from pytest_jev.suite.suite_warnings import check_settings


class Evaluator:
    """Measures a suite's steps offline, in any order. For other catalogs, give it `suite.with_catalogs`.

    `target` is by default what the settings name. Without `is_detailed`, outcomes lack what only reports
    and the baseline read. The other arguments are an `Asker`'s.
    """

    def __init__(
        self,
        suite: Suite,
        target: Target | None = None,
        *,
        router: Router | None = None,
        answers_embedded: bool = False,
        is_candidate: bool = False,
        is_detailed: bool = True,
    ) -> None:
        self.suite = suite
        self.target = target or target_of(suite.settings)
        self.states = SuiteStates(suite, self.target)
        self.own_router = router
        self.askers = {
            each.router: Asker(
                suite,
                each,
                self.states,
                router=router if each.router == self.target.router else None,
                answers_embedded=not each.asks_a_service if is_candidate else answers_embedded,
                is_candidate=is_candidate,
            )
            for each in self.target.routers
        }
        is_gated_on_arguments = any(gate.metric == "valid_args" for gate in self.target.gates)
        self._schemas = ToolSchemas() if is_detailed or is_gated_on_arguments else None
        self._retries: dict[str, RecordedRetries] = {}

    def asker_for(self, case: Case) -> Asker:
        return self.askers[self.target.agents_routers.get(case.agent or "", self.target.router)]

    def by_router(self, cases: Iterable[Case]) -> dict[Asker, list[Case]]:
        """Each router that answers for some of these steps, with them."""
        own: dict[Asker, list[Case]] = {asker: [] for asker in self.askers.values()}
        for case in cases:
            own[self.asker_for(case)].append(case)
        return {asker: cases for asker, cases in own.items() if cases}

    def check_setup(self) -> None:
        """Raises, once and before any step, what is wrong with the settings' router or rules."""
        definitions_of(self.suite.settings.rules)
        offers: dict[str, Catalog] = {}
        for asker, cases in self.by_router(self.suite.routed).items():
            asker.router_for(cases[0])
            for key, case in {case.catalog_key: case for case in cases}.items():
                # Results and baselines hold one offer for each catalog.
                if offers.setdefault(key, asker.offered(case)).names != asker.offered(case).names:
                    raise SettingsError(
                        f"agents that share the catalog {key} have routers that differ in `beside`; "
                        "give them the same, or give the agents catalogs of their own"
                    )
        if not self.own_router:
            check_settings(self.suite, self.target)

    def state(self, case: Case) -> State:
        return self.states.state_of(case)

    def offered(self, case: Case) -> Catalog:
        return self.asker_for(case).offered(case)

    def router_for(self, case: Case) -> Router:
        return self.asker_for(case).router_for(case)

    def play(self, case: Case) -> Playback:
        asker = self.asker_for(case)
        return asker.store.play(asker.job(case))

    def requests(self, cases: Iterable[Case]) -> Requests:
        """What a baseline keeps of these steps' requests."""
        asked = (case for case in cases if self.asker_for(case).target.calls_a_model)
        sent = ((case.id, routing_request(self.play(case).requests)) for case in asked)
        return keep_requests((step, request) for step, request in sent if request)

    def retries(self, asker: Asker, baseline: Baseline) -> RecordedRetries:
        retries = self._retries.get(asker.target.router)
        if retries is None or retries.baseline is not baseline:
            retries = self._retries[asker.target.router] = RecordedRetries(asker, baseline)
        return retries

    def outcome(self, case: Case) -> Outcome:
        """Today's graded answer, under the settings' rules."""
        return self.measure(case, self.suite.settings.rules).outcome

    def measure(self, case: Case, rules: Sequence[Predicate], baseline: Baseline | None = None) -> Measured:
        asker = self.asker_for(case)
        asker.routers.answered.clear()
        playbacks = asker.playbacks(case)
        stale, fault = asker.staleness(case, *playbacks), fault_of(case, self.suite.settings.file, *playbacks)
        if fault:
            return replace(unmeasured(case, fault), stale=stale)
        if stale:
            return Measured(
                not_measured(case, staleness_in_words(stale), needs_recording=not stale.refusal), stale
            )
        try:
            renamed_rules = following_renames(rules, self.suite.settings.renames, case.catalog)
            outcome = outcome_of(
                case, self.states.input_of(case), playbacks, renamed_rules, asker.target, self._schemas
            )
            return self.compare(
                Measured(outcome, inner_models=tuple(asker.routers.answered)), case, rules, baseline
            )
        except Exception as raised:
            error = f"a rule of routing_equivalence raised {cause_of(raised)}"
            return unmeasured(case, f"{error}; a rule is a function (chosen, call) -> bool")

    def compare(
        self, measured: Measured, case: Case, rules: Sequence[Predicate], baseline: Baseline | None
    ) -> Measured:
        """Called again after each retry, with no need to ask or grade the step anew."""
        if baseline is None or not (baseline.results or baseline.is_missing):
            return measured
        asker = self.asker_for(case)
        rules = following_renames(rules, self.suite.settings.renames, case.catalog)
        return compare_step(
            measured, case, rules, asker.target, self.suite, baseline, self.retries(asker, baseline)
        )


def unmeasured(case: Case, fault: str) -> Measured:
    return Measured(not_measured(case, fault), fault=fault)
