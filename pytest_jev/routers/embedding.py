"""Picks the tool whose description or example is nearest in meaning to the request."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from pytest_jev.errors import SettingsError
from pytest_jev.files.setting_types import AtLeastOne
from pytest_jev.files.validation import Name, Share
from pytest_jev.model.catalog import NO_TOOL, Catalog, Tool
from pytest_jev.model.decision import Decision, Router, State
from pytest_jev.routers.onnx_model import OnnxModel
from pytest_jev.routers.table import BuildContext, RouterTable

# The scale at which sentence-transformers trains cosine similarities as a softmax's input.
_SHARPNESS = 20
_MOST_VECTORS_KEPT = 20_000
# Far more than the tokens that a model reads; it spares the tokenizer a pasted document.
_LONGEST_TEXT = 4000
_WORD_BREAK = re.compile(r"[_.\-/]+|(?<=[a-z])(?=[A-Z])")


class EmbeddingRouter:
    """Version 1 takes the nearest of a tool's vectors, and version 2 their average."""

    def __init__(
        self,
        model: OnnxModel,
        reranker: OnnxModel | None,
        min_similarity: float,
        rerank_top: int,
        version: int = 1,
    ) -> None:
        self._model = model
        self._reranker = reranker
        self._min_similarity = min_similarity
        self._rerank_top = rerank_top
        self._averages = version == 2
        self._vector = lru_cache(_MOST_VECTORS_KEPT)(self._embed)
        self._vectors_of = lru_cache(_MOST_VECTORS_KEPT)(self._embed_tool)
        self._name = model.name
        if self._averages:
            self._name += "+averaged"
        if reranker:
            self._name += f"+{reranker.name}"

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        request = state.request[:_LONGEST_TEXT]
        similarity = {}
        if request.strip():
            wanted = self._vector(request)
            for tool in catalog:
                similarity[tool.name] = max(float(vector @ wanted) for vector in self._vectors_of(tool))
        options = similarity | {NO_TOOL: self._min_similarity}
        shares = _softmax({name: _SHARPNESS * cosine for name, cosine in options.items()})
        nearest = sorted(similarity, key=similarity.__getitem__, reverse=True)[: self._rerank_top]
        if self._reranker and nearest and similarity[nearest[0]] >= self._min_similarity:
            # The reranker shares out anew what the nearest tools hold. Its scores mean nothing alone.
            held = sum(shares[name] for name in nearest)
            scores = {name: _relevance(self._reranker, request, catalog[name]) for name in nearest}
            shares |= {name: held * share for name, share in _softmax(scores).items()}
        choice = max(shares, key=shares.__getitem__)
        return Decision(
            None if choice == NO_TOOL else choice,
            {name: round(share, 4) for name, share in shares.items()},
            model=self._name,
            cost_usd=0.0,
        )

    def _embed_tool(self, tool: Tool) -> list[Any]:
        vectors = [self._vector(text) for text in (_text_of(tool), *tool.examples)]
        if self._averages and tool.examples:
            return [_unit(sum(vectors))]
        return vectors

    def _embed(self, text: str) -> Any:
        vector = self._model.output(text[:_LONGEST_TEXT])
        if vector.ndim == 2:
            vector = vector[0] if self._model.pools_first_token else vector.mean(axis=0)
        if vector.size <= 2:
            raise SettingsError(f"{self._model.name} gives scores, not embeddings; name it as the reranker")
        return _unit(vector)


def _unit(vector: Any) -> Any:
    return vector / (math.sqrt(vector @ vector) or 1)


def _text_of(tool: Tool) -> str:
    return f"{_WORD_BREAK.sub(' ', tool.name).strip()}: {tool.description}"


def _relevance(reranker: OnnxModel, request: str, tool: Tool) -> float:
    score = reranker.output(request, " ".join([_text_of(tool), *tool.examples])[:_LONGEST_TEXT])
    if score.size != 1:
        raise SettingsError(f"{reranker.name} gives no single score for a pair; name a cross-encoder")
    return float(score.item())


def _softmax(scores: Mapping[str, float]) -> dict[str, float]:
    most = max(scores.values())
    weights = {name: math.exp(score - most) for name, score in scores.items()}
    total = sum(weights.values())
    return {name: weight / total for name, weight in weights.items()}


class EmbeddingTable(RouterTable):
    kind: Literal["embedding"]
    model: Name = "Xenova/all-MiniLM-L6-v2"
    reranker: Name | None = None
    rerank_top: AtLeastOne = 5
    min_similarity: Share = 0.15
    download: bool = False
    version: Annotated[int, Field(ge=1, le=2)] = 1

    reads: ClassVar[frozenset[str]] = frozenset({"description", "examples"})

    def build(self, context: BuildContext) -> Router:
        model = OnnxModel(self.model, context.root, self.download)
        reranker = OnnxModel(self.reranker, context.root, self.download) if self.reranker else None
        return EmbeddingRouter(model, reranker, self.min_similarity, self.rerank_top, self.version)
