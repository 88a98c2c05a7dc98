"""pydantic-ai's agents, toolsets and tools.

Which tools an agent offers is settled inside a run, so one is started, and stopped at its first request.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any, NoReturn

from pytest_jev.catalogs.frameworks.framework import (
    Definition,
    Framework,
    Unavailable,
    Unreadable,
    hosted_server,
    is_a,
)

_PACKAGE = "pydantic_ai"


class _Asked(Exception):
    """Ends the run."""


def _owns(value: object) -> bool:
    classes = ("AbstractAgent", "AbstractToolset", "Tool", "ToolDefinition", "AbstractNativeTool")
    return is_a(value, _PACKAGE, *classes)


async def _read(values: list[Any]) -> list[Definition]:
    return [definition for value in values for definition in await _definitions_of(value)]


async def _definitions_of(value: Any) -> list[Definition]:
    package = import_module(_PACKAGE)
    if is_a(value, _PACKAGE, "ToolDefinition"):
        return [_function(value)]
    if is_a(value, _PACKAGE, "AbstractNativeTool"):
        return [_native(value)]
    if is_a(value, _PACKAGE, "AbstractToolset"):
        return await _offered_by(package.Agent(toolsets=[value]))
    if is_a(value, _PACKAGE, "Tool"):
        if value.prepare is None:
            return [_function(value.tool_def)]
        return await _offered_by(package.Agent(tools=[value]))
    # A hook that asks a model of its own, such as a guardrail, must not spend money here.
    with import_module(f"{_PACKAGE}.models").override_allow_model_requests(False):
        return await _offered_by(value)


async def _offered_by(agent: Any) -> list[Definition]:
    package = import_module(_PACKAGE)
    requests = []

    def stop(_messages: Any, request: Any) -> NoReturn:
        requests.append(request)
        raise _Asked

    model = import_module(f"{_PACKAGE}.models.function").FunctionModel(stop, stream_function=stop)
    # With a history and no instructions, the functions that write prompts are not called. They need deps.
    history = [package.ModelRequest(parts=[package.UserPromptPart("Hello.")])]
    with _quietly(package, agent), agent.override(model=model, instructions=[]), suppress(_Asked):
        await agent.run(message_history=history, deps=Unavailable("deps"), infer_name=False)
    if not requests:
        raise Unreadable("its run ends before it asks its model; name its toolset or a list of its tools")
    offered = requests[0]
    functions = map(_function, [*offered.function_tools, *offered.output_tools])
    return [*functions, *map(_native, offered.model_request_parameters.native_tools)]


@contextmanager
def _quietly(package: Any, agent: Any) -> Iterator[None]:
    """Without a trace of the run, or the banner of a first run, which also checks for updates."""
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


PYDANTIC_AI = Framework(_owns, _read)
