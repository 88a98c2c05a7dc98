"""Why a step's recording no longer fits, and what a new one would cost."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pytest_jev.apis.table import parts_of, refusal_of
from pytest_jev.model.catalog import Catalog, Tool
from pytest_jev.model.changes import catalog_changes, changed_words
from pytest_jev.model.decision import text_in
from pytest_jev.model.json_values import dig
from pytest_jev.recording.cassette import Exchange
from pytest_jev.recording.replay import Playback
from pytest_jev.spending.prices import estimated_cost
from pytest_jev.transport.messages import Reply, Request

NEVER_RECORDED = "never recorded"
_ADDED_OR_REMOVED = re.compile(r"tool (.+) (added|removed)")


@dataclass(frozen=True, slots=True)
class Staleness:
    causes: tuple[str, ...]
    # None where the price is unknown.
    cost_usd: float | None
    # Why the service would refuse the new request.
    refusal: str | None = None


@dataclass(frozen=True, slots=True)
class Narrowing:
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
        return Staleness((playback.damage,), 0.0) if playback.damage else None
    if playback.damage:
        causes = [playback.damage]
    elif playback.unused:
        changes = map(narrowing.true_cause, _causes(playback.unused[0], request))
        causes = list(dict.fromkeys(changes)) or ["the request changed"]
    else:
        causes = [NEVER_RECORDED]
    return Staleness(tuple(causes), estimated_cost(request), refusal_of(request))


def _causes(recorded: Exchange, request: Request) -> Iterator[str]:
    _, url, body = recorded.asked
    if url != request.endpoint.url:
        yield f"the url changed: {url} -> {request.endpoint.url}"
    old, new = (Reply(200, text).data or {} for text in (body, request.body))
    if old.get("model") != new.get("model"):
        yield f"the model changed: {old.get('model')} -> {new.get('model')}"
    (old_state, old_question, old_options), (state, question, options) = parts_of(old), parts_of(new)
    yield from _option_changes(json.dumps(old_options), json.dumps(options))
    if old_question != question:
        yield f"the question changed: {changed_words(old_question, question)}"
    if json.dumps(old_state) != json.dumps(state):
        keys = [*old_state, *state] if isinstance(old_state, dict) and isinstance(state, dict) else []
        changed = ", ".join(key for key in dict.fromkeys(keys) if old_state.get(key) != state.get(key))
        yield f"the state changed: {changed}" if changed else "the state changed"


@lru_cache(maxsize=64)
def _option_changes(old_json: str, new_json: str) -> list[str]:
    old, new = json.loads(old_json), json.loads(new_json)
    return catalog_changes(_catalog(old), _catalog(new)) + [
        f"tool {name} has other parameters"
        for name in new
        if name in old and dig(old[name], "parameters") != dig(new[name], "parameters")
    ]


def _catalog(options: dict[str, Any]) -> Catalog:
    return Catalog(
        tuple(
            Tool(
                name,
                text_in(option.get("description", option) if isinstance(option, dict) else option),
                examples=tuple(text_in(dig(option, "examples")).splitlines()),
            )
            for name, option in options.items()
        )
    )
