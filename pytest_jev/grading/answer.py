"""A router's answer to a step, what the step asserts, and the one held against the other."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pytest_jev.base.run import Call, Expectation
from pytest_jev.base.tools import NO_TOOL


@dataclass(frozen=True, slots=True, kw_only=True)
class Checks:
    """What a step asserts beyond the name of its pick, its file's keys included."""

    # All entries of `expect`, where some check arguments.
    expect: tuple[Expectation, ...] = ()
    allows_no_tool: bool = False
    expect_all: tuple[Expectation, ...] = ()
    in_order: bool = False
    only: bool = False
    forbid: tuple[Expectation, ...] = ()
    # The offered tools that `forbid` matches.
    forbidden_tools: tuple[str, ...] = ()
    # False where `expect_all` or `forbid` is the whole label.
    judges_pick: bool = True
    # The result of each offered tool that is a lookup here.
    lookups: dict[str, str] = field(default_factory=dict, hash=False)
    # The same for the tools that `lookups` names and the step expects, which are no lookups.
    results: dict[str, str] = field(default_factory=dict, hash=False)
    repeat: int = 1
    need: int | None = None

    @property
    def only_forbids(self) -> bool:
        return not self.judges_pick and not self.expect_all

    @property
    def watches_later_calls(self) -> bool:
        """Whether a call after the expected ones can still make the step a miss."""
        return bool(self.forbid) or self.only

    @property
    def checks_arguments(self) -> bool:
        return any(entry.checks_arguments for entry in (*self.expect, *self.expect_all, *self.forbid))


@dataclass(frozen=True, slots=True)
class Label:
    """All that a step asserts, under today's tool names."""

    # The calls that a pick may serve. None at all means that "no tool" is right.
    calls: tuple[Call, ...] = ()
    chain: tuple[str, ...] = ()
    checks: Checks | None = None
    # Each split tool that it expects, with the new tools of which any is right.
    splits: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)

    def either(self, tool: str) -> tuple[str, ...]:
        return next((names for names in self.splits.values() if tool in names), (tool,))


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """All that grading reads. Baselines and anchors store and compare whatever stands here."""

    # "no_tool" for none; None when the router gave no answer. A late answer keeps its pick.
    choice: str | None = None
    probabilities: dict[str, float] | None = None
    fallback: str | None = None
    latency_ms: float | None = None
    chain: tuple[str, ...] = ()
    # Of all turns. Empty where the router gives only names, and was asked once.
    calls: tuple[Call, ...] = ()
    # How many of the calls each turn made, where there were several turns.
    turns: tuple[int, ...] = ()
    # False where only the names of the calls are known.
    gives_arguments: bool = False
    # Every attempt, where the step is repeated. The fields above are then those of the most telling one.
    repeats: tuple["Answer", ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Graded(Answer):
    hit: bool | None = None
    rule: str | None = None
    # Every option that would be a hit ("no_tool" on a step without calls), with the first rule to allow it.
    serves: dict[str, str] = field(default_factory=dict)
    expected_chain: tuple[str, ...] = ()
    chain_hit: bool | None = None
    # Whether the pick's arguments are the expected ones, and whether a forbidden call was made.
    args_hit: bool | None = None
    forbidden: bool | None = None
    # How many checks could not be made, for want of arguments.
    unchecked: int = 0
    # Why it is a miss, on a step with `Checks`. The same for each of `repeats`, where None is a hit.
    miss: str | None = None
    repeat_misses: tuple[str | None, ...] = ()


def fields_of(answer: Answer, kind: type[Answer]) -> dict[str, Any]:
    """The fields that `kind` has, to make another class's instance from."""
    return {name: getattr(answer, name) for name in kind.__dataclass_fields__}


def pick_of(answer: Answer) -> str | None:
    """What the agent would act on: nothing after a fallback, even a late one that kept its choice."""
    if answer.fallback:
        return None
    return answer.choice


def calls_of(answer: Answer) -> tuple[Call, ...]:
    """One attempt's calls. A router that gives only names calls its plan, or else its pick."""
    if answer.calls or answer.choice in (None, NO_TOOL):
        return answer.calls
    return tuple(map(Call, answer.chain or [answer.choice]))


def turns_of(answer: Answer) -> list[tuple[Call, ...]]:
    """The same, turn by turn. An answer in words is a turn without calls."""
    calls = iter(calls_of(answer))
    return [tuple(islice(calls, count)) for count in answer.turns or [None]]


def tools_called(answer: Answer) -> tuple[str, ...]:
    """In any turn of any attempt that the agent would act on."""
    attempts = [attempt for attempt in answer.repeats or [answer] if not attempt.fallback]
    return tuple({call.tool: None for attempt in attempts for call in calls_of(attempt)})
