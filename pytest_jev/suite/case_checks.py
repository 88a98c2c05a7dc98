"""The keys of a case file that assert more than a name: their shapes, faults and written form."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NotRequired

from pydantic import Field, with_config
from typing_extensions import TypedDict

from pytest_jev.base.argument_schemas import UnusableSchema, argument_schema
from pytest_jev.base.run import PLAIN_RESULT, Expectation
from pytest_jev.base.strict_yaml import as_json, is_null
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.base.validation import CLOSED, Name

ENTRY_LISTS = ("expect", "expect_all", "forbid")
_MOST_REPEATS = 20
# Each may take a turn of its own, and every turn is paid for.
_MOST_EXPECTED_CALLS = 20

Times = Annotated[int, Field(ge=1, le=_MOST_REPEATS)]


@with_config(CLOSED)
class EntryShape(TypedDict):
    tool: Name
    args: NotRequired[dict[str, Any]]
    args_schema: NotRequired[dict[str, Any]]


@with_config(CLOSED)
class AnsweredEntryShape(EntryShape):
    result: NotRequired[str]


ExpectedCalls = Annotated[list[AnsweredEntryShape], Field(min_length=1, max_length=_MOST_EXPECTED_CALLS)]


def in_long_form(keys: dict[str, Any]) -> None:
    """Spells out a file's or a step's short forms: a name for an entry, and a list for lookups."""
    for key in ENTRY_LISTS:
        entries = keys.get(key)
        if type(entries) is dict:
            entries = [entries]
        if type(entries) is list:
            keys[key] = [_long_entry(entry) for entry in entries]
    lookups = keys.get("lookups")
    if type(lookups) is list and all(isinstance(name, str) for name in lookups):
        keys["lookups"] = dict.fromkeys(lookups, PLAIN_RESULT)
    elif type(lookups) is dict:
        keys["lookups"] = {name: _result(result) for name, result in lookups.items()}


def _long_entry(entry: Any) -> Any:
    if isinstance(entry, str):
        return {"tool": entry}
    if type(entry) is dict and "result" in entry:
        return entry | {"result": _result(entry["result"])}
    return entry


def _result(result: Any) -> str:
    """A result is text, which people also write as a YAML mapping or list."""
    if isinstance(result, str):
        return str(result)
    if is_null(result):
        return PLAIN_RESULT
    return json.dumps(as_json(result), ensure_ascii=False)


def read_entries(keys: dict[str, Any]) -> None:
    """Turns checked entries into the fields of a Step or a Run."""
    for key in ENTRY_LISTS:
        if key in keys:
            keys[key] = tuple(
                Expectation(e["tool"], as_json(e.get("args")), as_json(e.get("args_schema")), e.get("result"))
                for e in keys[key]
            )
    if "expect" in keys:
        if any(entry.checks_arguments for entry in keys["expect"]):
            keys["expectations"] = keys["expect"]
        keys["expect"] = tuple(entry.tool for entry in keys["expect"])


def entry_faults(keys: dict[str, Any]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Each fault of a file's or a step's entries, with where it stands."""
    for key in ENTRY_LISTS:
        for index, entry in enumerate(keys.get(key, ())):
            if entry["tool"] == NO_TOOL and (key != "expect" or len(entry) > 1):
                yield (key, index), f"{NO_TOOL} stands only in `expect`, as a bare name; name a tool"
            if "args_schema" not in entry:
                continue
            try:
                schema = argument_schema(as_json(entry["args_schema"]))
            except UnusableSchema as error:
                yield (key, index, "args_schema"), f"args_schema is not a valid JSON Schema: {error}; fix it"
                continue
            for fault in schema.idle_keywords():
                yield (key, index, "args_schema"), f"in args_schema, {fault}"


def misplaced(keys: dict[str, Any]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Shapes that people guess at, where naming an unknown key would lead them astray."""
    for key in ("args", "args_schema"):
        if key in keys:
            yield (key,), f"`{key}` goes with its tool, as in `expect: [{{tool: NAME, {key}: {{...}}}}]`"
    for key in ENTRY_LISTS:
        for index, entry in enumerate(keys[key] if type(keys.get(key)) is list else ()):
            if type(entry) is dict and "tool" not in entry:
                yield (key, index), f"an entry of `{key}` is a name, or `{{tool: NAME, args: {{...}}}}`"
    if type(keys.get("lookups")) is list:
        yield ("lookups",), "`lookups` is a list of names, or `NAME: RESULT` for each, without dashes"


def written_entries(entries: Sequence[Expectation]) -> list[Any]:
    written: list[Any] = []
    for entry in entries:
        keys = {"args": entry.args, "args_schema": entry.args_schema, "result": entry.result}
        given = {key: value for key, value in keys.items() if value is not None}
        written.append({"tool": entry.tool, **given} if given else entry.tool)
    return written
