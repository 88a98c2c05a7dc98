"""Records the retries that a verdict waits for, in waves: each answer decides the next question."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from pytest_jev.base.errors import NotMeasured, ServiceError, SettingsError
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.comparison import Measured
from pytest_jev.gate.pairing import collect_regraded, flips_to_confirm
from pytest_jev.gate.retry_rules import MOST_BROKEN_CASES, Question
from pytest_jev.grading.equivalence import Predicate
from pytest_jev.grading.outcomes import Results
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import Recording

# The rules that a step was graded under, by its id. A fixture may give each step its own.
RulesOf = Callable[[str], Sequence[Predicate]]


class Retrier:
    """Retries one listed router's steps, within one recording."""

    def __init__(self, opened: Recording, evaluator: Evaluator, baseline: Baseline) -> None:
        self.answers = 0
        self._opened = replace(opened, is_brief=True)
        self._evaluator = evaluator
        self._baseline = baseline
        # An answer that could not be had is not asked for twice.
        self._asked: set[tuple[str, Question]] = set()
        self._broken: set[str] = set()

    def retry_cases(self, measured: Mapping[str, Measured], rules_of: RulesOf) -> dict[str, Measured]:
        """Settles the written cases that missed, until enough are broken for the rest not to matter."""
        steps = dict(measured)
        while True:
            verdicts = {step_id: each.outcome.verdict for step_id, each in steps.items()}
            self._broken.update(
                key for key, verdict in verdicts.items() if verdict and verdict.kind == "broken"
            )
            due = [key for key, verdict in verdicts.items() if verdict and self._questions(key, steps[key])]
            due = due[: max(MOST_BROKEN_CASES - len(self._broken), 0)]
            if not due:
                return steps
            self._ask(due, steps, rules_of, "retrying the cases that missed, to tell a break from noise")

    def confirm_flips(
        self, measured: Mapping[str, Measured], after: Results, rules_of: RulesOf
    ) -> dict[str, Measured]:
        """Asks the sampled steps that flipped again. `after` has today's steps."""
        assert self._baseline.results
        steps, renames = dict(measured), self._evaluator.suite.settings.renames
        while any(each.retried or each.at_baseline_deadline for each in steps.values()):
            flips = flips_to_confirm(self._baseline.results, after, collect_regraded(steps, renames))
            due = [step_id for step_id in flips if self._questions(step_id, steps[step_id])]
            if not due:
                break
            self._ask(due, steps, rules_of, "retrying the steps that flipped, to tell a loss from noise")
        return steps

    def _questions(self, step_id: str, measured: Measured) -> set[Question]:
        views = filter(None, [measured, measured.at_baseline_deadline])
        due = (each.retried.due for each in views if each.retried)
        return {question for question in due if question and (step_id, question) not in self._asked}

    def _ask(self, due: Iterable[str], steps: dict[str, Measured], rules_of: RulesOf, opening: str) -> None:
        if not self._asked:
            self._opened.say(opening)
        evaluator, baseline = self._evaluator, self._baseline
        for asker, cases in evaluator.by_router(evaluator.suite.cases[step_id] for step_id in due).items():
            retries, target = evaluator.retries(asker, baseline), asker.target
            questions = [(case, each) for case in cases for each in self._questions(case.id, steps[case.id])]
            jobs = [job for case, question in questions for job in retries.jobs(case, question)]
            waves_before = len(self._opened.waves)
            try:
                self._opened.limit_concurrency(target).ask(
                    target, asker.retry_store, jobs, f"retry {target.router}/{target.state}", "unanswered"
                )
            except (ServiceError, SettingsError) as error:
                if all(question.is_todays for _, question in questions):
                    raise
                advice = (
                    "Retries also send the baseline's request. If its model is gone, accept the run instead"
                )
                raise NotMeasured(f"{str(error).rstrip('.')}. {advice}") from error
            finally:
                self.answers += sum(wave.answers for wave in self._opened.waves[waves_before:])
            for case, question in questions:
                self._asked.add((case.id, question))
                retries.forget(case, question)
            for case in cases:
                steps[case.id] = evaluator.compare(steps[case.id], case, rules_of(case.id), baseline)
