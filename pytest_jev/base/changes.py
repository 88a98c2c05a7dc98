"""What differs between two catalogs, or two requests' settings, as values that can be worded."""

import difflib
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pytest_jev.base.redaction import Redactor
from pytest_jev.base.tools import Catalog

_LONGEST_QUOTE = 80
_MOST_EDITS = 3
_MOST_PARAMETER_CHANGES = 8
# Keywords whose value names further schemas, and those whose value lists them.
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_ALTERNATIVES = ("anyOf", "oneOf", "allOf")
_WORDING = {
    "added": "tool {tool} added",
    "removed": "tool {tool} removed",
    "withheld": "tool {tool} is no longer offered, though the catalog has it",
    "description": "tool {tool} reworded",
    "examples": "tool {tool} has other examples",
    "parameters": "the arguments of {tool} changed",
    "priority": "tool {tool} has another priority",
    "kind": "tool {tool} has another kind",
    "server": "tool {tool} has another server",
    "server instructions": "server instructions changed",
    "instructions": "the instructions of the agent {agent} changed",
    "prompt": "the instructions changed",
    "order": "tools reordered",
    "missing": "never recorded",
}


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between two catalogs, requests or runs. `str` words it."""

    # A key of _WORDING, or else "other", whose `detail` says it all.
    kind: str
    tool: str | None = None
    detail: str = ""
    agent: str | None = None

    def __str__(self) -> str:
        subject = _WORDING.get(self.kind, "").format(tool=self.tool, agent=self.agent)
        # Most agents are in a variable of that name.
        subject = subject.replace("the agent agent ", "the agent ")
        return ": ".join(filter(None, [subject, self.detail]))


def other_change(words: str) -> Change:
    return Change("other", None, words)


def instructions_change(agent: str, old: str, new: str) -> Change:
    return Change("instructions", None, changed_words(old, new), agent)


def catalog_changes(old: Catalog, new: Catalog) -> list[Change]:
    """Each change to what a router is sent, parameters included."""
    changes = [Change("removed", name) for name in old.names if name not in new]
    changes += [Change("added", name) for name in new.names if name not in old]
    kept = [name for name in new.names if name in old]
    for name in kept:
        before, after = old[name], new[name]
        if before.description != after.description:
            changes.append(Change("description", name, changed_words(before.description, after.description)))
        if before.examples != after.examples:
            words = changed_words(" | ".join(before.examples), " | ".join(after.examples))
            changes.append(Change("examples", name, words))
        changes += parameter_changes(name, before.parameters, after.parameters)
    moved = _moved(list(old.names), list(new.names))
    if moved:
        changes.append(Change("order", None, f"{moved} moved"))
    return changes + server_instruction_changes(old.instructions, new.instructions)


def server_instruction_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    servers = [server for server in {**old, **new} if old.get(server) != new.get(server)]
    return [server_change(server, old.get(server, ""), new.get(server, "")) for server in servers]


def server_change(server: str, old: str, new: str) -> Change:
    return Change("server instructions", None, ": ".join(filter(None, [server, changed_words(old, new)])))


def parameter_changes(tool: str, old: Any, new: Any) -> list[Change]:
    """One for each parameter that differs between two JSON Schemas of a tool. None is no schema."""
    if old == new:
        return []
    details = list(_schema_changes("", old or {}, new or {})) or [""]
    if len(details) > _MOST_PARAMETER_CHANGES:
        details[_MOST_PARAMETER_CHANGES:] = [f"and {len(details) - _MOST_PARAMETER_CHANGES} more"]
    return [Change("parameters", tool, detail) for detail in details]


def _schema_changes(path: str, old: Any, new: Any) -> Iterator[str]:
    """`path` names the parameter, such as `filter.tags[]`, and is empty for the whole schema."""
    subject = path or "the schema"
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        if old != new:
            yield f"{subject} changed: {_value(old)} -> {_value(new)}"
        return
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if key in _NAMED_SCHEMAS and _are(Mapping, before, after):
            yield from _member_changes(path, before or {}, after or {})
        elif key in _ALTERNATIVES and _are(list, before, after) and len(before or ()) == len(after or ()):
            for pair in zip(before or (), after or (), strict=True):
                yield from _schema_changes(path, *pair)
        elif key == "items":
            yield from _schema_changes(f"{path}[]", before or {}, after or {})
        elif before == after and (key in old) == (key in new):
            continue
        elif key == "description" and _are(str, before, after):
            yield f"{subject} reworded: {changed_words(before or '', after or '')}"
        elif key == "required" and _are(list, before, after):
            yield from _requirement_changes(path, old, new)
        elif old or path:
            was, becomes = (_value(schema[key]) if key in schema else "unset" for schema in (old, new))
            yield f"{key} of {subject} changed: {was} -> {becomes}"


def _member_changes(path: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"{_inside(path, name)} removed" for name in old if name not in new)
    yield from (f"{_inside(path, name)} added" for name in new if name not in old)
    for name in new:
        if name in old:
            yield from _schema_changes(_inside(path, name), old[name], new[name])


def _requirement_changes(path: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Of the parameters that both have: one that came or went is reported as that."""
    properties = old.get("properties"), new.get("properties")
    if not _are(Mapping, *properties):
        return
    for name in properties[0] or ():
        was_required, is_required = (name in (schema.get("required") or ()) for schema in (old, new))
        if name in (properties[1] or ()) and was_required != is_required:
            yield f"{_inside(path, name)} became {'required' if is_required else 'optional'}"


def _are(kind: type, *values: Any) -> bool:
    return all(value is None or isinstance(value, kind) for value in values)


def _inside(path: str, name: str) -> str:
    if path:
        return f"{path}.{name}"
    return str(name)


def _value(value: Any) -> str:
    return _quote([json.dumps(value, ensure_ascii=False, default=str)])


def _moved(old: list[str], new: list[str]) -> str:
    """The fewest names whose moving explains the new order of those that are in both."""
    common = set(old) & set(new)
    before, after = ([name for name in names if name in common] for names in (old, new))
    if before == after:
        return ""
    blocks = difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    still = {name for block in blocks for name in before[block.a : block.a + block.size]}
    return _quote([name for name in after if name not in still], ", ")


def changed_words(old: str, new: str) -> str:
    before, after = old.split(), new.split()
    matcher = difflib.SequenceMatcher(None, before, after)
    edits = [
        _edit(_quote(before[start:end]), _quote(after[new_start:new_end]))
        for action, start, end, new_start, new_end in matcher.get_opcodes()
        if action != "equal"
    ]
    if len(edits) <= _MOST_EDITS:
        return ", ".join(edits) or "only white space"
    if matcher.ratio() < 0.5:
        return _edit(_quote(before), _quote(after))
    return f"{', '.join(edits[:_MOST_EDITS])} and {len(edits) - _MOST_EDITS} more"


def _edit(gone: str, come: str) -> str:
    if gone and come:
        return f'"{gone}" -> "{come}"'
    if come:
        return f'+"{come}"'
    return f'-"{gone}"'


def _quote(words: list[str], separator: str = " ") -> str:
    text = separator.join(words)
    if len(text) <= _LONGEST_QUOTE:
        return text
    return text[:_LONGEST_QUOTE] + "..."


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
