"""The accepted results, which the regression gate holds later runs to."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pytest_jev.base.errors import FileProblems, NewerFormat, Problem
from pytest_jev.gate.results_file import load_anchored
from pytest_jev.grading.outcomes import AnchoredAnswer, Outcome, RequestFrame, Requests, Results
from pytest_jev.settings.targets import Target, baseline_places
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case, is_written

# How the regression gate's reason starts when there is none.
NO_BASELINE = "there is no baseline yet"
_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


@dataclass(frozen=True)
class Baseline:
    """Without `results`, `problem` says why the gate cannot be judged."""

    results: Results | None
    problem: str = ""
    # Each step's answer from when it was first accepted, where that is not its answer in `results`.
    anchor: tuple[AnchoredAnswer, ...] = ()
    requests: Requests = field(default_factory=Requests)
    # How many of the listed routers have one. They share the gate's levels.
    routers: int = 1
    is_missing: bool = False
    # Set where the file is there and cannot be read, so that accepting would compare nothing.
    is_unreadable: bool = False

    @cached_property
    def steps(self) -> dict[str, Outcome]:
        if self.results is None:
            return {}
        return {step.id: step for step in self.results.steps if step.error is None}

    def is_written(self, case: Case) -> bool:
        """An edit to a file's `sample` counts from the next accept, so that it cannot hide a broken case."""
        if case.file not in self._written_by_file:
            return is_written(case.run)
        written = self._written_by_file[case.file]
        return case.run.independent if written is None else written

    @cached_property
    def _written_by_file(self) -> dict[str, bool | None]:
        return {step.id.partition("::")[0]: step.written for step in self.steps.values()}

    @cached_property
    def frames(self) -> dict[str, RequestFrame]:
        return {step: frame for frame in self.requests.frames for step in frame.steps}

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
            "baseline cannot judge; save both runs as .json reports, and use `jev-routing compare`",
        )
    if not path.exists():
        return Baseline(None, f"{NO_BASELINE}, at {os.path.relpath(path)}", is_missing=True)
    try:
        results, anchor, requests = load_anchored(path)
    except NewerFormat as error:
        return Baseline(None, str(error), is_unreadable=True)
    except FileProblems as error:
        return _unreadable(path, error.problems[0])
    if not results.complete or not results.steps:
        return _unreadable(path, Problem(path, None, "holds a partial run"))
    return Baseline(results, anchor=anchor, requests=requests, routers=len(paths))


def _unreadable(path: Path, problem: Problem) -> Baseline:
    """The file's own remedy is left out: a baseline that is fixed by hand is no longer what was accepted."""
    name = os.path.relpath(path)
    fault = Problem(name, problem.line, problem.message.partition("; ")[0])
    command = restore_command(path, _MAIN_BRANCHES) or _checkout("main", path)
    remedy = f"take the file of the branch that you merge into, as with: {command}"
    return Baseline(None, f"{fault}; {remedy}", is_unreadable=True)


def restore_command(path: Path, revisions: Sequence[str] = ("HEAD", *_MAIN_BRANCHES)) -> str | None:
    """Return the git command that takes the file from the first of these revisions that has it."""
    import subprocess

    folder = next(parent for parent in path.absolute().parents if parent.is_dir())
    name = path.absolute().relative_to(folder).as_posix()
    try:
        kinds = subprocess.run(
            ["git", "cat-file", "--batch-check=%(objecttype)"],
            input="".join(f"{revision}:./{name}\n" for revision in revisions).encode(),
            cwd=folder,
            capture_output=True,
            check=True,
        ).stdout.splitlines()
    except (OSError, subprocess.CalledProcessError):
        return None
    found = (revision for revision, kind in zip(revisions, kinds, strict=False) if kind == b"blob")
    return next((_checkout(revision, path) for revision in found), None)


def _checkout(revision: str, path: Path) -> str:
    return shlex.join(["git", "checkout", revision, "--", os.path.relpath(path)])
