"""Hypothesis strategies for changes to a catalog that should not change a pick."""

from collections.abc import Iterable
from dataclasses import replace

from hypothesis import strategies as st

from pytest_jev.base.errors import InputError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.experiments.distractors import DISTRACTORS, absent_from, inserted

_MOST_ADDED = 5


def reordered(catalog: Catalog) -> st.SearchStrategy[Catalog]:
    """A Hypothesis strategy for the same tools in any order.

    Args:
        catalog: The tools to reorder. A failure shrinks towards their own order.
    """
    return st.permutations(catalog.tools).map(lambda tools: replace(catalog, tools=tuple(tools)))


def with_distractors(
    catalog: Catalog, distractors: Iterable[Tool] = DISTRACTORS
) -> st.SearchStrategy[Catalog]:
    """A Hypothesis strategy for a catalog with one to five other tools put in anywhere.

    Args:
        catalog: The tools to keep, in their order.
        distractors: The tools to draw from. By default, some that no agent is likely to need. A failure
            shrinks towards one of them, at the end.

    Raises:
        RoutingError: The catalog already has the name of every distractor.
    """
    spare = absent_from(catalog, distractors)
    if not spare:
        raise InputError("there is no distractor to add; pass tools whose names are not in the catalog")

    def added(places: list[tuple[Tool, int]]) -> Catalog:
        grown = catalog
        for tool, from_end in places:
            grown = inserted(grown, tool, len(grown) - from_end)
        return grown

    place = st.tuples(st.sampled_from(spare), st.integers(0, len(catalog)))
    return st.lists(place, min_size=1, max_size=_MOST_ADDED, unique_by=lambda each: each[0].name).map(added)
