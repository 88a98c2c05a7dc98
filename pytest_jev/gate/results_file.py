"""The results file, and the baseline: the same with an anchor."""

import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, asdict, astuple, fields, replace
from functools import partial
from typing import Any, TypeVar

from pytest_jev.base.errors import bad_file
from pytest_jev.base.migrations import upgrade_results
from pytest_jev.base.run import Call, Expectation
from pytest_jev.base.strict_yaml import Document
from pytest_jev.base.text import is_too_deep, parse_json, read_text, shortened, too_deep
from pytest_jev.base.validation import LineFinder, adapter_of, require_version, validated
from pytest_jev.grading.answer import Answer, Checks
from pytest_jev.grading.outcomes import (
    AnchoredAnswer,
    CaseVerdict,
    CatalogRecord,
    Outcome,
    Requests,
    Results,
    ToolRecord,
)

REPORT_SUFFIXES = (".json", ".md", ".html")
_VERSION = 1
# A release that does not know all that a baseline holds refuses its version, and so cannot erase any.
_BASELINE_VERSION = 3
_REMEDY = "restore the file or save it again"
_UNSOUND_NUMBER = "holds a number that is negative or not finite"
_ALWAYS_WRITTEN = ("id", "expected", "choice", "hit", "rule", "probabilities")
_BLANK = Outcome(id="", expected=())
_OPTIONAL = [(f.name, getattr(_BLANK, f.name)) for f in fields(Outcome) if f.name not in _ALWAYS_WRITTEN]
_Item = TypeVar("_Item")


def _present(value: Any) -> dict[str, Any]:
    """The fields that are not at their defaults."""
    entries = {field: getattr(value, field.name) for field in fields(value)}
    return {
        field.name: each
        for field, each in entries.items()
        if each != (field.default if field.default_factory is MISSING else field.default_factory())
    }


def _plain(value: Any) -> dict[str, Any]:
    if isinstance(value, Answer | Call | Checks | Expectation | CaseVerdict | CatalogRecord | ToolRecord):
        return _present(value)
    return asdict(value)


_json = json.JSONEncoder(default=_plain).encode


def outcome_entry(outcome: Outcome) -> dict[str, Any]:
    entry = {name: getattr(outcome, name) for name in _ALWAYS_WRITTEN}
    for name, blank in _OPTIONAL:
        value = getattr(outcome, name)
        if value != blank:
            entry[name] = value
    return entry


def dump_results(results: Results) -> str:
    return _dump(_VERSION, _entries(results))


def dump_baseline(results: Results, anchor: Sequence[AnchoredAnswer], requests: Requests) -> str:
    answers = [{"id": each.id, "fingerprint": each.fingerprint} | _present(each) for each in anchor]
    entries = _entries(results) | {"anchor": answers}
    if requests.steps:
        entries["requests"] = _present(requests)
    return _dump(_BASELINE_VERSION, entries)


def _entries(results: Results) -> dict[str, Any]:
    entries = {field.name: getattr(results, field.name) for field in fields(Results)}
    if not results.routers:
        del entries["routers"]
    if not results.agents:
        del entries["agents"]
    return entries | {"gates": list(results.gates), "steps": list(map(outcome_entry, results.steps))}


def _dump(version: int, entries: dict[str, Any]) -> str:
    """One metric, gate, catalog or step a line, so that a diff can be read."""
    parts = [f'"version": {version}']
    for name, value in entries.items():
        if name == "routers":
            text = (
                "{"
                + ",".join(f"\n{_json(key)}: {dump_results(each).rstrip()}" for key, each in value.items())
                + "}"
            )
        elif isinstance(value, list):
            text = "[" + ",".join(f"\n  {_json(item)}" for item in value) + "\n ]"
        elif isinstance(value, dict) and value:
            text = "{" + ",".join(f"\n  {_json(key)}: {_json(item)}" for key, item in value.items()) + "\n }"
        else:
            text = _json(value)
        parts.append(f'"{name}": {text}')
    return "{" + ",\n ".join(parts) + "}\n"


def load_results(path: str | os.PathLike[str]) -> Results:
    """Of a report or a baseline."""
    return load_anchored(path)[0]


def load_anchored(
    path: str | os.PathLike[str],
) -> tuple[Results, tuple[AnchoredAnswer, ...], Requests]:
    """The results, the anchor's answers where they differ from those, and what rebuilds the requests."""
    text = read_text(path)
    data = parse_json(text, path)
    line_of = Document(data, text).line
    version = _BASELINE_VERSION if isinstance(data, dict) and "anchor" in data else _VERSION
    require_version(data, version, path)
    if not isinstance(data, dict) or data.get("version") not in range(1, version + 1) or "steps" not in data:
        raise bad_file(path, 1, "is not a results file; make one with: jev-routing check --report FILE.json")
    results = _results_in(data, path, line_of)
    routers = data.get("routers", {})
    if not isinstance(routers, dict) or not all(
        isinstance(e, dict) and "steps" in e for e in routers.values()
    ):
        raise bad_file(path, line_of("routers"), f"routers should hold results by name; {_REMEDY}")
    by_name = {
        name: _results_in(each, path, partial(line_of, "routers", name)) for name, each in routers.items()
    }
    results = replace(results, routers=by_name)
    if "anchor" not in data:
        return results, (), Requests()
    anchor = _validated_each(AnchoredAnswer, data, "anchor", path, line_of)
    for index, answer in enumerate(anchor):
        if not _are_sound([answer.latency_ms], answer.probabilities):
            message = f"the anchor of {shortened(answer.id)} {_UNSOUND_NUMBER}; {_REMEDY}"
            raise bad_file(path, line_of("anchor", index), message)
    if "requests" not in data:
        return results, anchor, Requests()
    return results, anchor, validated(adapter_of(Requests), data["requests"], path, line_of, ("requests",))


def _results_in(data: dict[str, Any], path: str | os.PathLike[str], line_of: LineFinder) -> Results:
    upgrade_results(data)
    results = replace(
        validated(adapter_of(Results), data | {"steps": (), "routers": {}}, path, line_of),
        steps=_validated_each(Outcome, data, "steps", path, line_of),
    )
    _check(results, path, line_of)
    return results


def _validated_each(
    kind: type[_Item], data: dict[str, Any], key: str, path: str | os.PathLike[str], line_of: LineFinder
) -> tuple[_Item, ...]:
    """One at a time: pydantic keeps every fault, and ends the process when they outgrow memory."""
    if not isinstance(data[key], list):
        raise bad_file(path, line_of(key), f"{key} should be a list; {_REMEDY}")
    if not data[key]:
        return ()
    adapter = adapter_of(kind)
    return tuple(validated(adapter, item, path, line_of, (key, at)) for at, item in enumerate(data[key]))


def _check(results: Results, path: str | os.PathLike[str], line_of: LineFinder) -> None:
    for name, figure in results.metrics.items():
        if not all(value is None or 0 <= value <= sys.float_info.max for value in astuple(figure)):
            message = f"the metric {shortened(name)} {_UNSOUND_NUMBER}; {_REMEDY}"
            raise bad_file(path, line_of("metrics", name), message)
    seen: set[str] = set()
    for index, step in enumerate(results.steps):
        if step.state is not None and is_too_deep(step.state):
            raise bad_file(path, line_of("steps", index), too_deep())
        for fault in _faults(step, results, seen):
            message = f"the step {shortened(step.id)} {fault}; {_REMEDY}"
            raise bad_file(path, line_of("steps", index), message)
        seen.add(step.id)


def _faults(step: Outcome, results: Results, seen: set[str]) -> Iterator[str]:
    if step.id in seen:
        yield "stands twice"
    if step.catalog not in results.catalogs:
        yield "names a catalog that the file lacks"
    if step.hit is None and step.error is None:
        yield "has neither `hit` nor `error`"
    if not _are_sound([step.confidence, step.latency_ms, step.cost_usd], step.probabilities):
        yield _UNSOUND_NUMBER


def _are_sound(figures: list[float | None], probabilities: dict[str, float] | None) -> bool:
    numbers = [figure or 0 for figure in figures]
    if probabilities:
        numbers += probabilities.values()
    return min(numbers) >= 0 and math.isfinite(sum(numbers))
