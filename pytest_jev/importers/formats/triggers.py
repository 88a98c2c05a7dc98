"""Skills' trigger sets: requests that should start a skill, and near misses that should not."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from pytest_jev.base.run import Expectation, Step
from pytest_jev.catalogs.skills import read_skills
from pytest_jev.importers.cells import flag_in, tags_in, the_one
from pytest_jev.importers.columns import Cell, Columns
from pytest_jev.importers.delimited import by_column_name, column_name
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record, holds_json, is_yaml, json_values
from pytest_jev.importers.rows import Row, labelled_step, runs_of
from pytest_jev.importers.values import as_name, as_object, as_objects, digest, first_of

_FLAGS = ("shouldtrigger", "shouldactivate", "shouldinvoke", "expecttrigger", "expectedtrigger")
# What `expected` or `expect` may say in place of a flag, and what a list of requests may be called.
_WORDS = dict.fromkeys(("trigger", *_FLAGS), True) | dict.fromkeys(
    ("notrigger", "nottrigger", "shouldnottrigger", "shouldnotactivate", "shouldnotinvoke"), False
)
# Beside a request, lists of these names describe its answer.
_SHORT_WORDS = {"should": True, "shouldnot": False}
# What a run of the set adds to its rows.
_RESULT_KEYS = {
    "triggerrate",
    "triggered",
    "didtrigger",
    "triggercount",
    "pass",
    "passed",
    "actual",
    "correct",
}
_REQUESTS = ("request", "query", "prompt", "input", "question")
# Keys that hold rows, even where a skill has the same name.
_USUAL_KEYS = {"tests", "test", "evals", "cases", "queries", "prompts", "triggers", "skills"}
_SKILL_FOLDERS = ("skills", ".", ".claude/skills", ".agents/skills")
_DEEPEST = 6
_NO_SKILL = (
    "is a trigger set, but lies in no skill's folder; move it below the skill's SKILL.md, "
    "name the skill under a `skill_name` key, or give that skill's folder with --catalog"
)
_NO_FLAG = "has a request without `should_trigger`"
_BOTH_WAYS = "the skill's trigger sets say both true and false of this request"


def is_trigger(data: dict[str, Any]) -> bool:
    """One row. A row that names its tools is a table's."""
    if _flag_of(data) is None:
        return False
    columns = Columns(data)
    names = [column_name(cell.name) for cell in columns.peek("request") + columns.peek("expected")]
    is_tables = names == ["request", "expected"] or any("tool" in name for name in names)
    return columns.has("request") and not is_tables


def _flag_of(data: dict[str, Any]) -> Cell | None:
    for key, value in data.items():
        name = column_name(key)
        if name in _FLAGS:
            return Cell((key,), value)
        if name in ("expect", "expected") and isinstance(value, str) and column_name(value) in _WORDS:
            return Cell((key,), _WORDS[column_name(value)])
    return None


def holds_triggers(data: dict[str, Any]) -> bool:
    """A table of several skills may also say `no-trigger`, but never `trigger`."""
    flags = (_flag_of(row) for row, _ in _triggers_in(data, ()))
    return any(flag and (flag.value or column_name(flag.name) in _FLAGS) for flag in flags)


def is_saved_result(data: dict[str, Any]) -> bool:
    return any(by_column_name(row).keys() & _RESULT_KEYS for row, _ in _triggers_in(data, ()))


def _triggers_in(
    value: Any, place: tuple[str | int, ...], skills: Collection[str] = (), *, has_request: bool = False
) -> Iterator[tuple[dict[str, Any], tuple[str | int, ...]]]:
    """Rows under any key, each with its place. Two lists of requests give the same rows."""
    if isinstance(value, dict) and is_trigger(value):
        yield value, place
    elif isinstance(value, list) and any(map(is_trigger, as_objects(value))):
        # With the rows that lack their flag, so that the import can say so.
        yield from ((row, (*place, index)) for index, row in enumerate(value) if isinstance(row, dict))
    elif isinstance(value, dict | list) and len(place) < _DEEPEST:
        fields = by_column_name(as_object(value))
        has_request = has_request or not fields.keys().isdisjoint(_REQUESTS)
        words = _list_names(fields, has_request)
        # A file of several skills' sets names each beside its rows, or in their key.
        names = [as_name(fields.get(key)) for key in ("skill", "skillname", "name")]
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            name = column_name(str(key))
            found = _triggers_in(inner, (*place, key), skills, has_request=has_request)
            if name in words and isinstance(inner, list):
                found = _listed_rows(inner, words[name], (*place, key))
            for row, where in found:
                skill = next((each for each in [*{str(key)} - _USUAL_KEYS, *names] if each in skills), "")
                if place and not skill:
                    skill = names[0] or names[1]
                yield ({"skill_name": skill} if skill else {}) | row, where


def _list_names(fields: dict[str, Any], has_request: bool) -> dict[str, bool]:
    """The short ones count only in pairs."""
    has_near_misses = any(_WORDS.get(name) is False for name in fields)
    words = {name: flag for name, flag in _WORDS.items() if name != "trigger" or has_near_misses}
    if not has_request and fields.keys() >= _SHORT_WORDS.keys():
        return words | _SHORT_WORDS
    return words


def _listed_rows(
    items: list[Any], should_trigger: bool, place: tuple[str | int, ...]
) -> Iterator[tuple[dict[str, Any], tuple[str | int, ...]]]:
    for index, item in enumerate(items):
        yield (as_object(item) or {"query": item}) | {"should_trigger": should_trigger}, (*place, index)


def skills_near(path: Path, root: Path) -> Path | None:
    """The folder of the skills that a set is about: its own and that one's siblings, or those beside it."""
    own, root = skill_file_above(path), root.absolute()
    if own and own.parent.parent.is_relative_to(root):
        return own.parent.parent
    if own:
        return own.parent
    for folder in _folders_above(path):
        for each in (folder / name for name in _SKILL_FOLDERS if folder.is_relative_to(root)):
            if any(each.glob("*/SKILL.md")):
                return each
    return None


def _folders_above(path: Path) -> Iterable[Path]:
    """Links are not followed, since a skill is often installed as one."""
    return Path(os.path.abspath(path)).parents


def skill_file_above(path: Path) -> Path | None:
    for folder in _folders_above(path):
        found = [folder / name for name in ("SKILL.md", "skill.md", "Skill.md") if (folder / name).is_file()]
        if found:
            return found[0]
    return None


def read_triggers(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    """All the sets of one skill give one file, in which a request stands once."""
    by_skill: dict[str, dict[str, Row]] = {}
    known = reading.shipped.names if reading.shipped else ()
    for path, of_file in groupby(records, lambda record: record.path):
        skill = _skill_of(path, reading)
        for record in of_file:
            found = [record.inner(data, *place) for data, place in _triggers_in(record.data, (), known)]
            if not found and Columns(record.data).has("request"):
                reading.gap(record, _NO_FLAG)
            for each in found:
                _add(each, skill, by_skill, reading)
    for skill, rows in by_skill.items():
        path = next(iter(rows.values())).record.path
        yield from runs_of(rows.values(), reading, path, skill, folder="triggers")


def _add(record: Record, skill_of_file: str, by_skill: dict[str, dict[str, Row]], reading: Reading) -> None:
    columns = Columns(record.data)
    cell = the_one(columns.take("request"), record, "--request-column")
    request = as_name(cell.value if cell else None)
    flag = _flag_of(record.data)
    if flag is None:
        reading.gap(record, _NO_FLAG)
        return
    should_trigger = flag_in(flag, record)
    known = reading.shipped.names if reading.shipped else ()
    names_a_skill = any("skill" in cell.name.lower() for cell in columns.peek("expected"))
    other = as_name(columns.value("expected")) if names_a_skill else ""
    own = as_name(columns.value("skill"))
    skill = own if own in known else skill_of_file or own or other or _only_skill(record.path, reading)
    if not skill or not request or should_trigger is None:
        reading.gap(record, "has a row without a request, or without true or false" if skill else _NO_SKILL)
        return
    if should_trigger:
        step = labelled_step(reading, [Expectation(skill)])
    else:
        # Another skill may be right, and the row may say which.
        is_other = other != skill and other in known
        step = labelled_step(reading, [Expectation(other)] if is_other else None, [Expectation(skill)])
    # The sets of two skills often share a request, which must not stand in both halves of a split.
    row = Row(
        record, [replace(step, user=request)], "", request, tags_in(columns), f"request-{digest(request)}"
    )
    columns.take("id")
    reading.choices.unused_columns.update({name: None for name in columns.unused() if name != flag.name})
    rows = by_skill.setdefault(skill, {})
    [first] = rows.setdefault(request, row).turns
    if isinstance(first, Step) and (first.skip or bool(first.forbid) == should_trigger):
        rows[request] = replace(row, turns=[Step(user=request, skip=_BOTH_WAYS)])


def _skill_of(path: Path, reading: Reading) -> str:
    """The one that the file names, or in whose folder it lies, or after which it or a folder is named."""
    known = reading.shipped.names if reading.shipped else ()
    declared = ""
    if is_yaml(path) or holds_json(path):
        _, document, alone = next(json_values(path, reading.warn))
        declared = as_name(first_of(as_object(document), "skill_name", "skill")) if alone else ""
    file = skill_file_above(path)
    if declared in known or (declared and not file):
        return declared
    parts = path.absolute().parts
    if file:
        # A skill that only a person may start is in no catalog, and the import then says so.
        name = next((skill.name for skill in read_skills(file)), file.parent.name)
        in_plugins = [each for each in known if each.endswith(f":{name}") and each.partition(":")[0] in parts]
        return next(iter(in_plugins), name)
    names = (part.partition(".")[0].removesuffix("-workspace") for part in reversed(parts[-4:]))
    # Such as trips-triggers.json.
    in_its_name = [name for name in known if re.search(rf"(^|[_-]){re.escape(name)}[._-]", path.name)]
    return next((name for name in names if name in known), max(in_its_name, key=len, default=""))


def _only_skill(path: Path, reading: Reading) -> str:
    skills = [tool.name for tool in reading.shipped or () if tool.kind == "skill"]
    if len(skills) != 1:
        return ""
    reading.warn(f"{path}: names no skill, so it is read as the set of {skills[0]}, the only one")
    return skills[0]
