"""The accepted results, which the regression gate holds later runs to."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_jev.errors import FileProblems, InputError, NewerFormat
from pytest_jev.evaluation.routers import is_recorded
from pytest_jev.files.results import dump_results, load_results
from pytest_jev.files.text import write_text
from pytest_jev.model.results import Figure, Outcome, Results
from pytest_jev.settings.load import Settings

_ACCEPT = "pytest -m routing --routing-accept"


@dataclass(frozen=True)
class Baseline:
    """Without `results`, `problem` says why the gate cannot be judged."""

    results: Results | None
    problem: str = ""

    @cached_property
    def steps(self) -> dict[str, Outcome]:
        return {step.id: step for step in self.results.steps} if self.results else {}


def load_baseline(settings: Settings) -> Baseline | None:
    """None where there is none, and none is required."""
    path = settings.baseline_path
    if not path.exists():
        problem = f"{path} is missing, and require_baseline is set; make it with: {_ACCEPT}"
        return Baseline(None, problem) if settings.require_baseline else None
    try:
        results = load_results(path)
    except NewerFormat as error:
        return Baseline(None, str(error))
    except FileProblems as error:
        return Baseline(None, f"{error.problems[0]}. To replace it: {_ACCEPT}")
    if not results.complete or not results.steps:
        return Baseline(None, f"{path} holds a partial run; replace it with: {_ACCEPT}")
    return Baseline(results)


def accept(settings: Settings, results: Results) -> None:
    """Raises InputError, with the reason, for results that cannot serve as a baseline."""
    if not results.complete:
        raise InputError("only a run in which every step ran and was measured can be accepted")
    if is_mixed(settings, results):
        raise InputError(
            f"the answers come from mixed model versions ({', '.join(results.models)}); "
            "run with --routing-record=all first"
        )
    try:
        load_results(settings.baseline_path)
    except NewerFormat:
        raise
    except FileProblems:
        pass
    steps = [replace(step, state=None) for step in results.steps]
    metrics = results.metrics
    if not is_recorded(settings, settings.router):
        # Timed anew in every run, so it would change every line of the file.
        steps = [step if step.fallback else replace(step, latency_ms=None) for step in steps]
        metrics = metrics | {"latency_p95_ms": Figure()}
    baseline = replace(results, steps=tuple(steps), metrics=metrics, gates=(), regression=None)
    write_text(settings.baseline_path, dump_results(baseline))


def is_mixed(settings: Settings, results: Results) -> bool:
    """Whether two versions of one model answered. A router that wraps others has several models by design."""
    if not settings.routers[settings.router].inner_routers():
        return len(results.models) > 1
    families = {re.sub(r"[\d.-]", "", model) for model in results.models}
    return len(families) < len(results.models)
