"""Every framework whose objects can be a catalog."""

import pkgutil
import sys
from functools import cache

from pytest_jev.catalogs.frameworks.framework import Framework

# By the package, which any project that holds such an object has imported.
_READERS = {
    "pydantic_ai": "pydantic_ai:PYDANTIC_AI",
    "agents": "openai_agents:OPENAI_AGENTS",
    "langchain_core": "langchain:LANGCHAIN",
    "fastmcp": "fastmcp:FASTMCP",
    "mcp": "mcp_sdk:MCP_SDK",
}


def find_framework(value: object) -> Framework | None:
    if type(value) is dict:
        return None
    frameworks = (_load_reader(package) for package in _READERS if package in sys.modules)
    return next((framework for framework in frameworks if framework.owns(value)), None)


@cache
def _load_reader(package: str) -> Framework:
    framework: Framework = pkgutil.resolve_name(f"{__package__}.{_READERS[package]}")
    return framework
