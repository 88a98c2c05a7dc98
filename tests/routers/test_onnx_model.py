import os
import sys

import pytest
from huggingface_hub import constants

from pytest_jev.base.errors import SettingsError
from pytest_jev.providers.free.embedding import OnnxModel

# It stands in for the real package, which must never start with its telemetry on.
RUNTIME = """
import os
events = [os.environ.get("ORT_DISABLE_TELEMETRY")]
def disable_telemetry_events():
    events.append("disabled")
"""


def test_telemetry_is_off_before_the_runtime_starts_or_a_model_is_sought(save, tmp_path, monkeypatch):
    save("onnxruntime.py", RUNTIME)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    del sys.modules["onnxruntime"]
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "0")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    with pytest.raises(SettingsError, match="not on this machine"):
        OnnxModel("nobody/nothing", tmp_path, download=False)
    assert sys.modules["onnxruntime"].events == ["1", "disabled"]
    assert (os.environ["HF_HUB_DISABLE_TELEMETRY"], constants.HF_HUB_DISABLE_TELEMETRY) == ("1", True)
