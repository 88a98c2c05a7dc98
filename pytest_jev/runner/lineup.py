"""A run of several routers: what holds for all of them, and their results as one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.comparison import Measured
from pytest_jev.grading.outcomes import GateResult, Results
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.judging import never_skipped
from pytest_jev.settings.baseline_places import BaselinePlaces, baseline_places
from pytest_jev.settings.commands import Commands
from pytest_jev.settings.load import Settings
from pytest_jev.settings.targets import Lineup


@dataclass(frozen=True)
class RouterRun:
    evaluator: Evaluator
    # The steps that ran, by id.
    measured: Mapping[str, Measured]
    results: Results
    baseline: Baseline | None = None


def has_gates(settings: Settings) -> bool:
    return bool(settings.gates or settings.require_baseline or baseline_places(settings).paths)


def drop_old_baselines(lineup: Lineup, before: BaselinePlaces) -> list[Path]:
    """After an accept, which has written each router's in its own place."""
    kept = {target.baseline_path for target in lineup.targets}
    old = [path for path in (*before.paths.values(), *before.departed) if path not in kept]
    for path in old:
        path.unlink(missing_ok=True)
    return old


def merge_router_results(
    lineup: Lineup, parts: Mapping[str, Results], *, accepting: bool = False, needs_every_gate: bool = False
) -> Results:
    """The run's results, from each router's own. A single router's stand as the run's."""
    gates = []
    if lineup.is_gated and not accepting:
        for path, name in baseline_places(lineup.settings).departed.items():
            reason = (
                f"{name} has a baseline, {os.path.relpath(path)}, and no router has taken its place in the "
                f"settings; put it back or, if this is meant: {Commands(lineup.settings).accept}"
            )
            gates.append(GateResult(name=f"routers[{name}]", verdict="fail", reason=reason, router=name))
    for name in lineup.left_out:
        reason = f"{name} was not selected, and a partial run never passes"
        skipped = GateResult(name=f"routers[{name}]", verdict="skip", reason=reason, router=name)
        gates.append(never_skipped(skipped) if needs_every_gate else skipped)
    first = next(iter(parts.values()))
    if not lineup.is_list:
        return replace(first, gates=(*first.gates, *gates))
    own = [
        replace(gate, name=f"{gate.name}[{name}]", router=name)
        for name, part in parts.items()
        for gate in part.gates
    ]
    return Results(
        router=lineup.name,
        state=first.state,
        menu=first.menu,
        models=tuple(sorted({model for part in parts.values() for model in part.models})),
        complete=not lineup.left_out and all(part.complete for part in parts.values()),
        rules=first.rules,
        gates=(*own, *gates),
        skipped=first.skipped,
        routers=dict(parts),
    )
