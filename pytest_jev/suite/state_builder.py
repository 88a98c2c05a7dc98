"""Builds what a router sees at a step, from what existed before it and nothing else."""

import inspect
import json
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from pytest_jev.base.decision import CONTEXT_CHARACTERS, History, State, Turn, history_of
from pytest_jev.base.errors import NotMeasured, SettingsError
from pytest_jev.base.json_values import list_in
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.renames import Renames, renamed, with_new_keys
from pytest_jev.base.run import Call, Run, Step
from pytest_jev.base.user_code import import_function
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case

_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


@dataclass(frozen=True, kw_only=True)
class StateBuilder:
    """The switches of a state. Call it with the run so far and what the user has just said."""

    first_message: bool = True
    recent: int = 6
    clip: int = 500
    text: bool = False
    trail: bool = False
    progress: bool = False
    instructions: bool | str = False
    custom: Callable[[Run, str | None], Any] | None = None

    def __call__(self, past: Run, user: str | None = None) -> State:
        so_far = _RunSoFar(self, past)
        for step in past.steps:
            so_far.hear(step.user)
            so_far.add(step)
        so_far.hear(user)
        return so_far.state(Step(user=user))


def states_of(run: Run, builder: StateBuilder) -> Iterator[State]:
    """The state of each step in turn, in time that grows linearly with the run."""
    so_far = _RunSoFar(builder, run)
    for step in run.steps:
        if run.independent:
            so_far = _RunSoFar(builder, run)
        so_far.hear(step.user)
        yield so_far.state(step)
        if not run.independent:
            so_far.add(step)


def _content_from(built: Any) -> Any:
    content = built.content if isinstance(built, State) else built
    if inspect.iscoroutine(content):
        content.close()
        raise SettingsError("a state's `call` cannot be async; make it a plain function")
    if content is None:
        raise SettingsError("a state's `call` returned None; return the text, dict or list to send")
    # A builder that goes on adding to what it returned would put later steps into this state.
    return deepcopy(content)


class _RunSoFar:
    """What has happened so far. Its default content is part of the stored format: see tests/formats."""

    def __init__(self, builder: StateBuilder, run: Run) -> None:
        self._builder = builder
        self._run = run
        self._turns: list[Turn] = []
        # The copies that a custom builder is given.
        self._steps: list[Step] = []
        self._last_words = ""
        self._called: frozenset[str] = frozenset()
        self._first: str | None = None
        self._latest: str | None = None
        self._calls: list[Call] = []
        self._recent: deque[dict[str, Any]] = deque(maxlen=builder.recent)
        self._words: deque[str] = deque(maxlen=builder.recent or 1)
        self._tools: Counter[str] = Counter()
        self._shell: Counter[str] = Counter()

    def hear(self, user: str | None) -> None:
        if user:
            self._first = self._first or user
            self._latest = user

    def add(self, step: Step) -> None:
        self._turns.append(Turn(step.user or None, step.text or None, step.calls))
        self._last_words = step.text or self._last_words
        if self._builder.custom:
            # Labels stay out, as in production. Arguments are copied, since rules read the originals.
            calls = tuple(replace(call, args=deepcopy(call.args)) for call in step.calls)
            self._steps.append(Step(user=step.user or None, text=step.text or None, calls=calls))
        if step.text and self._builder.text and self._builder.clip:
            self._words.append(step.text[: self._builder.clip])
        for call in step.calls:
            self._calls.append(call)
            if call.tool not in self._called:
                self._called |= {call.tool}
            self._recent.append(self.clipped(call))
            if self._builder.progress:
                self._tools[call.tool] += 1
                if isinstance(call.args, dict) and "command" in call.args:
                    from pytest_jev.grading.shell_commands import classify_command

                    self._shell[classify_command(call.args["command"])] += 1

    def state(self, step: Step) -> State:
        has_given_state = step.state is not None
        history = History(
            context=self._run.context,
            user=step.user or None,
            last_words=self._last_words,
            called=self._called,
            has_given_state=has_given_state,
            shared_turns=self._turns,
            turn_count=len(self._turns),
        )
        return State(
            step.state if has_given_state else self._content(step.user),
            previous_tool=self._calls[-1].tool if self._calls else None,
            health=step.health,
            max_latency_ms=step.max_latency_ms,
            _history=history,
        )

    def _content(self, user: str | None) -> Any:
        builder, run = self._builder, self._run
        if builder.custom:
            past = Run(steps=tuple(self._steps), agent=run.agent, context=run.context)
            return _content_from(builder.custom(past, user or None))
        content: dict[str, Any] = {}
        if run.agent:
            content["agent"] = run.agent
        if run.context and builder.instructions is True:
            content["context"] = run.context
        elif run.context:
            content["context"] = run.context[:CONTEXT_CHARACTERS]
        if builder.instructions and isinstance(builder.instructions, str):
            content["instructions"] = builder.instructions
        if builder.first_message and self._first != self._latest:
            content["first_message"] = self._first
        if self._latest:
            content["latest_message"] = self._latest
        if self._words:
            content["assistant_text"] = list(self._words)
        if self._recent:
            content["recent_calls"] = list(self._recent)
        if builder.trail and self._calls:
            content["trail"] = [call.tool for call in self._calls]
        if builder.progress:
            content["progress"] = {
                "steps": len(self._turns),
                "calls_by_tool": dict(self._tools),
                "shell_commands": dict(self._shell),
                "last_call_failed": bool(self._calls) and self._calls[-1].ok is False,
            }
        return content

    def clipped(self, call: Call) -> dict[str, Any]:
        entry: dict[str, Any] = {"tool": call.tool}
        clip = self._builder.clip
        if call.args is not None and clip:
            written = call.args if isinstance(call.args, str) else _compact_json(call.args)
            entry["args"] = written[:clip]
        if call.result is not None and clip:
            entry["result"] = call.result[:clip]
        if call.ok is not None:
            entry["ok"] = call.ok
        return entry


def state_after(builder: StateBuilder, run: Run, index: int, turns: Sequence[tuple[Call, ...]]) -> State:
    """The state of a step whose router has made these turns of calls, and been told their results."""
    step = run.steps[index]
    so_far = _RunSoFar(builder, run)
    made = [Step(user=None if at else step.user, calls=calls) for at, calls in enumerate(turns)]
    for earlier in (*(() if run.independent else run.steps[:index]), *made):
        so_far.hear(earlier.user)
        so_far.add(earlier)
    content = step.state
    if content is not None:
        # A state that is given stands as it is, with the calls beside it.
        if not isinstance(content, dict):
            content = {"latest_message" if isinstance(content, str) else "state": content}
        calls = [so_far.clipped(call) for turn in turns for call in turn]
        content = content | {"recent_calls": [*list_in(content.get("recent_calls")), *calls]}
    return so_far.state(replace(step, user=None, state=content))


_FILES_HELD = 4


class StepInput(NamedTuple):
    """A step's state, and what it should hold."""

    state: State
    request: str | None
    last_call: Call | None


def state_builder(target: Target) -> StateBuilder:
    table = target.state_table
    if table.call:
        return StateBuilder(custom=import_function(table.call, target.settings.root))
    return StateBuilder(**{name: value for name, value in table if name != "call"})


class SuiteStates:
    """Builds a file's states together, and holds those of the last few files."""

    def __init__(self, suite: Suite, target: Target) -> None:
        self.builder = state_builder(target)
        self._suite = suite
        self._of_file = lru_cache(_FILES_HELD)(self._build)

    def input_of(self, case: Case) -> StepInput:
        """Raises NotMeasured where the user's state builder failed."""
        inputs, error = self._of_file(case.file)
        if case.index >= len(inputs):
            raise NotMeasured(error)
        return inputs[case.index]

    def state_of(self, case: Case) -> State:
        return self.input_of(case).state

    def build_anew(self, case: Case) -> State:
        """The state of a step that was given other instructions or another catalog than its suite's."""
        state = next(islice(states_of(case.run, self.builder), case.index, None))
        return _under_todays_names(state, self._suite.settings.renames, case.catalog.names)

    def after_turns(self, case: Case, turns: Sequence[tuple[Call, ...]]) -> State:
        state = state_after(self.builder, case.run, case.index, turns)
        return _under_todays_names(state, self._suite.settings.renames, case.catalog.names)

    def _build(self, file: str) -> tuple[list[StepInput], str | None]:
        """As many of the file's states as could be built, and what stopped the rest."""
        cases, renames, inputs = self._suite.files[file], self._suite.settings.renames, []
        request = last_call = None
        try:
            for case, state in zip(cases, states_of(cases[0].run, self.builder), strict=True):
                if renames:
                    state = _under_todays_names(state, renames, case.catalog.names)
                if case.run.independent:
                    request = last_call = None
                request = case.step.user or request
                inputs.append(StepInput(state, request, last_call))
                if case.step.calls:
                    last_call = case.step.calls[-1]
        except Exception as error:
            return inputs, f"the state builder raised {cause_of(error)}"
        return inputs, None


def _under_todays_names(state: State, renames: Renames, offered: Sequence[str]) -> State:
    """A model that is shown its own calls under an old name would call that name again."""
    if state.health:
        state = replace(state, health=with_new_keys(state.health, renames, offered))
    history = history_of(state)
    if history is None or state.previous_tool is None:
        return state
    today = {name: renamed(name, renames, offered) for name in history.called if name in renames}
    history = history._replace(
        called=frozenset(today.get(name, name) for name in history.called), renames=today
    )
    return replace(state, previous_tool=today.get(state.previous_tool, state.previous_tool), _history=history)
