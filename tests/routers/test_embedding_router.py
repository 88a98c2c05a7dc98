import sys

import huggingface_hub
import numpy
import pytest

from pytest_jev.base.decision import State
from pytest_jev.base.errors import SettingsError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.providers.free.embedding import EmbeddingRouter, OnnxModel
from pytest_jev.runner.api import load_router

MODEL = "Xenova/all-MiniLM-L6-v2"
TOOLS = Catalog(
    (
        Tool("getForecast", "Gives the weather."),
        Tool("send_email", "Sends a message."),
        Tool("x9", examples=("order a pizza",)),
    )
)


def configured(root, keys=""):
    (root / "pyproject.toml").write_text(f'[tool.jev-routing.routers.e]\nkind = "embedding"\n{keys}')
    return load_router("e", root)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    try:
        return configured(tmp_path_factory.mktemp("embedding"), "download = true")
    except SettingsError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        ("Will it rain tomorrow?", "getForecast"),
        ("Write to my boss", "send_email"),
        ("I'm hungry, get me food", "x9"),
        ("Quadratic polynomials have two complex roots", None),
        (" ", None),
        ("rain \ud800 " * 5000, "getForecast"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_real_model_routes_by_meaning(real, text, choice):
    decision = real(State(text), TOOLS)
    assert (decision.choice, decision.model) == (choice, MODEL)
    assert sum(decision.probabilities.values()) == pytest.approx(1, abs=0.001)


def test_a_fetched_model_loads_offline_and_from_a_folder(real, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    folder = huggingface_hub.try_to_load_from_cache(MODEL, "tokenizer.json").removesuffix("tokenizer.json")
    for keys in ("", f"model = '{folder}'"):
        assert configured(tmp_path, keys)(State("Will it rain?"), TOOLS).choice == "getForecast"


def test_an_embedding_model_is_refused_as_a_reranker(real, tmp_path):
    with pytest.raises(SettingsError, match="name a cross-encoder"):
        configured(tmp_path, f"reranker = '{MODEL}'")(State("Will it rain?"), TOOLS)


class Stub:
    pools_first_token = False

    def __init__(self, name, output):
        self.name, self.output = name, lambda *texts: numpy.array(output(*texts))


def test_a_reranker_reorders_the_nearest_tools_only():
    vectors = {"a": [1, 0, 0], "b": [1, 0.1, 0], "c": [1, 1, 0], "go": [1, 0, 0], "off": [0, 0, 1]}
    model = Stub("m", lambda text: vectors[text.split(":")[0]])
    reranker = Stub("r", lambda request, tool: [{"a": 0, "b": 3, "c": 9}[tool[0]]])
    tools = Catalog(tuple(map(Tool, "abc")))
    assert EmbeddingRouter(model, None, 0.15, 2)(State("go"), tools).choice == "a"
    reranked = EmbeddingRouter(model, reranker, 0.15, 2)
    assert (reranked(State("go"), tools).choice, reranked(State("go"), tools).model) == ("b", "m+r")
    assert reranked(State("off"), tools).choice is None


def test_it_is_not_drawn_by_one_stray_example():
    vectors = {"a": [0, 1, 0], "stray": [1, 0, 0], "b": [1, 0, 0.5], "near": [1, 0, -0.4], "go": [1, 0, 0]}
    model = Stub("m", lambda text: vectors[text.split(":")[0]])
    tools = Catalog((Tool("a", examples=("stray",)), Tool("b", examples=("near",))))
    assert EmbeddingRouter(model, None, 0.15, 5)(State("go"), tools).choice == "b"


def test_the_key_version_is_refused_at_its_line(tmp_path):
    with pytest.raises(SettingsError, match=r"pyproject\.toml:3: .*version"):
        configured(tmp_path, "version = 2")


def test_nothing_is_downloaded_unasked(tmp_path, monkeypatch):
    fetched = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *args, **_: fetched.append(args))
    with pytest.raises(SettingsError, match="Set download = true"):
        configured(tmp_path, "model = 'nobody/nothing'")
    assert fetched == []


def test_a_folder_without_a_sound_model_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="no folder and no hub name"):
        OnnxModel("m", tmp_path, download=False)
    (tmp_path / "m").mkdir()
    with pytest.raises(SettingsError, match="holds no model"):
        OnnxModel("m", tmp_path, download=False)
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / "m" / name).write_text("cut short")
    with pytest.raises(SettingsError, match="cannot be loaded"):
        OnnxModel("m", tmp_path, download=False)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SettingsError, match="needs the 'embedding' extra"):
        configured(tmp_path)
