"""The results file, which is also the baseline's format."""

import json
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, astuple, fields, replace
from typing import Any

from pydantic import TypeAdapter

from pytest_jev.errors import bad_file
from pytest_jev.files.strict_yaml import Document
from pytest_jev.files.text import is_too_deep, parse_json, read_text, shortened, too_deep
from pytest_jev.files.validation import LineFinder, require_version, validated
from pytest_jev.model.results import Outcome, Results

_VERSION = 1
_REMEDY = "restore the file or save it again"
_UNSOUND_NUMBER = "holds a number that is negative or not finite"
_ALWAYS_WRITTEN = ("id", "expected", "choice", "hit", "rule", "probabilities")
_BLANK = Outcome(id="", expected=())
_OPTIONAL = [(f.name, getattr(_BLANK, f.name)) for f in fields(Outcome) if f.name not in _ALWAYS_WRITTEN]


def outcome_entry(outcome: Outcome) -> dict[str, Any]:
    entry = {name: getattr(outcome, name) for name in _ALWAYS_WRITTEN}
    return entry | {name: value for name, blank in _OPTIONAL if (value := getattr(outcome, name)) != blank}


def dump_results(results: Results) -> str:
    """One metric, gate, catalog or step a line, so that a diff can be read."""
    parts = [f'"version": {_VERSION}']
    for field in fields(Results):
        value = getattr(results, field.name)
        if field.name in ("steps", "gates"):
            items = map(outcome_entry, value) if field.name == "steps" else value
            text = "[" + ",".join(f"\n  {_json(item)}" for item in items) + "\n ]"
        elif isinstance(value, dict) and value:
            text = "{" + ",".join(f"\n  {_json(key)}: {_json(item)}" for key, item in value.items()) + "\n }"
        else:
            text = _json(value)
        parts.append(f'"{field.name}": {text}')
    return "{" + ",\n ".join(parts) + "}\n"


def _json(value: Any) -> str:
    return json.dumps(value, default=asdict)


def load_results(path: str | os.PathLike[str]) -> Results:
    text = read_text(path)
    data = parse_json(text, path)
    line_of = Document(data, text).line
    require_version(data, _VERSION, path)
    if not isinstance(data, dict) or data.get("version") != _VERSION or "steps" not in data:
        raise bad_file(
            path, 1, "is not a results file; make one with: pytest -m routing --routing-report FILE.json"
        )
    results = _validated_results(data, path, line_of)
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
    return results


def _validated_results(data: dict[str, Any], path: str | os.PathLike[str], line_of: LineFinder) -> Results:
    whole, one, steps = TypeAdapter(Results), TypeAdapter(Outcome), data["steps"]
    if not isinstance(steps, list):
        return validated(whole, data, path, line_of)
    # A step at a time: pydantic keeps every fault, and ends the process when they outgrow memory.
    return replace(
        validated(whole, data | {"steps": ()}, path, line_of),
        steps=tuple(validated(one, step, path, line_of, ("steps", at)) for at, step in enumerate(steps)),
    )


def _faults(step: Outcome, results: Results, seen: set[str]) -> Iterator[str]:
    if step.id in seen:
        yield "stands twice"
    if step.catalog not in results.catalogs:
        yield "names a catalog that the file lacks"
    if step.hit is None and step.error is None:
        yield "has neither `hit` nor `error`"
    numbers = [step.confidence or 0, step.latency_ms or 0, step.cost_usd or 0]
    numbers += step.probabilities.values() if step.probabilities else ()
    if min(numbers) < 0 or not math.isfinite(sum(numbers)):
        yield _UNSOUND_NUMBER
