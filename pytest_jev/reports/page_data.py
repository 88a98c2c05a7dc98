"""What the page's scripts are given: the misses, and the queue of doubtful labels."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_jev.base.run import Call
from pytest_jev.gate.misses import cause_of_miss, missed_labels, most_confident_misses
from pytest_jev.gate.pairs import tools_of
from pytest_jev.grading.answer import Checks
from pytest_jev.grading.checks import forbidding_entry
from pytest_jev.grading.outcomes import Outcome, Results, confidence_of, only_forbids
from pytest_jev.reports.accuracy import shows
from pytest_jev.reports.label_words import call_in_words, label_in_words
from pytest_jev.reports.mistakes import full_request, pick_or_fallback
from pytest_jev.reports.plain_names import cause_title
from pytest_jev.reports.step_details import answer_details
from pytest_jev.reports.study.doubtful_labels import Doubt, doubtful_labels
from pytest_jev.reports.study.figures import Study
from pytest_jev.wording.cautions import FLAWS
from pytest_jev.wording.phrases import listed

_SINCE_A_PASS = ("broken", "not retried", "flaky", "near tie")
_MOST_OPTIONS = 10
_MOST_DOUBTS = 300
_MOST_STATE_CHARACTERS = 16_000_000
_LONGEST_STATE_LINE = 4000

_compact_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def page_data(studies: Mapping[str, Study]) -> dict[str, Any]:
    """Gather the data from each router's study, by its prefix. A text that steps share is stored once."""
    texts: dict[str, int] = {}
    prefixes = {study.results.router: prefix for prefix, study in studies.items()}
    broken = {step_id for study in studies.values() for step_id in _right_before(study.results)}
    doubts = doubtful_labels({study.results.router: study.steps for study in studies.values()}, broken)
    open_doubts = [doubt for doubt in doubts if not doubt.step.reviewed]
    queue = [_queued(doubt, prefixes, texts) for doubt in open_doubts[:_MOST_DOUBTS]]
    catalogs = {key: each for study in studies.values() for key, each in study.results.catalogs.items()}
    steps = {step.id: step for study in studies.values() for step in study.results.steps}
    room = _MOST_STATE_CHARACTERS // max(len(studies), 1)
    routers = [
        {"prefix": prefix, "misses": list(_misses(study, texts, room))} for prefix, study in studies.items()
    ]
    return {
        "routers": routers,
        "doubts": queue,
        "doubtful": len(open_doubts),
        "reviewed": len(doubts) - len(open_doubts),
        # All of them, since a mark from an earlier report may be on a step that is no longer in doubt.
        "steps": list(map(_markable, steps.values())),
        "skipped": [step_id for study in studies.values() for step_id in study.results.skipped],
        # No label can name a neighbour's tool.
        "tools": {
            key: [tool.name for tool in catalog.tools if not tool.neighbour]
            for key, catalog in catalogs.items()
        },
        "texts": list(texts),
    }


def _right_before(results: Results) -> Iterator[str]:
    """Yield the ids of the steps that miss now, and were right when they were accepted."""
    if results.regression:
        yield from (flip.id for flip in results.regression.broken)
    yield from (step.id for step in results.steps if step.verdict and step.verdict.kind in _SINCE_A_PASS)


def _queued(doubt: Doubt, prefixes: Mapping[str, str], texts: dict[str, int]) -> dict[str, Any]:
    step = doubt.step
    return {
        "id": step.id,
        "request": _index(full_request(step), texts),
        "last_call": step.last_call,
        "label": label_in_words(step),
        "pick": step.choice,
        "previous": step.previous,
        "reasons": doubt.reasons,
        "missed_in": None if step.hit else prefixes[doubt.router],
    }


def _markable(step: Outcome) -> list[object]:
    """List what the page needs to check a mark and to write its row, in the order that marks.js reads."""
    return [step.id, step.fingerprint, tools_of(step), step.catalog, _always_forbidden(step), step.reviewed]


def _always_forbidden(step: Outcome) -> list[str]:
    """List the tools that relabel would refuse as the step's label."""
    checks = step.checks or Checks()
    return [tool for tool in checks.forbidden_tools if forbidding_entry(Call(tool), checks)]


def _index(text: str, texts: dict[str, int]) -> int:
    return texts.setdefault(text, len(texts))


def _misses(study: Study, texts: dict[str, int], room: int) -> Iterator[dict[str, Any]]:
    has_menus = shows(study, "coverage")
    for miss in most_confident_misses(study.steps):
        state = None
        if miss.state is not None and room > 0:
            lines = list(_state_lines(miss.state))
            room -= sum(len(text) for line in lines for text in line if text not in texts)
            state = [[_index(text, texts) for text in line] for line in lines]
        confidence = confidence_of(miss)
        facts = [*_facts(miss), ("Menu", _menu(miss, study) if has_menus else None)]
        yield {
            "id": miss.id,
            "request": _index(full_request(miss), texts),
            "after": miss.last_call and f"after {miss.last_call}",
            "label": label_in_words(miss),
            "labels": missed_labels(miss),
            "pick": pick_or_fallback(miss),
            "call": _call_at_fault(miss),
            "cause": cause_title(cause_of_miss(miss)),
            "confidence": None if confidence is None else f"{confidence:.2f}",
            "tags": [*miss.tags, miss.agent or ""],
            "options": _options(miss),
            "answer": answer_details(miss),
            "facts": [fact for fact in facts if fact[1]],
            "state": state,
        }


def _call_at_fault(miss: Outcome) -> str | None:
    """The pick with its arguments, where those made the miss."""
    if miss.args_hit is not False:
        return None
    return next((call_in_words(call) for call in miss.calls if call.tool == miss.choice), None)


def _options(miss: Outcome) -> list[tuple[str, float, str]]:
    """The likeliest options, and the pick and the right ones wherever they rank."""
    if not miss.probabilities:
        return []
    right = () if only_forbids(miss) else miss.serves
    options = dict.fromkeys(right, 0.0) | miss.probabilities
    ranked = sorted(options.items(), key=lambda item: -item[1])
    roles = dict.fromkeys(right, "right") | {miss.choice: "pick"}
    return [
        (name, round(probability, 4), roles.get(name, ""))
        for place, (name, probability) in enumerate(ranked)
        if name in roles or (probability and place < _MOST_OPTIONS)
    ]


def _menu(miss: Outcome, study: Study) -> str:
    menu = study.view.menu(miss)
    if len(menu) == len(study.view.names[miss.catalog]):
        return "the full catalog"
    return listed(menu)


def _facts(miss: Outcome) -> Iterator[tuple[str, str | None]]:
    yield "Expected", label_in_words(miss) if miss.checks else None
    yield "Why it misses", miss.miss
    yield "The reply", miss.flaw and FLAWS.get(miss.flaw, miss.flaw)
    yield "Against its parameters", miss.invalid_args
    yield "Last call", miss.last_call
    yield "Late pick", miss.choice if miss.fallback else None
    yield "Previous tool", None if miss.last_call else miss.previous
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
                item = "\n".join(f"{name}: {_format_value(part)}" for name, part in item.items())
            text = _format_value(item)
            cut = f" ... ({len(text):,} characters in all)" if len(text) > _LONGEST_STATE_LINE else ""
            yield "" if index else str(key), text[:_LONGEST_STATE_LINE] + cut


def _format_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    return _compact_json(value)
