"""Reading and writing plain JSON values."""

import json
from typing import Any

compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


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
