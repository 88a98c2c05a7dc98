"""What a router is given, and what it answers."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass, replace
from typing import Any, Literal, NamedTuple

from pytest_jev.base.run import Call, Health
from pytest_jev.base.tools import Catalog

# How much of the instructions a built state holds, unless it is told to hold all.
CONTEXT_CHARACTERS = 1500

_MODEL_IN_HOST = re.compile(r"(.*) \(((?:claude-code|codex) [^()]*)\)")

Fallback = Literal["deadline", "invalid_answer", "unknown_choice", "refusal", "too_long", "blocked"]


class Turn(NamedTuple):
    """What was said and done at an earlier step, without its label."""

    user: str | None
    text: str | None
    calls: tuple[Call, ...]


class History(NamedTuple):
    """The run before a step, unclipped, whatever the state's switches say."""

    context: str | None
    # What the user said right before the step.
    user: str | None
    # The agent's latest words, and every tool that it has called.
    last_words: str
    called: frozenset[str]
    # Whether the step gives its own `state`, which is then sent in place of the run.
    has_given_state: bool
    # The states of a run share one growing list, since a copy for each would take quadratic time.
    shared_turns: Sequence[Turn]
    turn_count: int
    # Today's name for each called tool that has been renamed.
    renames: Mapping[str, str] = {}

    @property
    def turns(self) -> Sequence[Turn]:
        return self.shared_turns[: self.turn_count]


@dataclass(frozen=True)
class State:
    """What existed before a step: a router's first argument.

    Build one with `load_state`, so that production sends what the suite measured. Only such a state carries
    the run that a `chat` router with `history = true` sends.

    Args:
        content: The text, dict or list that a service is sent. No other field is sent.
        previous_tool: The run's latest call, or None before the first.
        health: How tools or servers are doing, by name. A planner reads it in place of its own checks.
        max_latency_ms: A planner drops the tools that are slower than this.
    """

    content: Any
    _: KW_ONLY
    previous_tool: str | None = None
    health: Mapping[str, Health] | None = None
    max_latency_ms: float | None = None
    # Not a field: `replace` carries it over, while `asdict`, `repr` and `==` leave it out.
    _history: InitVar[History | None] = None

    def __post_init__(self, _history: History | None) -> None:
        vars(self)["_history"] = _history

    @property
    def request(self) -> str:
        """The latest user message or, in content of another shape, all of its text."""
        if isinstance(self.content, dict) and isinstance(self.content.get("latest_message"), str):
            return str(self.content["latest_message"])
        return text_in(self.content)


@dataclass(frozen=True, slots=True)
class Decision:
    """A router's answer.

    Args:
        choice: The name of the tool to call next, or None for "no tool".
        probabilities: A share from 0 to 1 for each option, with "no tool" under the key "no_tool". Menus
            and `top2` rank by them.
        confidence: The router's own figure for how sure it is, from 0 to 1.
        chain: The tools for a request of several tasks, in order, starting with `choice`.
        calls: The calls of the answer with their arguments, in order, from a router that gives
            arguments. The first is the pick.
        fallback: Why there is no pick: "deadline", "invalid_answer", "unknown_choice", "refusal",
            "too_long" or "blocked". The step is then a miss, and its menu is the whole catalog.
        model: The model that answered, as its service names it.
        latency_ms: How long the answer took, which is held against `deadline_ms`.
        cost_usd: What it cost, or None if that is unknown.
        shortlist: The tools that a planner's shortlist kept.
        unavailable: The tools that a planner dropped. Menus leave them out.
        notes: The router's reasons, which `jev-routing explain` prints.
        text: What a chat model wrote in its answer.
    """

    choice: str | None
    probabilities: Mapping[str, float] | None = None
    _: KW_ONLY
    confidence: float | None = None
    chain: tuple[str, ...] = ()
    fallback: Fallback | None = None
    model: str | None = None
    latency_ms: float | None = None
    cost_usd: float | None = None
    shortlist: tuple[str, ...] | None = None
    unavailable: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    calls: tuple[Call, ...] = ()
    text: str = ""


Router = Callable[[State, Catalog], Decision]


def split_host_version(model: str) -> tuple[str, str | None]:
    """Split a host's `Decision.model`, such as "MODEL (codex 1.2.3)", into the model and the release."""
    match = _MODEL_IN_HOST.fullmatch(model)
    return (match[1], match[2]) if match else (model, None)


def history_of(state: State) -> History | None:
    """None for a state that was built by hand."""
    history: History | None = vars(state)["_history"]
    return history


def with_request(state: State, content: Any, request: str) -> State:
    """The state as if the user had just said `request`, which `content` already shows."""
    history = history_of(state)
    if history is not None:
        history = history._replace(user=request)
    return replace(state, content=content, _history=history)


def text_in(value: Any) -> str:
    """Every string in a JSON value, one a line, without the keys."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return "\n".join(filter(None, map(text_in, value)))
    return ""
