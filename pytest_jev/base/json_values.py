"""Reading and writing plain JSON values."""

import json
from typing import Any

Json = dict[str, Any]

compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def json_object(text: str) -> Json | None:
    """None for any other value, and for what is not JSON."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict):
        return value
    return None


def dig(data: Any, *keys: str | int) -> Any:
    """The value at a path through untrusted JSON, or None."""
    for key in keys:
        try:
            data = data[key] if isinstance(data, dict | list) else None  # type: ignore[index]
        except (LookupError, TypeError):
            return None
    return data


def list_in(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return []
