"""BM25 over the options' names, descriptions and examples."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pytest_jev.base.decision import text_in

# Part of every request, so that a change of the algorithm must raise it and makes recordings stale.
MODEL = "local-bm25-1"

_K1, _B = 1.2, 0.75
_NAME_REPEATS = 2
# Parts of a built state count for less, the further they are from the decision at hand.
_WEIGHTS = {"latest_message": 1.0, "first_message": 0.3, "recent_calls": 0.15, "context": 0.0, "agent": 0.0}
_OTHER_WEIGHT = 0.15
# The score of "no tool": under one rare word of the request, over one that many options share.
MIN_SCORE = 0.45
_SHARPNESS = 4.0
# A word that both of two options hold is not common for that, and must not lose to "no tool".
_FEWEST_OPTIONS = 6

# Chinese, Japanese, Korean, Thai and Lao, where spaces do not set a word apart.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
# Their vowel signs are not letters to \w, which would cut words into pieces.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
# Slow to compile, so that is left to its first use.
_WORD = f"([{_UNSPACED}]+)|[{_INDIC}]+|[^\\W_{_UNSPACED}]+"
_ACCENT = re.compile("[\u0300-\u036f]")
_CAMEL_JOINT = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Taken off in turn: a plural, a suffix, and a consonant that the suffix doubled.
_ENDINGS = (
    re.compile(r"(?<=..[^su])s$"),
    re.compile(r"(?<=...)(?:at(?:ion|ing|ed|e|or)|ion|ing|ied?|ed|e|(?<![aeou])y(?:ing)?)$"),
    re.compile(r"(?<=..([bdgmnprt]))\1$|(?<=...el)l$"),
)
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the of to in on at by for from with and or is are was were be been it its this that these "
        "i me my we us our you your he she they them their can could would will should do does did have has "
        "those had as if so not no s t ll m d re ve please what which who how there about into than "
        "then just",
    )
)


def words(text: str) -> list[str]:
    """Stems of the words, with snake_case and camelCase split. CJK text gives pairs of characters."""
    found = []
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    for match in re.finditer(_WORD, _CAMEL_JOINT.sub(" ", plain).casefold()):
        unspaced = match[1]
        if unspaced:
            found += [unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1))]
        elif match[0] not in _STOP_WORDS:
            found.append(_stem(match[0]))
    return found


@lru_cache(maxsize=16384)
def _stem(word: str) -> str:
    for ending in _ENDINGS:
        word = ending.sub("", word)
    return word


def choose(
    state: Any, options: Mapping[str, Any], no_tool: str, min_score: float = MIN_SCORE
) -> tuple[str, dict[str, float]]:
    """The best option and every option's share. `no_tool` wins when nothing reaches `min_score`."""
    index = _index(json.dumps({name: option for name, option in options.items() if name != no_tool}))
    scores = dict.fromkeys(options, 0.0)
    for word, weight in _query(state).items():
        for name, score in index.get(word, {}).items():
            scores[name] += weight * score
    if no_tool in scores:
        scores[no_tool] = min_score
    choice = max(scores, key=scores.__getitem__)
    odds = {name: (score / (scores[choice] or 1)) ** _SHARPNESS for name, score in scores.items()}
    total = math.fsum(odds.values())
    return choice, {name: round(odd / total if total else 1 / len(odds), 4) for name, odd in odds.items()}


def _query(state: Any) -> dict[str, float]:
    if not (isinstance(state, dict) and "latest_message" in state):
        state = {"latest_message": state}
    weights: dict[str, float] = {}
    for key, part in state.items():
        for word in words(text_in(part)):
            weights[word] = max(weights.get(word, 0), _WEIGHTS.get(key, _OTHER_WEIGHT))
    return weights


@lru_cache(maxsize=32)
def _index(options_json: str) -> dict[str, dict[str, float]]:
    """For each word, the options that have it and its score there, 1 being about that of a rare word."""
    documents = {
        name: Counter(words(name) * _NAME_REPEATS + words(text_in(option)))
        for name, option in json.loads(options_json).items()
    }
    count = len(documents)
    mean_length = sum(document.total() for document in documents.values()) / (count or 1)
    holders = Counter(word for document in documents.values() for word in document)
    index: dict[str, dict[str, float]] = {}
    for name, document in documents.items():
        damping = _K1 * (1 - _B + _B * document.total() / (mean_length or 1))
        for word, times in document.items():
            rarity = _idf(holders[word], count) / _idf(1, count)
            index.setdefault(word, {})[name] = rarity * times * (_K1 + 1) / (times + damping)
    return index


def _idf(holders: int, count: int) -> float:
    return math.log(1 + (max(count, _FEWEST_OPTIONS) - holders + 0.5) / (holders + 0.5))
