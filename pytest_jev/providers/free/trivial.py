"""Routers that cost nothing, for any other to beat."""

from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, Literal

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.tools import Catalog
from pytest_jev.providers.router_table import BuildContext, Example, RouterTable


def repeat_last(state: State, catalog: Catalog) -> Decision:
    return Decision(
        state.previous_tool if state.previous_tool in catalog else None, model="repeat-last", cost_usd=0.0
    )


def fit_most_frequent(examples: Sequence[Example]) -> Router:
    """Always picks the offered tool that the examples called most."""
    counts = Counter(tool for example in examples for tool in example.tools)

    def most_frequent(state: State, catalog: Catalog) -> Decision:
        offered = {name: counts[name] for name in catalog.names if name in counts}
        total = sum(offered.values())
        shares = {name: count / total for name, count in offered.items()}
        choice = max(shares, key=shares.__getitem__, default=None)
        return Decision(choice, shares or None, model="most-frequent", cost_usd=0.0)

    return most_frequent


class RepeatLastTable(RouterTable):
    kind: Literal["repeat-last"]

    def build(self, context: BuildContext) -> Router:
        return repeat_last


class MostFrequentTable(RouterTable):
    kind: Literal["most-frequent"]

    learns: ClassVar[bool] = True

    def build(self, context: BuildContext) -> Router:
        return fit_most_frequent(context.examples())
