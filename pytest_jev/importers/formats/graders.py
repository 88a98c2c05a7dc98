"""Cases that each have a request and a list of graders: `claude plugin eval`, Vally and pydantic-evals."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from pytest_jev.base.json_values import list_in
from pytest_jev.base.run import Expectation, Step
from pytest_jev.base.text import listed
from pytest_jev.importers.asserted import Asserted, exactly
from pytest_jev.importers.cells import LABEL_COLUMNS, tags_in, the_one
from pytest_jev.importers.columns import Columns
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record, json_values
from pytest_jev.importers.rows import Row, build_runs, is_labelled
from pytest_jev.importers.skill_folders import find_own_skill
from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

_GRADER_KEYS = ("graders", "evaluators")
_HISTORY = "it goes on from a history file, which was not read"
# pydantic-evals saves a grader's only argument without its name.
_FIRST_ARGUMENTS = {
    "ToolCorrectness": "expected_tools",
    "TrajectoryMatch": "expected_trajectory",
    "MaxToolCalls": "max_calls",
}
# A host's own tools, such as Bash, begin with a capital. They are in no catalog of skills or servers.
_HOSTS_TOOL = re.compile("[A-Z][A-Za-z]+")
_NAME_IN_PATTERN = re.compile(r"(?<![\\\[])\b[A-Za-z][\w-]{2,}")


def is_graded(data: dict[str, Any]) -> bool:
    """Whether this is one case. One that also has a column of right tools is a table's row."""
    if not any(isinstance(data.get(key), list) for key in _GRADER_KEYS):
        return False
    columns = Columns(data)
    has_request = columns.has("request") or bool(data.keys() & {"inputs", "execution"})
    return has_request and not columns.has(*LABEL_COLUMNS)


def holds_graded(data: dict[str, Any]) -> bool:
    return any(_find_cases(data))


def _find_cases(data: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, int]]:
    for key, value in data.items():
        items = read_objects(value) if isinstance(value, list) else []
        if any(map(is_graded, items)):
            yield from ((item, key, index) for index, item in enumerate(items))


def read_graded(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    for path, in_file in groupby(records, lambda record: record.path):
        with reading.refusing(path):
            yield from _read_file(path, list(in_file), reading)


def _read_file(path: Path, records: list[Record], reading: Reading) -> Iterator[Logged]:
    first = records[0]
    is_one_case = first.alone and not first.place and is_graded(first.data)
    # The graders above the cases judge each of them.
    head = read_object(next(json_values(path, reading.report))[1]) if first.place else first.data
    shared = [] if is_one_case or not (first.alone or first.place) else _list_graders(head)
    cases = [
        case
        for record in records
        for case in [record.inner(*found) for found in _find_cases(record.data)] or [record]
    ]
    unread_before = reading.choices.unread_assertions.copy()
    rows = [_read_case(case, shared, reading) for case in cases]
    if not any(isinstance(step, Step) and is_labelled(step) for row in rows for step in row.turns):
        kinds = listed(list(reading.choices.unread_assertions - unread_before), 8) or "none"
        cause = f"has no grader of the catalog's tools or skills (its graders: {kinds})"
        reading.gap(replace(first, line=None, place=()), cause)
        return
    owner = find_own_skill(path, reading)
    if is_one_case and path.stem in ("prompt", "case"):
        folder = path.absolute().parent
        yield from build_runs(rows, reading, path, folder.name, folder=folder.parent.name, owner=owner)
    else:
        yield from build_runs(rows, reading, path, path.stem, owner=owner)


def _list_graders(data: dict[str, Any]) -> list[Any]:
    return [grader for key in _GRADER_KEYS for grader in list_in(data.get(key))]


def _read_case(record: Record, shared: list[Any], reading: Reading) -> Row:
    data = read_object(record.data.get("execution")) | record.data
    asserted = Asserted()
    for grader in shared + _list_graders(data):
        kind, fields = _read_grader(grader)
        if fields.get("weight") == 0 or kind not in _READERS or not _READERS[kind](fields, asserted, reading):
            name = f"{kind} of {fields['tool']}" if kind == "tool_used" and "tool" in fields else kind
            reading.choices.unread_assertions[name[:60] or "without a type"] += 1
    columns = Columns(data, reading.columns)
    request = _read_request(columns, data, record)
    step = replace(asserted.label(reading), user=request)
    if "history_file" in read_object(data.get("context")):
        step = replace(step, skip=_HISTORY)
    return Row(record, [step], read_name(get_first(data, "id", "name")), request, tags_in(columns))


def _read_request(columns: Columns, data: dict[str, Any], record: Record) -> str:
    cell = the_one(columns.take("request"), record, "--request-column")
    value = cell.value if cell else data.get("inputs")
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    if not read_name(value):
        raise record.problem("has a case whose request is not one text; name it with --request-column")
    return read_name(value)


def _read_grader(grader: Any) -> tuple[str, dict[str, Any]]:
    """The grader's type and its settings."""
    if not isinstance(grader, dict):
        return read_name(grader), {}
    if "type" in grader or len(grader) != 1:
        return read_name(grader.get("type")), grader | read_object(grader.get("config"))
    [(kind, value)] = grader.items()
    return kind, value if isinstance(value, dict) else {_FIRST_ARGUMENTS.get(kind, ""): value}


def _read_tool_used(fields: dict[str, Any], asserted: Asserted, reading: Reading) -> bool:
    entries = _find_tools(fields, reading)
    if fields.get("max") == 0:
        # A forbidden call with certain arguments must not become a forbidden tool.
        is_whole = fields.get("tool") == "Skill" or not fields.get("input_match")
        asserted.forbidden += entries if is_whole else []
        return is_whole and bool(entries)
    least = fields.get("min", 1)
    if entries and least and fields.get("tool") != "Skill" and fields.get("input_match"):
        reading.choices.unread_assertions["input_match of a tool's arguments"] += 1
    return isinstance(least, int) and least > 0 and asserted.expect("tool_used", entries, least)


def _read_tool_order(fields: dict[str, Any], asserted: Asserted, reading: Reading) -> bool:
    sides = [read_object(fields.get(key)) or {"tool": fields.get(key)} for key in ("before", "after")]
    tools = [_find_tools(side, reading) for side in sides]
    if asserted.sequence or any(len(each) != 1 for each in tools):
        return False
    asserted.sequence = [entry for [entry] in tools]
    return True


def _find_tools(fields: dict[str, Any], reading: Reading) -> list[Expectation]:
    tool, catalog = read_name(fields.get("tool")), reading.shipped
    if tool == "Skill":
        return list(map(Expectation, _match_skills(read_name(fields.get("input_match")), reading)))
    if not tool or (_HOSTS_TOOL.fullmatch(tool) and not (catalog and tool in catalog)):
        return []
    return [Expectation(tool)]


def _match_skills(pattern: str, reading: Reading) -> list[str]:
    """The skills whose call the pattern finds, with or without the name of a plugin."""
    words = _NAME_IN_PATTERN.findall(pattern)
    skills = [tool.name for tool in reading.shipped or () if tool.kind == "skill"]
    if pattern in skills:
        return [pattern]
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError):
        return words[-1:]
    plugins = ["", "plugin:", *(f"{word}:" for word in words if re.search(rf"{word}\)?:", pattern))]
    matched = [
        skill
        for skill in skills
        if any(compiled.search(_write_skill_call(plugin + skill)) for plugin in plugins)
    ]
    # A skill that the catalog lacks keeps its name, so that the import can say so.
    return matched or words[-1:]


def _write_skill_call(name: str) -> str:
    return json.dumps({"skill": name}, separators=(",", ":"), ensure_ascii=False)


def _read_required(fields: dict[str, Any], asserted: Asserted, _: Reading) -> bool:
    required, disallowed = (_read_names(fields.get(key)) for key in ("required", "disallowed"))
    asserted.needed += required
    asserted.forbidden += disallowed
    return bool(required or disallowed)


def _read_expected_tools(fields: dict[str, Any], asserted: Asserted, _: Reading) -> bool:
    listed_tools = get_first(fields, "expected_tools", "expected_trajectory")
    entries = _read_names(listed_tools)
    is_trajectory = "expected_trajectory" in fields
    only = fields.get("order") == "exact" if is_trajectory else not fields.get("allow_extra")
    if not entries:
        is_none = listed_tools == [] and (only or is_trajectory)
        asserted.no_tool |= is_none
        return is_none
    if is_trajectory and fields.get("order") != "any_order" and not asserted.sequence:
        asserted.sequence = entries
    for tool, times in Counter(entry.tool for entry in entries).items():
        asserted.expect("", [Expectation(tool)], times)
    asserted.only |= only
    return True


def _read_arguments(fields: dict[str, Any], asserted: Asserted, _: Reading) -> bool:
    tool, args = read_name(fields.get("tool_name")), read_object(fields.get("expected_arguments"))
    schema = exactly(args) if fields.get("match_mode") == "exact" else None
    return bool(tool) and asserted.expect("", [Expectation(tool, args or None, schema)])


def _read_max_calls(fields: dict[str, Any], asserted: Asserted, _: Reading) -> bool:
    is_none = fields.get("max_calls") == 0
    asserted.no_tool |= is_none
    return is_none


def _read_names(value: Any) -> list[Expectation]:
    items = value if isinstance(value, list) else [value]
    names = (read_name(item.get("name") if isinstance(item, dict) else item) for item in items)
    return [Expectation(name) for name in names if name]


# By a grader's type, a function that adds what it asks for, and says whether a case can assert that.
_READERS: dict[str, Callable[[dict[str, Any], Asserted, Reading], bool]] = {
    "tool_used": _read_tool_used,
    "tool_order": _read_tool_order,
    "skill-invocation": _read_required,
    "ToolCorrectness": _read_expected_tools,
    "TrajectoryMatch": _read_expected_tools,
    "ArgumentCorrectness": _read_arguments,
    "MaxToolCalls": _read_max_calls,
}
