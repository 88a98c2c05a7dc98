"""Why a step's recording no longer fits, and what a new one would cost."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pytest_jev.apis.table import refusal_of
from pytest_jev.model.catalog import Catalog, Tool
from pytest_jev.model.changes import catalog_changes, changed_words
from pytest_jev.model.decision import text_in
from pytest_jev.recording.digests import body_digest
from pytest_jev.recording.exchange import Exchange
from pytest_jev.recording.outline import WHOLE_STATE, Outline, outline_of
from pytest_jev.recording.parts import PARTS_FILE
from pytest_jev.recording.replay import Playback
from pytest_jev.spending.prices import estimated_cost
from pytest_jev.transport.messages import Request

NEVER_RECORDED = "never recorded"
_ADDED_OR_REMOVED = re.compile(r"tool (.+) (added|removed)")


@dataclass(frozen=True, slots=True)
class Staleness:
    causes: tuple[str, ...]
    # None where the price is unknown.
    cost_usd: float | None
    # Why the service would refuse the new request.
    refusal: str | None = None


class Narrowing(NamedTuple):
    """A planner offers its inner router only a part of the step's catalog."""

    catalog: Catalog
    # Set where a shortlist picks that part.
    shortlist_cause: str | None = None

    def true_cause(self, cause: str) -> str:
        found = _ADDED_OR_REMOVED.fullmatch(cause)
        if not found or found[1] not in self.catalog:
            return cause
        if self.shortlist_cause:
            return self.shortlist_cause
        if found[2] == "removed":
            return f"tool {found[1]} is no longer offered, though the catalog has it"
        return cause


def staleness_of(playback: Playback, narrowing: Narrowing) -> Staleness | None:
    request = playback.missed
    if request is None:
        if not playback.damage:
            return None
        return Staleness((playback.damage,), 0.0)
    if playback.damage:
        causes = [playback.damage]
    elif playback.outdated:
        changes = _causes(playback.outdated, playback.outdated_outline, request)
        causes = list(dict.fromkeys(map(narrowing.true_cause, changes))) or ["the request changed"]
    else:
        causes = [NEVER_RECORDED]
    if playback.is_paid_for:
        return Staleness(tuple(causes), 0.0)
    return Staleness(tuple(causes), estimated_cost(request), refusal_of(request))


def _causes(recorded: Exchange, old: Outline | None, request: Request) -> Iterator[str]:
    url = recorded.asked[1]
    if url != request.endpoint.url:
        yield f"the url changed: {url} -> {request.endpoint.url}"
    if old is None:
        if recorded.asked[2] != body_digest(request.body):
            yield f"the request changed, and {PARTS_FILE} lacks the lines that would say how"
        return
    new = outline_of(request.body)
    if old.model != new.model:
        yield f"the model changed: {old.model} -> {new.model}"
    yield from _option_changes(old.options, new.options)
    if old.question != new.question:
        yield f"the question changed: {changed_words(old.question, new.question)}"
    if old.settings != new.settings:
        yield f"the request's settings changed: {', '.join(_changed(old.settings, new.settings))}"
    if old.state != new.state:
        yield _state_change(dict(old.state), dict(new.state))


def _changed(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name in old | new if old.get(name) != new.get(name)]


def _state_change(old: dict[str, str], new: dict[str, str]) -> str:
    changed = _changed(old, new)
    if not changed or WHOLE_STATE in changed:
        return "the state changed"
    return f"the state changed: {', '.join(changed)}"


@lru_cache(maxsize=64)
def _option_changes(old_json: str, new_json: str) -> list[str]:
    return catalog_changes(_catalog(json.loads(old_json)), _catalog(json.loads(new_json)))


def _catalog(options: dict[str, Any]) -> Catalog:
    return Catalog(tuple(_tool(name, option) for name, option in options.items()))


def _tool(name: str, option: Any) -> Tool:
    if not isinstance(option, dict):
        return Tool(name, text_in(option))
    parameters = option.get("parameters")
    return Tool(
        name,
        text_in(option.get("description", option)),
        parameters=parameters if isinstance(parameters, dict) else None,
        examples=tuple(text_in(option.get("examples")).splitlines()),
    )
