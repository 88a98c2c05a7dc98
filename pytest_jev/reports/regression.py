"""A regression in words: the verdict, what changed, and where the lost picks went."""

from collections import Counter
from collections.abc import Iterator

from pytest_jev.analysis.regression import verdict_in_words
from pytest_jev.model.results import Regression
from pytest_jev.reports.phrases import at_most, counted, listed

_MOST_LINES = 6


def regression_lines(regression: Regression) -> list[str]:
    """The first line is the verdict."""
    lines = [verdict_in_words(regression)]
    lines += at_most(_MOST_LINES, [f"changed: {change}" for change in regression.changes], "changes")
    lines += at_most(_MOST_LINES, list(_by_tool(regression)), "tools")
    for reason, count in Counter(regression.lost.values()).items():
        ids = [step_id for step_id, why in regression.lost.items() if why == reason]
        lines.append(f"{counted(count, 'step')} no longer measured ({reason}): {listed(ids, 3)}")
    if regression.new:
        lines.append(f"{counted(len(regression.new), 'new step')}, unpaired: {listed(regression.new, 3)}")
    return lines


def _by_tool(regression: Regression) -> Iterator[str]:
    lost = Counter(tool for flip in regression.broken for tool in flip.expected)
    gained = Counter(tool for flip in regression.fixed for tool in flip.expected)
    for tool in sorted(lost | gained, key=lambda tool: gained[tool] - lost[tool]):
        if not lost[tool]:
            yield f"{tool} gained {counted(gained[tool], 'step')}"
            continue
        takers = Counter(flip.after or "a fallback" for flip in regression.broken if tool in flip.expected)
        taker, taken = takers.most_common(1)[0]
        share = "" if lost[tool] == 1 else f", {'all' if taken == lost[tool] else taken} of them"
        new = "the new " if taker in regression.added_tools else ""
        gain = f", and gained {gained[tool]}" if gained[tool] else ""
        yield f"{tool} lost {counted(lost[tool], 'step')}{share} to {new}{taker}{gain}"
