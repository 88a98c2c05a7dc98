"""Every kind of router, and the routers that need no settings."""

import pkgutil
from typing import Any

from pytest_jev.providers.router_table import RouterTable

# By name, so that a run imports only the kinds that it uses.
KINDS = {
    "decisions": "providers.decisions:DecisionsTable",
    "local": "providers.free.local:LocalTable",
    "chat": "providers.chat:ChatTable",
    "agent": "providers.agent.agent_table:AgentRouterTable",
    "python": "providers.python_router:PythonTable",
    "repeat-last": "providers.free.trivial:RepeatLastTable",
    "most-frequent": "providers.free.trivial:MostFrequentTable",
    "learned": "providers.free.learned:LearnedTable",
    "rules": "providers.free.keyword_rules:RulesTable",
    "embedding": "providers.free.embedding:EmbeddingTable",
    "planner": "production.planner.planner_table:PlannerTable",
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
    "agent": {"kind": "agent"},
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
    return built_in | keys


def table_class(kind: str) -> type[RouterTable]:
    table: type[RouterTable] = pkgutil.resolve_name(f"pytest_jev.{KINDS[kind]}")
    return table
