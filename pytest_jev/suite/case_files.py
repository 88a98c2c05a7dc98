"""Case files: one recorded run, or a list of independent cases."""

import math
import os
from collections.abc import Iterator
from dataclasses import asdict, fields
from itertools import islice
from typing import Annotated, Any, NotRequired

from pydantic import Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from pytest_jev.base.errors import FileProblems, Problem, bad_file
from pytest_jev.base.run import Call, Health, Run, Step
from pytest_jev.base.strict_yaml import Document, as_json, dump_yaml, is_null, parse_yaml
from pytest_jev.base.text import MAX_ENTRIES, MAX_YAML_BYTES, counted, read_text, shortened
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import CLOSED, Name, NonNegative, Share, require_version, validated
from pytest_jev.catalogs.tool_definitions import read_tools, tool_entries
from pytest_jev.suite.case_checks import (
    ENTRY_LISTS,
    EntryShape,
    ExpectedCalls,
    Times,
    entry_faults,
    in_long_form,
    misplaced,
    read_entries,
    written_entries,
)

CASE_SUFFIXES = (".yaml", ".yml")
_VERSION = 1
_MOST_SLIPS = 200


@with_config(CLOSED)
class CallShape(TypedDict):
    tool: Name
    args: NotRequired[Any]
    result: NotRequired[str]
    ok: NotRequired[bool]


@with_config(CLOSED)
class HealthShape(TypedDict, total=False):
    up: bool
    p95_ms: NonNegative
    success_rate: Share
    load: Share


@with_config(CLOSED)
class StepShape(TypedDict, total=False):
    id: Name
    user: str
    text: str
    calls: list[CallShape]
    expect: list[EntryShape]
    expect_all: ExpectedCalls
    in_order: bool
    only: bool
    forbid: list[EntryShape]
    lookups: dict[Name, str]
    repeat: Times
    need: Times
    chain: Annotated[tuple[Name, ...], Field(min_length=1)]
    state: Any
    catalog: Name
    tools: list[Any]
    health: dict[str, HealthShape]
    max_latency_ms: NonNegative
    tags: tuple[Name, ...]
    group: Name
    must: bool
    skip: Name
    reviewed: tuple[Name, ...]


@with_config(CLOSED)
class CaseFileShape(TypedDict, total=False):
    version: Annotated[int, Field(ge=1, le=_VERSION)]
    agent: Name
    catalog: Name
    group: Name
    context: str
    sample: bool
    tags: tuple[Name, ...]
    forbid: list[EntryShape]
    lookups: dict[Name, str]
    repeat: Times
    need: Times
    steps: list[StepShape]
    cases: list[StepShape]


_CASE_FILE = TypeAdapter(CaseFileShape)
_NAME_LISTS = (*ENTRY_LISTS, "lookups", "chain", "tags", "reviewed")
_LABELS = {"expect", "expect_all", "chain"}
_OPTIONAL_KEYS = {
    key for shape in (CaseFileShape, StepShape, CallShape, HealthShape) for key in shape.__annotations__
} - {"tool"}


def load_cases(path: str | os.PathLike[str]) -> Run:
    """Read a case file.

    Args:
        path: A YAML file with one run under `steps`, or independent requests under `cases`.

    Raises:
        RoutingError: The file cannot be read or is not valid. It lists every problem with its line.
    """
    return parse_cases(read_text(path, MAX_YAML_BYTES), path)


def parse_cases(text: str, path: str | os.PathLike[str]) -> Run:
    document = parse_yaml(text, path)
    require_version(document.data, _VERSION, path)
    if document.data is None:
        raise bad_file(path, 1, "is empty; add `steps:` or `cases:`, or delete the file")
    if type(document.data) is not dict:
        raise bad_file(
            path, document.line(), "should start with keys; put its entries under `cases:` or `steps:`"
        )
    for key in ("steps", "cases"):
        if type(document.data.get(key)) is list and len(document.data[key]) > MAX_ENTRIES:
            raise bad_file(path, None, f"is over the limit of {MAX_ENTRIES:,} {key}; split it")
    if document.data.keys() - {"version"} == {"tools"}:
        raise bad_file(path, document.line("tools"), "is a catalog; move it into the catalogs/ folder")
    shape = _checked_shape(document, path)
    if ("steps" in shape) == ("cases" in shape):
        raise bad_file(path, 1, "needs entries under either `steps:` (one run) or `cases:` (requests)")
    key = "cases" if "cases" in shape else "steps"
    entries = shape.pop(key)
    shape.pop("version", None)
    steps = []
    problems = [Problem(path, document.line(*at), fault) for at, fault in entry_faults(shape)]
    ids: set[str] = set()
    for index, entry in enumerate(entries):
        entry.setdefault("id", str(index + 1))
        faults = list(_faults(entry, key == "cases", shape, ids))
        problems += [Problem(path, document.line(key, index), fault) for fault in faults]
        problems += [
            Problem(path, document.line(key, index, *at), fault) for at, fault in entry_faults(entry)
        ]
        ids.add(entry["id"])
        if (
            entry.get("calls") == []
            and (entry.get("forbid") or shape.get("forbid"))
            and not entry.keys() & _LABELS
        ):
            # Without the key, `forbid` could be the whole label.
            entry["expect"] = []
        try:
            steps.append(_step(entry, path, document, (key, index)))
        except FileProblems as error:
            problems += error.problems
    if problems:
        raise FileProblems(problems)
    read_entries(shape)
    return Run(steps=tuple(steps), independent=key == "cases", **shape)


def _checked_shape(document: Document, path: str | os.PathLike[str]) -> dict[str, Any]:
    data = _tidied_file(document.data)
    try:
        return dict(validated(_CASE_FILE, data, path, document.line))
    except FileProblems as error:
        slips = [Problem(path, document.line(*at), fault) for at, fault in islice(_slips(data), _MOST_SLIPS)]
        lines = {slip.line for slip in slips}
        problems = [*slips, *(problem for problem in error.problems if problem.line not in lines)]
        raise FileProblems(sorted(problems, key=lambda problem: problem.line or math.inf)) from None


def _slips(data: dict[str, Any]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    yield from misplaced(data)
    for key in ("steps", "cases"):
        for index, step in enumerate(data[key] if type(data.get(key)) is list else ()):
            if type(step) is dict:
                yield from (((key, index, *at), fault) for at, fault in misplaced(step))


def line_of_step(path: str | os.PathLike[str], run: Run, index: int | None, key: str) -> int | None:
    """The line of a step's key or, without an index, the file's own. Reads the file again."""
    step = () if index is None else ("cases" if run.independent else "steps", index)
    return parse_yaml(read_text(path, MAX_YAML_BYTES), path).line(*step, key)


def _tidied(entry: Any) -> Any:
    """A known key without a value is absent, and a list of names needs no brackets."""
    if type(entry) is not dict:
        return entry
    return {
        key: [name.strip() for name in value.split(",")]
        if key in _NAME_LISTS and isinstance(value, str)
        else value
        for key, value in entry.items()
        if type(value) is str or key not in _OPTIONAL_KEYS or not is_null(value)
    }


def _tidied_file(data: dict[str, Any]) -> Any:
    data = _tidied(data)
    in_long_form(data)
    for key in ("steps", "cases"):
        if type(data.get(key)) is list:
            data[key] = [_tidied_step(step) for step in data[key]]
    return data


def _tidied_step(step: Any) -> Any:
    step = _tidied(step)
    if type(step) is not dict:
        return step
    in_long_form(step)
    if type(step.get("calls")) is list:
        step["calls"] = [_tidied(call) for call in step["calls"]]
    if type(step.get("health")) is dict:
        step["health"] = {name: _tidied(health) for name, health in step["health"].items()}
    if "skip" in step and str(step["skip"]).lower() in ("false", "no", "off"):
        del step["skip"]
    return step


def _faults(entry: dict[str, Any], independent: bool, file: dict[str, Any], ids: set[str]) -> Iterator[str]:
    if entry["id"] in ids:
        yield f"the id {shortened(entry['id'])!r} is used twice; give each step its own"
    if "catalog" in entry and "tools" in entry:
        yield "has both `catalog` and `tools`; keep one"
    if not independent and "group" in entry:
        yield "the steps of a run share one group; move `group` to the top of the file"
    if entry.get("in_order") and "expect_all" not in entry:
        yield "has `in_order` without `expect_all`, whose calls it orders; list them there"
    repeat, need = entry.get("repeat", file.get("repeat", 1)), entry.get("need", file.get("need", 1))
    if need > repeat:
        yield f"needs {need} hits of {counted(repeat, 'answer')}; raise `repeat` or lower `need`"
    if "skip" in entry:
        return
    if not ("catalog" in file or "agent" in file or "catalog" in entry or "tools" in entry):
        yield "has no catalog; add `catalog: NAME` at the top of the file"
    if independent and not (entry.keys() & {*_LABELS, "calls"} or entry.get("forbid") or file.get("forbid")):
        yield 'has no label; add `expect: [TOOL]`, or `expect: []` for "no tool"'
    if independent and not entry.keys() & {"user", "state"}:
        yield "has no request; add `user:`"


def _step(
    entry: dict[str, Any], path: str | os.PathLike[str], document: Document, location: tuple[str, int]
) -> Step:
    if "calls" in entry:
        entry["calls"] = tuple(
            [Call(c["tool"], as_json(c.get("args")), c.get("result"), c.get("ok")) for c in entry["calls"]]
        )
    if "state" in entry:
        state = entry["state"]
        entry["state"] = str(state) if isinstance(state, str) else as_json(state)
    if "health" in entry:
        entry["health"] = {name: Health(**health) for name, health in entry["health"].items()}
    if "tools" in entry:
        tools = read_tools(entry["tools"], path, document.line, (*location, "tools"))
        entry["tools"] = Catalog(tools, "inline", "case files")
    read_entries(entry)
    return Step(**entry)


def dump_cases(run: Run) -> str:
    head = {key: getattr(run, key) for key in ("agent", "catalog", "sample", "group", "context")} | {
        "tags": run.tags or None,
        "lookups": run.lookups and dict(run.lookups),
        "forbid": written_entries(run.forbid) or None,
        "repeat": run.repeat,
        "need": run.need,
    }
    steps = [_step_entry(step, run) for step in run.steps]
    return dump_yaml({"version": _VERSION, **_present(head), "cases" if run.independent else "steps": steps})


def _step_entry(step: Step, run: Run) -> dict[str, Any]:
    blank = Step()
    entry = {
        field.name: value
        for field in fields(Step)
        if (value := getattr(step, field.name)) != getattr(blank, field.name)
    }
    for key in ("expect_all", "forbid"):
        if key in entry:
            entry[key] = written_entries(entry[key])
    if entry.pop("expectations", None):
        entry["expect"] = written_entries(step.expectations)
    if step.lookups is not None:
        entry["lookups"] = dict(step.lookups)
    if step.calls or (run.independent and not (entry.keys() & _LABELS or step.forbid or run.forbid)):
        entry["calls"] = [
            _present({"tool": call.tool, "args": call.args, "result": call.result, "ok": call.ok})
            for call in step.calls
        ]
    if step.tools is not None:
        entry["tools"] = tool_entries(step.tools)
    if step.health is not None:
        entry["health"] = {name: _present(asdict(health)) for name, health in step.health.items()}
    return entry


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
