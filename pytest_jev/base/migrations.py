"""Brings what earlier releases stored up to today's formats, as it is loaded. No other code knows of them.

Cassettes need nothing here: versions 1 and 2 are the two forms of `cassette_requests`.
"""

import re
from typing import Any

from pytest_jev.base.json_values import Json, dig, list_in

_WORDED_CHANGE = re.compile(r"tool (.+?) (reworded|has other examples): (.*)", re.DOTALL)


def upgrade_results(data: Json) -> None:
    """Changes a parsed results file or baseline in place. What is damaged is left for the reader to name."""
    _type_changes(data.get("regression"))
    for gate in _objects_in(data.get("gates")):
        gate.setdefault("lacks_steps", "were not measured" in str(gate.get("reason")))
        if gate.get("reason_in_percent"):
            gate["reason"] = gate["reason_in_percent"]
    for step in _objects_in(data.get("steps")):
        if "error" in step:
            step.setdefault("needs_recording", str(step["error"]).startswith("its recording is"))
    _split_requests(data)


def _type_changes(regression: Any) -> None:
    """The first results files held each change only as a sentence."""
    if not isinstance(regression, dict) or regression.get("differences"):
        return
    regression["differences"] = []
    for words in list_in(regression.get("changes")):
        found = _WORDED_CHANGE.fullmatch(str(words))
        change = {"kind": "other", "detail": words}
        if found:
            kind = "description" if found[2] == "reworded" else "examples"
            change = {"kind": kind, "tool": found[1], "detail": found[3]}
        regression["differences"].append(change)


def _split_requests(data: Json) -> None:
    """Baselines of version 2 kept whole catalogs and a digest of each request, but no shared parts."""
    catalogs, digests = dig(data, "requests", "catalogs"), dig(data, "requests", "digests")
    if not isinstance(catalogs, dict) or not isinstance(digests, dict):
        return
    for key, catalog in catalogs.items():
        whole = {str(tool.get("name")): tool for tool in _objects_in(dig(catalog, "tools"))}
        for record in _objects_in(dig(data, "catalogs", key, "tools")):
            tool = whole.get(str(record.get("name")), {})
            record.update(
                schema=tool.get("parameters"), kind=tool.get("kind", "tool"), server=tool.get("server")
            )
    data["requests"] = {"steps": digests}


def first_renewal_mark(method: str, url: str, body: str | None) -> tuple[str, ...]:
    """What the first release hashed to mark a renewed answer: the whole request, and nothing of the reply."""
    return method, url, body or ""


def _objects_in(value: Any) -> list[Json]:
    return [each for each in list_in(value) if isinstance(each, dict)]
