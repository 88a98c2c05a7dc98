"""A service's key, and the headers that carry it."""

import os

from pytest_jev.errors import ServiceError
from pytest_jev.transport.messages import Endpoint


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


def headers_for(endpoint: Endpoint, key: str | None) -> dict[str, str]:
    headers = {"content-type": "application/json"}
    headers |= {name.lower(): value for name, value in endpoint.headers.items()}
    if key and endpoint.key_header:
        headers[endpoint.key_header.lower()] = key
    elif key:
        headers["authorization"] = f"Bearer {key}"
    return headers
