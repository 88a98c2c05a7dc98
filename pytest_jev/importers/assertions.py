"""promptfoo's assertions on tools and skills, as one label. A check in code is never run or guessed at."""

from fnmatch import fnmatchcase
from typing import Any

from pytest_jev.base.run import Expectation, Step
from pytest_jev.importers.asserted import Asserted, exactly
from pytest_jev.importers.cells import split_names
from pytest_jev.importers.reading import Reading
from pytest_jev.importers.values import decoded, get_first, read_name, read_object, read_objects


def read_assertions(assertions: list[dict[str, Any]], threshold: Any, reading: Reading) -> Step:
    """The label of a test. The assertions that give nothing are counted, by type."""
    asserted = Asserted()
    _read_set(assertions, threshold, asserted, reading)
    return asserted.label(reading)


def _read_set(members: list[dict[str, Any]], threshold: Any, asserted: Asserted, reading: Reading) -> None:
    """With a threshold, the members' weighted mean must reach it, so some of them may fail."""
    members = [member for member in members if _weight(member) > 0]
    total = sum(map(_weight, members))
    least = total * threshold if isinstance(threshold, int | float) else total
    is_one_enough = len(members) > 1 and 0 < least <= min(map(_weight, members))
    if is_one_enough and _read_any_of(members, asserted, reading):
        return
    for member in members:
        kind = read_name(member.get("type"))[:60] or "without a type"
        # Rounding must not make a member needed that is just not.
        if total - _weight(member) >= least - 1e-9:
            reading.choices.unread_assertions[f"{kind} that its threshold lets fail"] += 1
        elif kind == "assert-set":
            _read_set(read_objects(member.get("assert")), member.get("threshold"), asserted, reading)
        elif not _read(member, asserted, reading):
            reading.choices.unread_assertions[kind] += 1


def _weight(assertion: dict[str, Any]) -> float:
    weight = assertion.get("weight")
    return weight if isinstance(weight, int | float) else 1


def _threshold(assertion: dict[str, Any]) -> float:
    threshold = assertion.get("threshold")
    if isinstance(threshold, int | float):
        return threshold
    return 1


def _read(assertion: dict[str, Any], asserted: Asserted, reading: Reading) -> bool:
    """Add what the assertion asks for, and return whether a case can assert it."""
    written, value = read_name(assertion.get("type")), decoded(assertion.get("value"))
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
        return _read_arguments(written, read_object(value), asserted, reading)
    if written == "trajectory:tool-sequence":
        return _read_sequence(value, asserted, reading)
    if written == "trajectory:step-count" and value == {"type": "tool", "max": 0}:
        asserted.no_tool = True
        return True
    return False


def _read_f1(value: Any, threshold: float, is_negated: bool, asserted: Asserted, reading: Reading) -> bool:
    names = split_names(value) if isinstance(value, str) else value
    if (
        not isinstance(names, list)
        or not names
        or not all(isinstance(name, str) for name in names)
        or threshold <= 0
    ):
        return False
    entries = [Expectation(name.strip()) for name in dict.fromkeys(names)]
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


def _read_use(kind: str, item: Any, asserted: Asserted, reading: Reading) -> bool:
    bounds = read_object(item)
    least, most = bounds.get("min"), bounds.get("max")
    entries = [Expectation(name) for name in _matching(item, kind, reading)]
    if not entries:
        return False
    if kind.startswith("not-") or most == 0:
        is_never = least in (None, 0, 1) and most in (None, 0)
        asserted.forbidden += entries if is_never else []
        return is_never
    if most is not None and least != 0:
        reading.choices.unread_assertions[f"max of {kind}"] += 1
    # `min` is 1 unless it is given, and with 0 the assertion only limits the number of calls.
    return least != 0 and asserted.expect(kind, entries, least if isinstance(least, int) else 1)


def _read_arguments(kind: str, value: dict[str, Any], asserted: Asserted, reading: Reading) -> bool:
    ignored = value.get("ignore") or []
    patterns = list(map(read_name, ignored if isinstance(ignored, list) else [ignored]))
    given = read_object(get_first(value, "args", "arguments"))
    args = {key: item for key, item in given.items() if not any(fnmatchcase(key, each) for each in patterns)}
    optional = [*patterns, *read_object(value.get("defaults"))]
    schema = exactly(args, optional) if value.get("mode") == "exact" else None
    entries = [Expectation(name, args or None, schema) for name in _matching(value, kind, reading)]
    if not kind.startswith("not-"):
        return asserted.expect(kind, entries)
    can_forbid = bool(entries and args) and reading.checks_arguments
    asserted.forbidden += entries if can_forbid else []
    return can_forbid


def _read_sequence(value: Any, asserted: Asserted, reading: Reading) -> bool:
    steps = value if isinstance(value, list) else read_object(value).get("steps")
    names = [_matching(step, "", reading) for step in steps] if isinstance(steps, list) else []
    if not names or asserted.sequence or any(len(each) != 1 or "*" in each[0] for each in names):
        return False
    asserted.sequence = [Expectation(name) for [name] in names]
    asserted.only = asserted.only or read_object(value).get("mode") == "exact"
    return True


def _read_any_of(members: list[dict[str, Any]], asserted: Asserted, reading: Reading) -> bool:
    """Read a set that passes when any one of its members does, if each of them is on one tool."""
    entries = []
    for member in members:
        own = Asserted()
        if not _read(member, own, reading) or len(own.needed) != 1 or own.forbidden:
            return False
        entries += own.needed
    return asserted.expect("assert-set", entries)


def _matching(item: Any, kind: str, reading: Reading) -> list[str]:
    """The tools that a name or a pattern stands for."""
    fields = read_object(item)
    name = read_name(get_first(fields, "name", "pattern") if fields else item)
    if not name:
        return []
    if reading.shipped is None or not ("*" in name or "?" in name):
        return [name]
    skills = [tool for tool in reading.shipped if tool.kind == "skill"]
    tools = (skills if kind.endswith("skill-used") else []) or reading.shipped
    # A pattern that matches nothing stays, so that the import can say that the catalog lacks it.
    return [tool.name for tool in tools if fnmatchcase(tool.name.lower(), name.lower())] or [name]
