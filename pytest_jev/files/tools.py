"""Tool definitions, in our own shape and in those of MCP, OpenAI, Anthropic and Docker's registry."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import lru_cache
from typing import Any, NotRequired

from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from pytest_jev.errors import FileProblems, Problem, bad_file
from pytest_jev.files.limits import MAX_ENTRIES
from pytest_jev.files.strict_yaml import as_json, is_null
from pytest_jev.files.text import is_too_deep, shortened, too_deep
from pytest_jev.files.validation import (
    CLOSED,
    LineFinder,
    Name,
    Share,
    suggestion,
    validated,
)
from pytest_jev.model.catalog import NO_TOOL, Catalog, Tool, ToolKind

_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema")
_LIST_KEYS = ("tools", "functions", "functiondeclarations", "function_declarations")

_Location = tuple[str | int, ...]
PlacedTool = tuple[Any, _Location]


@with_config(CLOSED)
class ToolShape(TypedDict):
    name: Name
    description: NotRequired[str]
    parameters: NotRequired[dict[str, Any]]
    kind: NotRequired[ToolKind]
    server: NotRequired[str]
    examples: NotRequired[tuple[str, ...]]
    priority: NotRequired[Share]


_TOOLS = TypeAdapter(list[ToolShape], config={"defer_build": True})
_KEYS = tuple(ToolShape.__annotations__)
_SPELLINGS = {key.lower(): key for key in (*_KEYS, *_SCHEMA_KEYS)}


def unwrapped(data: Any, under: _Location) -> tuple[Any, _Location]:
    for wrappers in (("result",), _LIST_KEYS):
        for key in data if isinstance(data, dict) else ():
            if str(key).lower() in wrappers:
                data, under = data[key], (*under, key)
                break
    return data, under


def placed_tools(entries: list[Any], under: _Location) -> Iterator[PlacedTool]:
    """Each tool with where it stands. Pages and namespaces are opened, and empty rows passed over."""
    for index, entry in enumerate(entries):
        members, at = unwrapped(entry, (*under, index))
        is_group = members is not entry and isinstance(members, list)
        if is_group and ("name" not in entry or entry.get("type") == "namespace"):
            yield from ((member, (*at, place)) for place, member in enumerate(members))
        elif not is_null(entry):
            yield entry, (*under, index)


def catalog_from(tools: Iterable[Any], name: str = "", source: str = "") -> Catalog:
    """A catalog from Tools, dicts of any known shape, or an SDK's tool objects."""
    return Catalog(
        read_tools(list(tools), source or name or "catalog", lambda *_: None, ("tools",)), name, source
    )


def read_tools(
    entries: list[Any], path: str | os.PathLike[str], line_of: LineFinder, under: tuple[str | int, ...]
) -> tuple[Tool, ...]:
    return read_placed_tools(list(placed_tools(entries, under)), path, line_of, under)


def read_placed_tools(
    placed: list[PlacedTool], path: str | os.PathLike[str], line_of: LineFinder, under: _Location
) -> tuple[Tool, ...]:
    def line_of_tool(*location: Any) -> int | None:
        index, *keys = location[len(under) :]
        return line_of(*placed[index][1], *keys)

    if len(placed) > MAX_ENTRIES:
        raise bad_file(path, None, f"is over the limit of {MAX_ENTRIES:,} tools; split it")
    entries = [_in_our_shape(entry) for entry, _ in placed]
    if is_too_deep(entries):
        raise bad_file(path, line_of(*under), too_deep())
    tools = tuple(Tool(**entry) for entry in validated(_TOOLS, _resolved(entries), path, line_of_tool, under))
    problems, seen = [], set()
    for tool, (_, at) in zip(tools, placed, strict=True):
        if tool.name == NO_TOOL:
            problems.append(Problem(path, line_of(*at), f"the name {NO_TOOL} is reserved; rename it"))
        elif tool.name in seen:
            message = f"two tools are named {shortened(tool.name)!r}; rename one"
            problems.append(Problem(path, line_of(*at), message))
        seen.add(tool.name)
    if problems:
        raise FileProblems(problems)
    return tools


def _in_our_shape(entry: Any) -> Any:
    if isinstance(entry, Tool):
        entry = asdict(entry)
    elif hasattr(entry, "model_dump"):
        entry = entry.model_dump(by_alias=True, include={*_KEYS, *_SCHEMA_KEYS, "function"})
    elif isinstance(entry, str):
        entry = {"name": entry}
    if not isinstance(entry, Mapping):
        return entry
    if isinstance(entry.get("function"), Mapping):
        entry = entry["function"]
    entry = {_SPELLINGS.get(str(key).lower(), key): value for key, value in entry.items()} | {
        key: value for key, value in entry.items() if key in _KEYS
    }
    tool = {
        key: value
        for key, value in entry.items()
        # Other producers' keys are dropped, but a near miss of one of ours stays, to be reported.
        if (key in _KEYS or (key not in _SCHEMA_KEYS and _is_near_miss(str(key))))
        and (key == "name" or not is_null(value))
    }
    if "name" not in tool and isinstance(entry.get("type"), str) and entry["type"] != "function":
        tool["name"] = entry["type"]
    if isinstance(kind := tool.get("kind", "mcp" if "inputSchema" in entry else None), str):
        tool["kind"] = kind.lower()
    if isinstance(tool.get("examples"), str):
        tool["examples"] = [tool["examples"]]
    schema = next((entry[key] for key in _SCHEMA_KEYS if not is_null(entry.get(key))), None)
    if schema is not None:
        tool["parameters"] = schema
    elif isinstance(entry.get("arguments"), list):
        tool["parameters"] = _schema_of_arguments(entry["arguments"])
    return tool


@lru_cache(maxsize=256)
def _is_near_miss(key: str) -> bool:
    foreign = ("type", "title", "annotations", "input_examples", "server_label", "server_url", "server_name")
    return key not in foreign and bool(suggestion(key, _KEYS, "", cutoff=0.8))


def _schema_of_arguments(arguments: list[Any]) -> dict[str, Any]:
    properties = {
        str(argument.get("name")): {"type": argument.get("type"), "description": argument.get("desc")}
        for argument in arguments
        if isinstance(argument, dict)
    }
    return {"type": "object", "properties": properties}


def _resolved(entries: list[Any]) -> list[Any]:
    for entry in entries:
        if isinstance(entry, dict) and "parameters" in entry:
            entry["parameters"] = as_json(entry["parameters"])
    return entries


def tool_entries(catalog: Catalog) -> list[dict[str, Any]]:
    blank = asdict(Tool(""))
    order = ("name", "description", "kind", "server", "examples", "priority", "parameters")
    return [
        {key: getattr(tool, key) for key in order if key == "description" or getattr(tool, key) != blank[key]}
        for tool in catalog
    ]
