"""Chat models by `provider:model` and hosts by `host:model`, which need no table in the settings."""

import os
import re
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.text import shortened
from pytest_jev.base.validation import suggestion
from pytest_jev.providers.apis.cache_marks import caches_by_default
from pytest_jev.providers.chat import ChatTable
from pytest_jev.providers.router_table import RouterTable
from pytest_jev.providers.transport.messages import Endpoint


class Provider(NamedTuple):
    api: str
    url: str
    key_env: str
    # Whether it takes marks for its prompt cache.
    cache: bool = False


PROVIDERS = {
    "anthropic": Provider(
        "anthropic", "https://api.anthropic.com/v1/messages", "ANTHROPIC_API_KEY", cache=True
    ),
    "openai": Provider("responses", "https://api.openai.com/v1/responses", "OPENAI_API_KEY", cache=True),
    "google": Provider(
        "completions",
        "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
        "GEMINI_API_KEY",
    ),
    "openrouter": Provider(
        "completions", "https://openrouter.ai/api/v1/chat/completions", "OPENROUTER_API_KEY", cache=True
    ),
    "ollama": Provider("completions", "http://localhost:11434/v1/chat/completions", ""),
}
HOSTS = ("claude-code", "codex")
_OLLAMA_PORT = 11434
_MODEL_ID = re.compile(r"[!-~]{1,89}")


class OllamaTable(ChatTable):
    def endpoint(self) -> Endpoint:
        """One request at a time, since the server queues the rest, which would count as latency."""
        endpoint = replace(super().endpoint(), most_at_once=1)
        if self.url != PROVIDERS["ollama"].url:
            return endpoint
        # As delivery, since it differs from machine to machine.
        return replace(endpoint, address=_ollama_address(os.environ.get("OLLAMA_HOST", "").strip()))


def is_named_model(name: object) -> bool:
    """Whether it is meant as one. No other router's name can hold a colon."""
    return isinstance(name, str) and ":" in name


def fault_in_name(name: str) -> str | None:
    provider, _, model = name.partition(":")
    known = [*PROVIDERS, *HOSTS]
    if provider not in known:
        guess = suggestion(provider, known, "")
        return (
            f"there is no provider {shortened(provider)!r}; {guess + ' Or ' if guess else ''}use one of "
            f'{", ".join(known)}, or describe the service in a table with kind = "chat"'
        )
    if not _MODEL_ID.fullmatch(model):
        return f"{shortened(name)!r} should be {provider}: and then a model's id, without spaces"
    return None


def table_of(name: str) -> tuple[type[RouterTable], dict[str, Any]]:
    """The class and the keys that a sound name stands for."""
    provider, _, model = name.partition(":")
    if provider in HOSTS:
        from pytest_jev.providers.hosts.host_router import HostTable

        return HostTable, {"kind": provider, "model": model}
    keys: dict[str, Any] = {"kind": "chat", "model": model, **PROVIDERS[provider]._asdict()}
    # By the provider, and so also behind a gateway that the table's own `url` names.
    keys["cache"] = caches_by_default(keys["url"])
    if provider == "ollama":
        return OllamaTable, keys | {"usd_per_million_input": 0.0, "usd_per_million_output": 0.0}
    return ChatTable, keys


def _ollama_address(host: str) -> str | None:
    """As Ollama's own client reads OLLAMA_HOST: the scheme and the port may be left out."""
    if not host:
        return None
    try:
        parts = urlsplit(host if "://" in host else f"http://{host}")
        port = "" if parts.port or "://" in host else f":{_OLLAMA_PORT}"
    except ValueError:
        raise SettingsError("OLLAMA_HOST should be an address such as 127.0.0.1:11434") from None
    return f"{parts.scheme}://{parts.netloc}{port}{parts.path.rstrip('/')}/v1/chat/completions"
