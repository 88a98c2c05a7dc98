import os
from pathlib import Path

# An in-process pytester run forgets the modules that it imported first. These two do not survive a reload.
import httpcore  # noqa: F401
import pytest
import tree_sitter  # noqa: F401
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("JEV_ROUTING_DATA")
    if not folder:
        pytest.skip("JEV_ROUTING_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in ("OPENROUTER_API_KEY", "TYPESAFE_API_KEY", "OPENAI_API_KEY", "CI", "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)
