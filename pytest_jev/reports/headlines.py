"""A report's first lines: what was measured, and what it says."""

from collections.abc import Mapping, Sequence

from pytest_jev.gate.run_status import status_of
from pytest_jev.grading.outcomes import REGRESSION_GATE, Results
from pytest_jev.reports.blocks import Badge
from pytest_jev.wording.cautions import cautions
from pytest_jev.wording.phrases import answering_model, counted, listed, routers_in_words


def status(results: Results) -> Badge:
    found = status_of(results)
    if found.verdict == "fail":
        return Badge(found.summary, "bad")
    is_green = found.verdict == "pass" and {gate.verdict for gate in results.gates} == {"pass"}
    return Badge(found.summary, "good" if is_green else "open")


def verdict_word(results: Results) -> str:
    return {"pass": "Passed", "fail": "Failed", "partial": "Not judged"}[status_of(results).verdict]


def notices(results: Results) -> list[str]:
    """What the verdict must be read with."""
    if results.routers:
        by_router = {name: notices(each) for name, each in results.routers.items()}
        return said_once(by_router, len(by_router))
    gap = shortfall(results) if results.stopped is None else None
    warnings = [f"{gate.name}: {gate.warning}" for gate in results.gates if gate.warning and gate.metric]
    if results.regression:
        if not any(gate.name == REGRESSION_GATE for gate in results.gates):
            lead = "an accepting run is not held to the baseline, so it lets this through"
            warnings += [f"{lead}: {failure}" for failure in results.regression.failures]
        warnings += results.regression.warnings
    return [
        *filter(None, [gap]),
        *(f"Warning: {warning}." for warning in [*warnings, *(each.text for each in cautions(results))]),
    ]


def said_once(lines: Mapping[str, Sequence[str]], routers: int) -> list[str]:
    """Each line after the names of the routers that it is about, unless it is about all of them."""
    names: dict[str, list[str]] = {}
    for name, own in lines.items():
        for line in own:
            names.setdefault(line, []).append(name)
    return [line if len(some) == routers else f"{listed(some)}: {line}" for line, some in names.items()]


def shortfall(results: Results) -> str | None:
    """Why these results do not stand for the suite."""
    if results.stopped is not None:
        return status_of(results).reasons[0]
    if results.routers:
        gaps = [f"{name}: {gap}" for name, each in results.routers.items() if (gap := shortfall(each))]
        return " ".join(gaps) or (None if results.complete else "Partial results: not every router ran.")
    unmeasured = sum(step.error is not None for step in results.steps)
    if unmeasured == len(results.steps):
        return "Not measured: no step has an answer, so there are no figures."
    if unmeasured:
        return (
            f"Partial results: {unmeasured:,} of {len(results.steps):,} steps were not measured. "
            "The figures leave them out and may not hold for the suite."
        )
    if not results.complete:
        ran = counted(len(results.steps), "step")
        return f"Partial results: only {ran} of the suite ran. The figures may not hold for the rest."
    return None


def who_answered(results: Results) -> str:
    """Say what was asked, and name the model version and the state only where they add something."""
    asked, version = routers_in_words(results), answering_model(results)
    words = f"Asked: {asked}, on {counted(len(results.steps), 'step')}."
    if results.models and version not in asked:
        words += f" The answers came from {version}."
    if results.state != "default":
        words += f" It was sent each conversation as the state {results.state} of the settings describes."
    return words
