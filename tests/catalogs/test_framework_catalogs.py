"""A framework's object gives the tools that the framework would show its model. The packages are real."""

import asyncio
import sys
import types

import pytest

from pytest_jev import RoutingError
from pytest_jev.catalogs.code import catalog_from_code


def refund(order: int) -> str:
    """Give the money back.

    Args:
        order: The order's number.
    """
    raise AssertionError("loading a catalog must run no tool")


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(value):
        monkeypatch.setitem(sys.modules, "an_agent", types.ModuleType("an_agent"))
        sys.modules["an_agent"].tools = value
        return catalog_from_code("tools", "an_agent:tools", tmp_path)

    return load


def pydantic_objects():
    from pydantic_ai import Agent, FunctionToolset, Tool

    return [Agent(tools=[refund]), FunctionToolset([refund]), [Tool(refund)]]


def openai_objects():
    from agents import Agent, function_tool

    return [Agent(name="desk", tools=[function_tool(refund)]), [function_tool(refund)]]


def langchain_objects():
    from langchain_core.tools import tool
    from langgraph.prebuilt import ToolNode

    made = tool(refund, parse_docstring=True)
    return [[made], made, ToolNode([made])]


def server_objects():
    from fastmcp import FastMCP
    from mcp.server import MCPServer

    servers = [FastMCP("desk"), MCPServer("desk")]
    for server in servers:
        server.tool()(refund)
    return servers


@pytest.mark.parametrize("objects", [pydantic_objects, openai_objects, langchain_objects, server_objects])
def test_an_object_gives_its_tools_with_their_parameters(load, objects):
    for value in objects():

        async def later(value=value):
            return value

        for given in (value, later, lambda value=value: value):
            (tool,) = load(given)
            assert (tool.name, tool.description.splitlines()[0]) == ("refund", "Give the money back.")
            assert tool.parameters["properties"]["order"]["type"] == "integer"


def test_pydantic_ais_catalog_is_what_its_model_is_shown(load):
    from pydantic import BaseModel
    from pydantic_ai import Agent, FunctionToolset, RunContext, Tool
    from pydantic_ai.models.test import TestModel

    class Receipt(BaseModel):
        total: int

    def look_up(context: RunContext[int], name: str) -> str:
        """Find a customer."""

    async def never(context, definition):
        return None

    toolset = FunctionToolset([refund]).prefixed("shop")
    agent = Agent(tools=[look_up, Tool(refund, prepare=never)], toolsets=[toolset], output_type=Receipt)
    model = TestModel(call_tools=[])
    asyncio.run(agent.run("Hi", model=model))
    request = model.last_model_request_parameters
    shown = request.function_tools
    # The output tool is how the model answers, and so no tool to route to.
    assert [tool.name for tool in (*shown, *request.output_tools)] == [
        "look_up",
        "shop_refund",
        "final_result",
    ]
    assert [(t.name, t.description, t.parameters) for t in load(agent)] == [
        (t.name, t.description, t.parameters_json_schema) for t in shown
    ]


def test_an_openai_agents_hand_offs_are_tools_and_what_is_switched_off_is_not(load):
    from agents import Agent, function_tool, handoff

    billing = Agent(name="Billing", handoff_description="Knows invoices.")
    hidden = handoff(Agent(name="Hidden"), is_enabled=False)
    catalog = load(
        Agent(name="desk", tools=[function_tool(refund, is_enabled=False)], handoffs=[billing, hidden])
    )
    assert catalog.names == ("transfer_to_billing",)
    assert "Knows invoices." in catalog["transfer_to_billing"].description


def test_tools_that_depend_on_a_runs_context_are_refused_and_not_guessed(load):
    from agents import Agent, function_tool

    tool = function_tool(refund, is_enabled=lambda wrapper, agent: wrapper.context.is_admin)
    with pytest.raises(RoutingError, match="depend on the context of a run"):
        load(Agent(name="desk", tools=[tool]))


def test_an_argument_that_langchain_injects_is_not_shown(load):
    from typing import Annotated

    from langchain_core.tools import InjectedToolArg, tool

    @tool
    def look_up(name: str, user: Annotated[str, InjectedToolArg]) -> str:
        """Find a customer."""

    assert list(load([look_up])["look_up"].parameters["properties"]) == ["name"]


def test_a_tool_for_a_servers_own_app_is_not_shown(load):
    for server in server_objects():
        server.tool(name="redraw", meta={"ui": {"visibility": ["app"]}})(refund)
        assert load(server).names == ("refund",)


class Homemade:
    name, description, args_schema = "refund", "Give the money back.", {"order": int}


@pytest.mark.parametrize("value", [Homemade(), [Homemade(), Homemade()], [{"name": "a"}, Homemade()]])
def test_any_other_object_is_refused_once_by_its_types_name(load, value):
    with pytest.raises(RoutingError) as refusal:
        load(value)
    assert str(refusal.value).count("Homemade") == 1
