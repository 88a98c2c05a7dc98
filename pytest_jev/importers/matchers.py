"""Turns the matchers in a test set's arguments, such as {"$contains": "Friday"}, into a JSON Schema."""

import re
from dataclasses import replace
from typing import Any

from pytest_jev.base.findings import finding
from pytest_jev.base.run import Expectation
from pytest_jev.importers.reading import Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.values import read_object

_BOUNDS = {"$gt": "exclusiveMinimum", "$gte": "minimum", "$lt": "exclusiveMaximum", "$lte": "maximum"}
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")


def read_matchers(entry: Expectation, record: Record, reading: Reading) -> Expectation:
    """Move the matchers out of the literal arguments, where no right call could meet them."""
    if not entry.args or "'$" not in str(entry.args):
        return entry
    catalog = reading.shipped
    parameters = catalog[entry.tool].parameters if catalog and entry.tool in catalog else None
    unknown: list[str] = []
    args, schema = _split(entry.args, dict(parameters or {}), unknown)
    for name in unknown:
        reading.report(finding("unknown-matcher", path=record.path, matcher=name[:40]))
    return replace(entry, args=args or None, args_schema=schema or None)


def _split(
    args: dict[str, Any], parameters: dict[str, Any], unknown: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that are literal, and a schema for the others."""
    literal, properties = {}, {}
    for key, value in args.items():
        parameter = read_object(read_object(parameters.get("properties")).get(key))
        # A tool that takes any object, such as a database's filter, may well be given $gt itself.
        is_free_form = parameter.get("type") == "object" and "properties" not in parameter
        if is_free_form or "'$" not in str(value):
            literal[key] = value
        elif isinstance(value, dict) and all(name.startswith("$") for name in value):
            properties[key] = _translate(value, parameter, unknown)
        elif isinstance(value, dict):
            inner, schema = _split(value, parameter, unknown)
            literal |= {key: inner} if inner else {}
            properties |= {key: schema} if schema else {}
        elif isinstance(value, list) and "{'$" in str(value):
            unknown.append("in a list")
        else:
            literal[key] = value
    return literal, {"required": list(properties), "properties": properties} if properties else {}


def _translate(matcher: dict[str, Any], parameter: dict[str, Any], unknown: list[str]) -> dict[str, Any]:
    parts: list[dict[str, Any]] = []
    for name, value in matcher.items():
        if name in ("$pattern", "$regex") and _is_pattern(value):
            parts.append({"pattern": value})
        elif name == "$contains" and parameter.get("type") == "array":
            parts.append({"contains": {"const": value}})
        elif name == "$contains" and isinstance(value, str):
            parts.append({"pattern": re.escape(value)})
        elif name in _BOUNDS and type(value) in (int, float):
            parts.append({_BOUNDS[name]: value})
        elif name == "$type" and value in _TYPES:
            parts.append({"type": value})
        elif name != "$any":
            unknown.append(name)
    return parts[0] if len(parts) == 1 else {"allOf": parts} if parts else {}


def _is_pattern(value: Any) -> bool:
    try:
        re.compile(value)
    except (re.error, TypeError, OverflowError):
        return False
    return True
