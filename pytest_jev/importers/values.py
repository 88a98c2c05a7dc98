"""Reads a log's loosely typed values as what they should be."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pytest_jev.base.json_values import list_in


def get_first(data: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    for key in keys:
        value = data.get(key)
        if value is not None and value != "":
            return value
    return None


def read_object(value: Any) -> dict[str, Any]:
    value = decoded(value)
    if isinstance(value, dict):
        return value
    return {}


def read_objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in list_in(decoded(value)) if isinstance(item, dict)]


def read_name(value: Any) -> str:
    """An id or a name, which producers write as text or as a number; else empty."""
    if isinstance(value, str | int | float):
        return str(value).strip()
    return ""


def decoded(value: Any) -> Any:
    """The object or list that a string holds as JSON, even when it was encoded twice; else the value."""
    inner = value
    for _ in range(2):
        if not isinstance(inner, str) or inner.lstrip()[:1] not in ("{", "[", '"'):
            break
        try:
            inner = json.loads(inner)
        except (ValueError, RecursionError):
            break
    if isinstance(inner, dict | list):
        return inner
    return value


def digest(*values: Any) -> str:
    """Names and stored digests are made with this, so it must not change."""
    return hashlib.blake2b(json.dumps(values, default=str).encode(), digest_size=4).hexdigest()
