"""Measures each step in its test, and carries the outcome on the test's report to whoever judges."""

import json
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache

import pytest
from pydantic import TypeAdapter

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.text import printable
from pytest_jev.base.validation import suggestion
from pytest_jev.cassettes.replay import Job
from pytest_jev.gate.baseline import Baseline, load_baseline
from pytest_jev.gate.comparison import Measured
from pytest_jev.grading.equivalence import Predicate, definitions_of
from pytest_jev.grading.outcomes import Outcome, is_missed_must
from pytest_jev.plugin.pytest_internals import fixture_function
from pytest_jev.plugin.run_options import Options
from pytest_jev.runner.asking import Asker
from pytest_jev.runner.evaluator import Evaluator, unmeasured
from pytest_jev.settings.targets import Lineup
from pytest_jev.suite.loading import Suite, load_suite
from pytest_jev.suite.steps import Case
from pytest_jev.wording.case_lines import answer_in_words, miss_in_words, verdict_title

_BATCH_SIZE = 50
_BROKE_OFF = "its test broke off: a fixture raised, or its worker crashed"
_SKIPPED = "pytest skipped its test; to leave a step out, give it `skip:` in its case file"

# A router and the id of a step.
StepKey = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Reported:
    measured: Measured
    rules: dict[str, str]


def case_of(item: pytest.Item) -> Case | None:
    callspec = getattr(item, "callspec", None)
    case = callspec and callspec.params.get("routing_step")
    if isinstance(case, Case):
        return case
    return None


def take_graded(report: pytest.TestReport) -> Reported | None:
    graded: Reported | str | None = report.__dict__.pop("routing_graded", None)
    if isinstance(graded, str):
        return _reader().validate_python(json.loads(graded))
    return graded


@cache
def _reader() -> TypeAdapter[Reported]:
    return TypeAdapter(Reported)


class StepRunner:
    def __init__(self, lineup: Lineup, options: Options, *, is_worker: bool) -> None:
        self.lineup = lineup
        self.settings = lineup.settings
        self.options = options
        # None until the suite has loaded, and for good if a case file is bad.
        self.suite: Suite | None = None
        self.evaluators: dict[str, Evaluator] = {}
        self.baselines: dict[str, Baseline | None] = {}
        # Why the run stopped before it was judged, where we know.
        self.stopped: str | None = None
        # Set while recording. It settles the written cases of one router that missed.
        self.retry: Callable[[str, dict[str, Measured]], dict[str, Measured]] | None = None
        self.record_python_test: Callable[[Asker, Job], None] | None = None
        # While recording, the rules that each step was graded under.
        self.rules: dict[StepKey, Sequence[Predicate]] = {}
        self._is_worker = is_worker
        self._graded: dict[StepKey, Reported] = {}
        self._batched: dict[StepKey, Measured] = {}
        # The routers for whose answers no code of the user's runs.
        self._only_replayed = {
            target.router
            for target in lineup.targets
            if all(p.tables[0].endpoint() and not p.tables[0].records_serially() for p in target.routers)
        }
        self._rules: tuple[list[Predicate], dict[str, str]] = [], {}

    def load(self) -> Suite:
        suite = load_suite(self.settings)
        self.evaluators = {
            target.router: Evaluator(suite, target, is_detailed=self.options.wants_details)
            for target in self.lineup.targets
        }
        for evaluator in self.evaluators.values():
            evaluator.check_setup()
        _require_tags(self.options.tags, suite)
        self.baselines = {target.router: load_baseline(target) for target in self.lineup.targets}
        self.suite = suite
        return suite

    def router_of(self, item: pytest.Item) -> str:
        """For the item of a step."""
        assert isinstance(item, pytest.Function)
        return str(item.callspec.params.get("routing_router", self.lineup.targets[0].router))

    @pytest.fixture
    def routing_equivalence(self) -> list[Predicate]:
        """The configured equivalence rules. Override it to add functions (chosen, call) -> bool."""
        return list(self.settings.rules)

    def fill_own_arguments(self, item: pytest.Function) -> None:
        """Setting up a fixture costs about as much as grading a step, and pytest skips one that is filled."""
        if {*item.fixturenames} - {"routing_router"} != {"routing_step", "routing_equivalence"}:
            return
        if getattr(fixture_function(item, "routing_equivalence"), "__self__", None) is self:
            item.funcargs.update(item.callspec.params, routing_equivalence=self.settings.rules)

    def measure(self, router: str, case: Case, rules: Sequence[Predicate]) -> None:
        if not isinstance(rules, list | tuple) or not all(map(callable, rules)):
            error = "routing_equivalence should return a list of functions (chosen, call) -> bool"
            self._graded[router, case.id] = Reported(unmeasured(case, error), {})
            return
        if list(rules) != self._rules[0]:
            self._rules = list(rules), definitions_of(rules)
        if rules is self.settings.rules and (
            router in self._only_replayed or (router, case.id) in self._batched
        ):
            measured = self._measure_in_batch(router, case)
        else:
            measured = self.evaluators[router].measure(case, rules, self.baselines[router])
        if self.retry:
            self.rules[router, case.id] = rules
            if measured.retried and measured.outcome.verdict:
                measured = self.retry(router, {case.id: measured})[case.id]
        self._graded[router, case.id] = Reported(measured, self._rules[1])

    def retry_ahead(self, items: Iterable[pytest.Item]) -> None:
        """Retries side by side the cases that no fixture bears on. The others retry in their tests."""
        assert self.retry
        measured: dict[str, dict[str, Measured]] = {}
        for item in items:
            case = case_of(item)
            if (
                case
                and case.skip is None
                and getattr(item, "funcargs", {}).get("routing_equivalence") is self.settings.rules
            ):
                router = self.router_of(item)
                baseline = self.baselines[router]
                if baseline and baseline.results and baseline.is_written(case):
                    self.rules[router, case.id] = self.settings.rules
                    measured.setdefault(router, {})[case.id] = self.evaluators[router].measure(
                        case, self.settings.rules, baseline
                    )
        for router, steps in measured.items():
            self._batched.update({(router, key): each for key, each in self.retry(router, steps).items()})

    def _measure_in_batch(self, router: str, case: Case) -> Measured:
        """For steps that no fixture bears on. They are quicker in a row than between pytest's hooks."""
        if (router, case.id) not in self._batched:
            evaluator, baseline = self.evaluators[router], self.baselines[router]
            start = case.index - case.index % _BATCH_SIZE
            for each in evaluator.suite.files[case.file][start : start + _BATCH_SIZE]:
                if each.skip is None and (router, each.id) not in self._batched:
                    self._batched[router, each.id] = evaluator.measure(each, self.settings.rules, baseline)
        return self._batched[router, case.id]

    def pytest_unconfigure(self) -> None:
        """Python searches whatever is left for garbage several times as it exits."""
        self.suite, self.evaluators, self.baselines = None, {}, {}
        self._batched.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "teardown" or (case := case_of(item)) is None:
            return report
        router = self.router_of(item)
        report.__dict__.update(routing_router=router, routing_step=case.id)
        graded = self._graded.pop((router, case.id), None)
        if graded:
            _mark(report, graded.measured.outcome, is_accepting=self.options.accept)
            report.__dict__["routing_graded"] = json.dumps(asdict(graded)) if self._is_worker else graded
        return report


class InProcess:
    """Under pytest-forked, steps stay in this process: a fork for each would load its cassette anew."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> object:
        if case_of(item) and (item.config.getoption("forked") or item.get_closest_marker("forked")):
            return item.config.pluginmanager.getplugin("runner").pytest_runtest_protocol(item, nextitem)
        return None


def _require_tags(tags: frozenset[str], suite: Suite) -> None:
    known = sorted({tag for case in suite.routed for tag in case.tags}) if tags else []
    for tag in sorted(tags.difference(known)):
        remedy = suggestion(tag, known, f"the steps have: {', '.join(known) or 'no tags'}")
        raise SettingsError(f"--routing-tag: no step has the tag {tag!r}; {remedy}")


def _mark(report: pytest.TestReport, step: Outcome, *, is_accepting: bool) -> None:
    """Marking the report costs nothing, where raising pytest.xfail costs milliseconds a miss."""
    verdict = step.verdict
    if step.error is not None:
        report.outcome, report.longrepr = "failed", printable(f"not measured: {step.error}")
        report.__dict__["routing_unmeasured"] = True
    elif is_missed_must(step):
        report.outcome, report.longrepr = "failed", printable(f"a `must` step missed: {miss_in_words(step)}")
    elif verdict and verdict.fails and not is_accepting:
        did = answer_in_words(step) if step.hit else miss_in_words(step)
        report.outcome, report.longrepr = "failed", printable(f"{verdict_title(verdict)}: {did}")
        if verdict.kind == "not retried":
            report.__dict__["routing_unmeasured"] = True
    elif not step.hit and not (verdict and verdict.kind in ("flaky", "near tie")):
        report.outcome, report.wasxfail = "skipped", printable(miss_in_words(step))


class ReportedSteps:
    def __init__(self, config: pytest.Config) -> None:
        self.test_of_step: dict[StepKey, str] = {}
        self._root = config.rootpath
        self._step_of_test: dict[str, StepKey] = {}
        self._graded: dict[StepKey, Reported] = {}
        # Steps whose test ended without a grade, each with the reason.
        self._ungraded: dict[StepKey, str] = {}
        self._skipped_nodes: set[str] = set()
        # Whether each test that uses the `routing` fixture has failed.
        self.python_tests: dict[str, bool] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """As after `pytest.importorskip` in the conftest.py of a folder of cases."""
        if report.skipped:
            self._skipped_nodes.add(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "routing_test"):
            self.python_tests[report.nodeid] = report.failed or self.python_tests.get(report.nodeid, False)
        elif hasattr(report, "routing_step"):
            key = report.routing_router, report.routing_step
            self._step_of_test[report.nodeid] = key
            self.test_of_step[key] = report.nodeid
        graded = take_graded(report)
        if graded:
            self._graded[self._step_of_test[report.nodeid]] = graded
        elif report.when != "teardown" and not report.passed and report.nodeid in self._step_of_test:
            self._ungraded[self._step_of_test[report.nodeid]] = _SKIPPED if report.skipped else _BROKE_OFF

    def pytest_unconfigure(self) -> None:
        self._graded.clear()

    def graded(self, router: str, suite: Suite) -> dict[str, Reported]:
        """In the suite's order. A step that was not selected is absent."""
        graded = {}
        for case in suite.routed:
            key = router, case.id
            if key in self._graded:
                graded[case.id] = self._graded[key]
            elif key in self._ungraded:
                graded[case.id] = Reported(unmeasured(case, self._ungraded[key]), {})
            elif self._skipped_nodes and self._is_in_skipped_node(case, suite):
                graded[case.id] = Reported(unmeasured(case, _SKIPPED), {})
        return graded

    def _is_in_skipped_node(self, case: Case, suite: Suite) -> bool:
        return any(suite.paths[case.file].is_relative_to(self._root / node) for node in self._skipped_nodes)
