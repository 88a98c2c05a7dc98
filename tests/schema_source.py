"""The shipped JSON Schemas, from the shapes that the readers check. Run it to write them anew."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from pytest_jev.catalogs.tool_definitions import ToolShape
from pytest_jev.suite.case_checks import ENTRY_LISTS
from pytest_jev.suite.case_files import CaseFileShape

FOLDER = Path(__file__).parent.parent / "pytest_jev" / "schemas"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
NAME_LISTS = ("chain", "tags", "examples", "reviewed")
HINTS = {
    "agent": "Who made these steps. It is sent in the state, and gates can select by it.",
    "catalog": "A file's name in catalogs/, without its suffix, or a name in the settings.",
    "group": "Steps of one group form one cluster and share a half of the split.",
    "context": "The agent's system prompt or task.",
    "sample": "Whether the steps are a sample of traffic. By default `steps` are, and `cases` are written.",
    "steps": "One run: an entry for each call to the chat model, in order.",
    "cases": "Independent requests of one step each.",
    "user": "What the person said just before this step.",
    "text": "What the model wrote in this step.",
    "calls": "What the model called. This is the label, unless there is expect or chain.",
    "expect": "Any of these tools is right. [] means no tool.",
    "expect_all": "Each of these is met by a call of its own, in one turn or over several.",
    "in_order": "The calls of expect_all must come in its order.",
    "only": "No call but the expected ones and lookups.",
    "forbid": "No call may match these. Wildcards work.",
    "lookups": "Tools that may be called first, each with the result that it is given.",
    "repeat": "Ask this many times.",
    "need": "How many of the answers must be hits. By default most, and none may be forbidden.",
    "args_schema": "A JSON Schema that the call's arguments meet.",
    "chain": "All of these tools are needed, in this order.",
    "state": "Sent to the router as it stands, in place of a built state.",
    "health": "By tool or server name, how it was doing at this step.",
    "must": "A miss on this step fails its test.",
    "skip": "Why this step is not measured. Later steps still see it.",
    "reviewed": "The label as it was reviewed. While it is the label, no report doubts it.",
}


def as_read(shape):
    """The reader is kinder than its shape: a number is the text typed, and a lone name a list of one."""
    shape.pop("title", None)
    if shape.get("type") == "string" and "enum" not in shape:
        shape["type"] = ["string", "number", "boolean"]
    for key, value in shape.get("properties", {}).items():
        if key in NAME_LISTS:
            value["type"] = ["array", "string"]
        if key in HINTS:
            value["description"] = HINTS[key]
    inner = [*shape.get("properties", {}).values(), *shape.get("$defs", {}).values(), shape.get("items")]
    for part in filter(None, inner):
        as_read(part)
    for key, value in shape.get("properties", {}).items():
        if key in ENTRY_LISTS:
            entry = [{"type": ["string", "number", "boolean"]}, value.pop("items")]
            value["anyOf"] = [*entry, {"type": value.pop("type"), "items": {"anyOf": entry}}]
        if key == "lookups":
            shape["properties"][key] = {"type": ["object", "array", "string"], "description": HINTS[key]}
    if "result" in shape.get("properties", ()) and "args_schema" in shape["properties"]:
        shape["properties"]["result"] = {"description": "What the call is told that it returned."}
    return shape


def schemas():
    cases = as_read(TypeAdapter(CaseFileShape).json_schema())
    cases["oneOf"] = [{"required": ["steps"]}, {"required": ["cases"]}]
    tools = {"type": "array", "items": as_read(TypeAdapter(ToolShape).json_schema())}
    instructions = {
        "description": "What the MCP server tells a model about its tools: a text, or one for each server.",
        "type": ["string", "object"],
        "additionalProperties": {"type": "string"},
    }
    catalog = {
        "type": "object",
        "properties": {"version": {"const": 1}, "instructions": instructions, "tools": tools},
        "required": ["tools"],
    }
    return {
        "cases": DIALECT | {"title": "Case file"} | cases,
        "catalog": DIALECT | {"title": "Catalog"} | catalog,
    }


if __name__ == "__main__":
    for name, schema in schemas().items():
        (FOLDER / f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n")
