"""What a host adds to a catalog: other servers' tools, and each server's instructions."""

from collections import Counter
from collections.abc import Iterator

from pytest_jev.gate.misses import missed_labels
from pytest_jev.grading.outcomes import Results, headline_steps
from pytest_jev.settings.targets import Target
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


def unsent_instructions(results: Results, target: Target) -> Iterator[str]:
    """A warning, where a router could send them and the settings do not say whether it should."""
    for router, part in target.parts.items():
        if all(table.sends_server_instructions() is not None for table in part.tables):
            continue
        used = dict.fromkeys(s.catalog for s in results.steps if target.of_agent(s.agent).router == router)
        keys = [key for key in used if results.catalogs[key].instructions]
        if keys:
            yield (
                f"the catalog {listed(keys, _MOST_NAMED)} has MCP server instructions, which the router "
                f"{router} is not sent; set `server_instructions = true` in its table if your agent's "
                "host sends them, or `false` if it does not"
            )
