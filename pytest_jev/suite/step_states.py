"""The state of each step of a suite, under today's tool names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from pytest_jev.base.decision import State, history_of
from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.renames import Renames, renamed, with_new_keys
from pytest_jev.base.run import Call
from pytest_jev.base.user_code import import_function
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.state_builder import StateBuilder, state_after, states_of
from pytest_jev.suite.steps import Case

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
