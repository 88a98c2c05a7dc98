"""A request's settings, such as its temperature, as short texts that can be stored and compared."""

import hashlib
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pytest_jev.base.changes import Change, other_change
from pytest_jev.base.redaction import Redactor

UNSET = "unset"
_LONGEST_VALUE = 60


def flatten_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """Give each setting as text. One within an object is named like `reasoning.effort`."""
    flat = {}
    for name, value in settings.items():
        inner = value if isinstance(value, dict) and value else {"": value}
        for key, each in inner.items():
            if each is not None:
                flat[f"{name}.{key}" if key else name] = _shorten(name, key, _write_value(each))
    return flat


def settings_changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, Change]:
    """Word each difference between two flattened settings, by the setting's name."""
    return {
        name: other_change(f"{name}: {old.get(name, UNSET)} -> {new.get(name, UNSET)}")
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    }


def _write_value(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


@lru_cache(maxsize=256)
def _shorten(name: str, key: str, text: str) -> str:
    """A text that is cut or redacted ends in its digest, so that every change to it shows."""
    shown = str(*Redactor().value({key or name: text}).values())[:_LONGEST_VALUE]
    if shown == text:
        return text
    return f"{shown}... (#{hashlib.sha256(text.encode('utf-8', 'replace')).hexdigest()[:4]})"
