"""Picks the tool whose description and examples are nearest in meaning to the request."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.errors import SettingsError, missing_extra
from pytest_jev.base.json_values import dig
from pytest_jev.base.text import parse_json, read_text
from pytest_jev.base.tools import NO_TOOL, Catalog, Tool
from pytest_jev.base.validation import AtLeastOne, Name, Share
from pytest_jev.providers.router_table import BuildContext, RouterTable

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
# Where sentence-transformers says how a model's token vectors become one.
_POOLING = "1_Pooling/config.json"
_MOST_TOKENS = 256
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
# The scale at which sentence-transformers trains cosine similarities as a softmax's input.
_SHARPNESS = 20
_MOST_VECTORS_KEPT = 20_000
# Far more than the tokens that a model reads; it spares the tokenizer a pasted document.
_LONGEST_TEXT = 4000
_WORD_BREAK = re.compile(r"[_.\-/]+|(?<=[a-z])(?=[A-Z])")


class OnnxModel:
    """A model from a folder under `root`, or from the hub. Nothing is fetched without `download`."""

    def __init__(self, name: str, root: Path, download: bool) -> None:
        try:
            onnxruntime = _import_without_telemetry()
            from tokenizers import Tokenizer, Truncation
        except ImportError as error:
            raise missing_extra("embedding", "an embedding router") from error
        folder = _find_model(name, root, download)
        try:
            tokenizer = Tokenizer.from_str(read_text(folder / _TOKENIZER))
            tokenizer.truncation, tokenizer.padding = Truncation(_MOST_TOKENS), None
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(
                str(_weights_in(folder)), providers=["CPUExecutionProvider"]
            )
        except Exception as error:
            raise SettingsError(f"the model {name} cannot be loaded ({error}); fetch it again") from error
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.name = name
        self.pools_first_token = _pools_first_token(folder / _POOLING)

    def output(self, *texts: str) -> Any:
        """Run the model on one text or one pair. In a batch, padding would let other texts sway it."""
        import numpy

        # A log may hold half of a surrogate pair, which the tokenizer refuses.
        whole = [text.encode("utf-8", "replace").decode() for text in texts]
        encoded = self._tokenizer.encode(whole if len(whole) > 1 else whole[0])
        given: dict[str, Sequence[int]] = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        inputs = {name: numpy.array([given[name]], numpy.int64) for name in self._inputs if name in given}
        try:
            return self._session.run(None, inputs)[0][0]
        except Exception as error:
            raise SettingsError(f"the model {self.name} cannot read text ({error}); name another") from error


def _import_without_telemetry() -> Any:
    """Import `onnxruntime`, with its usage reports and those of the hub's client turned off."""
    # Each reads its variable once, as it starts. Only the variable stops ONNX Runtime's first event.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    import onnxruntime  # type: ignore[import-untyped]
    from huggingface_hub import constants

    # For a program that imported them first, and for Windows builds, which ignore the variable.
    onnxruntime.disable_telemetry_events()
    constants.HF_HUB_DISABLE_TELEMETRY = True
    return onnxruntime


def _find_model(name: str, root: Path, download: bool) -> Path:
    folder = root / Path(name).expanduser()
    if folder.is_dir():
        if not _is_whole(folder):
            raise SettingsError(f"{folder} holds no model; it needs {_TOKENIZER} and {_WEIGHTS[1]}")
        return folder
    if not _HUB_NAME.fullmatch(name):
        raise SettingsError(f"the model {name!r} is no folder and no hub name; write it as owner/name")
    cached = _cached(name)
    if cached:
        return cached
    if not download:
        raise SettingsError(
            f"the model {name} is not on this machine. Set download = true for this router, or run: "
            f"hf download {name} {_TOKENIZER} {_WEIGHTS[0]} {_POOLING}"
        )
    return _downloaded(name)


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, _TOKENIZER)
    if isinstance(found, str) and _is_whole(Path(found).parent):
        return Path(found).parent
    return None


def _downloaded(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=[_TOKENIZER, _POOLING, *_WEIGHTS]))
    except Exception as error:
        raise SettingsError(
            f"the model {name} cannot be downloaded ({type(error).__name__}); check its name and the network"
        ) from None
    if not _is_whole(folder):
        raise SettingsError(
            f"the model {name} lacks {_WEIGHTS[0]} or {_TOKENIZER}; name an ONNX export of it"
        )
    return folder


def _weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)


def _is_whole(folder: Path) -> bool:
    return _weights_in(folder) is not None and (folder / _TOKENIZER).is_file()


def _pools_first_token(path: Path) -> bool:
    return path.is_file() and dig(parse_json(read_text(path), path), "pooling_mode_cls_token") is True


class EmbeddingRouter:
    """Compares the request with the average of a tool's description and examples."""

    def __init__(
        self, model: OnnxModel, reranker: OnnxModel | None, min_similarity: float, rerank_top: int
    ) -> None:
        self._model = model
        self._reranker = reranker
        self._min_similarity = min_similarity
        self._rerank_top = rerank_top
        self._vector = lru_cache(_MOST_VECTORS_KEPT)(self._embed)
        self._tool_vector = lru_cache(_MOST_VECTORS_KEPT)(self._embed_tool)
        self._name = model.name
        if reranker:
            self._name += f"+{reranker.name}"

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        request = state.request[:_LONGEST_TEXT]
        similarity = {}
        if request.strip():
            wanted = self._vector(request)
            for tool in catalog:
                similarity[tool.name] = float(self._tool_vector(tool) @ wanted)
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

    def _embed_tool(self, tool: Tool) -> Any:
        return _unit(sum(self._vector(text) for text in (_describe(tool), *tool.examples)))

    def _embed(self, text: str) -> Any:
        vector = self._model.output(text[:_LONGEST_TEXT])
        if vector.ndim == 2:
            vector = vector[0] if self._model.pools_first_token else vector.mean(axis=0)
        if vector.size <= 2:
            raise SettingsError(f"{self._model.name} gives scores, not embeddings; name it as the reranker")
        return _unit(vector)


def _unit(vector: Any) -> Any:
    return vector / (math.sqrt(vector @ vector) or 1)


def _describe(tool: Tool) -> str:
    return f"{_WORD_BREAK.sub(' ', tool.name).strip()}: {tool.description}"


def _relevance(reranker: OnnxModel, request: str, tool: Tool) -> float:
    score = reranker.output(request, " ".join([_describe(tool), *tool.examples])[:_LONGEST_TEXT])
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

    reads: ClassVar[frozenset[str]] = frozenset({"description", "examples"})

    def build(self, context: BuildContext) -> Router:
        model = OnnxModel(self.model, context.root, self.download)
        reranker = OnnxModel(self.reranker, context.root, self.download) if self.reranker else None
        return EmbeddingRouter(model, reranker, self.min_similarity, self.rerank_top)
