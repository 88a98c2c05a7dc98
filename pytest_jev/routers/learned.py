"""Logistic regressions on the user's own runs: from the previous tools and the latest text."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from pytest_jev.errors import NotMeasured, missing_extra
from pytest_jev.model.catalog import NO_TOOL, Catalog
from pytest_jev.model.decision import Decision, Router, State, history_of
from pytest_jev.routers.learned_features import Features, run_features, state_features
from pytest_jev.routers.table import BuildContext, Example, RouterTable

# Chosen on the tune half of tau-bench.
_WHICH_INVERSE_PENALTY, _WHETHER_INVERSE_PENALTY = 1.0, 0.3
_NO_TOOL_WEIGHT_BY_VERSION = {1: 0.25, 2: 0.3}

# Features, label and weight.
_Row = tuple[Features, str, float]


def fit_learned(examples: Sequence[Example], no_tool_weight: float, version: int = 1) -> Router:
    """Learns whether a tool is needed, and apart from that which. `no_tool_weight` scales "no tool"."""
    version_1 = cache(partial(_fit, examples, no_tool_weight, state_features, "learned-1"))
    if version == 1:
        return version_1()
    version_2 = _fit(examples, no_tool_weight, _version_2_features, "learned-2")

    def learned(state: State, catalog: Catalog) -> Decision:
        # A state that was built by hand, or that came over HTTP, lacks what version 2 leans on.
        router = version_2 if history_of(state) else version_1()
        return router(state, catalog)

    return learned


def _version_2_features(state: State) -> Features:
    history = history_of(state)
    assert history, "a suite's states come from a state builder"
    return run_features(state, history)


def _fit(
    examples: Sequence[Example], no_tool_weight: float, features_of: Callable[[State], Features], model: str
) -> Router:
    featured = [(features_of(example.state), example.tools) for example in examples]
    which_rows = [(features, tool, 1 / len(tools)) for features, tools in featured for tool in tools]
    whether_rows = [(features, "tool" if tools else NO_TOOL, 1.0) for features, tools in featured]
    which = _regression(which_rows, _WHICH_INVERSE_PENALTY)
    whether = _regression(whether_rows, _WHETHER_INVERSE_PENALTY)

    def learned(state: State, catalog: Catalog) -> Decision:
        if not examples:
            raise NotMeasured(
                "the learned router has no other group of the tune half to learn from; import more runs"
            )
        features = features_of(state)
        none, likely = whether(features).get(NO_TOOL, 0), which(features)
        scores = {name: (1 - none) * likely[name] for name in catalog.names if name in likely}
        scores[NO_TOOL] = none * no_tool_weight if any(scores.values()) else 1.0
        total, best = sum(scores.values()), max(scores, key=scores.__getitem__)
        shares = {name: round(score / total, 4) for name, score in scores.items()}
        return Decision(None if best == NO_TOOL else best, shares, model=model, cost_usd=0.0)

    return learned


def _regression(rows: Sequence[_Row], inverse_penalty: float) -> Callable[[Features], dict[str, float]]:
    try:
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression
        from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("learned", "the learned router") from None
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


class LearnedTable(RouterTable):
    kind: Literal["learned"]
    no_tool_weight: Annotated[float, Field(gt=0, le=100)] | None = None
    version: Annotated[int, Field(ge=1, le=2)] = 1

    learns: ClassVar[bool] = True

    def build(self, context: BuildContext) -> Router:
        weight = self.no_tool_weight or _NO_TOOL_WEIGHT_BY_VERSION[self.version]
        return fit_learned(context.examples(), weight, self.version)
