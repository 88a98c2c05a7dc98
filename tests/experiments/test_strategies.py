import pytest
from hypothesis import find, given

from pytest_jev.base.errors import RoutingError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.experiments.distractors import DISTRACTORS
from pytest_jev.experiments.strategies import reordered, with_distractors

CATALOG = Catalog((Tool("a"), Tool("b"), Tool("c"), Tool(DISTRACTORS[0].name, "Ours")), "mine")


@given(reordered(CATALOG))
def test_reordering_keeps_every_tool(changed):
    assert len(changed) == len(CATALOG) and set(changed) == set(CATALOG) and changed.name == "mine"


@given(with_distractors(CATALOG))
def test_distractors_add_new_names_and_keep_the_order(changed):
    assert [tool for tool in changed if tool.name in CATALOG] == list(CATALOG)
    assert len(CATALOG) < len(changed.names) == len(changed) <= len(CATALOG) + 5


def test_a_router_that_takes_the_first_tool_gets_shrunk_counter_examples():
    swapped = find(reordered(CATALOG), lambda changed: changed.names[0] != "a")
    assert swapped.names == ("b", "a", *CATALOG.names[2:])
    grown = find(with_distractors(CATALOG), lambda changed: changed.names[0] != "a")
    assert grown.names[1:] == CATALOG.names


def test_users_can_bring_their_own_distractors():
    own = Catalog((Tool("a"), Tool("rival")))
    assert find(with_distractors(CATALOG, own), lambda _: True).names == (*CATALOG.names, "rival")
    with pytest.raises(RoutingError, match="no distractor"):
        with_distractors(CATALOG, CATALOG)
