"""The shipped JSON Schemas, from the shapes that the readers check. Run it to write them anew."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from pytest_jev.files.cases import CaseFileShape
from pytest_jev.files.catalogs import ToolShape

FOLDER = Path(__file__).parent.parent / "pytest_jev" / "schemas"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schemas():
    cases = TypeAdapter(CaseFileShape).json_schema()
    # The reader takes an unquoted number as the text that was typed.
    cases["$defs"]["StepShape"]["properties"]["id"] = {"type": ["string", "number"]}
    tools = {"type": "array", "items": TypeAdapter(ToolShape).json_schema()}
    catalog = {
        "type": "object",
        "properties": {"version": {"const": 1}, "tools": tools},
        "required": ["tools"],
    }
    return {
        "cases": DIALECT | cases | {"title": "Case file"},
        "catalog": DIALECT | catalog | {"title": "Catalog"},
    }


if __name__ == "__main__":
    for name, schema in schemas().items():
        (FOLDER / f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n")
