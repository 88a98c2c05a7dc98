"""pydantic-ai's agents, toolsets and tools.

Which tools an agent offers is settled inside a run, so one is started, and stopped at its first request.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from pytest_jev.catalogs.frameworks.framework import (
    GREETING,
    Agent,
    Definition,
    Framework,
    Messages,
    Unreadable,
    deps_or_stand_in,
    hosted_server,
    is_a,
)
from pytest_jev.catalogs.frameworks.interception import check_model_answer
from pytest_jev.catalogs.frameworks.isolation import isolated, without_traces

_PACKAGE = "pydantic_ai"


class _Asked(Exception):
    """Ends the run."""


def _owns(value: object) -> bool:
    classes = ("AbstractAgent", "AbstractToolset", "Tool", "ToolDefinition", "AbstractNativeTool")
    return is_a(value, _PACKAGE, *classes)


async def _read(values: list[Any]) -> list[Definition]:
    return [definition for value in values for definition in await _read_definitions(value)]


async def _read_definitions(value: Any) -> list[Definition]:
    package = import_module(_PACKAGE)
    if is_a(value, _PACKAGE, "ToolDefinition"):
        return [_function(value)]
    if is_a(value, _PACKAGE, "AbstractNativeTool"):
        return [_native(value)]
    if is_a(value, _PACKAGE, "AbstractToolset"):
        return await _read_offered_tools(package.Agent(toolsets=[value]))
    if is_a(value, _PACKAGE, "Tool"):
        if value.prepare is None:
            return [_function(value.tool_def)]
        return await _read_offered_tools(package.Agent(tools=[value]))
    return await _read_offered_tools(value)


async def _read_offered_tools(agent: Any) -> list[Definition]:
    offered = await _offer(agent)
    native = offered.model_request_parameters.native_tools
    return [*map(_function, offered.function_tools), *map(_native, native)]


async def _offer(agent: Any) -> Any:
    """What the agent's model is given besides its messages."""
    package = import_module(_PACKAGE)
    # With a history and no instructions, the functions that write prompts are not called. They need deps.
    history = [package.ModelRequest(parts=[package.UserPromptPart(GREETING)])]
    try:
        return (await _first_request(agent, {"instructions": []}, message_history=history))[1]
    except RuntimeError as error:
        if "ALLOW_MODEL_REQUESTS" not in str(error):
            raise
    # A guardrail asks a model of its own first, and nothing can answer it here.
    return (await _first_request(agent, {"instructions": [], "capabilities": []}, message_history=history))[1]


async def _first_request(agent: Any, overrides: dict[str, Any], **arguments: Any) -> tuple[Any, Any]:
    """Run the agent on a stand-in model. Return that model's messages, and what else it is given."""
    requests = []

    def stop(messages: Any, request: Any) -> NoReturn:
        requests.append((messages, request))
        raise _Asked

    model = import_module(f"{_PACKAGE}.models.function").FunctionModel(stop, stream_function=stop)
    with (
        # A hook that asks a model of its own, such as a guardrail, must not spend money here.
        import_module(f"{_PACKAGE}.models").override_allow_model_requests(False),
        _quietly(import_module(_PACKAGE), agent),
        without_traces(),
        agent.override(model=model, **overrides),
        suppress(_Asked),
    ):
        await agent.run(**arguments, deps=deps_or_stand_in("deps"), infer_name=False)
    if not requests:
        raise Unreadable("its run ends before it asks its model; name its toolset or a list of its tools")
    return requests[0]


async def _describe(agent: Any) -> Agent | None:
    if not is_a(agent, _PACKAGE, "AbstractAgent"):
        return None
    instructions = offered = None
    with suppress(Exception), isolated():
        messages, offered = await _first_request(agent, {}, user_prompt=GREETING)
        prompts = [part.content for part in messages[0].parts if part.part_kind == "system-prompt"]
        instructions = "\n\n".join(filter(None, [*prompts, offered.instructions]))
    output_tools = frozenset(tool.name for tool in (offered or await _offer(agent)).output_tools)
    model = getattr(agent.model, "model_name", agent.model)
    given = (getattr(agent.model, "settings", None), getattr(agent, "model_settings", None))
    settings = {
        k: v for each in given if isinstance(each, dict) for k, v in each.items() if "headers" not in k
    }
    name = model if isinstance(model, str) else None
    return Agent(name, instructions, partial(_run, agent), output_tools, (), settings, _acknowledge_output)


def _acknowledge_output(answer: dict[str, Any]) -> str:
    return "Final result processed."


async def _run(agent: Any, messages: Messages, deps: Any) -> str:
    package = import_module(_PACKAGE)
    prompt = None
    if messages[-1]["role"] == "user":
        messages, prompt = messages[:-1], messages[-1]["content"]
    history = _history(package, messages)
    if history:
        # pydantic-ai writes them only at the start of a conversation, and then expects them in its history.
        system = await agent.system_prompt_parts(deps=deps, message_history=history, prompt=prompt)
        if system and history[0].kind == "request":
            history[0].parts = [*system, *history[0].parts]
        elif system:
            history.insert(0, package.ModelRequest(parts=system))
    with _quietly(package, agent):
        async with agent.iter(prompt, message_history=history or None, deps=deps, infer_name=False) as run:
            node = run.next_node
            while not agent.is_call_tools_node(node):
                if agent.is_end_node(node):
                    return str(node.data.output)
                node = await run.next(node)
    response = node.model_response
    # A hook that answers in the model's place, as a guardrail does, gives no model's name.
    if response.model_name or response.tool_calls:
        check_model_answer(calls_tools=bool(response.tool_calls))
    return str(response.text or "")


def _history(package: Any, messages: Messages) -> list[Any]:
    history: list[Any] = []
    tools_by_id = {}
    for message in messages:
        text = message["content"]
        if message["role"] == "assistant":
            parts = [package.TextPart(text)] if text else []
            for call in message.get("tool_calls", ()):
                tools_by_id[call["id"]] = name = call["function"]["name"]
                parts.append(package.ToolCallPart(name, call["function"]["arguments"], call["id"]))
            history.append(package.ModelResponse(parts=parts))
            continue
        if message["role"] == "tool":
            part = package.ToolReturnPart(tools_by_id[message["tool_call_id"]], text, message["tool_call_id"])
        else:
            part = package.UserPromptPart(text)
        if history and history[-1].kind == "request":
            history[-1].parts.append(part)
        else:
            history.append(package.ModelRequest(parts=[part]))
    return history


@contextmanager
def _quietly(package: Any, agent: Any) -> Iterator[None]:
    """Switch off the trace of the run, and the banner of a first run, which also checks for updates."""
    with ExitStack() as stack:
        for owner, switch in ((package, "BANNER_ENABLED"), (agent, "instrument")):
            if hasattr(owner, switch):
                stack.callback(setattr, owner, switch, getattr(owner, switch))
                setattr(owner, switch, False)
        yield


def _function(tool: Any) -> Definition:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}


def _native(tool: Any) -> Definition:
    if tool.kind == "mcp_server":
        raise hosted_server(tool.id)
    return {"name": tool.kind}


PYDANTIC_AI = Framework(_owns, _read, _describe)
