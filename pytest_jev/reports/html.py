"""The report as one HTML file that needs no network."""

import base64
import hashlib
import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pytest_jev.analysis.misses import most_confident_misses
from pytest_jev.analysis.study import Study
from pytest_jev.files.text import printable
from pytest_jev.model.results import Outcome, Results
from pytest_jev.reports import phrases
from pytest_jev.reports.headlines import answers, notices, status
from pytest_jev.reports.mistakes import miss_row
from pytest_jev.reports.outline import study_sections, verdict_sections

_MOST_ROWS = 300
_MOST_OPTIONS = 10
_MOST_STATE_CHARACTERS = 16_000_000
_LONGEST_STATE_LINE = 4000
_compact_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def render_html(results: Results) -> str:
    loader = PackageLoader("pytest_jev.reports", "page")
    pages = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.globals.update(kind=_kind, phrases=phrases, most_rows=_MOST_ROWS)
    pages.filters["runs"] = lambda blocks: [(kind, list(run)) for kind, run in groupby(blocks, _kind)]
    style, script = (loader.get_source(pages, name)[0] for name in ("style.css", "misses.js"))
    study = Study(results)
    page = pages.get_template("report.html").render(
        results=results,
        study=study,
        groups=len({step.group for step in study.steps}),
        status=status(results),
        notices=notices(results),
        answers=answers(study),
        sections=[*verdict_sections(study), *study_sections(study)],
        misses=_misses(study),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(page)


def _kind(value: object) -> str:
    return type(value).__name__


def _misses(study: Study) -> dict[str, Any]:
    """The list's data. The steps of a run repeat most of their state, so each text is stored once."""
    texts: dict[str, int] = {}
    room = _MOST_STATE_CHARACTERS
    entries = []
    for miss in most_confident_misses(study.steps):
        state = None
        if miss.state is not None and room > 0:
            lines = list(_state_lines(miss.state))
            room -= sum(len(text) for line in lines for text in line if text not in texts)
            state = [[texts.setdefault(text, len(texts)) for text in line] for line in lines]
        entries.append(
            {
                "row": miss_row(miss),
                "labels": miss.expected,
                "tags": [*miss.tags, miss.agent or ""],
                "options": _options(miss),
                "facts": [fact for fact in _facts(miss, study) if fact[1]],
                "state": state,
            }
        )
    return {"entries": entries, "texts": list(texts)}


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
    yield "Menu", "the full catalog" if is_full else phrases.listed(menu)
    yield "Late pick", miss.choice if miss.fallback else None
    yield "Previous tool", miss.previous
    yield "Called next", phrases.listed(miss.upcoming)
    yield "Chain", " > ".join(miss.chain) if miss.expected_chain else None
    yield "Shortlist", phrases.listed(miss.shortlist or ())
    yield "Agent", miss.agent
    yield "Tags", phrases.listed(miss.tags)
    yield "Suspect", "a call failed or got no result" if miss.suspect else None
    yield "Notes", "\n".join(miss.notes)


def _state_lines(state: Any) -> Iterator[tuple[str, str]]:
    for key, value in state.items() if isinstance(state, dict) else [("state", state)]:
        for index, item in enumerate(value if isinstance(value, list) and value else [value]):
            if isinstance(item, dict):
                item = "\n".join(f"{name}: {_as_text(part)}" for name, part in item.items())
            text = _as_text(item)
            cut = f" ... ({len(text):,} characters in all)" if len(text) > _LONGEST_STATE_LINE else ""
            yield "" if index else str(key), text[:_LONGEST_STATE_LINE] + cut


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else _compact_json(value)
