"""What in a step's label is allowed, though it may never fail, or never hold."""

from collections.abc import Iterator, Mapping
from typing import Any

from pytest_jev.base.argument_schemas import argument_schema
from pytest_jev.base.json_values import dig
from pytest_jev.base.run import Expectation
from pytest_jev.base.text import shortened
from pytest_jev.base.tools import Catalog, names_tool
from pytest_jev.base.validation import suggestion
from pytest_jev.suite.loading import Case

# With any of these, a schema may take keys that its own `properties` do not list.
_OPEN_KEYWORDS = {"$ref", "allOf", "anyOf", "oneOf", "patternProperties"}
_FOR_TEXT = ("pattern", "minLength", "maxLength")
_FOR_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
# By a parameter's type, the keywords that JSON Schema passes over for it.
_PASSED_OVER = {
    "string": _FOR_NUMBERS,
    "integer": _FOR_TEXT,
    "number": _FOR_TEXT,
    "boolean": _FOR_TEXT + _FOR_NUMBERS,
    "array": _FOR_TEXT + _FOR_NUMBERS,
    "object": _FOR_TEXT + _FOR_NUMBERS,
}


def label_warnings(case: Case) -> Iterator[str]:
    checks, step, run = case.checks, case.step, case.run
    if checks is None:
        return
    for entry in (*checks.expect, *checks.expect_all, *checks.forbid):
        if entry.args_schema and "format" in argument_schema(entry.args_schema).keywords():
            yield "in `args_schema`, `format` is only a note, and checks nothing; write a `pattern`"
        if entry.checks_arguments:
            # It is enough that one part of a split, or one tool of a wildcard, takes them.
            matched = [name for name in checks.forbidden_tools if names_tool(entry.tool, name)]
            tools = matched or case.label.either(entry.tool)
            yield from min((list(_idle_checks(tool, entry, case.catalog)) for tool in tools), key=len)
    if step.need is None and run.need and checks.repeat > (run.repeat or checks.repeat):
        yield (
            f"it raises `repeat` and keeps the file's `need`, so {run.need} hits of {checks.repeat} "
            "pass it; give it a `need` of its own"
        )
    needed = {tool for entry in checks.expect_all for tool in entry.tools}
    if needed and step.expect is not None and needed.isdisjoint(call.tool for call in case.label.calls):
        yield (
            "the pick that `expect` wants is not in `expect_all`, so it ends the step before those calls; "
            "list it there too"
        )


def _idle_checks(tool: str, entry: Expectation, catalog: Catalog) -> Iterator[str]:
    schema = catalog[tool].parameters if tool in catalog else None
    known = (schema or {}).get("properties")
    if not schema or not isinstance(known, Mapping) or _OPEN_KEYWORDS & schema.keys():
        return
    own: Mapping[str, Any] = entry.args_schema or {}
    properties = own.get("properties", {})
    required = own["required"] if isinstance(own.get("required"), list) else []
    for key, names in (("args", entry.args or ()), ("args_schema", dict.fromkeys([*required, *properties]))):
        for name in (name for name in names if name not in known):
            remedy = suggestion(name, known, f"it has: {', '.join(known) or 'none'}")
            yield f"`{key}` names {shortened(name)!r}, which is no parameter of {tool}; {remedy}"
    for name, keywords in properties.items():
        kind = str(dig(known.get(name), "type"))
        for keyword in _PASSED_OVER.get(kind, ()):
            if isinstance(keywords, Mapping) and keyword in keywords:
                yield (
                    f"`{keyword}` checks nothing, since {shortened(name)!r} of {tool} has the type {kind}; "
                    "use a keyword for that type, or `args`"
                )
