"""What a report's terms mean. Each section explains those that it uses."""

import re
from collections.abc import Iterator

from pytest_jev.reports.blocks import Flips, HeatMap, Listing, Section, Table, text_rows

TERMS = {
    "step": "one call to the agent's model, with what it should do next",
    "label": "what is right on a step",
    "pick": "the router's answer",
    "hit": "an answer that the label or an equivalence rule allows",
    "no_tool": "the option to call nothing, and answer in words",
    "group": "steps that are alike, such as those of one run",
    "baseline": "the accepted results that this run is held to",
    "paired": "measured both in the baseline and now",
    "anchor": "each step's answer from when it was first accepted",
    "decisive": "the probability on the right tools moved by 0.25 or more, or the router gives none; "
    "on a repeated step, its answers agree, before and now",
    "held": "the flip repeated when the old and the new request were asked again",
    "fallback": "an answer that was late or unusable, which counts as a miss",
    "suspect": "the agent's own call failed or got no result",
    "stale": "recorded for a request that has changed since",
    "state": "what the router is sent of the run so far, unless it gets the whole history",
    "confidence": "how sure the router was of its pick, from 0 to 1",
    "top1": "the share of steps with a tool on which the pick is a hit",
    "abstain": "the share of steps without a tool on which the router picks none",
    "repeat_last": "the share of steps that call the previous tool again",
    "coverage": "the share of steps with a tool whose menu holds a right one",
    "strict": "by exact name, without equivalence rules",
    "Wilson": "a 95% interval that takes the steps as independent",
    "clustered": "a 95% interval that allows for a group's steps being alike",
    "lower bound": "the low end of the 95% interval",
    "menu": "the part of the catalog that the agent's model is offered",
    "top2 menu": "the two likeliest tools",
    "guarded menu": "the pick and the previous tool, or all tools when either is missing",
    "pick-or-last menu": "the pick and the previous tool",
    "top2-or-last menu": "the two likeliest tools and the previous one",
    "restricted": "offered fewer tools than the catalog has",
    "ECE": "the mean gap between a pick's probability and its hit rate",
    "Brier": "the mean squared error of the pick's probability",
}
# The page's head explains these once, since every section uses them.
BASIC_TERMS = ("step", "label", "pick", "hit")
_PATTERNS = {term: re.compile(rf"(?<![\w-]){re.escape(term)}s?(?![\w-])", re.IGNORECASE) for term in TERMS}


def terms_in(text: str) -> dict[str, str]:
    return {term: TERMS[term] for term, pattern in _PATTERNS.items() if pattern.search(text)}


def further_terms(text: str) -> dict[str, str]:
    return {term: meaning for term, meaning in terms_in(text).items() if term not in BASIC_TERMS}


def section_terms(section: Section) -> dict[str, str]:
    found = further_terms("\n".join(_texts(section)))
    if "free baselines" in " ".join(_texts(section)):
        found.pop("baseline", None)
    return found


def _texts(section: Section) -> Iterator[str]:
    for block in section.blocks:
        if isinstance(block, str):
            yield block
        elif isinstance(block, Table):
            yield from (block.title, block.note)
            yield from (cell for row in text_rows(block)[0][:30] for cell in row)
        elif isinstance(block, Listing):
            yield from block.lines
        elif isinstance(block, Flips):
            yield from {"decisive" if row.flip.held is None else "held" for row in block.flips}
        elif isinstance(block, HeatMap):
            yield from block.columns
