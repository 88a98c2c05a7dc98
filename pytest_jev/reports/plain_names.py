"""What a report calls things, for a reader who has not seen the manual."""

from pytest_jev.gate.misses import Cause
from pytest_jev.gate.thresholds import percents_apart
from pytest_jev.grading.metrics import METRICS, RATES
from pytest_jev.grading.outcomes import REGRESSION_GATE, GateResult, Results
from pytest_jev.wording.phrases import counted, percent

_CAUSE_TITLES: dict[Cause, str] = {
    "fallback": "no usable answer",
    "forbidden": "forbidden call",
    "arguments": "wrong arguments",
    "abstained": "no tool",
    "rhythm": "too early",
    "disagreement": "wrong tool",
}


def rate_title(metric: str) -> str:
    return METRICS[metric].title


def gives_probabilities(results: Results) -> bool:
    return any(step.probabilities for step in results.steps)


def model_or_router(results: Results) -> str:
    """Name what answered. Only something that ranks the tools, as Jev does, is called a router."""
    return "router" if gives_probabilities(results) else "model"


def cause_title(cause: Cause) -> str:
    return _CAUSE_TITLES.get(cause, cause)


def gate_title(gate: GateResult) -> str:
    if gate.name == REGRESSION_GATE:
        return "Comparison with the baseline"
    if gate.metric in RATES:
        return f"{rate_title(gate.metric)} (the threshold {gate.name})"
    return gate.name


def explain_gate(gate: GateResult) -> str:
    """Say how a rate stands to its threshold. Any other gate keeps its own words."""
    figure = gate.figure
    if gate.metric not in RATES or figure is None or figure.value is None:
        return gate.reason
    low, high = {
        "none": (figure.value, figure.value),
        "clustered": (figure.clustered_low, figure.clustered_high),
    }.get(gate.interval or "", (figure.low, figure.high))
    if low is None or high is None:
        return gate.reason
    limits = []
    if gate.min is not None:
        limits.append((low >= gate.min, _limit_words(gate, "at least", "low", low, gate.min)))
    if gate.max is not None:
        limits.append((high <= gate.max, _limit_words(gate, "at most", "high", high, gate.max)))
    missed = [words for is_met, words in limits if not is_met]
    if gate.verdict == "fail" and not missed:
        return gate.reason
    rate = f"{figure.hits:,} of {counted(figure.n, 'step')}, or {percent(figure.value)}."
    advice = gate.reason.partition("; ")[2]
    sentences = [rate, *(missed or [words for _, words in limits])]
    return " ".join([*sentences, f"{advice[0].upper()}{advice[1:]}."] if advice else sentences)


def _limit_words(gate: GateResult, side: str, direction: str, bound: float, limit: float) -> str:
    bound_text, limit_text = percents_apart(bound, limit)
    if gate.interval == "none":
        return f"It must be {side} {limit_text}."
    return (
        f"Allowing for chance, it could be as {direction} as {bound_text}, and must be {side} {limit_text}."
    )
