"""Catalogs, in our own shape and in those of MCP, OpenAI, Anthropic and Docker's registry."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NotRequired

from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from pytest_jev.errors import FileProblems, Problem, bad_file
from pytest_jev.files.limits import MAX_YAML_BYTES
from pytest_jev.files.strict_yaml import Document, as_json, dump_yaml, is_null, parse_yaml
from pytest_jev.files.text import is_too_deep, parse_json, read_text, too_deep
from pytest_jev.files.validation import (
    CLOSED,
    LineFinder,
    Name,
    Share,
    require_version,
    suggestion,
    validated,
)
from pytest_jev.model.catalog import NO_TOOL, Catalog, Tool, ToolKind

CATALOG_SUFFIXES = (".yaml", ".yml", ".json")
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema")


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


def load_catalog(path: str | os.PathLike[str]) -> Catalog:
    """Read a YAML or JSON catalog. Raises a RoutingError that lists every problem with its line."""
    text = read_text(path, MAX_YAML_BYTES)
    is_json = Path(path).suffix.lower() == ".json"
    document = Document(parse_json(text, path), text) if is_json else parse_yaml(text, path)
    data = document.data
    require_version(data, 1, path)
    under: tuple[str, ...] = ()
    for wrapper in ("result", "tools"):
        if isinstance(data, dict) and wrapper in data:
            data, under = data[wrapper], (*under, wrapper)
    if not isinstance(data, list) or not data:
        raise bad_file(path, document.line(*under), "has no tools; list them under `tools:`")
    return Catalog(read_tools(data, path, document.line, under), Path(path).stem, str(path))


def catalog_from(tools: Iterable[Any], name: str = "", source: str = "") -> Catalog:
    """A catalog from Tools, dicts of any known shape, or an SDK's tool objects."""
    return Catalog(
        read_tools(list(tools), source or name or "catalog", lambda *_: None, ("tools",)), name, source
    )


def read_tools(
    entries: list[Any], path: str | os.PathLike[str], line_of: LineFinder, under: tuple[str | int, ...]
) -> tuple[Tool, ...]:
    entries = [_in_our_shape(tool) for entry in entries for tool in _members(entry)]
    if is_too_deep(entries):
        raise bad_file(path, line_of(*under), too_deep())
    tools = tuple(Tool(**entry) for entry in validated(_TOOLS, _resolved(entries), path, line_of, under))
    problems, seen = [], set()
    for index, tool in enumerate(tools):
        if tool.name == NO_TOOL:
            problems.append(
                Problem(path, line_of(*under, index), f"the name {NO_TOOL} is reserved; rename it")
            )
        elif tool.name in seen:
            problems.append(
                Problem(path, line_of(*under, index), f"two tools are named {tool.name!r}; rename one")
            )
        seen.add(tool.name)
    if problems:
        raise FileProblems(problems)
    return tools


def _members(entry: Any) -> list[Any]:
    is_group = isinstance(entry, dict) and entry.get("type") == "namespace"
    return entry["tools"] if is_group and isinstance(entry.get("tools"), list) else [entry]


def _in_our_shape(entry: Any) -> Any:
    if isinstance(entry, Tool):
        entry = asdict(entry)
    elif hasattr(entry, "model_dump"):
        entry = entry.model_dump(by_alias=True, include={*_KEYS, *_SCHEMA_KEYS, "function"})
    if not isinstance(entry, Mapping):
        return entry
    if isinstance(entry.get("function"), Mapping):
        entry = entry["function"]
    tool = {
        key: value
        for key, value in entry.items()
        # Other producers' keys are dropped, but a near miss of one of ours stays, to be reported.
        if (key in _KEYS or (key not in _SCHEMA_KEYS and _is_near_miss(str(key))))
        and (key == "name" or not is_null(value))
    }
    if "name" not in tool and isinstance(entry.get("type"), str) and entry["type"] != "function":
        tool["name"] = entry["type"]
    schema = next((entry[key] for key in _SCHEMA_KEYS if not is_null(entry.get(key))), None)
    if schema is not None:
        tool["parameters"] = schema
    elif isinstance(entry.get("arguments"), list):
        tool["parameters"] = _schema_of_arguments(entry["arguments"])
    return tool


def _is_near_miss(key: str) -> bool:
    foreign = ("type", "title", "annotations", "input_examples", "server_label", "server_url")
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


def dump_catalog(catalog: Catalog) -> str:
    return dump_yaml({"version": 1, "tools": tool_entries(catalog)})
