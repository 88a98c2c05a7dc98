"""What a report's terms mean. Each section explains those that it uses."""

import re
from collections.abc import Container, Iterator

from pytest_jev.reports.blocks import Flips, HeatMap, Listing, Section, Table, text_rows

TERMS = {
    "case": "a request that someone wrote down, with the call that it should get",
    "step": "one tested request: a case, or a moment of a logged conversation",
    "router": "a fast model or program that only chooses the tool",
    "label": "the tool that a step expects",
    "pick": "the tool that was chosen",
    "hit": "a right answer",
    "no_tool": "calling nothing, and answering in words",
    "group": "steps that belong together, such as those of one conversation",
    "baseline": "the last run that was accepted, with which this one is compared",
    "threshold": "a limit on a figure, from the project's settings",
    "p": "how often chance alone would give a loss this large, where 1 is always",
    "paired": "measured both in the baseline and now",
    "anchor": "each step's answer from when it was first accepted",
    "near tie": "the right tool's probability moved by less than 0.25, as it can by chance",
    "fallback": "an answer that was late or unusable, which counts as a miss",
    "suspect": "the logged agent's own call failed or got no result",
    "stale": "recorded for a request or tools that have changed since",
    "confidence": "how sure the router was of its pick, from 0 to 1",
    "coverage": "the share of steps whose menu has a right tool",
    "strict": "by exact name, without the project's rules on which tools count as the same",
    "95% interval": "the range in which the true rate probably lies, given this many steps",
    "lower bound": "the low end of the 95% interval",
    "menu": "the short list of tools that a router passes on to the chat model",
    "top2 menu": "the two likeliest tools",
    "guarded menu": "the pick and the previous tool, or all tools when either is missing",
    "pick-or-last menu": "the pick and the previous tool",
    "top2-or-last menu": "the two likeliest tools and the previous one",
    "restricted": "offered fewer tools than the catalog has",
    "repeat-last": "guessing the previous tool again, which gives no guess for a conversation's first call",
    "most-frequent": "guessing the tool that the other conversations and cases call most",
    "ECE": "the mean gap between a pick's probability and its hit rate",
    "Brier": "the mean squared error of the pick's probability",
}
# The head of the report explains these, and nearly every section uses them.
_BASIC_TERMS = ("case", "step", "baseline")
_PATTERNS = {term: re.compile(rf"(?<![\w-]){re.escape(term)}s?(?![\w>-])", re.IGNORECASE) for term in TERMS}


def terms_in(text: str, known: Container[str] = ()) -> dict[str, str]:
    return {
        term: TERMS[term] for term, pattern in _PATTERNS.items() if term not in known and pattern.search(text)
    }


def section_terms(section: Section) -> dict[str, str]:
    return terms_in("\n".join(_texts(section)), _BASIC_TERMS)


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
            yield from {row.evidence for row in block.flips}
        elif isinstance(block, HeatMap):
            yield from block.columns
