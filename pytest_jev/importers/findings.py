"""Counts what an import found, and notices logs whose steps would mislead."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pytest_jev.importers.conversation import HISTORY, UNREAD, WRITTEN
from pytest_jev.importers.labels import OUTSIDE, labelled_tools
from pytest_jev.importers.messages.evidence import may_write_an_action
from pytest_jev.model.run import Run, label_of


@dataclass
class Findings:
    runs: int = 0
    steps: int = 0
    without_tool: int = 0
    several_tools: int = 0
    history: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    outside: Counter[str] = field(default_factory=Counter)
    # By log: runs that look as if tools ran although they hold no call, and runs without a request.
    actions_as_text: Counter[Path] = field(default_factory=Counter)
    unprompted: Counter[Path] = field(default_factory=Counter)
    # By log: steps whose calls are in a shape that is not read.
    unread: Counter[Path] = field(default_factory=Counter)

    def count_logged(self, run: Run, path: Path) -> None:
        steps = [step for step in run.steps if step.skip != HISTORY]
        self.runs += len(steps) if run.independent else 1
        self.steps += len(steps)
        self.history += len(run.steps) - len(steps)
        for step in steps:
            tools = [call.tool for call in step.calls or label_of(step)]
            self.calls.update(tools)
            self.without_tool += not tools and step.skip not in (UNREAD, WRITTEN)
            if step.skip == UNREAD:
                self.unread[path] += 1
            self.several_tools += len(set(tools)) > 1
        if run.independent:
            return
        if not any(step.user for step in run.steps):
            self.unprompted[path] += 1
        if not any(step.calls for step in steps):
            written = sum(may_write_an_action(step.text or "") for step in steps)
            if written * 2 >= len(steps):
                self.actions_as_text[path] += 1

    def count_skips(self, run: Run) -> None:
        for step in run.steps:
            if step.skip and step.skip.startswith(OUTSIDE):
                self.skipped[OUTSIDE] += 1
                self.outside.update(labelled_tools(step))
            elif step.skip and step.skip != HISTORY:
                self.skipped[step.skip] += 1
