"""A sample of whole groups. A hash chooses them, so that a grown log mostly keeps the same ones."""

import hashlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from pytest_jev.base.run import Run, Step
from pytest_jev.importers.catalog_labels import labelled_tools
from pytest_jev.importers.reading import Logged

RARE_TAG = "rare"


@dataclass(frozen=True)
class Size:
    steps: int = 0
    groups: int = 0


class Sample:
    """`count` every run, then `choose`, then take each run's `part`. Skipped steps do not count."""

    def __init__(self, steps: int, min_per_tool: int = 0) -> None:
        self.min_per_tool = min_per_tool
        self.whole = self.drawn = self.added = Size()
        # Tools that have fewer than `min_per_tool` steps in the whole log.
        self.short: list[str] = []
        self._wanted = steps
        self._sizes: Counter[bytes] = Counter()
        # For each group, a tool's name for every step that expects it.
        self._tools: dict[bytes, list[str]] = {}
        self._is_rare: dict[bytes, bool] = {}

    def count(self, logged: Logged, run: Run, known_as: Callable[[str], str]) -> None:
        for group, step in _grouped(logged, run):
            if step.skip:
                continue
            self._sizes[group] += 1
            if self.min_per_tool:
                tools = self._tools.setdefault(group, [])
                tools += (sys.intern(known_as(tool)) for tool in labelled_tools(step))

    def choose(self) -> None:
        steps = 0
        have: Counter[str] = Counter()
        is_full = False
        for group in sorted(self._sizes):
            size, tools = self._sizes[group], self._tools.get(group, [])
            # It stops where the total is nearest to what was asked for.
            is_full = is_full or (steps > 0 and steps + size / 2 > self._wanted)
            if is_full and all(have[tool] >= self.min_per_tool for tool in tools):
                continue
            self._is_rare[group] = is_full
            have.update(tools)
            steps += size
        self.whole = Size(self._sizes.total(), len(self._sizes))
        self.drawn, self.added = self._size(is_rare=False), self._size(is_rare=True)
        self.short = sorted(tool for tool, count in have.items() if count < self.min_per_tool)

    def part(self, logged: Logged, run: Run) -> Run | None:
        """What the sample keeps of a run: all or nothing, but of independent cases those that it chose."""
        if not run.independent:
            is_rare = self._is_rare.get(next(_grouped(logged, run))[0])
            if is_rare is None:
                return None
            if is_rare:
                return replace(run, tags=(*run.tags, RARE_TAG))
            return run
        steps = tuple(
            replace(step, tags=(*step.tags, RARE_TAG)) if self._is_rare[group] else step
            for group, step in _grouped(logged, run)
            if group in self._is_rare
        )
        if not steps:
            return None
        return replace(run, steps=steps)

    def _size(self, *, is_rare: bool) -> Size:
        sizes = [self._sizes[group] for group, rare in self._is_rare.items() if rare == is_rare]
        return Size(sum(sizes), len(sizes))


def _grouped(logged: Logged, run: Run) -> Iterator[tuple[bytes, Step]]:
    """Never by the log's file name or a position in it, which rotation and growth change."""
    of_run = _hashed(run.group or logged.name)
    for step in run.steps:
        yield _hashed(step.group or step.id) if run.independent else of_run, step


def _hashed(group: str) -> bytes:
    return hashlib.blake2b(group.encode("utf-8", "backslashreplace"), digest_size=8).digest()
