"""Logistic regressions on the user's own runs: from the previous tools and the latest text."""

import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from pytest_jev.errors import NotMeasured, missing_extra
from pytest_jev.model.catalog import NO_TOOL, Catalog
from pytest_jev.model.decision import Decision, Router, State, text_in
from pytest_jev.model.json_values import dig
from pytest_jev.routers.lexical import words
from pytest_jev.routers.table import BuildContext, Example, RouterTable

MODEL = "learned-1"

# The penalties and the features' weights were chosen on the tune half of tau-bench.
_WHICH_INVERSE_PENALTY, _WHETHER_INVERSE_PENALTY = 1.0, 0.3
_LONGEST_TEXT = 2000
_TOKEN = re.compile(r"\w[\w./-]{2,}\w")

Features = dict[str, float]
# Features, label and weight.
_Row = tuple[Features, str, float]


def fit_learned(examples: Sequence[Example], no_tool_weight: float) -> Router:
    """Learns whether a tool is needed, and apart from that which. `no_tool_weight` scales "no tool"."""
    featured = [(_features(example.state), example.tools) for example in examples]
    which_rows = [(features, tool, 1 / len(tools)) for features, tools in featured for tool in tools]
    whether_rows = [(features, "tool" if tools else NO_TOOL, 1.0) for features, tools in featured]
    which = _fitted(which_rows, _WHICH_INVERSE_PENALTY)
    whether = _fitted(whether_rows, _WHETHER_INVERSE_PENALTY)

    def learned(state: State, catalog: Catalog) -> Decision:
        if not examples:
            raise NotMeasured(
                "the learned router has no other group of the tune half to learn from; import more runs"
            )
        features = _features(state)
        none, likely = whether(features).get(NO_TOOL, 0), which(features)
        scores = {name: (1 - none) * likely[name] for name in catalog.names if name in likely}
        scores[NO_TOOL] = none * no_tool_weight if any(scores.values()) else 1.0
        total, best = sum(scores.values()), max(scores, key=scores.__getitem__)
        shares = {name: round(score / total, 4) for name, score in scores.items()}
        return Decision(None if best == NO_TOOL else best, shares, model=MODEL, cost_usd=0.0)

    return learned


def _fitted(rows: Sequence[_Row], inverse_penalty: float) -> Callable[[Features], dict[str, float]]:
    try:
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression
        from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("learned", "the learned router") from None
    if len(seen := {label for _, label, _ in rows}) < 2:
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


def _features(state: State) -> Features:
    calls = dig(state.content, "recent_calls")
    calls = calls if isinstance(calls, list) else []
    tools = [str(dig(call, "tool")) for call in calls]
    arguments = [text_in(dig(call, "args")) for call in calls]
    request = state.request[:_LONGEST_TEXT]
    features = {f"last {state.previous_tool}": 1.0, f"last two {tools[-2:]}": 0.5}
    features |= {f"recent {tool}": 0.5 for tool in tools}
    features |= _bag("said", request, 1.5)
    features |= _bag("result", text_in(dig(calls, -1, "result")), 2.0)
    features |= _bag("wrote", text_in(dig(state.content, "assistant_text", -1)), 1.0)
    # An id in the request hints at a tool by its shape, and once a call has used it, at that being done.
    for token in filter(_is_id, _TOKEN.findall(request)):
        features[f"id {_shape(token)} {any(token in each for each in arguments)}"] = 1.0
        if arguments and token in arguments[-1]:
            features |= {"acted": 1.0, f"acted {state.previous_tool}": 1.0}
    return features


def _bag(kind: str, text: str, length: float) -> Features:
    found = dict.fromkeys(word for word in words(text[:_LONGEST_TEXT]) if not any(map(str.isdigit, word)))
    return {f"{kind} {word}": length / math.sqrt(len(found)) for word in found}


def _is_id(token: str) -> bool:
    return token.isupper() or any(map(str.isdigit, token))


def _shape(token: str) -> str:
    """ann_lee_42 is a_a_0, and a code such as ZFA04Y is X."""
    if token.isalnum() and token.isupper():
        return "X"
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", token))


class LearnedTable(RouterTable):
    kind: Literal["learned"]
    no_tool_weight: Annotated[float, Field(gt=0, le=100)] = 0.25

    learns: ClassVar[bool] = True

    def build(self, context: BuildContext) -> Router:
        return fit_learned(context.examples(), self.no_tool_weight)
