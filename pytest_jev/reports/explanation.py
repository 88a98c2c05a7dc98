"""How one step was routed and scored, for a terminal."""

import json
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Any

from pytest_jev.base.tools import NO_TOOL
from pytest_jev.gate.misses import CAUSES, cause_of_miss
from pytest_jev.grading.menus import menu_of
from pytest_jev.grading.outcomes import STRICT, Outcome, ended_at, only_forbids
from pytest_jev.reports.label_words import label_in_words, turn_lines
from pytest_jev.reports.study.confidence import far_from_likeliest
from pytest_jev.wording.cautions import FLAWS
from pytest_jev.wording.phrases import dollars, listed, milliseconds

_BAR = 20


def explanation_lines(step: Outcome, state: Any, names: Sequence[str], policy: str) -> Iterator[str]:
    """Describe one step's label, answer and state. `names` are the catalog's tools."""
    yield (f"Label: {label_in_words(step)}" + " (suspect: a call failed or got no result)" * step.suspect)
    if step.error is not None:
        yield f"Not measured: {step.error}"
    else:
        yield from _answer_lines(step)
        yield from _menu_lines(step, names, policy)
        if step.notes:
            yield "\nThe router's notes:"
            yield from (indent(note, "  ") for note in step.notes)
        yield from _option_lines(step, names)
    if state is not None:
        yield "\nState:"
        yield indent(json.dumps(state, indent=2, ensure_ascii=False, default=str), "  ")


def _answer_lines(step: Outcome) -> Iterator[str]:
    yield f"Pick: {step.choice or 'none'}"
    yield from _turn_lines(step)
    if step.hit and step.rule is None:
        yield "Result: hit"
    elif step.hit:
        yield "Result: hit, by " + ("exact name (strict)" if step.rule == STRICT else f"the rule {step.rule}")
    else:
        cause = cause_of_miss(step)
        yield f"Result: miss ({cause}{f': {step.fallback}' if step.fallback else ''}). {CAUSES[cause]}"
        if step.flaw:
            yield f"The reply: {FLAWS.get(step.flaw, step.flaw)}"
        if step.miss:
            yield f"Why: {step.miss}"
        if step.rule is None and not only_forbids(step):
            yield f"Would be a hit: {listed([f'{name} ({rule})' for name, rule in step.serves.items()])}"
    if step.invalid_args:
        yield f"Arguments that fail the tool's parameters: {step.invalid_args}"
    if step.unchecked:
        yield "Arguments were not checked, since the router gives only names."
    if ended_at(step):
        yield f"It ended at {ended_at(step)}, which is no lookup, so a forbidden call might have come next."
    if step.expected_chain:
        verdict = "right" if step.chain_hit else f"wrong; it should be {' > '.join(step.expected_chain)}"
        yield f"Chain: {' > '.join(step.chain) or 'none'} ({verdict})"
    facts = [
        step.model or "an unnamed model",
        "" if step.confidence is None else f"confidence {step.confidence:.2f}",
        "" if step.latency_ms is None else milliseconds(step.latency_ms),
        "" if step.cost_usd is None else dollars(step.cost_usd),
    ]
    yield f"Answered by: {', '.join(filter(None, facts))}"


def _turn_lines(step: Outcome) -> Iterator[str]:
    if step.calls and not step.repeats:
        yield from (f"  {line}" for line in turn_lines(step, step))
    for number, (attempt, miss) in enumerate(zip(step.repeats, step.repeat_misses, strict=True), 1):
        yield f"  answer {number}: {miss or 'hit'}"
        yield from (f"    {line}" for line in turn_lines(attempt, step))


def _menu_lines(step: Outcome, names: Sequence[str], policy: str) -> Iterator[str]:
    menu = menu_of(step, names, policy)
    offered = f"the full catalog of {len(names)}" if len(menu) == len(names) else listed(menu)
    holds = "no right tool" if step.serves.keys().isdisjoint(menu) else "a right tool"
    yield f"Previous tool: {step.previous or 'none'}"
    yield f"Menu ({policy}): {offered}" + f"; it holds {holds}" * bool(step.expected)
    if step.shortlist is not None:
        yield f"Shortlist: {listed(step.shortlist) or 'empty'}"
    if step.unavailable:
        yield f"Unavailable: {listed(step.unavailable)}"


def _option_lines(step: Outcome, names: Sequence[str]) -> Iterator[str]:
    if not step.probabilities:
        yield "\nThe router gave no probabilities."
        return
    yield "\nProbabilities:"
    options = dict.fromkeys([*names, NO_TOOL], 0.0) | step.probabilities
    for name, probability in sorted(options.items(), key=lambda item: -item[1]):
        roles = ["pick"] * (name == step.choice) + ["right"] * (name in step.serves)
        bar = "#" * round(min(probability, 1) * _BAR)
        yield f"  {probability:.3f} {bar:<{_BAR}} {name}" + f"  <- {', '.join(roles)}" * bool(roles)
    for _, likeliest in far_from_likeliest([step]):
        yield f"The pick is far below the likeliest option, {likeliest}; the pick is what is scored."
