"""What each version of the learned router reads. The weights were chosen on tau-bench's tune half."""

import math
import re
from typing import Any

from pytest_jev.model.decision import History, State, text_in
from pytest_jev.model.json_values import dig
from pytest_jev.routers.lexical import words

Features = dict[str, float]

_LONGEST_TEXT = 2000
_TOKEN = re.compile(r"\w[\w./-]{2,}\w")
# What the agent has already reacted to says less of its next step than what has just arrived.
_OLD_NEWS = 0.25


def state_features(state: State, request_weight: float = 1.0, result_weight: float = 1.0) -> Features:
    """Version 1: the previous tools, the last result, and the latest user message."""
    calls = dig(state.content, "recent_calls")
    if not isinstance(calls, list):
        calls = []
    tools = [str(dig(call, "tool")) for call in calls]
    request = state.request[:_LONGEST_TEXT]
    features = {f"last {state.previous_tool}": 1.0, f"last two {tools[-2:]}": 0.5}
    features |= {f"recent {tool}": 0.5 for tool in tools}
    features |= _bag("said", request, 1.5 * request_weight)
    features |= _bag("result", text_in(dig(calls, -1, "result")), 2.0 * result_weight)
    features |= _bag("wrote", text_in(dig(state.content, "assistant_text", -1)), 1.0)
    return features | _id_features(request, calls, state.previous_tool, request_weight)


def run_features(state: State, history: History) -> Features:
    """Version 2: also whether the user has just spoken, in answer to what, and the tools not yet called."""
    # A state that a case gives whole has no run behind it, and is all new.
    user_spoke = bool(history.user) or not history.turn_count
    if user_spoke:
        features = state_features(state, result_weight=_OLD_NEWS)
        features |= _bag("answering", history.last_words, 1.5)
        features[f"question {'?' in state.request}"] = 1.0
    else:
        features = state_features(state, request_weight=_OLD_NEWS)
    features |= {f"spoke {user_spoke}": 1.0, f"spoke {user_spoke} after {state.previous_tool}": 1.0}
    # To a regression with an intercept, this tells the same as the tools that have not been called.
    return features | {f"called {history.renames.get(tool, tool)}": 0.5 for tool in history.called}


def _bag(kind: str, text: str, length: float) -> Features:
    found = dict.fromkeys(word for word in words(text[:_LONGEST_TEXT]) if not any(map(str.isdigit, word)))
    return {f"{kind} {word}": length / math.sqrt(len(found)) for word in found}


def _id_features(request: str, calls: list[Any], previous_tool: str | None, weight: float) -> Features:
    """An id in the request hints at a tool by its shape, and once a call has used it, at that being done."""
    arguments = [text_in(dig(call, "args")) for call in calls]
    features = {}
    for token in filter(_is_id, _TOKEN.findall(request)):
        features[f"id {_shape(token)} {any(token in each for each in arguments)}"] = weight
        if arguments and token in arguments[-1]:
            features |= {"acted": 1.0, f"acted {previous_tool}": 1.0}
    return features


def _is_id(token: str) -> bool:
    return token.isupper() or any(map(str.isdigit, token))


def _shape(token: str) -> str:
    """ann_lee_42 is a_a_0, and a code such as ZFA04Y is X."""
    if token.isalnum() and token.isupper():
        return "X"
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", token))
