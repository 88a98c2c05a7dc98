"""Tests that users write in Python, with the `routing` fixture."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pytest

from pytest_jev.base.agent_setup import under_fixtures
from pytest_jev.base.decision import Decision
from pytest_jev.base.errors import FileProblems, InputError, NotMeasured, Problem, RoutingError
from pytest_jev.base.run import Call, Run, Step
from pytest_jev.base.text import printable
from pytest_jev.base.tools import names_tool
from pytest_jev.base.validation import suggestion
from pytest_jev.grading.answer import Answer, calls_of
from pytest_jev.plugin.step_runner import StepRunner
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.step_outcomes import fault_of, staleness_in_words
from pytest_jev.settings.targets import Lineup
from pytest_jev.suite.loading import last_case_of, load_suite
from pytest_jev.suite.named_catalogs import CatalogLoader, agent_of_catalog, catalog_names
from pytest_jev.suite.steps import Case

# A result, or a function of the call's arguments that gives one. What is not text is sent as JSON.
Lookups = Mapping[str, Any]


@dataclass(frozen=True)
class RoutingAnswer:
    """What a router did, over all its turns."""

    calls: tuple[Call, ...]
    text: str

    @property
    def tools(self) -> list[str]:
        """The name of each call, in order."""
        return [call.tool for call in self.calls]


class PythonTests:
    """`runner` is None in a run that does not reach the case files."""

    def __init__(self, lineup: Lineup, runner: StepRunner | None) -> None:
        self.lineup = lineup
        self.runner = runner
        self._problems: list[Problem] = []
        self._catalogs = CatalogLoader(lineup.settings, self._problems, {})

    def fixture_for(self, request: pytest.FixtureRequest) -> "Routing":
        return Routing(self, getattr(request, "param", self.lineup.targets[0].router), request.node)

    @cached_property
    def evaluators(self) -> Mapping[str, Evaluator]:
        if self.runner:
            return self.runner.evaluators
        suite = load_suite(self.lineup.settings)
        return {target.router: Evaluator(suite, target) for target in self.lineup.targets}

    def case_for(self, steps: tuple[Step, ...], catalog: str | None, file: str) -> Case:
        """Raises RoutingError for a catalog that cannot be used."""
        settings = self.lineup.settings
        names = list(dict.fromkeys(catalog_names(settings)))
        if catalog is None and len(names) == 1:
            catalog = names[0]
        if catalog not in names:
            known = f"the project has: {', '.join(names) or 'none'}"
            raise InputError(f"routing.ask needs catalog=NAME; {suggestion(str(catalog), names, known)}")
        run = Run(steps=steps, catalog=catalog, agent=agent_of_catalog(settings, str(catalog)))
        case = last_case_of(run, file, settings, self._catalogs)
        if self._problems:
            raise FileProblems(self._problems)
        return case


class Routing:
    """Asks one router, from its cassettes."""

    def __init__(self, tests: PythonTests, router: str, item: pytest.Item) -> None:
        self._tests = tests
        self._router = router
        path, _, self._name = item.nodeid.partition("::")
        self._file = path.removesuffix(".py").replace("../", "__/")
        self._asked = 0

    def ask(
        self,
        user: str,
        *,
        catalog: str | None = None,
        history: Iterable[Step] = (),
        lookups: Lookups | None = None,
    ) -> RoutingAnswer:
        """Ask the router, and let it go on until it answers in words. No tool is run.

        Args:
            user: What the person says.
            catalog: The name of the catalog to offer. It may be left out where the project has one.
            history: The conversation so far, a `Step` for each call to the model.
            lookups: The result of each tool, or a function of the call's arguments that gives it. Any other
                call is told "ok".
        """
        __tracebackhide__ = True
        self._asked += 1
        results = _Results(lookups or {})
        try:
            with under_fixtures():
                decision = self._decision(user, catalog, tuple(history), results)
        except RoutingError as error:
            if results.raised:
                raise results.raised from None
            reason = str(error)
        else:
            return RoutingAnswer(
                decision.calls or calls_of(Answer(choice=decision.choice, chain=decision.chain)),
                decision.text,
            )
        pytest.fail(printable(reason), pytrace=False)

    def _decision(
        self, user: str, catalog: str | None, history: tuple[Step, ...], results: "_Results"
    ) -> Decision:
        if not isinstance(user, str) or not all(isinstance(step, Step) for step in history):
            raise InputError(
                'routing.ask takes a text, and a history of steps such as Step(user="Hi", text="Hello")'
            )
        step = Step(id=f"{self._name}#{self._asked}", user=user, only=True, lookups=results.texts)
        case = self._tests.case_for((*history, step), catalog, self._file)
        for name in results.texts:
            if not any(names_tool(name, tool) for tool in case.catalog.names):
                remedy = suggestion(name, case.catalog.names, "check the spelling")
                raise InputError(f"`lookups` names {name!r}, which matches no tool; {remedy}")
        asker = self._tests.evaluators[self._router].asker_for(case)
        job = asker.job(
            case, offered=asker.offered(case), compute=results.compute if results.functions else None
        )
        runner = self._tests.runner
        if runner and runner.record_python_test and asker.target.is_recorded:
            runner.record_python_test(asker, job)
        playback = asker.python_test_store.play(job)
        stale, fault = asker.staleness(case, playback), fault_of(case, asker.suite.settings.file, playback)
        if fault:
            raise NotMeasured(f"not measured: {fault}")
        if stale:
            raise NotMeasured(
                f"not measured: {staleness_in_words(stale)}; run: {self._tests.lineup.record_command()}"
            )
        decision: Decision = playback.answer
        if decision.fallback:
            # It made no call, so a test that rules one out would pass on it.
            again = self._tests.lineup.record_command("fallbacks")
            raise NotMeasured(
                f"the router gave no usable answer ({decision.fallback}); to ask again: {again}"
            )
        return decision


class _Results:
    """What the calls of one `ask` are told."""

    def __init__(self, lookups: Lookups) -> None:
        self.functions = {name: result for name, result in lookups.items() if callable(result)}
        self.texts = {name: "" if callable(result) else _to_text(result) for name, result in lookups.items()}
        # What a function raised. It is the test's own failure, and keeps its traceback.
        self.raised: Exception | None = None

    def compute(self, call: Call, given: str) -> str:
        name = (
            call.tool
            if call.tool in self.texts
            else next((n for n in self.texts if names_tool(n, call.tool)), "")
        )
        if name not in self.functions:
            return given
        try:
            return _to_text(self.functions[name](call.args or {}))
        except Exception as error:
            self.raised = error
            raise


def _to_text(result: object) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)
