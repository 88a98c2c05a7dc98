"""LangChain's tools and toolkits, and LangGraph's ToolNode."""

from importlib import import_module
from typing import Any

from pytest_jev.catalogs.frameworks.framework import Definition, Framework, Unreadable, is_a

_PACKAGE = "langchain_core"


def _owns(value: object) -> bool:
    # Every Runnable, so that a graph or a chain is refused with the remedy that fits.
    return is_a(value, _PACKAGE, "Runnable", "BaseToolkit")


async def _read(values: list[Any]) -> list[Definition]:
    # What `bind_tools` sends, which is without the arguments that a run injects.
    convert = import_module(f"{_PACKAGE}.utils.function_calling").convert_to_openai_tool
    return [convert(tool) for value in values for tool in _tools_of(value)]


def _tools_of(value: Any) -> list[Any]:
    if is_a(value, _PACKAGE, "BaseTool"):
        return [value]
    if is_a(value, _PACKAGE, "BaseToolkit"):
        return list(value.get_tools())
    if is_a(value, "langgraph", "ToolNode"):
        return list(value.tools_by_name.values())
    raise Unreadable("it does not tell which tools its model is shown; name the list of its tools")


LANGCHAIN = Framework(_owns, _read)
