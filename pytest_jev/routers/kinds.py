"""Every kind of router, and the routers that need no settings."""

from typing import Any

from pytest_jev.routers.baselines import MostFrequentTable, RepeatLastTable
from pytest_jev.routers.chat import ChatTable
from pytest_jev.routers.decisions import DecisionsTable
from pytest_jev.routers.embedding import EmbeddingTable
from pytest_jev.routers.learned import LearnedTable
from pytest_jev.routers.local import LocalTable
from pytest_jev.routers.planner.table import PlannerTable
from pytest_jev.routers.python import PythonTable
from pytest_jev.routers.rules import RulesTable
from pytest_jev.routers.table import RouterTable

KINDS: dict[str, type[RouterTable]] = {
    "decisions": DecisionsTable,
    "local": LocalTable,
    "chat": ChatTable,
    "python": PythonTable,
    "repeat-last": RepeatLastTable,
    "most-frequent": MostFrequentTable,
    "learned": LearnedTable,
    "rules": RulesTable,
    "embedding": EmbeddingTable,
    "planner": PlannerTable,
}

BUILT_IN: dict[str, dict[str, Any]] = {
    "jev": {
        "kind": "decisions",
        "url": "https://openrouter.ai/api/alpha/decisions",
        "model": "typesafe/jev-1.14",
        "key_env": "OPENROUTER_API_KEY",
    },
    "typesafe": {
        "kind": "decisions",
        "url": "https://api.typesafe.ai/v1/systemone",
        "model": "jev-1.14.0",
        "key_env": "TYPESAFE_API_KEY",
    },
    "openai": {
        "kind": "decisions",
        "api": "openai",
        "url": "https://api.openai.com/v1/decisions",
        "model": "gpt-6-luna",
        "key_env": "OPENAI_API_KEY",
    },
    "local": {"kind": "local"},
    "repeat-last": {"kind": "repeat-last"},
    "most-frequent": {"kind": "most-frequent"},
    "learned": {"kind": "learned"},
}


def with_built_in_keys(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    """A table under a built-in router's name overrides single keys, unless it is of another kind."""
    built_in = BUILT_IN.get(name, {})
    if keys.get("kind", built_in.get("kind")) != built_in.get("kind"):
        return keys
    # Users have routers of their own by this name, which must get neither OpenAI's format nor its key.
    if name == "openai" and keys.keys() >= {"kind", "url", "model"}:
        return keys
    return built_in | keys
