"""Logistic regressions on the user's own runs: from the previous tools and the latest text."""

import math
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from pytest_jev.base.decision import Decision, Router, State, history_of, text_in
from pytest_jev.base.errors import NotMeasured, missing_extra
from pytest_jev.base.json_values import dig, list_in
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.providers.free.lexical import words
from pytest_jev.providers.router_table import BuildContext, Example, RouterTable

# These, and the features' weights, were chosen on the tune half of tau-bench.
_WHICH_INVERSE_PENALTY, _WHETHER_INVERSE_PENALTY = 1.0, 0.3
_NO_TOOL_WEIGHT = 0.3
_LONGEST_TEXT = 2000
_TOKEN = re.compile(r"\w[\w./-]{2,}\w")
# What the agent has already reacted to says less of its next step than what has just arrived.
_OLD_NEWS = 0.25

Features = dict[str, float]
# Features, label and weight.
_Row = tuple[Features, str, float]


def fit_learned(examples: Sequence[Example], no_tool_weight: float) -> Router:
    """Learn whether a tool is needed, and apart from that which one. `no_tool_weight` scales "no tool"."""
    fit = cache(partial(_fit, examples, no_tool_weight))
    # Fitting now spares the first decision the wait. Examples from a suite always have their run.
    fit(has_run=all(history_of(example.state) for example in examples))

    def learned(state: State, catalog: Catalog) -> Decision:
        # A state that was built by hand, or that came over HTTP, does not carry its run.
        return fit(has_run=history_of(state) is not None)(state, catalog)

    return learned


def _fit(examples: Sequence[Example], no_tool_weight: float, *, has_run: bool) -> Router:
    extract: Callable[[State], Features] = _run_features if has_run else _state_features
    featured = [(extract(example.state), example.tools) for example in examples]
    which_rows = [(features, tool, 1 / len(tools)) for features, tools in featured for tool in tools]
    whether_rows = [(features, "tool" if tools else NO_TOOL, 1.0) for features, tools in featured]
    which = _regression(which_rows, _WHICH_INVERSE_PENALTY)
    whether = _regression(whether_rows, _WHETHER_INVERSE_PENALTY)

    def learned(state: State, catalog: Catalog) -> Decision:
        if not examples:
            raise NotMeasured(
                "the learned router has no other group of the tune half to learn from; import more runs"
            )
        features = extract(state)
        none, likely = whether(features).get(NO_TOOL, 0), which(features)
        scores = {name: (1 - none) * likely[name] for name in catalog.names if name in likely}
        scores[NO_TOOL] = none * no_tool_weight if any(scores.values()) else 1.0
        total, best = sum(scores.values()), max(scores, key=scores.__getitem__)
        shares = {name: round(score / total, 4) for name, score in scores.items()}
        return Decision(None if best == NO_TOOL else best, shares, model="learned-2", cost_usd=0.0)

    return learned


def _regression(rows: Sequence[_Row], inverse_penalty: float) -> Callable[[Features], dict[str, float]]:
    try:
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression
        from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]
    except ImportError as error:
        raise missing_extra("learned", "the learned router") from error
    seen = {label for _, label, _ in rows}
    if len(seen) < 2:
        return lambda _: dict.fromkeys(seen, 1.0)
    features, labels, weights = map(list, zip(*rows, strict=True))
    vectorizer, regression = DictVectorizer(), LogisticRegression(C=inverse_penalty, max_iter=1000)
    # One thread is quicker at this size, and gives the same sums on any number of cores.
    with threadpool_limits(1), warnings.catch_warnings():
        # A suite with a case or two a tool is ordinary here.
        warnings.filterwarnings("ignore", "The number of unique classes")
        regression.fit(vectorizer.fit_transform(features), labels, sample_weight=weights)
    classes = regression.classes_.tolist()
    return lambda given: dict(
        zip(classes, regression.predict_proba(vectorizer.transform(given))[0].tolist(), strict=True)
    )


def _state_features(state: State, request_weight: float = 1.0, result_weight: float = 1.0) -> Features:
    """Describe the previous tools, the last result and the latest user message."""
    calls = list_in(dig(state.content, "recent_calls"))
    tools = [str(dig(call, "tool")) for call in calls]
    request = state.request[:_LONGEST_TEXT]
    features = {f"last {state.previous_tool}": 1.0, f"last two {tools[-2:]}": 0.5}
    features |= {f"recent {tool}": 0.5 for tool in tools}
    features |= _bag("said", request, 1.5 * request_weight)
    features |= _bag("result", text_in(dig(calls, -1, "result")), 2.0 * result_weight)
    features |= _bag("wrote", text_in(dig(state.content, "assistant_text", -1)), 1.0)
    return features | _id_features(request, calls, state.previous_tool, request_weight)


def _run_features(state: State) -> Features:
    """Describe the state, whether the user has just spoken and to what, and the tools called so far."""
    history = history_of(state)
    assert history, "a suite's states come from a state builder"
    # A state that a case gives whole has no run behind it, and is all new.
    user_spoke = bool(history.user) or not history.turn_count
    if user_spoke:
        features = _state_features(state, result_weight=_OLD_NEWS)
        features |= _bag("answering", history.last_words, 1.5)
        features[f"question {'?' in state.request}"] = 1.0
    else:
        features = _state_features(state, request_weight=_OLD_NEWS)
    features |= {f"spoke {user_spoke}": 1.0, f"spoke {user_spoke} after {state.previous_tool}": 1.0}
    # To a regression with an intercept, this tells the same as the tools that have not been called.
    return features | {f"called {history.renames.get(tool, tool)}": 0.5 for tool in history.called}


def _bag(kind: str, text: str, length: float) -> Features:
    found = dict.fromkeys(word for word in words(text[:_LONGEST_TEXT]) if not any(map(str.isdigit, word)))
    return {f"{kind} {word}": length / math.sqrt(len(found)) for word in found}


def _id_features(request: str, calls: list[Any], previous_tool: str | None, weight: float) -> Features:
    """Describe the request's ids: their shapes hint at a tool, and their use at a job being done."""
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
    """Reduce an id to its shape: ann_lee_42 is a_a_0, and a code such as ZFA04Y is X."""
    if token.isalnum() and token.isupper():
        return "X"
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", token))


class LearnedTable(RouterTable):
    kind: Literal["learned"]
    no_tool_weight: Annotated[float, Field(gt=0, le=100)] = _NO_TOOL_WEIGHT

    learns: ClassVar[bool] = True

    def build(self, context: BuildContext) -> Router:
        return fit_learned(context.examples(), self.no_tool_weight)
