"""Counts and lists, in words."""

from collections.abc import Sequence


def counted(n: int, noun: str, plural: str = "") -> str:
    if n == 1:
        return f"1 {noun}"
    return f"{n:,} {plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def p_in_words(p: float) -> str:
    if p < 0.0001:
        return "p < 0.0001"
    return f"p = {p:.2g}"
