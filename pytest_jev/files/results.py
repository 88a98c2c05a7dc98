"""The results file, which is also the baseline's format."""

import json
import os
from dataclasses import asdict, fields
from typing import Any

from pydantic import TypeAdapter

from pytest_jev.errors import bad_file
from pytest_jev.files.text import parse_json, read_text
from pytest_jev.files.validation import require_version, validated
from pytest_jev.model.results import Outcome, Results

_VERSION = 1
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
    data = parse_json(read_text(path), path)
    require_version(data, _VERSION, path)
    if not isinstance(data, dict) or data.get("version") != _VERSION or "steps" not in data:
        raise bad_file(
            path, 1, "is not a results file; make one with: pytest -m routing --routing-report FILE.json"
        )
    results = validated(TypeAdapter(Results), data, path, lambda *_: None)
    seen = set()
    for step in results.steps:
        if step.id in seen or step.catalog not in results.catalogs:
            fault = "stands twice" if step.id in seen else "names a catalog that the file lacks"
            raise bad_file(path, None, f"the step {step.id} {fault}; restore the file or save it again")
        seen.add(step.id)
    return results
