"""Steps that were not measured, grouped by cause, with the way to mend them."""

from collections.abc import Iterator, Mapping, Sequence

from pytest_jev.base.changes import Change
from pytest_jev.cassettes.replay import Staleness
from pytest_jev.providers.prices import price_in_words
from pytest_jev.wording.phrases import at_most, counted, listed, shortened

_LONGEST_CAUSE = 400


def stale_lines(stale: Mapping[str, Staleness], command: str, most: int) -> Iterator[str]:
    """`stale` is by step id."""
    if not stale:
        return
    yield f"{counted(len(stale), 'step')} with a stale or missing recording:"
    yield from _grouped({step_id: _condensed(each.causes) for step_id, each in stale.items()}, most)
    refused = {step_id: [each.refusal] for step_id, each in stale.items() if each.refusal}
    if refused:
        yield f"the service would refuse {counted(len(refused), 'request')}, which will not be sent:"
        yield from _grouped(refused, most)
    costs = [each.cost_usd for each in stale.values() if not each.refusal]
    if costs:
        yield f"to record them (estimated cost {price_in_words(costs)}): {command}"


def error_lines(errors: Mapping[str, str], most: int) -> Iterator[str]:
    if errors:
        yield f"{counted(len(errors), 'step')} that cannot be measured:"
        yield from _grouped({step_id: [error] for step_id, error in errors.items()}, most)


def _grouped(causes: Mapping[str, Sequence[str]], most: int) -> Iterator[str]:
    steps: dict[str, list[str]] = {}
    for step_id, each in causes.items():
        for cause in each:
            steps.setdefault(cause, []).append(step_id)
    lines = [
        f"{shortened(cause, _LONGEST_CAUSE)} ({ids[0] if len(ids) == 1 else counted(len(ids), 'step')})"
        for cause, ids in sorted(steps.items(), key=lambda item: -len(item[1]))
    ]
    return (f"  {line}" for line in at_most(most, lines, "causes"))


def _condensed(causes: Sequence[Change]) -> list[str]:
    """A release of a server may add and remove dozens of tools, which take one line each way."""
    names: dict[str, list[str]] = {}
    rest = []
    for cause in causes:
        if cause.tool and cause.kind in ("added", "removed"):
            names.setdefault(cause.kind, []).append(cause.tool)
        else:
            rest.append(str(cause))
    return [
        f"tool {tools[0]} {how}" if len(tools) == 1 else f"{len(tools)} tools {how}: {listed(tools, 10)}"
        for how, tools in names.items()
    ] + rest
