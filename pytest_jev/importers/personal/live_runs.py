"""Replaces personal data in runs that are still going on, one event at a time."""

from dataclasses import dataclass
from typing import Any

from pytest_jev.importers.personal.by_shape import Found
from pytest_jev.importers.personal.stand_ins import StandIns, after_tool, find_personal

# These bound the memory of a server that runs for months.
_MOST_RUNS = 1000
_MOST_REMEMBERED = 50_000


@dataclass
class _LiveRun:
    stand_ins: StandIns
    # The start of what was written of it, where users say who they are.
    written: str = ""


class LiveRuns:
    def __init__(self) -> None:
        self._runs: dict[str, _LiveRun] = {}

    def replace(self, run_id: str, tool: str, fields: dict[str, Any]) -> dict[str, Any]:
        """An event's fields, with the stand-ins of its run."""
        run = self._runs.pop(run_id, None) or _LiveRun(StandIns(run_id, by_value=True))
        self._runs[run_id] = run
        if len(self._runs) > _MOST_RUNS:
            del self._runs[next(iter(self._runs))]
        text = "\n".join(after_tool(tool, value) for value in fields.values())
        found = [each for each in find_personal(text) if not run.stand_ins.knows(each)]
        # A value that is in the log already stays, under its key too. Otherwise the run's ids would no
        # longer match, and the import could not find the earlier mention and replace it.
        for each in _not_yet_written(found, run.written):
            run.stand_ins.add(each)
        replaced = {name: run.stand_ins.replace_in(value) for name, value in fields.items()}
        if len(run.written) < _MOST_REMEMBERED:
            new = "\n".join(after_tool("", value) for value in replaced.values())
            run.written = f"{run.written}\n{new}"[:_MOST_REMEMBERED]
        return replaced


def _not_yet_written(found: list[Found], written: str) -> list[Found]:
    if not found:
        return []
    probe = StandIns()
    for each in found:
        probe.add(each)
    if probe.replace(written) == written:
        return found
    if len(found) == 1:
        return []
    # Halving searches the text a few times, and not once for each of a long list's values.
    half = len(found) // 2
    return _not_yet_written(found[:half], written) + _not_yet_written(found[half:], written)
