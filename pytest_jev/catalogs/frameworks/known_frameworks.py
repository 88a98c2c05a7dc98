"""Every framework whose objects can be a catalog."""

from pytest_jev.catalogs.frameworks.fastmcp import FASTMCP
from pytest_jev.catalogs.frameworks.framework import Framework
from pytest_jev.catalogs.frameworks.langchain import LANGCHAIN
from pytest_jev.catalogs.frameworks.mcp_sdk import MCP_SDK
from pytest_jev.catalogs.frameworks.openai_agents import OPENAI_AGENTS
from pytest_jev.catalogs.frameworks.pydantic_ai import PYDANTIC_AI

_FRAMEWORKS = (PYDANTIC_AI, OPENAI_AGENTS, LANGCHAIN, FASTMCP, MCP_SDK)


def framework_of(value: object) -> Framework | None:
    if type(value) is dict:
        return None
    return next((framework for framework in _FRAMEWORKS if framework.owns(value)), None)
