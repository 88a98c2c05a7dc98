"""Finds which agent of an OpenAI Agents team a conversation has reached. No hand-off's callback is run."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from pytest_jev.catalogs.frameworks.framework import Definition, Messages, is_a

_PACKAGE = "agents"


def list_handoffs(agent: Any) -> list[Any]:
    handoff = import_module(_PACKAGE).handoff
    return [each if is_a(each, _PACKAGE, "Handoff") else handoff(each) for each in agent.handoffs]


def list_team_tools(first: Any) -> tuple[Definition, ...]:
    """The functions and hand-offs of the agents that `first` can hand off to, at any depth."""
    team, tools = [first], dict[str, Definition]()
    for agent in team:
        team += [each for each in _find_targets(agent).values() if not any(each is known for known in team)]
        if agent is not first:
            tools = _list_tools(agent) | tools
    return tuple(tools.values())


def find_current_agent(first: Any, messages: Messages) -> Any:
    """Return the agent that is asked next, as a run that had come this far would have it.

    Each user message starts a run with `first`, unless the calls show that the app stays with the last agent.
    """
    current = started = last = first
    stays, has_called = False, list[Any]()
    for message in messages:
        if message["role"] == "user":
            last, has_called = current, []
            current = started = last if stays else first
        for call in message.get("tool_calls", ()):
            name = call["function"]["name"]
            if (
                current is not last
                and not has_called
                and name in _list_tools(last).keys() - _list_tools(current)
            ):
                current = started = last
                stays = True
            has_called.append(current)
            current = _find_targets(current).get(name, current) if current.handoffs else current
    changes = {}
    if started.input_guardrails or current.input_guardrails:
        # Run beside the model's request, a guardrail would only sometimes get its own out in time.
        changes["input_guardrails"] = [
            replace(each, run_in_parallel=False) for each in started.input_guardrails
        ]
    is_forced = current.model_settings.tool_choice is not None
    if is_forced and current.reset_tool_choice and any(each is current for each in has_called):
        return current.clone(**changes, model_settings=replace(current.model_settings, tool_choice=None))
    return current.clone(**changes) if changes else current


def _find_targets(agent: Any) -> dict[str, Any]:
    # The public way to a hand-off's agent is to invoke it, which would run the user's `on_handoff`.
    references = {each.tool_name: getattr(each, "_agent_ref", None) for each in list_handoffs(agent)}
    return {name: reference() for name, reference in references.items() if reference and reference()}


def _list_tools(agent: Any) -> dict[str, Definition]:
    functions = [each for each in agent.tools if is_a(each, _PACKAGE, "FunctionTool")]
    tools = [(each.name, each.description, each.params_json_schema) for each in functions]
    tools += [
        (each.tool_name, each.tool_description, each.input_json_schema) for each in list_handoffs(agent)
    ]
    return {name: {"name": name, "description": text, "parameters": schema} for name, text, schema in tools}
