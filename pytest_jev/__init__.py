"""Tool-routing accuracy as tests. Names are loaded on first use, since pytest imports this in every run."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_jev.base.decision import Decision, State
    from pytest_jev.base.errors import RoutingError
    from pytest_jev.base.run import Call, Health, Run, Step
    from pytest_jev.base.tools import Catalog, Tool
    from pytest_jev.cassettes.exchange import digest_request
    from pytest_jev.experiments.strategies import reordered, with_distractors
    from pytest_jev.grading.intervals import wilson
    from pytest_jev.grading.menus import menu
    from pytest_jev.grading.outcomes import Results
    from pytest_jev.production.planner.mcp_health import McpHealth
    from pytest_jev.production.planner.planner import Planner
    from pytest_jev.production.recorder import Recorder
    from pytest_jev.production.shadow_wrapper import Shadow
    from pytest_jev.runner.api import evaluate, load_router, load_state
    from pytest_jev.suite.case_files import load_cases
    from pytest_jev.suite.catalog_lookup import load_catalog

__all__ = [
    "Call",
    "Catalog",
    "Decision",
    "Health",
    "McpHealth",
    "Planner",
    "Recorder",
    "Results",
    "RoutingError",
    "Run",
    "Shadow",
    "State",
    "Step",
    "Tool",
    "digest_request",
    "evaluate",
    "load_cases",
    "load_catalog",
    "load_router",
    "load_state",
    "menu",
    "reordered",
    "wilson",
    "with_distractors",
]

_HOMES = {
    "base.errors": ("RoutingError",),
    "runner.api": ("evaluate", "load_router", "load_state"),
    "suite.case_files": ("load_cases",),
    "suite.catalog_lookup": ("load_catalog",),
    "base.tools": ("Catalog", "Tool"),
    "base.decision": ("Decision", "State"),
    "grading.outcomes": ("Results",),
    "base.run": ("Call", "Health", "Run", "Step"),
    "experiments.strategies": ("reordered", "with_distractors"),
    "production.recorder": ("Recorder",),
    "production.shadow_wrapper": ("Shadow",),
    "cassettes.exchange": ("digest_request",),
    "production.planner.mcp_health": ("McpHealth",),
    "production.planner.planner": ("Planner",),
    "grading.menus": ("menu",),
    "grading.intervals": ("wilson",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
