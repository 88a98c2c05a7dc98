"""The frozen split: how groups are dealt into halves and folds, and its file."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import with_config
from typing_extensions import TypedDict

from pytest_jev.base.errors import bad_file
from pytest_jev.base.strict_yaml import parse_json_document
from pytest_jev.base.text import MAX_YAML_BYTES, read_text
from pytest_jev.base.validation import CLOSED, adapter_of, require_version, validated
from pytest_jev.grading.outcomes import Half

_FOLDS = 5


@with_config(CLOSED)
class _SplitShape(TypedDict):
    version: Literal[1]
    tune: list[str]
    validation: list[str]


def load_split(path: Path) -> dict[str, Half] | None:
    """Each assigned group's half, or None when no split has been frozen."""
    if not path.exists():
        return None
    document = parse_json_document(read_text(path, MAX_YAML_BYTES), path)
    require_version(document.data, 1, path)
    shape = validated(adapter_of(_SplitShape), document.data, path, document.line)
    halves: dict[str, Half] = dict.fromkeys(shape["tune"], "tune")
    for index, group in enumerate(shape["validation"]):
        if halves.get(group) == "tune":
            raise bad_file(path, document.line("validation", index), f"{group!r} is in both halves; keep one")
        halves[group] = "validation"
    return halves


def dump_split(halves: Mapping[str, Half]) -> str:
    groups = {half: sorted(g for g in halves if halves[g] == half) for half in ("tune", "validation")}
    return json.dumps({"version": 1, **groups}, indent=1) + "\n"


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
