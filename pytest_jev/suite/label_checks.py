"""Finds the labels that could never be met, and the checks that could never fail."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from pytest_jev.base.json_values import dig
from pytest_jev.base.renames import Renames, new_names, renamed
from pytest_jev.base.run import Expectation
from pytest_jev.base.text import shortened
from pytest_jev.base.tools import NO_TOOL, Catalog, names_tool
from pytest_jev.base.validation import suggestion
from pytest_jev.grading.answer import Checks
from pytest_jev.grading.arguments import difference, shown
from pytest_jev.suite.case_checks import ENTRY_LISTS
from pytest_jev.suite.steps import Case, lookups_of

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


def file_faults(cases: Sequence[Case], renames: Renames) -> Iterator[tuple[int | None, str, str]]:
    """The index of the step, or None for the file's own key; the key; and the fault."""
    measured = [case for case in cases if case.skip is None]
    if not measured or not any(case.checks or lookups_of(case.step, case.run) for case in measured):
        return
    run = measured[0].run
    # A file's own keys need only match in one of its catalogs.
    offered = list({name: None for each in {case.catalog for case in measured} for name in each.names})
    for fault in _idle_names("forbid", [entry.tool for entry in run.forbid], offered, renames):
        yield None, "forbid", fault
    for fault in _idle_names("lookups", run.lookups or (), offered, renames):
        yield None, "lookups", fault
    for case in measured:
        own = {"forbid": [entry.tool for entry in case.step.forbid], "lookups": case.step.lookups or ()}
        for key, names in own.items():
            yield from (
                (case.index, key, each) for each in _idle_names(key, names, case.catalog.names, renames)
            )
        if case.checks:
            faults = [*_contradictions(case, case.checks), *_argument_faults(case, case.checks)]
            yield from ((case.index, key, fault) for key, fault in faults)


def _idle_names(key: str, names: Iterable[str], offered: Sequence[str], renames: Renames) -> Iterator[str]:
    for name in names:
        pattern = renamed(name, renames, offered)
        patterns = [pattern, *new_names([pattern], renames, offered)]
        if not any(names_tool(each, tool) for each in patterns for tool in offered):
            remedy = suggestion(pattern, offered, "check the spelling, or remove it")
            effect = "cannot fail" if key == "forbid" else "has no effect"
            yield f"`{key}` names {shortened(pattern)!r}, which matches no tool, so it {effect}; {remedy}"


def _contradictions(case: Case, checks: Checks) -> Iterator[tuple[str, str]]:
    step, run, label = case.step, case.run, case.label
    if checks.only and checks.only_forbids:
        yield "only", "has `only`, but expects nothing; add `expect` or `expect_all`"
    expected = [*(checks.expect or [Expectation(call.tool) for call in label.calls]), *checks.expect_all]
    for entry, wanted in product(checks.forbid, expected):
        has_same_args = (entry.args, entry.args_schema) == (wanted.args, wanted.args_schema)
        is_whole = not entry.checks_arguments or has_same_args
        if is_whole and wanted.tool != NO_TOOL and names_tool(entry.tool, wanted.tool):
            yield (
                "forbid",
                f"both expects and forbids {wanted.tool}; drop one, or narrow `forbid` with `args`",
            )
    if step.need is None and run.need and checks.repeat > (run.repeat or checks.repeat):
        yield (
            "repeat",
            (
                f"raises `repeat` and keeps the file's `need`, so {run.need} hits of {checks.repeat} "
                "would pass it; give it a `need` of its own"
            ),
        )
    needed = {tool for entry in checks.expect_all for tool in entry.tools}
    if needed and step.expect is not None and needed.isdisjoint(call.tool for call in label.calls):
        yield (
            "expect",
            (
                "the pick that `expect` wants is not in `expect_all`, so it ends "
                "the step before those calls; "
                "list it there too"
            ),
        )


def _argument_faults(case: Case, checks: Checks) -> Iterator[tuple[str, str]]:
    for key in ENTRY_LISTS:
        for entry in getattr(checks, key):
            if entry.checks_arguments:
                # It is enough that one part of a split, or one tool of a wildcard, takes them.
                matched = [name for name in checks.forbidden_tools if names_tool(entry.tool, name)]
                tools = matched or case.label.either(entry.tool)
                faults = min((list(_idle_checks(tool, entry, case.catalog)) for tool in tools), key=len)
                yield from ((key, f"in {case.id}, {fault}") for fault in faults)


def _parameters_in(schema: Any) -> Mapping[str, Any] | None:
    """None unless the schema lists all the keys that it takes."""
    if (
        not isinstance(schema, Mapping)
        or _OPEN_KEYWORDS & schema.keys()
        or schema.get("additionalProperties")
    ):
        return None
    known = schema.get("properties")
    return known if isinstance(known, Mapping) else None


def _unmeetable_args(tool: str, args: Any, schema: Any, path: str = "") -> Iterator[str]:
    known, choices = _parameters_in(schema), dig(schema, "enum")
    if isinstance(choices, list) and all(difference(args, choice) for choice in choices):
        yield f"`args` wants {path}={shown(args)}, which {tool} does not take; choose from {shown(choices)}"
    elif isinstance(args, dict) and known is not None and (known or not path):
        for name, value in args.items():
            place = f"{path}.{name}" if path else name
            if name in known:
                yield from _unmeetable_args(tool, value, known[name], place)
            else:
                yield _no_parameter("args", place, tool, known)


def _no_parameter(key: str, name: str, tool: str, known: Mapping[str, Any]) -> str:
    remedy = suggestion(name, known, f"it has: {', '.join(known) or 'none'}")
    return f"`{key}` names {shortened(name)!r}, which is no parameter of {tool}; {remedy}"


def _idle_checks(tool: str, entry: Expectation, catalog: Catalog) -> Iterator[str]:
    schema = catalog[tool].parameters if tool in catalog else None
    known = _parameters_in(schema)
    if known is None:
        return
    yield from _unmeetable_args(tool, entry.args, schema)
    own: Mapping[str, Any] = entry.args_schema or {}
    properties = own.get("properties", {})
    required = own["required"] if isinstance(own.get("required"), list) else []
    for name in dict.fromkeys([*required, *properties]):
        if name not in known:
            yield _no_parameter("args_schema", name, tool, known)
    for name, keywords in properties.items():
        kind = str(dig(known.get(name), "type"))
        for keyword in _PASSED_OVER.get(kind, ()):
            if isinstance(keywords, Mapping) and keyword in keywords:
                yield (
                    f"`{keyword}` checks nothing, since {shortened(name)!r} of {tool} has the type {kind}; "
                    "use a keyword for that type, or `args`"
                )
