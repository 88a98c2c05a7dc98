"""Which groups are for tuning and which for validation."""

import hashlib
import zlib
from collections.abc import Mapping

from pytest_jev.model.results import Half

_FOLDS = 5


def assign(sizes: Mapping[str, int], frozen: Mapping[str, Half]) -> dict[str, Half]:
    """Gives each group without a half to the one with fewer steps so far. A frozen group never moves."""
    halves = dict(frozen)
    steps: dict[Half, int] = {"tune": 0, "validation": 0}
    for group, half in frozen.items():
        steps[half] += sizes.get(group, 0)
    for group in sorted(sizes.keys() - frozen.keys(), key=_digest):
        halves[group] = min(steps, key=steps.__getitem__)
        steps[halves[group]] += sizes[group]
    return halves


def fold_of(group: str, half: Half | None) -> int | None:
    """None for a group that nothing learns from. Until a split is frozen, every group counts as tune."""
    if half in (None, "tune"):
        return zlib.crc32(group.encode()) % _FOLDS
    return None


def _digest(group: str) -> bytes:
    return hashlib.sha256(group.encode("utf-8", "backslashreplace")).digest()
