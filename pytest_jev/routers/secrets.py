"""Keeps keys and account ids out of everything that is stored or shown."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_jev.errors import ServiceError
from pytest_jev.files.text import is_too_deep
from pytest_jev.routers.failures import is_page
from pytest_jev.routers.wire import Endpoint, Reply

REDACTED = "REDACTED"
_KEPT_HEADERS = ("content-type", "x-generation-id", "x-typesafe-request-id")
_IDENTIFYING = frozenset(
    {"user_id", "creator_user_id", "organization_id", "workspace_id", "external_user", "flagged_input"}
)
_KEY_SHAPED = re.compile(r"\bsk-[A-Za-z0-9_-]{20,}")
# Replacing anything shorter would damage ordinary words.
_SHORTEST_KEY = 6


def key_for(endpoint: Endpoint) -> str | None:
    if not endpoint.key_env:
        return None
    key = os.environ.get(endpoint.key_env, "").strip()
    if not key:
        service = endpoint.url.partition("?")[0]
        raise ServiceError(f"{endpoint.key_env} is not set. Put the key for {service} in it.", 401)
    if not (key.isascii() and key.isprintable()):
        raise ServiceError(f"{endpoint.key_env} holds characters that no key has. Copy the key again.", 401)
    return key


def without_keys(text: str, keys: Iterable[str | None]) -> str:
    for key in keys:
        if key and len(key) >= _SHORTEST_KEY:
            text = text.replace(key, REDACTED)
    return text


def scrubbed_reply(
    status: int, body: str, latency_ms: float, headers: Mapping[str, str], keys: Iterable[str | None]
) -> Reply:
    keys = list(keys)
    kept = {name: without_keys(headers[name], keys) for name in _KEPT_HEADERS if name in headers}
    raw = Reply(status, body, None, kept)
    data = raw.data
    if data is not None and is_too_deep(data):
        body = "nested too deeply"
    elif data is not None:
        # Written anew, so that a key is found however the service escaped it.
        body = json.dumps(_anonymous(data), separators=(",", ":"))
    elif status >= 300 and is_page(raw):
        body = "<html>An error page, left out because such pages show the caller's address.</html>"
    return Reply(status, _KEY_SHAPED.sub(REDACTED, without_keys(body, keys)), round(latency_ms, 3), kept)


def _anonymous(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            # A tool may bear one of these names, so the answers' own keys are left alone.
            key: item if key == "probabilities" else REDACTED if key in _IDENTIFYING else _anonymous(item)
            for key, item in value.items()
        }
    return [_anonymous(item) for item in value] if isinstance(value, list) else value
