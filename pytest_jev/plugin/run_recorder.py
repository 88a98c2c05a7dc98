"""A run's one recording: the steps before the tests, and the flips after them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import pytest

from pytest_jev.base.errors import RoutingError
from pytest_jev.base.text import printable
from pytest_jev.gate.baseline import Baseline
from pytest_jev.grading.outcomes import Regression
from pytest_jev.plugin.step_runner import StepRunner, case_of
from pytest_jev.runner.confirming import confirm_flips
from pytest_jev.runner.evaluator import Measured
from pytest_jev.runner.record import Recording
from pytest_jev.runner.undoing import keep_accepted_answers
from pytest_jev.suite.loading import Case


class RunRecorder:
    """Both parts share the budget and the prices learnt. Between them the lock is free, for other tests."""

    def __init__(self, session: pytest.Session, runner: StepRunner) -> None:
        options = runner.options
        self._session = session
        self._runner = runner
        self._terminal = session.config.pluginmanager.get_plugin("terminalreporter")
        self._recording = Recording.of(
            runner.settings, options.budget_usd, options.concurrency, self._say, "--routing-budget"
        )
        self._follows_dots = False
        self._is_finished = False

    def record(self, mode: str) -> None:
        runner = self._runner
        cases: dict[str, list[Case]] = {router: [] for router in runner.evaluators}
        for item in self._session.items:
            case = case_of(item)
            if case:
                cases[runner.router_of(item)].append(case)
        with self._locked() as opened:
            opened.foresee({each: cases[router] for router, each in runner.evaluators.items()}, mode)
            for router, evaluator in runner.evaluators.items():
                self._name(router)
                keep_accepted_answers(evaluator, cases[router], runner.baselines[router])
                opened.ask_steps(evaluator, cases[router], mode)
        if not any(map(self._may_confirm, runner.evaluators)):
            self.finish()
        self._follows_dots = True

    def confirm(
        self,
        router: str,
        baseline: Baseline,
        measured: Mapping[str, Measured],
        regression_of: Callable[[Mapping[str, Measured]], Regression | None],
    ) -> dict[str, Measured]:
        self._name(router)
        with self._locked() as opened:
            return confirm_flips(opened, self._runner.evaluators[router], baseline, measured, regression_of)

    def finish(self) -> None:
        """Gives the total and the warnings, once."""
        if not self._is_finished:
            self._is_finished = True
            for line in self._recording.last_words():
                self._say(line)

    def _may_confirm(self, router: str) -> bool:
        runner = self._runner
        if runner.options.accept or runner.baselines[router] is None:
            return False
        return any(part.target.confirms_flips for part in runner.evaluators[router].parts)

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
        if self._runner.lineup.is_list:
            self._say(f"router {router}")

    def _say(self, line: str) -> None:
        if not self._terminal:
            return
        if self._follows_dots:
            self._follows_dots = False
            self._terminal.line("")
        self._terminal.write_line(printable(f"routing: {line}"))
        self._terminal.flush()
