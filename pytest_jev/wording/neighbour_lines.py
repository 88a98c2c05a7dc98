"""Which of the catalogs `beside` the suite's own took its steps."""

from collections import Counter
from collections.abc import Iterator

from pytest_jev.gate.misses import missed_labels
from pytest_jev.grading.outcomes import Results, headline_steps
from pytest_jev.wording.phrases import counted, listed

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
