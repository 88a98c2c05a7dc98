"""A text model in ONNX form, from a folder or from the Hugging Face cache."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_jev.errors import SettingsError, missing_extra
from pytest_jev.files.text import parse_json, read_text
from pytest_jev.model.json_values import dig

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
# Where sentence-transformers says how a model's token vectors become one.
_POOLING = "1_Pooling/config.json"
_MOST_TOKENS = 256
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


class OnnxModel:
    """`name` is a folder, relative to `root`, or a hub name. Nothing is fetched without `download`."""

    def __init__(self, name: str, root: Path, download: bool) -> None:
        try:
            onnxruntime = _import_without_telemetry()
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise missing_extra("embedding", "an embedding router") from None
        folder = _folder_of(name, root, download)
        try:
            tokenizer = Tokenizer.from_str(read_text(folder / _TOKENIZER))
            tokenizer.truncation, tokenizer.padding = Truncation(_MOST_TOKENS), None
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(
                str(_weights_in(folder)), providers=["CPUExecutionProvider"]
            )
        except Exception as error:
            raise SettingsError(f"the model {name} cannot be loaded ({error}); fetch it again") from None
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.name = name
        self.pools_first_token = _pools_first_token(folder / _POOLING)

    def output(self, *texts: str) -> Any:
        """For one text or one pair. Never batched: padding would make a result depend on its neighbours."""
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
            raise SettingsError(f"the model {self.name} cannot read text ({error}); name another") from None


def _import_without_telemetry() -> Any:
    """Gives `onnxruntime`. It and the hub's client both report on their use unless they are told not to."""
    # Each reads its variable once, as it starts. Only the variable stops ONNX Runtime's first event.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    import onnxruntime  # type: ignore[import-untyped]
    from huggingface_hub import constants

    # For a program that imported them first, and for Windows builds, which ignore the variable.
    onnxruntime.disable_telemetry_events()
    constants.HF_HUB_DISABLE_TELEMETRY = True
    return onnxruntime


def _folder_of(name: str, root: Path, download: bool) -> Path:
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
