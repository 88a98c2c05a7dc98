"""Fresh answers to the steps that flipped, on today's side and on the baseline's."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cached_property
from typing import Protocol

from pytest_jev.base.tools import Catalog
from pytest_jev.base.words import counted
from pytest_jev.cassettes.replay import Job
from pytest_jev.cassettes.store import CassetteStore
from pytest_jev.gate.baseline import ACCEPT_COMMAND, Baseline
from pytest_jev.gate.retry_rules import FRESH_ANSWERS, Reasked, next_question, reasked
from pytest_jev.grading.answer import Answer
from pytest_jev.grading.equivalence import Predicate
from pytest_jev.grading.outcomes import Outcome, Regression, Results, router_of
from pytest_jev.runner.requests import accepted_offer, as_accepted, calls_a_model, request_digest
from pytest_jev.runner.step_outcomes import answer_in
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import Case, Suite

# After the name of the state's own folder. No state's name can hold it.
FOLDER_SUFFIX = "@again"


class JobOf(Protocol):
    def __call__(self, case: Case, *, offered: Catalog | None = None) -> Job: ...


class Obstacle(Enum):
    """Why a step is not asked again."""

    REPEATED = "the step has `repeat`"
    NO_REQUEST = "the router sends no recorded request to a model"
    OLD_BASELINE = f"the baseline does not hold what rebuilds its requests; it will after: {ACCEPT_COMMAND}"
    OTHER_MODEL = "another model answered than in the baseline"
    SAME_REQUEST = "today's request is the baseline's own, so there is no edit to tell from noise"
    NOT_REBUILT = (
        "the baseline's request cannot be rebuilt: "
        "more than tools or instructions changed, such as the model, its settings, the state or the case"
    )


class Confirmations:
    """`job_of` asks a step of `suite`, and `jobs_for` gives the same for another suite."""

    def __init__(
        self,
        suite: Suite,
        target: Target,
        baseline: Baseline,
        job_of: JobOf,
        jobs_for: Callable[[Suite], JobOf],
        *,
        is_candidate: bool,
    ) -> None:
        self.baseline = baseline
        folder = target.folder.with_name(target.folder.name + FOLDER_SUFFIX)
        self.store = CassetteStore(folder, self._jobs_of, suite.settings.work_dir, is_candidate=is_candidate)
        # Those that each flip was graded under. A fixture's are known only while its step's test runs.
        self.rules: dict[str, Sequence[Predicate]] = {}
        self._suite = suite
        self._target = target
        self._job_of = job_of
        self._jobs_for = jobs_for
        self._obstacles: dict[str, Obstacle | None] = {}

    def obstacle(self, case: Case, today: Outcome) -> Obstacle | None:
        models = {self.baseline.steps[case.id].model, today.model} - {None}
        if len(models) > 1:
            return Obstacle.OTHER_MODEL
        return self._obstacle(case)

    def reasked(
        self, case: Case, today: Outcome, rules: Sequence[Predicate], graded: Callable[[Answer], Outcome]
    ) -> Reasked | None:
        """What is recorded for a step that flipped. None if it cannot be asked again."""

        def replayed(is_todays: bool, round_number: int) -> bool | None:
            playback = self.store.play(self._job(case, is_todays, round_number))
            if playback.error:
                return None
            return bool(graded(answer_in(playback, self._target)).hit)

        if self.obstacle(case, today):
            return None
        self.rules[case.id] = rules
        return reasked(replayed, is_break=not today.hit)

    def next_job(self, case: Case, today: Outcome, so_far: Reasked) -> Job:
        return self._job(case, *next_question(so_far.agreeing, is_break=not today.hit))

    def warnings(self, regression: Regression, results: Results) -> Iterator[str]:
        """Why flips were taken at their word, where a step broke."""
        if not regression.broken or regression.unconfirmed:
            return
        flipped = {flip.id for flip in regression.broken + regression.fixed}
        steps = [step for step in results.steps if step.id in flipped and not step.repeats]
        steps = [step for step in steps if router_of(results, step.agent) == self._target.router]
        if self._target.confirms_flips:
            has_others = any(agent.router for agent in results.agents.values())
            whose = f" of {self._target.router}" if has_others else ""
            obstacles = Counter(self.obstacle(self._suite.cases[step.id], step) for step in steps)
            for obstacle, count in obstacles.items():
                if obstacle:
                    flips = counted(count, "flip") + whose
                    yield f"{flips} counted without asking again, since {obstacle.value}"
        elif calls_a_model(self._target) and steps and not any(step.probabilities for step in steps):
            yield (
                f"the router {self._target.router} gives no probabilities, so each flip counts as certain; "
                "to tell noise from harm by asking again, set confirm_flips = true in its table"
            )

    def _job(self, case: Case, is_todays: bool, round_number: int) -> Job:
        if is_todays:
            return self._job_of(case)._replace(attempt=1 + 2 * round_number)
        return self._earlier_job(case)._replace(attempt=2 + 2 * round_number)

    def _jobs_of(self, file: str) -> Iterator[Job]:
        """All that could be due, whatever the labels and rules. Pruning drops the other answers."""
        if not self._target.confirms_flips:
            return
        for case in self._suite.files.get(file, ()):
            if case.skip is None and case.id in self.baseline.steps and not self._obstacle(case):
                questions = (next_question(each, is_break=True) for each in range(FRESH_ANSWERS))
                yield from (self._job(case, *question) for question in questions)

    def _obstacle(self, case: Case) -> Obstacle | None:
        if case.id not in self._obstacles:
            self._obstacles[case.id] = self._obstacle_in_requests(case)
        return self._obstacles[case.id]

    def _obstacle_in_requests(self, case: Case) -> Obstacle | None:
        if case.attempts > 1:
            return Obstacle.REPEATED
        todays = calls_a_model(self._target) and request_digest(self._job_of(case))
        if not todays:
            return Obstacle.NO_REQUEST
        accepted = self.baseline.requests and self.baseline.requests.digests.get(case.id)
        if not accepted:
            return Obstacle.OLD_BASELINE
        if accepted == todays:
            return Obstacle.SAME_REQUEST
        if accepted != request_digest(self._earlier_job(case)):
            return Obstacle.NOT_REBUILT
        return None

    def _earlier_job(self, case: Case) -> Job:
        suite, job_of = self._earlier
        return job_of(suite.cases[case.id], offered=accepted_offer(case, self.baseline))

    @cached_property
    def _earlier(self) -> tuple[Suite, JobOf]:
        suite = as_accepted(self._suite, self.baseline)
        return suite, self._jobs_for(suite)
