"""promptfoo's assertions on tools and skills, as one label. A check in code is never run or guessed at."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from pytest_jev.base.run import Expectation, Step
from pytest_jev.importers.cells import split_names
from pytest_jev.importers.reading import Reading
from pytest_jev.importers.rows import labelled_step
from pytest_jev.importers.values import as_name, as_object, as_objects, decoded, first_of


@dataclass
class _Asserted:
    needed: list[Expectation] = field(default_factory=list)
    sequence: list[Expectation] = field(default_factory=list)
    # Each is a set of tools of which any one will do, with the type of its assertion.
    either: list[tuple[str, list[Expectation]]] = field(default_factory=list)
    forbidden: list[Expectation] = field(default_factory=list)
    only: bool = False
    no_tool: bool = False


def label_of_assertions(assertions: list[dict[str, Any]], reading: Reading) -> Step:
    """The assertions that give nothing are counted, by type."""
    asserted = _Asserted()
    for assertion in _flattened(assertions):
        if not _read(assertion, asserted, reading):
            reading.choices.unread_assertions[as_name(assertion.get("type"))[:60] or "without a type"] += 1
    needed = list(asserted.sequence)
    for entry in asserted.needed:
        _merge(entry, needed)
    # A case has one set of alternatives, and none beside tools that are all needed.
    either = asserted.either[:1] if not needed else []
    for kind, _ in asserted.either[len(either) :]:
        reading.choices.unread_assertions[kind] += 1
    if either:
        return labelled_step(reading, either[0][1], asserted.forbidden)
    if not needed:
        return labelled_step(reading, [] if asserted.no_tool else None, asserted.forbidden)
    needs_all = reading.several != "any"
    in_order = len(needed) == len(asserted.sequence)
    step = labelled_step(reading, needed, asserted.forbidden, needs_all=needs_all, in_order=in_order)
    return replace(step, only=asserted.only and needs_all)


def _merge(entry: Expectation, needed: list[Expectation]) -> None:
    """One call may meet several assertions, such as one on its name and one on its arguments."""
    for index, other in enumerate(needed):
        ours, theirs = entry.args or {}, other.args or {}
        if other.tool == entry.tool and all(theirs.get(key, value) == value for key, value in ours.items()):
            needed[index] = Expectation(entry.tool, theirs | ours or None)
            return
    needed.append(entry)


def _flattened(assertions: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for assertion in assertions:
        if assertion.get("weight") == 0:
            continue
        if assertion.get("type") == "assert-set" and _threshold(assertion) >= 1:
            yield from _flattened(as_objects(assertion.get("assert")))
        else:
            yield assertion


def _threshold(assertion: dict[str, Any]) -> float:
    threshold = assertion.get("threshold")
    if isinstance(threshold, int | float):
        return threshold
    return 1


def _read(assertion: dict[str, Any], asserted: _Asserted, reading: Reading) -> bool:
    """False if a case cannot assert it."""
    written, value = as_name(assertion.get("type")), decoded(assertion.get("value"))
    kind = written.removeprefix("not-")
    is_negated = kind != written
    if any(sign in str(value) for sign in ("file://", "package:", "{{", "{%")):
        return False
    if kind == "tool-call-f1":
        return _read_f1(value, _threshold(assertion), is_negated, asserted, reading)
    if kind in ("skill-used", "trajectory:tool-used"):
        items = value if isinstance(value, list) else [value]
        were_read = [_read_use(written, item, asserted, reading) for item in items]
        return all(were_read)
    if kind == "trajectory:tool-args-match":
        return _read_arguments(written, as_object(value), asserted, reading)
    if written == "trajectory:tool-sequence":
        return _read_sequence(value, asserted, reading)
    if written == "trajectory:step-count" and value == {"type": "tool", "max": 0}:
        asserted.no_tool = True
        return True
    if written == "assert-set":
        return _read_any_of(assertion, asserted, reading)
    return False


def _read_f1(value: Any, threshold: float, is_negated: bool, asserted: _Asserted, reading: Reading) -> bool:
    names = split_names(value) if isinstance(value, str) else value
    if (
        not isinstance(names, list)
        or not names
        or not all(isinstance(name, str) for name in names)
        or threshold <= 0
    ):
        return False
    entries = [Expectation(_known(name, reading)) for name in dict.fromkeys(names)]
    # The score of an answer that calls just one of them.
    one_is_enough = 2 / (len(entries) + 1) >= threshold
    if is_negated:
        asserted.forbidden += entries if one_is_enough else []
        return one_is_enough
    if one_is_enough and len(entries) > 1:
        asserted.either.append(("tool-call-f1", entries))
    else:
        asserted.needed += entries
        asserted.only = asserted.only or threshold >= 1
    return True


def _read_use(kind: str, item: Any, asserted: _Asserted, reading: Reading) -> bool:
    bounds = as_object(item)
    least, most = bounds.get("min"), bounds.get("max")
    entries = [Expectation(name) for name in _matching(item, kind, reading)]
    if not entries:
        return False
    if kind.startswith("not-") or most == 0:
        is_never = least in (None, 0, 1) and most in (None, 0)
        asserted.forbidden += entries if is_never else []
        return is_never
    if least == 0 or (least is None and most is not None):
        # It only limits the number of calls.
        return False
    return _expect(kind, entries, asserted)


def _read_arguments(kind: str, value: dict[str, Any], asserted: _Asserted, reading: Reading) -> bool:
    ignored = value.get("ignore") or []
    patterns = list(map(as_name, ignored if isinstance(ignored, list) else [ignored]))
    given = as_object(first_of(value, "args", "arguments"))
    args = {key: item for key, item in given.items() if not any(fnmatchcase(key, each) for each in patterns)}
    entries = [Expectation(name, args or None) for name in _matching(value, kind, reading)]
    if not kind.startswith("not-"):
        return _expect(kind, entries, asserted)
    # Our arguments match in part, which would forbid more than an exact match does.
    can_forbid = bool(entries and args) and value.get("mode") != "exact" and reading.checks_arguments
    asserted.forbidden += entries if can_forbid else []
    return can_forbid


def _read_sequence(value: Any, asserted: _Asserted, reading: Reading) -> bool:
    steps = value if isinstance(value, list) else as_object(value).get("steps")
    names = [_matching(step, "", reading) for step in steps] if isinstance(steps, list) else []
    if not names or asserted.sequence or any(len(each) != 1 or "*" in each[0] for each in names):
        return False
    asserted.sequence = [Expectation(name) for [name] in names]
    asserted.only = asserted.only or as_object(value).get("mode") == "exact"
    return True


def _read_any_of(assertion: dict[str, Any], asserted: _Asserted, reading: Reading) -> bool:
    """A set that passes when any one of its assertions does, each of which is on one tool."""
    members = as_objects(assertion.get("assert"))
    if not 0 < _threshold(assertion) * len(members) <= 1 or any("weight" in each for each in members):
        return False
    entries = []
    for member in members:
        own = _Asserted()
        if not _read(member, own, reading) or len(own.needed) != 1 or own.forbidden:
            return False
        entries += own.needed
    return _expect("assert-set", entries, asserted)


def _expect(kind: str, entries: list[Expectation], asserted: _Asserted) -> bool:
    """Any one of them. A pattern that no catalog has spelled out names nothing to expect."""
    if not entries or any("*" in entry.tool or "?" in entry.tool for entry in entries):
        return False
    if len(entries) == 1:
        asserted.needed += entries
    else:
        asserted.either.append((kind, entries))
    return True


def _matching(item: Any, kind: str, reading: Reading) -> list[str]:
    """The tools that a name or a pattern stands for."""
    fields = as_object(item)
    name = as_name(first_of(fields, "name", "pattern") if fields else item)
    if not name:
        return []
    if reading.shipped is None or not ("*" in name or "?" in name):
        return [_known(name, reading)]
    skills = [tool for tool in reading.shipped if tool.kind == "skill"]
    tools = (skills if kind.endswith("skill-used") else []) or reading.shipped
    return [tool.name for tool in tools if fnmatchcase(tool.name.lower(), name.lower())]


def _known(name: str, reading: Reading) -> str:
    """A host puts a server's or a plugin's name before the tool's, and a catalog mostly does not."""
    name = name.strip()
    bare = name.split("__", 2)[-1] if name.startswith("mcp__") else name.rpartition(":")[2]
    if reading.shipped and name not in reading.shipped and bare in reading.shipped:
        return bare
    return name
