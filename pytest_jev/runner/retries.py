"""Fresh answers to a step's request of today, and to the one that it had in the baseline."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from pytest_jev.base.decision import split_host_version
from pytest_jev.base.tools import Catalog
from pytest_jev.cassettes.replay import Job, replay_job
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.differences import instructions_by_file
from pytest_jev.gate.request_frames import Reframe, request_digest
from pytest_jev.gate.retry_rules import Question
from pytest_jev.grading.answer import Answer, tools_called
from pytest_jev.grading.outcomes import router_of
from pytest_jev.runner.asking import Asker
from pytest_jev.runner.step_outcomes import answer_in
from pytest_jev.suite.steps import Case, label_for

SAME_REQUEST = "today's request is the baseline's own, so there is no edit to tell from noise"
_NO_REQUEST = "the router sends no recorded request to a model"
_NOT_KEPT = "the baseline does not hold its requests; it will after the next accept"
_NOT_REBUILT = (
    "the baseline's request cannot be sent again, as after a change to the case, the state or the address"
)
_OTHER_MODEL = "the baseline's model no longer answers its request"


class RecordedRetries:
    """One router's, against one baseline."""

    def __init__(self, asker: Asker, baseline: Baseline) -> None:
        self.asker = asker
        self.baseline = baseline
        self._answers: dict[tuple[str, Question], tuple[Answer, str | None]] = {}
        self._old_jobs: dict[str, Job | str] = {}

    def is_unchanged(self, case: Case) -> bool:
        return case.id not in self.baseline.requests.steps or self._old_job(case) is SAME_REQUEST

    def obstacle(self, case: Case) -> str | None:
        old = self._old_job(case)
        if isinstance(old, str):
            return old
        first = Question(is_todays=False, number=0)
        if answer := self.answer(case, first):
            # If the name now stands for a worse model, both sides miss, and a break would pass as noise.
            accepted = self.baseline.steps[case.id]
            models = set(filter(None, [self._answers[case.id, first][1], accepted.model]))
            if tools_called(answer) == tools_called(accepted):
                # A newer release of a host that still gives the old answer is no worse.
                models = {split_host_version(model)[0] for model in models}
            return _OTHER_MODEL if len(models) > 1 else None
        return None

    def answer(self, case: Case, question: Question) -> Answer | None:
        if (case.id, question) not in self._answers:
            playbacks = [self.asker.retry_store.replay(job) for job in self.jobs(case, question)]
            if any(playback.error for playback in playbacks):
                return None
            attempts = tuple(answer_in(playback, self.asker.target) for playback in playbacks)
            answer = Answer(repeats=attempts) if len(attempts) > 1 else attempts[0]
            self._answers[case.id, question] = answer, playbacks[0].answer.model
        return self._answers[case.id, question][0]

    def forget(self, case: Case, question: Question) -> None:
        self._answers.pop((case.id, question), None)

    def jobs(self, case: Case, question: Question) -> list[Job]:
        """One for each repeat. Today's side has the odd attempts, and the baseline's the even ones."""
        job = self.asker.job(case) if question.is_todays else self._old_job(case)
        if isinstance(job, str):
            return []
        first = (2 * question.number + (1 if question.is_todays else 2)) * case.attempts
        return [job._replace(attempt=first + at) for at in range(case.attempts)]

    def stored_jobs(self, file: str) -> Iterator[Job]:
        """The jobs that have an answer in a cassette, and could still be due under some label or rule."""
        for step, attempt in list(self.asker.retry_store.open(file).by_slot):
            case = self.asker.suite.cases.get(f"{file}::{step}")
            if case and case.skip is None and case.id in self.baseline.steps and attempt >= case.attempts:
                number, is_old = divmod(attempt // case.attempts - 1, 2)
                jobs = self.jobs(case, Question(not is_old, number))
                yield from (job for job in jobs if job.attempt == attempt)

    def _old_job(self, case: Case) -> Job | str:
        """The job that sends the baseline's request, or why there is none."""
        if case.id not in self._old_jobs:
            self._old_jobs[case.id] = self._find_old_job(case)
        return self._old_jobs[case.id]

    def _find_old_job(self, case: Case) -> Job | str:
        digest = self.baseline.requests.steps.get(case.id)
        if not self.asker.target.calls_a_model:
            return _NO_REQUEST
        if digest is None:
            return _NOT_KEPT
        if self._sends(self.asker.job(case), digest):
            return SAME_REQUEST
        old_case, offered = self._as_accepted(case)
        frame = self.baseline.frames.get(case.id)
        for asker in self._askers_for(case):
            job = asker.job(old_case, offered=offered)
            if frame:
                job = job._replace(rewrite=Reframe(frame, self.baseline.requests.parts))
            if self._sends(job, digest):
                return job._replace(answers_embedded=True)
        return _NOT_REBUILT

    def _sends(self, job: Job, digest: str) -> bool:
        store = self.asker.store
        # The stored answers carry it past any request that comes before the routing one.
        playback = replay_job(
            job._replace(answers_embedded=True),
            partial(store.find_paid if store.is_candidate else store.find, job),
        )
        return digest in map(request_digest, playback.requests)

    def _askers_for(self, case: Case) -> Iterator[Asker]:
        """The baseline's own router speaks its API and has its key, where the settings still know it."""
        assert self.baseline.results
        asker, name = self.asker, router_of(self.baseline.results, case.agent)
        if name != asker.target.router and name in asker.suite.settings.routers:
            yield Asker(asker.suite, replace(asker.target, router=name), asker.states)
        yield asker

    def _as_accepted(self, case: Case) -> tuple[Case, Catalog]:
        """The step with the baseline's tools and instructions, and all that the baseline offered it."""
        assert self.baseline.results
        suite, record = self.asker.suite, self.baseline.results.catalogs[self.baseline.steps[case.id].catalog]
        offered = Catalog(
            tuple(tool.to_tool() for tool in record.tools),
            case.catalog.name,
            record.source,
            record.instructions,
        )
        own = replace(offered, tools=tuple(tool.to_tool() for tool in record.tools if not tool.neighbour))
        run = replace(
            case.run, context=self._instructions.get(case.file, suite.logged_context(case.file)) or None
        )
        label = label_for(case.step, run, own, suite.settings.renames)
        return replace(case, run=run, catalog=own, label=label), offered

    @cached_property
    def _instructions(self) -> dict[str, str]:
        assert self.baseline.results
        return instructions_by_file(self.baseline.results)
