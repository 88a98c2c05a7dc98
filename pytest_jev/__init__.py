"""Tool-routing accuracy as tests. Names are loaded on first use, since pytest imports this in every run."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_jev.catalogs.files import load_catalog
    from pytest_jev.errors import RoutingError
    from pytest_jev.evaluation.api import evaluate, load_router, load_state
    from pytest_jev.experiments.strategies import reordered, with_distractors
    from pytest_jev.files.cases import load_cases
    from pytest_jev.model.catalog import Catalog, Tool
    from pytest_jev.model.decision import Decision, State
    from pytest_jev.model.results import Results
    from pytest_jev.model.run import Call, Health, Run, Step
    from pytest_jev.production.recorder import Recorder
    from pytest_jev.production.shadow import Shadow
    from pytest_jev.recording.digests import digest_request
    from pytest_jev.routers.planner.mcp_health import McpHealth
    from pytest_jev.routers.planner.planner import Planner
    from pytest_jev.scoring.menus import menu
    from pytest_jev.stats.intervals import wilson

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
    "errors": ("RoutingError",),
    "evaluation.api": ("evaluate", "load_router", "load_state"),
    "files.cases": ("load_cases",),
    "catalogs.files": ("load_catalog",),
    "model.catalog": ("Catalog", "Tool"),
    "model.decision": ("Decision", "State"),
    "model.results": ("Results",),
    "model.run": ("Call", "Health", "Run", "Step"),
    "experiments.strategies": ("reordered", "with_distractors"),
    "production.recorder": ("Recorder",),
    "production.shadow": ("Shadow",),
    "recording.digests": ("digest_request",),
    "routers.planner.mcp_health": ("McpHealth",),
    "routers.planner.planner": ("Planner",),
    "scoring.menus": ("menu",),
    "stats.intervals": ("wilson",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
