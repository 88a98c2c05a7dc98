"""What an agent did, step by step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_jev.model.catalog import Catalog


@dataclass(frozen=True, slots=True)
class Call:
    """One tool call. `result` and `ok` are None where the log does not tell."""

    tool: str
    args: Any = None
    result: str | None = None
    ok: bool | None = None


@dataclass(frozen=True, slots=True)
class Health:
    """How a tool or server is doing. `success_rate` and `load` run from 0 to 1."""

    up: bool = True
    p95_ms: float | None = None
    success_rate: float | None = None
    load: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One call to the chat model. The fields are the keys of a step in a case file."""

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """One case file: the steps of a conversation or, when `independent`, unrelated one-step cases."""

    steps: tuple[Step, ...] = ()
    agent: str | None = None
    catalog: str | None = None
    group: str | None = None
    context: str | None = None
    tags: tuple[str, ...] = ()
    independent: bool = False


def label_of(step: Step) -> tuple[Call, ...]:
    """The calls that a pick may serve. None at all means that "no tool" is right."""
    if step.expect is None and not step.chain:
        return step.calls
    label: list[Call] = []
    for name in step.chain if step.expect is None else step.expect:
        # A real call keeps its arguments, which shell rules read.
        label += [call for call in step.calls if call.tool == name] or [Call(name)]
    return tuple(label)


def is_suspect(step: Step) -> bool:
    """Whether the label rests on a call that failed or got no result."""
    if step.expect is not None or step.chain:
        return False
    return any(call.ok is False or (call.result is None and call.ok is None) for call in step.calls)
