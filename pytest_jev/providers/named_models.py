"""Chat models by `provider:model` and hosts by `host:model`, which need no table in the settings."""

import ipaddress
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.text import shortened
from pytest_jev.base.validation import suggestion
from pytest_jev.providers.apis.cache_marks import caches_by_default
from pytest_jev.providers.chat import ChatTable
from pytest_jev.providers.router_table import RouterTable, redirect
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
# The variable that moves each provider's SDK to a gateway, and the route that the SDK adds to it.
_BASE_URLS = {
    "anthropic": ("ANTHROPIC_BASE_URL", "v1/messages"),
    "openai": ("OPENAI_BASE_URL", "responses"),
    "google": ("GOOGLE_GEMINI_BASE_URL", "v1beta/openai/chat/completions"),
}
_OLLAMA_PORTS = {"": 11434, "http": 80, "https": 443}
# A server listens on these, and its client connects to the machine itself.
_LOOPBACK_FOR = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
_MODEL_ID = re.compile(r"[!-~]{1,89}")


class NamedModelTable(ChatTable):
    def endpoint(self) -> Endpoint:
        """Follow the provider's base URL in the environment, unless the table has a `url` of its own."""
        for provider, (variable, route) in _BASE_URLS.items():
            if self.url == PROVIDERS[provider].url and self.api == PROVIDERS[provider].api:
                return redirect(super().endpoint(), variable, route)
        return super().endpoint()


class OllamaTable(NamedModelTable):
    def endpoint(self) -> Endpoint:
        """Send one request at a time, since the server queues the rest, which would count as latency."""
        endpoint = replace(super().endpoint(), most_at_once=1)
        if self.url != PROVIDERS["ollama"].url:
            return endpoint
        # As delivery, since it differs from machine to machine.
        host = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'").strip()
        if not host:
            return endpoint
        return replace(endpoint, address=_parse_ollama_host(host), address_env="OLLAMA_HOST")


def is_named_model(name: object) -> bool:
    """Whether the name is meant as `provider:model`. No other router's name can hold a colon."""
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


def describe_named_model(name: str) -> tuple[type[RouterTable], dict[str, Any]]:
    """The class and the keys that a sound name stands for."""
    provider, _, model = name.partition(":")
    if provider in HOSTS:
        from pytest_jev.providers.hosts.host_router import HostTable

        return HostTable, {"kind": provider, "model": model}
    keys: dict[str, Any] = {"kind": "chat", "model": model, **PROVIDERS[provider]._asdict()}
    # By the provider, and so also behind a gateway that the table's own `url` names.
    keys["cache"] = caches_by_default(keys["url"])
    if provider == "google" and os.environ.get("GOOGLE_API_KEY", "").strip():
        # Google's SDK prefers it too.
        keys["key_env"] = "GOOGLE_API_KEY"
    if provider == "ollama":
        return OllamaTable, keys | {"usd_per_million_input": 0.0, "usd_per_million_output": 0.0}
    return NamedModelTable, keys


def find_unused_tables(tables: Collection[str], used: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each named model's table that a change of model has left behind, with the fault.

    It may hold a gateway's `url`, and the new model's requests would then go to the vendor.
    """
    bare = {name.partition(":")[0]: name for name in used if is_named_model(name) and name not in tables}
    for name in tables:
        successor = bare.get(name.partition(":")[0])
        if successor and is_named_model(name) and name not in used:
            yield (
                name,
                f"no router uses the table of {name}, and {successor} has none, so it would be asked "
                f"without these settings. Rename the table, remove it, or give {successor} one too",
            )


def find_bypassed_gateway(name: str, tables: Mapping[str, RouterTable], used: Collection[str]) -> str | None:
    """Say so if a model from the command line would go to the vendor, in place of one behind a gateway."""
    provider = name.partition(":")[0]
    if not is_named_model(name) or provider not in PROVIDERS or name in list(tables):
        return None
    for other, table in tables.items():
        has_gateway = isinstance(table, ChatTable) and table.url != PROVIDERS[provider].url
        if other.startswith(f"{provider}:") and other not in used and has_gateway:
            return f"{other} has a `url` of its own, and {name} has no table to say where it goes; add one"
    return None


def _parse_ollama_host(value: str) -> str:
    """Read OLLAMA_HOST as Ollama's own client does. Scheme, host and port may each be left out."""
    scheme, _, rest = ("https://ollama.com" if value == "ollama.com" else value).rpartition("://")
    address, _, path = rest.partition("/")
    host, colon, port = address.rpartition(":")
    if not colon or _is_ip_address(address.strip("[]")):
        host, port = address, ""
    if scheme not in _OLLAMA_PORTS or not re.fullmatch(r"[0-9]{0,5}", port) or int(port or 0) > 65535:
        raise SettingsError("OLLAMA_HOST should be an address such as 127.0.0.1:11434")
    host = host.strip("[]")
    host = _LOOPBACK_FOR.get(host, host)
    if _is_ip_address(host) and ":" in host:
        host = f"[{host}]"
    base = f"{scheme or 'http'}://{host}:{port or _OLLAMA_PORTS[scheme]}/{path}".rstrip("/")
    return f"{base}/v1/chat/completions"


def _is_ip_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
