"""A catalog in a YAML or JSON file."""

import json
import os
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import bad_file
from pytest_jev.base.strict_yaml import Document, dump_yaml, is_null, parse_json_document, parse_yaml
from pytest_jev.base.text import MAX_ENTRIES, MAX_YAML_BYTES, read_text, write_text
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.base.validation import require_version
from pytest_jev.catalogs.tool_definitions import (
    PlacedTool,
    is_app_only,
    placed_tools,
    read_placed_tools,
    tool_entries,
    tools_within,
)

CATALOG_SUFFIXES = (".yaml", ".yml", ".json")
_OPENAPI = (
    "is an OpenAPI spec, which does not say which tools a model is shown; name the server or toolkit that "
    "is built from it as module:attr, such as the result of FastMCP.from_openapi"
)


def load_catalog(path: str | os.PathLike[str]) -> Catalog:
    """Read a catalog from a file.

    Args:
        path: A YAML or JSON file with a `tools:` list, or with tool definitions as MCP, OpenAI, Anthropic,
            Gemini, Bedrock or Docker's MCP registry write them.

    Returns:
        The tools in the file's order and its `instructions`, in a catalog that is named after the file.

    Raises:
        RoutingError: The file cannot be read or is no catalog. The message has each problem with its line.
    """
    return read_catalog_file(path, keep_app_only=True)


def read_catalog_file(path: str | os.PathLike[str], *, keep_app_only: bool) -> Catalog:
    text = read_text(path, MAX_YAML_BYTES)
    is_json = Path(path).suffix.lower() == ".json"
    document = parse_json_document(text, path) if is_json else parse_yaml(text, path)
    data = document.data
    require_version(data, 1, path)
    if isinstance(data, dict) and "mcpServers" in data:
        raise bad_file(path, 1, f"lists servers, not tools; run: jev-routing catalog pull {path}")
    if is_openapi(data):
        raise bad_file(path, 1, _OPENAPI)
    data, under = tools_within(data, ())
    if isinstance(data, dict) and under and str(under[-1]).lower() == "tools":
        if isinstance(data.get("name"), str):
            raise bad_file(path, document.line(*under), "has no list; start each tool with a dash: `- name:`")
        entries = [PlacedTool(_named(name, entry), (*under, name)) for name, entry in data.items()]
    else:
        entries = list(islice(placed_tools(data, under), MAX_ENTRIES + 1)) if isinstance(data, list) else []
    if not entries:
        raise bad_file(path, document.line(*under), "has no tools; list them under `tools:`")
    last_page = document.data[-1] if isinstance(document.data, list) else document.data
    if _has_next_page(last_page):
        message = "is one page of a longer list (it has a nextCursor); use jev-routing catalog pull"
        raise bad_file(path, None, message)
    if not keep_app_only:
        entries = [placed for placed in entries if not is_app_only(placed.entry)]
    tools = read_placed_tools(entries, path, document.line, under)
    return Catalog(tools, Path(path).stem, str(path), _instructions_in(document, tools, path))


def is_openapi(data: Any) -> bool:
    return isinstance(data, dict) and ("openapi" in data or "swagger" in data) and "tools" not in data


def _instructions_in(
    document: Document, tools: tuple[Tool, ...], path: str | os.PathLike[str]
) -> dict[str, str]:
    """A plain text is that of the tools' server, or else has the empty name."""
    data = document.data
    # In a saved request, this key is the system prompt.
    if not isinstance(data, dict) or "model" in data or "input" in data:
        return {}
    given = next((value for key, value in data.items() if key.lower() == "instructions"), None)
    if not isinstance(given, dict):
        servers = {tool.server for tool in tools if tool.server}
        given = {servers.pop() if len(servers) == 1 else "": given}
    instructions = {}
    for server, text in given.items():
        lines = text if isinstance(text, list) else [text]
        if not all(isinstance(line, str | None) for line in lines):
            message = "instructions should be a text, or one for each server, as in `SERVER: TEXT`"
            raise bad_file(path, document.line("instructions"), message)
        instructions[str(server)] = "\n".join(line for line in lines if not is_null(line)).strip()
    return {server: text for server, text in instructions.items() if text}


def _has_next_page(page: Any) -> bool:
    page = page.get("result", page) if isinstance(page, dict) else None
    return isinstance(page, dict) and not is_null(page.get("nextCursor"))


def _named(name: str, entry: Any) -> Any:
    return {"name": name} | (entry if isinstance(entry, dict) else {"description": entry})


def dump_catalog(catalog: Catalog) -> str:
    return dump_yaml(_as_data(catalog))


def _as_data(catalog: Catalog) -> dict[str, Any]:
    instructions = {"instructions": dict(catalog.instructions)} if catalog.instructions else {}
    return {"version": 1, **instructions, "tools": tool_entries(catalog)}


def require_place_for_catalog(path: Path, cases_dir: Path) -> None:
    if path.suffix.lower() not in CATALOG_SUFFIXES:
        raise bad_file(path, None, "should end in .yaml or .json")
    home = path.resolve().parent
    if home.is_relative_to(cases_dir.resolve()) and not home.is_relative_to(cases_dir.resolve() / "catalogs"):
        raise bad_file(path, None, f"would be read as a case file; put it in {cases_dir.name}/catalogs/")


def save_catalog(catalog: Catalog, path: Path, cases_dir: Path) -> None:
    from pytest_jev.base.editor_schemas import with_schema

    if path.suffix.lower() == ".json":
        text = json.dumps(_as_data(catalog), ensure_ascii=False, indent=2) + "\n"
    elif path.resolve().is_relative_to(cases_dir.resolve()):
        text = with_schema(dump_catalog(catalog), "catalog", path, cases_dir)
    else:
        text = dump_catalog(catalog)
    write_text(path, text)
