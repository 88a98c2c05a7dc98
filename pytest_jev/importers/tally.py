"""Counts what an import found in its logs, and what it wrote."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pytest_jev.base.run import Run
from pytest_jev.importers.catalog_labels import LACKING, OUTSIDE, labelled_tools
from pytest_jev.importers.messages.evidence import may_write_an_action
from pytest_jev.importers.personal.by_shape import Kind
from pytest_jev.importers.reading import Logged
from pytest_jev.importers.rows import UNLABELLED
from pytest_jev.importers.run_builder import HISTORY, UNREAD, WRITTEN


@dataclass
class Tally:
    runs: int = 0
    steps: int = 0
    without_tool: int = 0
    several_tools: int = 0
    only_forbidding: int = 0
    history: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    # By log: runs that look as if tools ran although they hold no call, and runs without a request.
    actions_as_text: Counter[Path] = field(default_factory=Counter)
    unprompted: Counter[Path] = field(default_factory=Counter)
    # By log: steps that show a result, but not its call.
    unread: Counter[Path] = field(default_factory=Counter)
    # Whether a step that can be measured expects or forbids a tool.
    tests_a_tool: bool = False
    # The rest count only what is written.
    failed_runs: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    outside: Counter[str] = field(default_factory=Counter)
    # The cases that are skipped since they name a tool that the catalog lacks.
    lacking: list[str] = field(default_factory=list)
    # The logged steps that call tools both inside and outside the catalog.
    narrowed: int = 0
    personal: Counter[Kind] = field(default_factory=Counter)

    def count_logged(self, logged: Logged) -> None:
        run, path = logged.run, logged.path
        steps = [step for step in run.steps if step.skip != HISTORY]
        self.runs += len(steps) if run.independent else 1
        self.steps += len(steps)
        self.history += len(run.steps) - len(steps)
        for step in steps:
            tools = [call.tool for call in step.calls] or labelled_tools(step)
            only_forbids = bool(step.forbid) and step.expect is None and not tools
            self.only_forbidding += only_forbids
            self.calls.update(tools)
            is_unknown = step.skip in (UNREAD, WRITTEN, UNLABELLED)
            self.without_tool += not (tools or only_forbids or is_unknown)
            if step.skip == UNREAD:
                self.unread[path] += 1
            self.several_tools += len(set(tools)) > 1
        if run.independent or logged.is_written:
            return
        if not any(step.user for step in run.steps):
            self.unprompted[path] += 1
        if not any(step.calls for step in steps):
            written = sum(may_write_an_action(step.text or "") for step in steps)
            if written * 2 >= len(steps):
                self.actions_as_text[path] += 1

    def count_measured(self, run: Run) -> None:
        measured = (step for step in run.steps if not step.skip)
        self.tests_a_tool = self.tests_a_tool or any(step.forbid or labelled_tools(step) for step in measured)

    def count_written(self, run: Run, name: str) -> None:
        self.failed_runs += "run-failed" in run.tags
        for step in run.steps:
            reason, _, tools = (step.skip or "").partition(": ")
            if reason in (OUTSIDE, LACKING):
                self.skipped[reason] += 1
                self.outside.update(tools.split(", "))
                self.lacking += [step.id if run.independent else name] if reason == LACKING else []
            elif step.skip and step.skip != HISTORY:
                self.skipped[step.skip] += 1
            elif step.expect and not step.skip:
                self.narrowed += run.sample is None and any(
                    call.tool not in step.expect for call in step.calls
                )
