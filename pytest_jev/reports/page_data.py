"""What the page's scripts are given: the misses, and the queue of doubtful labels."""

import json
from collections.abc import Iterator
from typing import Any

from pytest_jev.analysis.doubtful_labels import doubtful_labels
from pytest_jev.analysis.misses import most_confident_misses
from pytest_jev.analysis.pairs import tools_of
from pytest_jev.analysis.study import Study
from pytest_jev.model.decision import State
from pytest_jev.model.results import Outcome
from pytest_jev.reports.mistakes import miss_row
from pytest_jev.reports.phrases import listed

_MOST_OPTIONS = 10
_MOST_DOUBTS = 300
_MOST_STATE_CHARACTERS = 16_000_000
_LONGEST_STATE_LINE = 4000

_compact_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def page_data(study: Study) -> dict[str, Any]:
    """The steps of a run repeat most of their state, so each text is stored once, and named by its index."""
    texts: dict[str, int] = {}
    doubts = doubtful_labels(study.steps)
    queue = [
        {
            "id": doubt.step.id,
            "request": _index(_request_of(doubt.step), texts),
            "labels": tools_of(doubt.step),
            "pick": doubt.step.choice,
            "previous": doubt.step.previous,
            "catalog": doubt.step.catalog,
            "reasons": doubt.reasons,
            "missed": not doubt.step.hit,
        }
        for doubt in doubts[:_MOST_DOUBTS]
    ]
    return {
        "misses": list(_misses(study, texts)),
        "doubts": queue,
        "doubtful": len(doubts),
        "tools": {entry["catalog"]: study.view.names[str(entry["catalog"])] for entry in queue},
        "texts": list(texts),
    }


def _index(text: str, texts: dict[str, int]) -> int:
    return texts.setdefault(text, len(texts))


def _request_of(step: Outcome) -> str:
    """Whole where the state was kept."""
    if step.state is None:
        return step.request
    return State(step.state).request


def _misses(study: Study, texts: dict[str, int]) -> Iterator[dict[str, Any]]:
    room = _MOST_STATE_CHARACTERS
    for miss in most_confident_misses(study.steps):
        state = None
        if miss.state is not None and room > 0:
            lines = list(_state_lines(miss.state))
            room -= sum(len(text) for line in lines for text in line if text not in texts)
            state = [[_index(text, texts) for text in line] for line in lines]
        step_id, _, _, pick, cause, confidence = miss_row(miss)
        yield {
            "id": step_id,
            "request": _index(_request_of(miss), texts),
            "labels": tools_of(miss),
            "pick": pick,
            "cause": cause,
            "confidence": confidence,
            "tags": [*miss.tags, miss.agent or ""],
            "options": _options(miss),
            "facts": [fact for fact in _facts(miss, study) if fact[1]],
            "state": state,
        }


def _options(miss: Outcome) -> list[tuple[str, float, str]]:
    """The likeliest options, and the pick and the right ones wherever they rank."""
    if not miss.probabilities:
        return []
    options = dict.fromkeys(miss.serves, 0.0) | miss.probabilities
    ranked = sorted(options.items(), key=lambda item: -item[1])
    roles = dict.fromkeys(miss.serves, "right") | {miss.choice: "pick"}
    return [
        (name, round(probability, 4), roles.get(name, ""))
        for place, (name, probability) in enumerate(ranked)
        if name in roles or (probability and place < _MOST_OPTIONS)
    ]


def _facts(miss: Outcome, study: Study) -> Iterator[tuple[str, str | None]]:
    menu = study.view.menu(miss)
    is_full = len(menu) == len(study.view.names[miss.catalog])
    yield "Menu", "the full catalog" if is_full else listed(menu)
    yield "Late pick", miss.choice if miss.fallback else None
    yield "Previous tool", miss.previous
    yield "Called next", listed(miss.upcoming)
    yield "Chain", " > ".join(miss.chain) if miss.expected_chain else None
    yield "Shortlist", listed(miss.shortlist or ())
    yield "Agent", miss.agent
    yield "Tags", listed(miss.tags)
    yield "Suspect", "a call failed or got no result" if miss.suspect else None
    yield "Notes", "\n".join(miss.notes)


def _state_lines(state: Any) -> Iterator[tuple[str, str]]:
    parts = state if isinstance(state, dict) else {"state": state}
    for key, value in parts.items():
        items = value if isinstance(value, list) and value else [value]
        for index, item in enumerate(items):
            if isinstance(item, dict):
                item = "\n".join(f"{name}: {_as_text(part)}" for name, part in item.items())
            text = _as_text(item)
            cut = f" ... ({len(text):,} characters in all)" if len(text) > _LONGEST_STATE_LINE else ""
            yield "" if index else str(key), text[:_LONGEST_STATE_LINE] + cut


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return _compact_json(value)
