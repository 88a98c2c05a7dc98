"""Collects what the assertions of one test ask of the tools, and makes one label of it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_jev.base.run import Expectation, Step
from pytest_jev.importers.catalog_labels import LACKING, is_pattern
from pytest_jev.importers.reading import Reading
from pytest_jev.importers.rows import labelled_step

# As many as a case may expect.
_MOST_CALLS = 20


@dataclass
class Asserted:
    needed: list[Expectation] = field(default_factory=list)
    sequence: list[Expectation] = field(default_factory=list)
    # How often a tool must be called, where that is more than once.
    times: dict[str, int] = field(default_factory=dict)
    # Each is a set of tools of which any one will do, with the type of its assertion.
    either: list[tuple[str, list[Expectation]]] = field(default_factory=list)
    forbidden: list[Expectation] = field(default_factory=list)
    # The patterns of needed tools that no catalog has spelled out.
    unmatched: list[str] = field(default_factory=list)
    only: bool = False
    no_tool: bool = False

    def expect(self, kind: str, entries: list[Expectation], times: int = 1) -> bool:
        """Ask for any one of the entries. A pattern that no catalog has spelled out names none."""
        patterns = [entry.tool for entry in entries if is_pattern(entry.tool)]
        self.unmatched += patterns
        if patterns or not entries:
            return False
        if len(entries) > 1:
            self.either.append((kind, entries))
        else:
            self.needed += entries
            self.times[entries[0].tool] = max(min(times, _MOST_CALLS), self.times.get(entries[0].tool, 1))
        return True

    def label(self, reading: Reading) -> Step:
        step = self._label(reading)
        if self.unmatched and reading.shipped:
            return replace(step, skip=f"{LACKING}: {', '.join(self.unmatched)}")
        return step

    def _label(self, reading: Reading) -> Step:
        needed = list(self.sequence)
        for entry in self.needed:
            _merge(entry, needed)
        for tool, times in self.times.items():
            needed += [Expectation(tool)] * (times - sum(entry.tool == tool for entry in needed))
        # A case has one set of alternatives, and none beside tools that are all needed.
        either = self.either[:1] if not needed else []
        for kind, _ in self.either[len(either) :]:
            reading.choices.unread_assertions[kind] += 1
        if either:
            return labelled_step(reading, either[0][1], self.forbidden)
        if not needed:
            return labelled_step(reading, [] if self.no_tool else None, self.forbidden)
        needs_all = reading.several != "any"
        in_order = len(needed) == len(self.sequence)
        step = labelled_step(reading, needed, self.forbidden, needs_all=needs_all, in_order=in_order)
        return replace(step, only=self.only and needs_all)


def _merge(entry: Expectation, needed: list[Expectation]) -> None:
    """One call may meet several assertions, such as one on its name and one on its arguments."""
    for index, other in enumerate(needed):
        ours, theirs = entry.args or {}, other.args or {}
        agree = all(theirs.get(key, value) == value for key, value in ours.items())
        # An exact match leaves no room for the other's arguments.
        has_room = not entry.args_schema or theirs.keys() <= ours.keys()
        fit = has_room and (not other.args_schema or ours.keys() <= theirs.keys())
        if other.tool == entry.tool and agree and fit:
            needed[index] = Expectation(
                entry.tool, theirs | ours or None, entry.args_schema or other.args_schema
            )
            return
    needed.append(entry)


def exactly(args: dict[str, Any], optional: Iterable[str] = ()) -> dict[str, Any]:
    """A schema that allows no arguments but these, and those that match an optional name or pattern."""
    properties = {key: exactly(value) if isinstance(value, dict) else {} for key, value in args.items()}
    schema: dict[str, Any] = {"properties": properties} if properties else {}
    patterns = [re.escape(name).replace(r"\*", ".*").replace(r"\?", ".") for name in optional]
    if patterns:
        schema["patternProperties"] = {f"^{pattern}$": {} for pattern in patterns}
    return schema | {"additionalProperties": False}
