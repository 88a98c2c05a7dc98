"""A service's key, and the headers that carry it."""

import os

from pytest_jev.base.errors import ServiceError
from pytest_jev.base.redaction import is_secret_setting, longest_first
from pytest_jev.providers.transport.messages import Endpoint


def key_for(endpoint: Endpoint) -> str | None:
    if not endpoint.key_env:
        return None
    key = os.environ.get(endpoint.key_env, "").strip()
    if not key:
        service = endpoint.shown_url.partition("?")[0]
        raise ServiceError(f"{endpoint.key_env} is not set. Put the key for {service} in it.", 401)
    if not (key.isascii() and key.isprintable()):
        raise ServiceError(f"{endpoint.key_env} holds characters that no key has. Copy the key again.", 401)
    return key


def headers_for(endpoint: Endpoint, key: str | None) -> dict[str, str]:
    headers = {"content-type": "application/json"}
    if endpoint.api:
        headers |= endpoint.api.headers
    headers |= {name.lower(): value for name, value in endpoint.headers.items()}
    if key and endpoint.key_header:
        headers[endpoint.key_header.lower()] = key
    elif key:
        headers["authorization"] = f"Bearer {key}"
    return headers


def secrets_for(endpoint: Endpoint, key: str | None, status: int = 400) -> list[str]:
    """What to scrub from a reply with this status, or from the text of an error.

    An error may quote any header. An answer loses only the secret ones: `x-team` may be a tool's name.
    """
    values = [value for name, value in endpoint.headers.items() if status >= 300 or is_secret_setting(name)]
    return [*filter(None, [key]), *longest_first(values)]
