"""Several routers side by side, and which figures say nothing for one."""

from pytest_jev.gate.run_status import status_of
from pytest_jev.grading.outcomes import Results
from pytest_jev.wording.phrases import UNKNOWN, dollars, milliseconds, share

# Without probabilities there is no second choice to rank, and no menu to build from one.
_NEED_PROBABILITIES = (
    "top2",
    "top2_strict",
    "top3",
    "top3_strict",
    "coverage",
    "coverage_strict",
    "restriction",
)
_RATES = {
    "hits": "overall",
    "abstain": "abstain",
    "forbidden": "forbidden",
    "args": "args",
    "valid args": "valid_args",
}
_VERDICTS = {"pass": "PASS", "fail": "FAIL", "partial": "PARTIAL"}


def says_something(metric: str, results: Results) -> bool:
    """Whether one router's results should show it. They do whenever a gate names it."""
    if any(gate.metric == metric for gate in results.gates):
        return True
    if metric not in results.metrics or not results.metrics[metric].n:
        return False
    return metric not in _NEED_PROBABILITIES or any(step.probabilities for step in results.steps)


def router_table(results: Results) -> list[list[str]]:
    """The header and a row for each router, without the columns that are empty for all. The last is words."""
    header = ["router", *_RATES, "cost a step", "latency p95", "verdict"]
    rows = [_row(name, each) for name, each in results.routers.items()]
    gated = {
        title for title, metric in _RATES.items() if any(gate.metric == metric for gate in results.gates)
    }
    kept = [
        at for at, title in enumerate(header) if title in gated or any(row[at] != UNKNOWN for row in rows)
    ]
    return [[row[at] for at in kept] for row in (header, *rows)]


def _row(name: str, results: Results) -> list[str]:
    figures = results.metrics
    latency = figures["latency_p95_ms"].value
    status = status_of(results)
    is_judged = status.verdict != "pass" or any(gate.verdict == "pass" for gate in results.gates)
    return [
        name,
        *(share(figures[metric]) if metric in figures else UNKNOWN for metric in _RATES.values()),
        dollars(figures["cost_per_step"].value),
        UNKNOWN if latency is None else milliseconds(latency),
        _VERDICTS[status.verdict] if is_judged else "no gates",
    ]
