"""A run's one recording: the steps before the tests, and the retries that their verdicts wait for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest

from pytest_jev.base.errors import RoutingError
from pytest_jev.base.text import counted, printable
from pytest_jev.cassettes.replay import Job
from pytest_jev.gate.comparison import Measured
from pytest_jev.grading.equivalence import Predicate
from pytest_jev.plugin.step_runner import StepRunner, case_of
from pytest_jev.runner.asking import Asker
from pytest_jev.runner.judging import unjudged_results
from pytest_jev.runner.record import Recording
from pytest_jev.runner.retrying import Retrier
from pytest_jev.settings.commands import Commands
from pytest_jev.suite.steps import Case


class RunRecorder:
    """All parts share the budget and the prices learnt. Between them the lock is free, for other tests."""

    def __init__(self, session: pytest.Session, runner: StepRunner) -> None:
        options = runner.options
        self._session = session
        self._runner = runner
        self._terminal = session.config.pluginmanager.get_plugin("terminalreporter")
        self._recording = Recording.of(
            runner.settings,
            options.budget_usd,
            options.concurrency,
            self._say,
            Commands(runner.settings).option("budget"),
        )
        self._follows_dots = False
        self._is_finished = False
        self._retriers: dict[str, Retrier] = {}
        self._named = ""
        self._python_answers = 0

    def record(self, mode: str) -> None:
        runner = self._runner
        cases: dict[str, list[Case]] = {router: [] for router in runner.evaluators}
        for item in self._session.items:
            case = case_of(item)
            if case:
                cases[runner.router_of(item)].append(case)

        def ask(router: str) -> None:
            self._name(router)
            self._recording.ask_steps(runner.evaluators[router], cases[router], mode)

        with self._locked() as opened:
            opened.foresee({each: cases[router] for router, each in runner.evaluators.items()}, mode)
            opened.ask_each({router: partial(ask, router) for router in runner.evaluators})
        if not runner.options.accept:
            for router, evaluator in runner.evaluators.items():
                baseline = runner.baselines[router]
                if baseline and baseline.results:
                    saying = replace(self._recording, say=partial(self._say_of, router))
                    self._retriers[router] = Retrier(saying, evaluator, baseline)
        if self._retriers:
            runner.retry = self._retry_cases
            runner.retry_ahead(self._session.items)
        elif all(case_of(item) or not item.get_closest_marker("routing") for item in self._session.items):
            self.finish()
        runner.record_python_test = partial(self._record_python_test, mode)
        self._follows_dots = True

    def confirm_flips(self, router: str, measured: Mapping[str, Measured]) -> Mapping[str, Measured]:
        """After the tests, since which steps flipped depends on rules that only they know."""
        if router not in self._retriers:
            return measured
        evaluator = self._runner.evaluators[router]
        after = unjudged_results(evaluator.suite, evaluator.target, measured, {})
        if not after.complete:
            return measured
        with self._locked():
            return self._retriers[router].confirm_flips(measured, after, partial(self._rules_of, router))

    def _record_python_test(self, mode: str, asker: Asker, job: Job) -> None:
        target, store = asker.target, asker.python_test_store
        with self._locked() as opened:
            asked_before = len(opened.waves)
            replace(opened, is_brief=True).ask(
                target, store, [job], f"record {target.router}/{target.state}", mode
            )
            self._python_answers += len(opened.waves) - asked_before

    def _retry_cases(self, router: str, measured: dict[str, Measured]) -> dict[str, Measured]:
        with self._locked():
            return self._retriers[router].retry_cases(measured, partial(self._rules_of, router))

    def _rules_of(self, router: str, step_id: str) -> Sequence[Predicate]:
        return self._runner.rules[router, step_id]

    def finish(self) -> None:
        """Gives the total and the warnings, once."""
        if not self._is_finished:
            self._is_finished = True
            if self._python_answers:
                self._say(f"recorded {counted(self._python_answers, 'answer')} for tests in Python")
            retries = sum(retrier.answers for retrier in self._retriers.values())
            if retries:
                self._say(f"asked for {counted(retries, 'retry', 'retries')}")
            for line in self._recording.last_words():
                self._say(line)

    @contextmanager
    def _locked(self) -> Iterator[Recording]:
        try:
            with self._recording.paid.alone_in(self._runner.settings.work_dir):
                yield self._recording
        except RoutingError as error:
            self.finish()
            self._say(f"error: {error}")
            self._runner.stopped = f"the recording failed: {error}"
            raise self._session.Interrupted("the recording stopped; what was answered is kept") from None
        except KeyboardInterrupt:
            self.finish()
            self._runner.stopped = "the recording was interrupted"
            raise self._session.Interrupted(
                "what was answered is kept; run the same command to resume"
            ) from None

    def _name(self, router: str) -> None:
        if len(self._runner.evaluators) > 1 and router != self._named:
            self._named = router
            self._say(f"router {router}")

    def _say_of(self, router: str, line: str) -> None:
        self._name(router)
        self._say(line)

    def _say(self, line: str) -> None:
        if not self._terminal:
            return
        if self._follows_dots:
            self._follows_dots = False
            self._terminal.line("")
        self._terminal.write_line(printable(f"routing: {line}"))
        self._terminal.flush()
