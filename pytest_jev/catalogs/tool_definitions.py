"""Tool definitions, in our own shape and in those of MCP, the model APIs and Docker's registry."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import lru_cache
from typing import Any, NamedTuple, NotRequired

from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from pytest_jev.base.errors import FileProblems, Problem, bad_file
from pytest_jev.base.json_values import dig
from pytest_jev.base.strict_yaml import as_json, is_null
from pytest_jev.base.text import MAX_ENTRIES, is_too_deep, shortened, too_deep
from pytest_jev.base.tools import NO_TOOL, Catalog, Tool, ToolKind
from pytest_jev.base.validation import CLOSED, LineFinder, Name, Share, suggestion, validated

_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema")
_LIST_KEYS = ("tools", "functions", "functiondeclarations", "function_declarations")
# Gemini names each of its own tools by a key.
_GEMINI_TOOL = re.compile(r"google_?(search(_?retrieval)?|maps)|code_?execution|url_?context", re.IGNORECASE)
_PARAMETERS_FIELD = re.compile(r"schema|param|(^|_)(args|arguments|inputs)", re.IGNORECASE)

_Location = tuple[str | int, ...]


class PlacedTool(NamedTuple):
    """A definition of any shape, with where it stands in its file."""

    entry: Any
    at: _Location
    namespace: str = ""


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


def tools_within(data: Any, under: _Location) -> tuple[Any, _Location]:
    for wrappers in (("result", "toolconfig"), _LIST_KEYS):
        keys = list(data) if isinstance(data, dict) else []
        for key in keys:
            # Gemini's toolConfig stands beside the tools, and Bedrock's holds them.
            if str(key).lower() in wrappers and (key != "toolConfig" or "tools" not in data):
                data, under = data[key], (*under, key)
                break
    return data, under


def placed_tools(entries: list[Any], under: _Location) -> Iterator[PlacedTool]:
    """Pages and namespaces are opened. Empty rows and Bedrock's cache points are passed over."""
    for index, entry in enumerate(entries):
        members, at = tools_within(entry, (*under, index))
        is_group = members is not entry and isinstance(members, list)
        if is_group and ("name" not in entry or entry.get("type") == "namespace"):
            namespace = str(entry.get("name") or "")
            yield from (PlacedTool(member, (*at, place), namespace) for place, member in enumerate(members))
        elif not is_null(entry) and dig(entry, "cachePoint") is None:
            yield PlacedTool(entry, (*under, index))


def namespaced(namespace: str, name: str) -> str:
    """The name of a tool in a namespace, where its bare name would not tell it from another."""
    return f"{namespace.removesuffix('__')}__{name}"


def is_app_only(definition: Any) -> bool:
    """Whether an MCP tool is meant for a server's own user interface, so that no host shows it a model."""
    visibility = dig(definition, "_meta", "ui", "visibility")
    return isinstance(visibility, list) and "model" not in visibility


def catalog_from(tools: Iterable[Any], name: str = "", source: str = "") -> Catalog:
    """A catalog from Tools, dicts of any known shape, or an SDK's tool objects.

    The objects of agent frameworks are for `catalogs.code.catalog_of`.
    """
    where = source or name or "catalog"
    return Catalog(read_tools(list(tools), where, lambda *_: None, ("tools",)), name, source)


def read_tools(
    entries: list[Any], path: str | os.PathLike[str], line_of: LineFinder, under: _Location
) -> tuple[Tool, ...]:
    return read_placed_tools(list(placed_tools(entries, under)), path, line_of, under)


def read_placed_tools(
    placed: list[PlacedTool], path: str | os.PathLike[str], line_of: LineFinder, under: _Location
) -> tuple[Tool, ...]:
    def line_of_tool(*location: Any) -> int | None:
        index, *keys = location[len(under) :]
        return line_of(*placed[index].at, *keys)

    if len(placed) > MAX_ENTRIES:
        raise bad_file(path, None, f"is over the limit of {MAX_ENTRIES:,} tools; split it")
    entries = [_in_our_shape(_as_data(each.entry, path)) for each in placed]
    if is_too_deep(entries):
        raise bad_file(path, line_of(*under), too_deep())
    for entry in entries:
        if isinstance(entry, dict) and "parameters" in entry:
            entry["parameters"] = as_json(entry["parameters"])
    shapes = validated(_TOOLS, entries, path, line_of_tool, under)
    uses = Counter(shape["name"] for shape in shapes)
    problems, seen = [], set()
    for shape, (_, at, namespace) in zip(shapes, placed, strict=True):
        if namespace and uses[shape["name"]] > 1:
            shape["name"] = namespaced(namespace, shape["name"])
        if shape["name"] == NO_TOOL:
            problems.append(Problem(path, line_of(*at), f"the name {NO_TOOL} is reserved; rename it"))
        elif shape["name"] in seen:
            message = f"two tools are named {shortened(shape['name'])!r}; rename one"
            problems.append(Problem(path, line_of(*at), message))
        seen.add(shape["name"])
    if problems:
        raise FileProblems(problems)
    return tuple(Tool(**shape) for shape in shapes)


def _as_data(entry: Any, path: str | os.PathLike[str]) -> Any:
    if isinstance(entry, Tool):
        return asdict(entry)
    if isinstance(entry, str):
        return {"name": entry}
    if isinstance(entry, Mapping | list | int | float | None):
        return entry
    if hasattr(entry, "model_dump") and not isinstance(entry, type):
        data = entry.model_dump(by_alias=True, include={*_KEYS, *_SCHEMA_KEYS, "function"})
        has_schema = any(key in data for key in (*_SCHEMA_KEYS, "function"))
        if has_schema or ("name" in data and not _has_unread_parameters(entry)):
            return data
    remedy = (
        "give a framework's own tool object, or a dict of its name, description and parameters. "
        "With routers.agent.call, its name is enough"
    )
    raise bad_file(path, None, f"holds a {type_name(entry)}, which cannot be read as a tool; {remedy}")


def _has_unread_parameters(entry: Any) -> bool:
    """As in a schema under a name that we do not know, or in the signature of a function that it holds."""
    fields = getattr(entry, "__dict__", {})
    return any(_PARAMETERS_FIELD.search(name) or callable(value) for name, value in fields.items())


def type_name(value: object) -> str:
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if package == "builtins":
        return kind.__name__
    return f"{package}.{kind.__name__}"


def _in_our_shape(entry: Any) -> Any:
    if not isinstance(entry, Mapping):
        return entry
    entry = _definition_in(entry)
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
    if isinstance(tool.get("kind"), str):
        tool["kind"] = tool["kind"].lower()
    elif "inputSchema" in entry:
        tool.setdefault("kind", "mcp")
    if isinstance(tool.get("examples"), str):
        tool["examples"] = [tool["examples"]]
    schema = next((entry[key] for key in _SCHEMA_KEYS if not is_null(entry.get(key))), None)
    if schema is not None:
        tool["parameters"] = schema
    elif isinstance(entry.get("arguments"), list):
        tool["parameters"] = _schema_of_arguments(entry["arguments"])
    return tool


def _definition_in(entry: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """What OpenAI, Bedrock or Gemini wrap in an object of their own."""
    for key in ("function", "systemTool"):
        if isinstance(entry.get(key), Mapping):
            return dict(entry[key])
    if isinstance(entry.get("toolSpec"), Mapping):
        spec = dict(entry["toolSpec"])
        schema = spec.pop("inputSchema", None)
        return spec | {"parameters": schema.get("json", schema) if isinstance(schema, Mapping) else schema}
    if len(entry) == 1 and _GEMINI_TOOL.fullmatch(str(*entry)):
        return {"name": str(*entry)}
    return entry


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


def tool_entries(catalog: Catalog) -> list[dict[str, Any]]:
    blank = asdict(Tool(""))
    order = ("name", "description", "kind", "server", "examples", "priority", "parameters")
    return [
        {key: getattr(tool, key) for key in order if key == "description" or getattr(tool, key) != blank[key]}
        for tool in catalog
    ]
