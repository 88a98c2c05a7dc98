"""A logistic regression on the user's own runs: from the previous tools and the latest text."""

import math
from collections.abc import Sequence

from pytest_jev.errors import NotMeasured, missing_extra
from pytest_jev.model.catalog import NO_TOOL, Catalog
from pytest_jev.model.decision import Decision, Router, State, text_in
from pytest_jev.routers.baselines import Example
from pytest_jev.routers.lexical import words
from pytest_jev.routers.wire import dig

MODEL = "learned-1"
_INVERSE_PENALTY = 3.0
_LONGEST_TEXT = 2000


def fit_learned(examples: Sequence[Example], no_tool_weight: float) -> Router:
    """`no_tool_weight` is what a step without a tool counts for, against 1 for a step with one."""
    try:
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression
        from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("learned", "the learned router") from None
    rows, labels, weights = [], [], []
    for example in examples:
        features = _features(example.state)
        for tool in example.tools or (NO_TOOL,):
            rows.append(features)
            labels.append(tool)
            weights.append(1 / len(example.tools) if example.tools else no_tool_weight)
    if len(set(labels)) < 2:
        return _unfitted
    vectorizer = DictVectorizer()
    regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000)
    # On one thread it is quicker at this size, and sums come out the same on any number of cores.
    with threadpool_limits(1):
        regression.fit(vectorizer.fit_transform(rows), labels, sample_weight=weights)
    classes = [str(name) for name in regression.classes_]

    def learned(state: State, catalog: Catalog) -> Decision:
        likelihoods = regression.predict_proba(vectorizer.transform(_features(state)))[0]
        known = dict(zip(classes, map(float, likelihoods), strict=True))
        offered = {name: known[name] for name in (*catalog.names, NO_TOOL) if known.get(name)}
        offered = offered or {NO_TOOL: 1.0}
        total, best = sum(offered.values()), max(offered, key=offered.__getitem__)
        shares = {name: round(likelihood / total, 4) for name, likelihood in offered.items()}
        return Decision(None if best == NO_TOOL else best, shares, model=MODEL, cost_usd=0.0)

    return learned


def _unfitted(state: State, catalog: Catalog) -> Decision:
    raise NotMeasured(
        "the learned router has nothing to learn from: the other groups of the tune half hold fewer than "
        "two different labels. Import more runs."
    )


def _features(state: State) -> dict[str, float]:
    calls = dig(state.content, "recent_calls")
    calls = calls if isinstance(calls, list) else []
    tools = [str(dig(call, "tool")) for call in calls]
    features = {f"last {state.previous_tool}": 1.0, f"last two {tools[-2:]}": 1.0}
    features |= {f"recent {tool}": 0.5 for tool in tools}
    request = _bag(state.request)
    features |= {f"said {word}": weight * 2 for word, weight in request.items()}
    features |= {f"said {word} after {state.previous_tool}": weight * 2 for word, weight in request.items()}
    features |= {f"result {word}": w for word, w in _bag(text_in(dig(calls, -1, "result"))).items()}
    features |= {
        f"wrote {word}": w for word, w in _bag(text_in(dig(state.content, "assistant_text", -1))).items()
    }
    return features


def _bag(text: str) -> dict[str, float]:
    """The text's words as a vector of length 1. Ids and numbers count by their shape."""
    found = dict.fromkeys(words(text[:_LONGEST_TEXT]))
    return {word: 1 / math.sqrt(len(found)) for word in found}
