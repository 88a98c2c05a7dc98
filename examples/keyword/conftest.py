"""The example's own equivalence rule, beside E1 to E3 in pyproject.toml."""

import pytest

REPORT_TOOLS = {"report_done", "report_blocked"}


def any_report(chosen, call):
    """The router only has to see that the run is over: which report to give is the agent's call."""
    return {chosen, call.tool} <= REPORT_TOOLS


@pytest.fixture
def routing_equivalence(routing_equivalence):
    return [*routing_equivalence, any_report]
