"""Plain values that come from outside: JSON and numbers."""

import argparse
import json
from collections.abc import Iterable
from numbers import Real
from typing import Any

Json = dict[str, Any]
_CONTAINERS = (dict, list)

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
        if not isinstance(data, _CONTAINERS):
            return None
        try:
            data = data[key]  # type: ignore[index]
        except (LookupError, TypeError):
            return None
    return data


def list_in(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return []


_LARGEST = 1e15
# The usual types come first, since asking about `Real` is slow.
_NUMBERS = (float, int, Real)
# An estimate for English and JSON, whichever the tokenizer.
BYTES_A_TOKEN = 4


def amount(value: object) -> float | None:
    """A finite number from zero up, or None for anything else."""
    if value is None or isinstance(value, bool) or not isinstance(value, _NUMBERS):
        return None
    return float(value) if value < _LARGEST and not value < 0 else None


def tokens_in(text: str) -> float:
    return len(text.encode("utf-8", "replace")) / BYTES_A_TOKEN


def are_probabilities(value: object) -> bool:
    """Absent, or numbers from 0 to 1. They are rounded, so their sum is no test."""
    if value is None:
        return True
    return isinstance(value, dict) and all(
        type(p) in (float, int) and 0 <= p <= 1.001 for p in value.values()
    )


def total(amounts: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    parts = list(amounts)
    if None in parts:
        return None
    return sum(filter(None, parts), 0.0)


def non_negative(text: str) -> float:
    try:
        value = amount(float(text))
    except ValueError:
        value = None
    if value is None:
        raise argparse.ArgumentTypeError(f"should be a number from 0 up, such as 0.5, not {text!r}")
    return value


def positive_int(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        raise argparse.ArgumentTypeError(f"should be a whole number from 1 up, not {text!r}")
    return int(text)
