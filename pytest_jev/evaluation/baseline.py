"""The accepted results, which the regression gate holds later runs to."""

from dataclasses import dataclass, replace
from functools import cached_property

from pytest_jev.errors import FileProblems, InputError, NewerFormat
from pytest_jev.files.results import dump_results, load_results
from pytest_jev.files.text import write_text
from pytest_jev.model.results import Figure, Outcome, Results, mixed_versions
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
    if mixed := mixed_versions(results):
        raise InputError(
            f"the answers come from mixed model versions ({', '.join(mixed)}); "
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
    if not settings.is_recorded():
        # Timed anew in every run, so it would change every line of the file.
        steps = [step if step.fallback else replace(step, latency_ms=None) for step in steps]
        metrics = metrics | {"latency_p95_ms": Figure()}
    baseline = replace(results, steps=tuple(steps), metrics=metrics, gates=(), regression=None)
    write_text(settings.baseline_path, dump_results(baseline))
