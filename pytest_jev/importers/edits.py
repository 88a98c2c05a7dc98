"""Carries a user's edits of a case file over to a new import of its log."""

from dataclasses import fields, replace
from typing import Any, TypeVar

from pytest_jev.base.run import Run, Step
from pytest_jev.base.tools import Catalog, digest_of
from pytest_jev.importers.catalog_labels import contradicts_itself
from pytest_jev.importers.rows import UNLABELLED, is_labelled
from pytest_jev.importers.run_builder import UNREAD, WRITTEN
from pytest_jev.importers.values import digest

Part = TypeVar("Part", Run, Step)
KeyDigests = dict[str, dict[str, str]]

# One label, of which a step has one kind.
_EXPECTING = ("expect", "expectations", "expect_all")
# Where the log and the user have both changed one of these, the user wins.
_USERS_KEYS = (
    *_EXPECTING,
    "in_order",
    "only",
    "forbid",
    "lookups",
    "repeat",
    "need",
    "skip",
    "tags",
    "must",
    "group",
    "sample",
)
_DEFAULTS = {
    kind: {field.name: field.default for field in fields(kind) if field.name not in ("id", "steps")}
    for kind in (Run, Step)
}


def key_digests(run: Run) -> KeyDigests:
    return {"": _digests(run)} | {step.id: _digests(step) for step in run.steps}


def _digests(part: Run | Step) -> dict[str, str]:
    return {
        key: digest(digest_of(value) if isinstance(value, Catalog) else value)
        for key, default in _DEFAULTS[type(part)].items()
        if (value := getattr(part, key)) != default
    }


def is_start_of(on_disk: Run, new: Run) -> bool:
    """Whether it is the same run, unedited, from when the log was shorter."""
    steps = {step.id: step for step in new.steps}
    if _digests(on_disk) != _digests(new):
        return False
    for step in on_disk.steps:
        logged = steps.get(step.id)
        # The last step's results may have come since.
        if logged and step is on_disk.steps[-1] and _tools(step) == _tools(logged)[: len(step.calls)]:
            logged = replace(logged, calls=step.calls)
        if logged is None or _digests(logged) != _digests(step):
            return False
    return True


def _tools(step: Step) -> list[str]:
    return [call.tool for call in step.calls]


def with_edits(new: Run, on_disk: Run, imported: KeyDigests) -> Run:
    """`imported` is what the log gave last time. Steps that the user added or deleted stay so."""
    old = {step.id: step for step in on_disk.steps}
    logged = {step.id for step in new.steps}
    added: dict[str | None, list[Step]] = {}
    previous = None
    for step in on_disk.steps:
        if step.id in logged:
            previous = step.id
        elif _is_users(step, imported):
            added.setdefault(previous, []).append(step)
    steps = added.get(None, [])
    for step in new.steps:
        if step.id in old:
            steps += [_merged_step(step, old[step.id], imported.get(step.id, {})), *added.get(step.id, [])]
        elif step.id not in imported:
            steps.append(step)
    return replace(_merged(new, on_disk, imported.get("", {})), steps=tuple(steps))


def _is_users(step: Step, imported: KeyDigests) -> bool:
    """Whether a step that the log does not have was added or edited by the user."""
    now = _digests(step)
    return step.id not in imported or any(now.get(key) != imported[step.id].get(key) for key in _USERS_KEYS)


def _merged_step(new: Step, old: Step, imported: dict[str, str]) -> Step:
    merged, on_disk = _merged(new, old, imported), _digests(old)
    if any(on_disk.get(key) != imported.get(key) for key in _EXPECTING):
        merged = replace(merged, expect=old.expect, expectations=old.expectations, expect_all=old.expect_all)
    if contradicts_itself(merged):
        # One side now expects what the other forbids, and the user wins.
        label = {key: getattr(old, key) for key in (*_EXPECTING, "forbid")}
        merged = replace(merged, **label)
    if merged.skip in (UNREAD, WRITTEN, UNLABELLED) and is_labelled(merged) and not old.skip:
        # The user has said what the log could not.
        merged = replace(merged, skip=None)
    return replace(merged, in_order=merged.in_order and bool(merged.expect_all))


def _merged(new: Part, old: Part, imported: dict[str, str]) -> Part:
    in_log, on_disk = _digests(new), _digests(old)
    kept: dict[str, Any] = {
        key: getattr(old, key)
        for key in _DEFAULTS[type(new)]
        if in_log.get(key) == imported.get(key)
        or (key in _USERS_KEYS and on_disk.get(key) != imported.get(key))
    }
    return replace(new, **kept)
