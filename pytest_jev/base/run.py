"""What an agent did, step by step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_jev.base.tools import NO_TOOL, Catalog

# What a call is told that it returned, where its step gives no result.
PLAIN_RESULT = "ok"


@dataclass(frozen=True, slots=True)
class Call:
    """One tool call.

    Args:
        tool: The tool's name.
        args: Its arguments, as a JSON value.
        result: What it returned, or None if the log does not tell.
        ok: Whether it succeeded, or None if the log does not tell.
    """

    tool: str
    args: Any = None
    result: str | None = None
    ok: bool | None = None


@dataclass(frozen=True, slots=True)
class Expectation:
    """An entry of `expect`, `expect_all` or `forbid`."""

    tool: str
    args: dict[str, Any] | None = field(default=None, hash=False)
    args_schema: dict[str, Any] | None = field(default=None, hash=False)
    # In `expect_all`, what the call is told that it returned.
    result: str | None = None
    # In `expect_all`, the other parts of a split, any of which meets it too.
    others: tuple[str, ...] = ()

    @property
    def tools(self) -> tuple[str, ...]:
        return self.tool, *self.others

    @property
    def checks_arguments(self) -> bool:
        return self.args is not None or self.args_schema is not None


@dataclass(frozen=True, slots=True)
class Health:
    """How a tool or server is doing. None stands for unknown.

    Args:
        up: Whether it answers at all. A planner drops a tool that is down.
        p95_ms: The time within which it answers 95% of calls.
        success_rate: The share of its calls that succeed, from 0 to 1.
        load: How busy it is, from 0 to 1.
    """

    up: bool = True
    p95_ms: float | None = None
    success_rate: float | None = None
    load: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One call to the agent's model. The fields are the keys of a step in a case file.

    Args:
        id: Its name within the file.
        user: What the person said just before it.
        text: What the model wrote in it.
        calls: What the model called. This is the label, unless the step states another.
        expect: The tools of which any is right. An empty tuple means "no tool".
        chain: The tools that are all needed, in order.
        state: What to send the router, in place of a built state.
        catalog: The name of another catalog than the run's.
        tools: The tools on offer, in place of a named catalog.
        health: For a planner: how tools or servers were doing, by name.
        max_latency_ms: For a planner: the slowest tool that this request can bear.
        tags: Names to slice figures and gates by.
        group: The group of an independent case.
        must: Whether a miss fails this step's own test.
        skip: Why the step is not measured.
        expectations: The entries of `expect`, where some of them check arguments.
        expect_all: Entries that must each be met by a call of its own.
        in_order: Whether those calls must come in that order.
        only: Whether a call that is neither expected nor a lookup is a miss.
        forbid: Entries that no call may match.
        lookups: The result of each tool that may be called first. None leaves it to the run.
        repeat: How many times the router is asked. None leaves it to the run.
        need: How many of those answers must be hits. None leaves it to the run.
        reviewed: The label as someone last reviewed it. While it is the label, no report doubts it.
    """

    id: str = ""
    user: str | None = None
    text: str | None = None
    calls: tuple[Call, ...] = ()
    expect: tuple[str, ...] | None = None
    chain: tuple[str, ...] = ()
    state: Any = None
    catalog: str | None = None
    tools: Catalog | None = None
    health: Mapping[str, Health] | None = None
    max_latency_ms: float | None = None
    tags: tuple[str, ...] = ()
    group: str | None = None
    must: bool = False
    skip: str | None = None
    expectations: tuple[Expectation, ...] = ()
    expect_all: tuple[Expectation, ...] = ()
    in_order: bool = False
    only: bool = False
    forbid: tuple[Expectation, ...] = ()
    lookups: Mapping[str, str] | None = None
    repeat: int | None = None
    need: int | None = None
    reviewed: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """One case file, or a conversation so far.

    Args:
        steps: Its steps, in order.
        agent: The name of the agent that made them.
        catalog: The name of the catalog that they are offered.
        group: Runs of one group count as one cluster, and share a half of the split.
        context: The agent's system prompt or task.
        tags: Given to every step.
        independent: Whether the steps are unrelated cases, none of which sees another.
        sample: Whether the steps are a sample of traffic, and not written cases. None is true for a run.
        forbid: Added to every step's own.
        lookups: For the steps that give none of their own. So are `repeat` and `need`.
    """

    steps: tuple[Step, ...] = ()
    agent: str | None = None
    catalog: str | None = None
    group: str | None = None
    context: str | None = None
    tags: tuple[str, ...] = ()
    independent: bool = False
    sample: bool | None = None
    forbid: tuple[Expectation, ...] = ()
    lookups: Mapping[str, str] | None = None
    repeat: int | None = None
    need: int | None = None


def label_of(step: Step) -> tuple[Call, ...]:
    """The calls that a pick may serve. None at all means that "no tool" is right."""
    names = step.expect
    if names is None:
        names = step.chain or tuple(entry.tool for entry in step.expect_all)
        if not names:
            return step.calls
    label: list[Call] = []
    for name in names:
        if name != NO_TOOL:
            # A real call keeps its arguments, which shell rules read.
            label += [call for call in step.calls if call.tool == name] or [Call(name)]
    return tuple(label)
