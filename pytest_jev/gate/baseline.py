"""The accepted results, which the regression gate holds later runs to."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from pytest_jev.base.errors import FileProblems, NewerFormat
from pytest_jev.gate.results_file import load_anchored
from pytest_jev.grading.outcomes import AnchoredAnswer, Outcome, Requests, Results
from pytest_jev.settings.baseline_places import baseline_places
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import Case, Suite

ACCEPT_COMMAND = "pytest -m routing --routing-accept"


@dataclass(frozen=True)
class Baseline:
    """Without `results`, `problem` says why the gate cannot be judged."""

    results: Results | None
    problem: str = ""
    # Each step's answer from when it was first accepted, where that is not its answer in `results`.
    anchor: tuple[AnchoredAnswer, ...] = ()
    requests: Requests | None = None
    # How many of the listed routers have one. They share the gate's levels.
    routers: int = 1

    @cached_property
    def steps(self) -> dict[str, Outcome]:
        if self.results is None:
            return {}
        return {step.id: step for step in self.results.steps if step.error is None}

    def anchor_of(self, case: Case, suite: Suite) -> Outcome | AnchoredAnswer | None:
        """It follows a step to another id, so that renaming a file or deleting a case erases no drift."""
        answer = self._anchor_by_id.get(case.id)
        if answer and answer.fingerprint == case.fingerprint:
            return answer
        answer = self._anchor_by_fingerprint.get(case.fingerprint)
        if answer is None:
            return None
        holder = suite.cases.get(answer.id)
        is_copy = holder is not None and holder.fingerprint == case.fingerprint
        if is_copy:
            return None
        return answer

    @cached_property
    def _anchor_by_id(self) -> dict[str, Outcome | AnchoredAnswer]:
        return {**self.steps, **{answer.id: answer for answer in self.anchor}}

    @cached_property
    def _anchor_by_fingerprint(self) -> dict[str, Outcome | AnchoredAnswer]:
        answers = self._anchor_by_id.values()
        counts = Counter(answer.fingerprint for answer in answers)
        return {answer.fingerprint: answer for answer in answers if counts[answer.fingerprint] == 1}


def load_baseline(target: Target) -> Baseline | None:
    """None where there is none, and none is required."""
    paths = baseline_places(target.settings).paths
    path = paths.get(target.router, target.baseline_path)
    if not target.is_gated:
        path = next(iter(paths.values()), path)
    if not path.exists() and not target.settings.require_baseline:
        return None
    if not target.is_gated:
        return Baseline(
            None,
            "this run is an experiment with another router or state than the settings name, which the "
            "baseline cannot judge; save both runs with --routing-report, and use `jev-routing compare`",
        )
    if not path.exists():
        return Baseline(
            None, f"{path} is missing, and require_baseline is set; make it with: {ACCEPT_COMMAND}"
        )
    try:
        results, anchor, requests = load_anchored(path)
    except NewerFormat as error:
        return Baseline(None, str(error))
    except FileProblems as error:
        return Baseline(None, f"{error.problems[0]}. To replace it: {ACCEPT_COMMAND}")
    if not results.complete or not results.steps:
        return Baseline(None, f"{path} holds a partial run; replace it with: {ACCEPT_COMMAND}")
    return Baseline(results, anchor=anchor, requests=requests, routers=len(paths))
