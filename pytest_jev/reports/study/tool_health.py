"""What the results say about the catalog itself."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_jev.gate.misses import mix_ups
from pytest_jev.grading.answer import tools_called
from pytest_jev.grading.metrics import rate
from pytest_jev.grading.outcomes import Figure, Outcome, ToolRecord
from pytest_jev.providers.free import lexical

_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W_]+")
_ALIKE = 0.25
_MOST_WORDS = 6


@dataclass(frozen=True)
class LookAlike:
    """Two tools that are described alike, of which at least one took the other's steps."""

    first: str
    second: str
    similarity: float
    taken_by_first: int
    taken_by_second: int
    shared_words: tuple[str, ...]


def unexercised(steps: Sequence[Outcome], tools: Mapping[str, ToolRecord]) -> list[str]:
    called = {name for step in steps for name in step.expected}
    return [name for name in tools if name not in called]


def never_picked(steps: Sequence[Outcome], tools: Mapping[str, ToolRecord]) -> list[str]:
    picked = {name for step in steps if not step.fallback for name in (step.choice, *tools_called(step))}
    return [name for name in tools if name not in picked]


def shortlist_recall(steps: Sequence[Outcome]) -> Figure:
    """How often a first stage kept a right tool, over the steps with a tool and a shortlist."""
    return rate(
        (step.group, not step.serves.keys().isdisjoint(step.shortlist))
        for step in steps
        if step.expected and step.shortlist is not None
    )


def look_alikes(steps: Sequence[Outcome], tools: Mapping[str, ToolRecord]) -> list[LookAlike]:
    """Find similar tools that took each other's steps, by the cosine of their rarity-weighted words."""
    stolen = mix_ups(steps)
    weights = _word_weights(tools)
    found = []
    pairs = {tuple(sorted(pair)) for pair in stolen if len(tools.keys() & pair) == 2}
    for first, second in pairs:
        one, other = weights[first], weights[second]
        shared = {word: one[word] * other[word] for word in sorted(one.keys() & other.keys())}
        similarity = sum(shared.values())
        if similarity >= _ALIKE:
            words = tuple(sorted(shared, key=shared.__getitem__, reverse=True)[:_MOST_WORDS])
            found.append(
                LookAlike(first, second, similarity, stolen[second, first], stolen[first, second], words)
            )
    return sorted(
        found, key=lambda pair: (-pair.taken_by_first - pair.taken_by_second, pair.first, pair.second)
    )


def _telling_words(text: str) -> set[str]:
    """Return the text's words as written, without those that the lexical router ignores."""
    return {word.casefold() for word in _WORD.findall(text) if lexical.words(word)}


def _word_weights(tools: Mapping[str, ToolRecord]) -> dict[str, dict[str, float]]:
    words = {
        name: _telling_words(" ".join([name, tool.description, *tool.examples]))
        for name, tool in tools.items()
    }
    spread = Counter(word for each in words.values() for word in each)
    weights = {}
    for name, each in words.items():
        rarity = {word: math.log(1 + len(tools) / spread[word]) for word in sorted(each)}
        length = math.hypot(*rarity.values())
        weights[name] = {word: weight / length for word, weight in rarity.items()}
    return weights
