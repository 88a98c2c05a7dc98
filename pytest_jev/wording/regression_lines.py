"""A regression in words: what changed, who gained, and which tools or neighbours took the lost steps."""

from collections import Counter
from collections.abc import Iterator

from pytest_jev.base.changes import Change
from pytest_jev.gate.misses import missed_labels
from pytest_jev.gate.regression_rules import verdict_in_words
from pytest_jev.grading.outcomes import Regression, Results, ToolChange, ToolEdit, headline_steps
from pytest_jev.wording.phrases import at_most, counted, listed

_MOST_LINES = 6


def regression_lines(regression: Regression) -> list[str]:
    """The first line is the verdict, and the last ones are its warnings."""
    warnings = [f"warning: {warning}" for warning in regression.warnings]
    return [verdict_in_words(regression), *detail_lines(regression), *warnings]


def detail_lines(regression: Regression) -> list[str]:
    return [*change_lines(regression), *tool_lines(regression), *step_lines(regression)]


def change_lines(regression: Regression) -> list[str]:
    return at_most(_MOST_LINES, [f"changed: {change}" for change in changes_by_harm(regression)], "changes")


def step_lines(regression: Regression) -> list[str]:
    """The steps that left the suite, and those that joined it."""
    lines = []
    for reason, count in Counter(regression.lost.values()).items():
        ids = [step_id for step_id, why in regression.lost.items() if why == reason]
        lines.append(f"{counted(count, 'step')} no longer measured ({reason}): {listed(ids, 3)}")
    if regression.new:
        lines.append(f"{counted(len(regression.new), 'new step')}, unpaired: {listed(regression.new, 3)}")
    return lines


def edits_by_harm(regression: Regression) -> list[ToolEdit]:
    """First the tools that lost most, then those that took their steps, then the rest."""
    harm = _harm_by_tool(regression)
    return sorted(regression.edits, key=lambda edit: harm.get(edit.name, (0, 0)), reverse=True)


def changes_by_harm(regression: Regression) -> list[Change]:
    """So that harmless edits cannot push the one that mattered out of a short list."""
    harm = _harm_by_tool(regression)
    return sorted(
        regression.differences, key=lambda change: harm.get(change.tool or "", (0, 0)), reverse=True
    )


def _harm_by_tool(regression: Regression) -> dict[str, tuple[int, int]]:
    """A tool's net loss, and the broken steps that went to it."""
    taken = Counter(flip.after for flip in regression.broken if flip.after)
    losses = {
        tool.name: max(tool.lost - tool.gained, 0) for tool in regression.tools if not tool.is_forbidden
    }
    return {name: (losses.get(name, 0), taken[name]) for name in (*losses, *taken)}


def tool_lines(regression: Regression) -> list[str]:
    """The tools that gained and those that lost. The gains come first where they outweigh the losses."""
    gainers = [tool for tool in reversed(regression.tools) if tool.gained > tool.lost]
    losers = [tool for tool in regression.tools if tool.gained <= tool.lost]
    gains = at_most(_MOST_LINES, list(map(_gain, gainers)), "tools that gained")
    losses = at_most(_MOST_LINES, [loss_line(tool, regression) for tool in losers], "tools that lost")
    if regression.difference > 0:
        return gains + losses
    return losses + gains


def _gain(tool: ToolChange) -> str:
    if tool.is_forbidden:
        return (
            f"{tool.name} is called on {counted(tool.gained - tool.lost, 'step')} fewer where it is forbidden"
        )
    loss = f", and lost {tool.lost}" if tool.lost else ""
    return f"{tool.name} gained {counted(tool.gained, 'step')}{loss}"


def loss_line(tool: ToolChange, regression: Regression) -> str:
    if tool.is_forbidden:
        line = f"{tool.name} is now called on {counted(tool.lost, 'step')} where it is forbidden"
        return f"{line}, and no longer on {tool.gained}" if tool.gained else line
    expecting = [flip for flip in regression.broken if tool.name in flip.expected and not flip.only_forbids]
    flips = [flip for flip in expecting if not (flip.forbidden and flip.after in flip.expected)]
    line = f"{tool.name} lost {counted(tool.lost, 'step')}"
    for taker, taken in Counter(flip.after or "a fallback" for flip in flips).most_common(1):
        # A pick that the step expects is a miss only by its arguments, or by other calls.
        took = [flip for flip in flips if flip.after == taker]
        if took and all(taker in flip.expected and flip.miss for flip in took):
            line += f", as in {took[0].id}: {took[0].miss}"
            break
        if tool.lost > 1:
            line += f", {'all' if taken == tool.lost else taken} of them"
        line += f" to the new {taker}" if taker in regression.added_tools else f" to {taker}"
    if tool.gained:
        return f"{line}, and gained {tool.gained}"
    return line


_MOST_NAMED = 4


def neighbour_lines(results: Results) -> Iterator[str]:
    """Which neighbour took how many steps, and from which tools."""
    neighbours = {
        (key, tool.name): tool.neighbour
        for key, catalog in results.catalogs.items()
        for tool in catalog.tools
        if tool.neighbour
    }
    taken: dict[str, Counter[tuple[str, str]]] = {name: Counter() for name in neighbours.values()}
    for step in headline_steps(results):
        neighbour = neighbours.get((step.catalog, step.choice or ""))
        if neighbour and not step.hit and not step.fallback:
            taken[neighbour][" or ".join(missed_labels(step)), str(step.choice)] += 1
    for name, moves in sorted(taken.items(), key=lambda each: -each[1].total()):
        if moves:
            parts = [f"{steps:,} from {own} (to {other})" for (own, other), steps in moves.most_common()]
            yield f"beside: {name} took {counted(moves.total(), 'step')}: {listed(parts, _MOST_NAMED)}"
    idle = [name for name, moves in taken.items() if not moves]
    if idle:
        yield f"beside: {listed(idle, _MOST_NAMED)} took no step"
