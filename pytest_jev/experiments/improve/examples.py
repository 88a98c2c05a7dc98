"""Chooses each tool's most typical requests, of those that are fit to quote, to add as its examples."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_jev.base.redaction import REDACTED_KEY, fit_to_show
from pytest_jev.base.tools import NO_TOOL, Catalog, Tool
from pytest_jev.grading.logged_calls import failed_call
from pytest_jev.providers.free.lexical import words
from pytest_jev.suite.steps import Case

# These were chosen by cross-validation within the tune halves of ToolE and tau-bench, and on the example.
_MOST_EXAMPLES = 4
# What a stem is worth that no other request of the tool holds, where each that does adds 1.
_UNSHARED = 0.5
# What is left of a stem's worth once an example holds it.
_COVERED = 0.3
# Added to a request's length, so that the shortest do not win for being short.
_EXTRA_WORDS = 5
_LONGEST_REQUEST = 200
_STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|square|terrace"
# A harmless request that is passed over costs little, since a tool has others.
_PERSONAL = re.compile(
    "|".join(
        [
            # An account, order, phone or card number, a postcode or an IP address.
            r"\d(?:[ ().,/-]{0,2}\d){2}",
            r"(?i:#|\b(?:id|no|nr|number|order|account|ticket|invoice|user|customer)\b[ .:]{0,3})\d",
            # A code or user name: ZFA04Y, OPS-12, MSJUOP, ann_lee, or half of the postcode N1 9GU.
            r"(?=[A-Za-z0-9-]{5})(?:[A-Za-z]+-?\d|\d+[A-Za-z]+\d|\d+[A-Z]{2})",
            r"\b[A-Z]{6,}\b|\w_\w|\b\d[A-Z]{2}\b",
            # An email address or handle, a web address, or a path from the root or the home folder.
            r"@\w|://|\bwww\.|\w\.(?:com|org|net|io|edu|gov|co|dev|ai)\b",
            r"(?<![\w.])~?/[\w.-]+/|\\\w",
            # A street address, with its number first or last.
            rf"(?i:\b\d+\w?,? (?:\w+ ){{1,3}}(?:{_STREET})\b|\b\d+\w?,? (?:rue|via|calle)\b)",
            r"(?i:(?:stra(?:ß|ss)e|str\.|weg|platz|straat|gatan) \d)",
            REDACTED_KEY,
            r"(?i:[\[<]redacted)|\[\.\.\. \d+ more",
        ]
    )
)


def requests_by_tool(cases: Sequence[Case]) -> dict[str, list[str]]:
    """The distinct requests that led straight to one tool, or to "no tool", and never to another."""
    labels: dict[str, set[str]] = defaultdict(set)
    for case in cases:
        # Later in a run, a call follows from the results so far more than from the user's words.
        if case.step.user and not case.step.chain and not case.only_forbids and not failed_call(case.step):
            labels[" ".join(case.step.user.split())].update(case.expected or [NO_TOOL])
    requests = defaultdict(list)
    for request, tools in labels.items():
        if len(tools) == 1:
            requests[tools.pop()].append(request)
    return dict(requests)


def with_typical_examples(catalog: Catalog, cases: Sequence[Case]) -> Catalog:
    requests = requests_by_tool(cases)
    stems = {request: set(words(request)) for own in requests.values() for request in own}
    holders = Counter(stem for held in stems.values() for stem in held)
    # The 1 keeps a stem of some worth in a suite where every request holds it.
    rarity = {stem: math.log((len(stems) + 1) / count) for stem, count in holders.items()}
    tools = []
    for tool in catalog:
        own = {request: stems[request] for request in requests.get(tool.name, ())}
        tools.append(replace(tool, examples=(*tool.examples, *_typical(tool, own, rarity))))
    return replace(catalog, tools=tuple(tools))


def _typical(tool: Tool, stems: Mapping[str, set[str]], rarity: Mapping[str, float]) -> list[str]:
    """A greedy choice, in which a stem is worth more the rarer it is elsewhere and the commoner here."""
    holders = Counter(stem for held in stems.values() for stem in held)
    worth = {stem: rarity[stem] * (count - 1 + _UNSHARED) for stem, count in holders.items()}
    covered = {stem for example in tool.examples for stem in words(example)}

    def score(request: str) -> float:
        values = (worth[stem] * (_COVERED if stem in covered else 1) for stem in stems[request])
        return math.fsum(values) / math.sqrt(len(request.split()) + _EXTRA_WORDS)

    unused = [request for request in stems if request not in tool.examples]
    # About half of a tool's requests stay unquoted, to judge the examples on.
    room = min(_MOST_EXAMPLES, math.ceil(len(stems) / 2)) - (len(stems) - len(unused))
    candidates = [request for request in unused if stems[request] and quotable(request)]
    chosen: list[str] = []
    while candidates and len(chosen) < room:
        chosen.append(max(candidates, key=score))
        candidates.remove(chosen[-1])
        covered |= stems[chosen[-1]]
    return chosen


def quotable(request: str) -> str | None:
    """The request on one line. None if it is long, or holds an id, an address or a secret."""
    line = " ".join(request.split())
    if not line or len(line) > _LONGEST_REQUEST or not line.isprintable():
        return None
    if _PERSONAL.search(line) or fit_to_show(line) != line:
        return None
    return line
