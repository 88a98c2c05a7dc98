"""What a report calls things, for a reader who has not seen the manual."""

from pytest_jev.grading.outcomes import Results

# Each rate by the name that a gate gives it. A title also says which way is better.
_RATE_TITLES = {
    "overall": "Right answers",
    "top1": "Right tool, where one is expected",
    "top2": "Right tool among the two likeliest",
    "top3": "Right tool among the three likeliest",
    "abstain": "No tool, where none is expected",
    "forbidden": "Forbidden calls (fewer is better)",
    "args": "Arguments are the expected ones",
    "valid_args": "Arguments fit the tool's schema",
    "fallback": "Late or unusable answers (fewer is better)",
    "chain": "Every expected tool, in order",
    "repeat_last": "The previous tool is right again",
    "coverage": "The menu has a right tool",
    "restriction": "The menu is shorter than the catalog",
    "shortlist_recall": "The planner's shortlist has a right tool",
}


def rate_title(metric: str) -> str:
    if metric.endswith("_strict"):
        return f"{rate_title(metric.removesuffix('_strict'))}, by exact name"
    return _RATE_TITLES.get(metric, metric)


def gives_probabilities(results: Results) -> bool:
    return any(step.probabilities for step in results.steps)


def model_or_router(results: Results) -> str:
    """Name what answered. Only something that ranks the tools, as Jev does, is called a router."""
    return "router" if gives_probabilities(results) else "model"
