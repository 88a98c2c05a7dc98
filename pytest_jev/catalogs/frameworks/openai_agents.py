"""The agents, tools and hand-offs of the OpenAI Agents SDK.

Reading them starts no run, which would call the agent's guardrails and start its computer.
"""

import inspect
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache, partial
from importlib import import_module
from itertools import groupby
from typing import Any, get_args, get_origin

from pytest_jev.catalogs.frameworks.framework import (
    Agent,
    Definition,
    Framework,
    Messages,
    Unreadable,
    deps_or_stand_in,
    hosted_server,
    is_a,
)
from pytest_jev.catalogs.frameworks.handoffs import find_current_agent, list_handoffs, list_team_tools
from pytest_jev.catalogs.frameworks.interception import check_model_answer
from pytest_jev.catalogs.frameworks.isolation import isolated

_PACKAGE = "agents"


def _owns(value: object) -> bool:
    if is_a(value, _PACKAGE, "AgentBase", "Handoff", "MCPServer"):
        return True
    # Tools share no base class, and the user's own package may be called `agents`.
    union = getattr(sys.modules.get(f"{_PACKAGE}.tool"), "Tool", None)
    return isinstance(value, tuple(get_origin(kind) or kind for kind in get_args(union)))


async def _read(values: list[Any]) -> list[Definition]:
    definitions = []
    for are_agents, group in groupby(values, lambda value: is_a(value, _PACKAGE, "AgentBase")):
        members = list(group)
        agents = members if are_agents else [_agent_with(members)]
        for agent in agents:
            definitions += await _read_offered_tools(agent)
    return definitions


def _agent_with(values: list[Any]) -> Any:
    agent = import_module(_PACKAGE).Agent(name="catalog")
    for value in values:
        if is_a(value, _PACKAGE, "Handoff"):
            agent.handoffs.append(value)
        elif is_a(value, _PACKAGE, "MCPServer"):
            agent.mcp_servers.append(value)
        else:
            agent.tools.append(value)
    return agent


async def _read_offered_tools(agent: Any) -> list[Definition]:
    if is_a(agent, _PACKAGE, "SandboxAgent", "RealtimeAgent"):
        raise Unreadable("its tools are known only in a session; name a list of the tools to test")
    context = import_module(_PACKAGE).RunContextWrapper(deps_or_stand_in("context"))
    async with _connected(agent):
        tools = await agent.get_all_tools(context)
    converter = import_module(f"{_PACKAGE}.models.openai_responses").Converter
    # Without a model's name, it would describe a computer in the form of the preview.
    model = agent.model if isinstance(agent.model, str) else ""
    definitions = converter.convert_tools(tools, await _enabled_handoffs(agent, context), model=model).tools
    # Of two functions with one name, a run offers the later.
    latest = {each["name"]: each for each in definitions if each["type"] == "function"}
    for each in definitions:
        if each["type"] == "mcp":
            raise hosted_server(each["server_label"])
    return [each for each in definitions if each["type"] != "function" or latest[each["name"]] is each]


async def _enabled_handoffs(agent: Any, context: Any) -> list[Any]:
    enabled = []
    for handoff in list_handoffs(agent):
        is_enabled = handoff.is_enabled
        if callable(is_enabled):
            is_enabled = is_enabled(context, agent)
        if inspect.isawaitable(is_enabled):
            is_enabled = await is_enabled
        if is_enabled:
            enabled.append(handoff)
    return enabled


@asynccontextmanager
async def _connected(agent: Any) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for server in agent.mcp_servers:
            if getattr(server, "session", None) is None:
                stack.push_async_callback(server.cleanup)
                await server.connect()
        yield


async def _describe(agent: Any) -> Agent | None:
    if not is_a(agent, _PACKAGE, "Agent"):
        return None
    package, model = import_module(_PACKAGE), getattr(agent.model, "model", agent.model)
    instructions = None
    # A stored prompt is known only to OpenAI.
    if agent.prompt is None:
        with suppress(Exception), isolated():
            context = package.RunContextWrapper(deps_or_stand_in("context"))
            instructions = str(await agent.get_system_prompt(context) or "")
    # One for all runs, since each has a provider that makes a client of its own.
    config = package.RunConfig(tracing_disabled=True)
    settings = {
        key: value for key, value in agent.model_settings.to_json_dict().items() if "headers" not in key
    }
    run = partial(_run, agent, config)
    name = model if isinstance(model, str) else None
    return Agent(name, instructions, run, withheld=list_team_tools(agent), settings=settings)


async def _run(agent: Any, config: Any, messages: Messages, context: Any) -> str:
    package = import_module(_PACKAGE)
    agent = find_current_agent(agent, messages)
    items = [item for message in messages for item in _input_items(message)]
    try:
        async with _connected(agent):
            result = await package.Runner.run(
                agent, items, context=context, run_config=config, hooks=_answer_check()
            )
    except package.InputGuardrailTripwireTriggered:
        return ""
    return str(result.final_output)


def _input_items(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """As the SDK's own `to_input_list` writes them."""
    if message["role"] == "tool":
        call_id = message["tool_call_id"]
        yield {"call_id": call_id, "output": message["content"], "type": "function_call_output"}
    elif message["content"]:
        yield {"content": message["content"], "role": message["role"]}
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        yield {"arguments": arguments, "call_id": call["id"], "name": name, "type": "function_call"}


@cache
def _answer_check() -> Any:
    async def on_llm_end(hooks: Any, context: Any, agent: Any, response: Any) -> None:
        check_model_answer(calls_tools=any(item.type.endswith("_call") for item in response.output))

    base = import_module(f"{_PACKAGE}.lifecycle").RunHooksBase
    return type("AnswerCheck", (base,), {"on_llm_end": on_llm_end})()


OPENAI_AGENTS = Framework(_owns, _read, _describe)
