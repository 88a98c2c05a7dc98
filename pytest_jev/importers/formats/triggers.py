"""Skills' trigger sets: requests that should start a skill, and near misses that should not."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from pytest_jev.base.run import Expectation, Step
from pytest_jev.importers.cells import (
    LABEL_COLUMNS,
    flag_in,
    refuse_unread_label,
    says_no_tool,
    split_names,
    tags_in,
    the_one,
    tools_under,
)
from pytest_jev.importers.columns import Cell, Columns
from pytest_jev.importers.delimited import by_column_name, column_name
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record, holds_json, is_yaml, json_values
from pytest_jev.importers.rows import Row, build_runs, labelled_step
from pytest_jev.importers.skill_folders import find_own_skill
from pytest_jev.importers.values import digest, get_first, read_name, read_object, read_objects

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
_LIST_SUFFIX = re.compile("(?:prompts|queries|requests|examples|cases|tests|on)$")
# What skill-creator's evals say of the answer. Their requests are all meant for the skill.
_ABOUT_THE_ANSWER = {"expectedoutput", "expectations", "assertions"}
_MAY_BE_A_NEAR_MISS = re.compile(
    r"(?:\bnot|n't|never|without)\s+(?:\w+\s+){0,2}(?:trigger|activat|invok|load|fire|us(?:e|ed|ing)\b.{0,40}skill)"
    r"|\bnegative|near.miss|out.of.scope",
    re.IGNORECASE,
)
_IN_WORDS = "it may be a near miss, but only its words say so; set `expect` or `forbid`, and remove `skip`"
_DEEPEST = 6
_NO_SKILL = (
    "is a trigger set, but lies in no skill's folder; move it below the skill's SKILL.md, "
    "name the skill under a `skill_name` key, or give that skill's folder with --catalog"
)
_NO_FLAG = "has a request without `should_trigger`"
_BOTH_WAYS = "the skill's trigger sets say both true and false of this request"


def is_trigger(data: dict[str, Any]) -> bool:
    """Whether this is one row of a trigger set. A row that names its tools is a table's."""
    if _find_flag(data) is None:
        return False
    columns = Columns(data)
    names = [column_name(cell.name) for cell in columns.peek("request") + columns.peek("expected")]
    is_tables = names == ["request", "expected"] or any("tool" in name for name in names)
    return columns.has("request") and not is_tables


def _find_flag(data: dict[str, Any]) -> Cell | None:
    for key, value in data.items():
        name = column_name(key)
        if name in _FLAGS:
            return Cell((key,), value)
        if name in ("expect", "expected") and isinstance(value, str) and column_name(value) in _WORDS:
            return Cell((key,), _WORDS[column_name(value)])
    return None


def holds_triggers(data: dict[str, Any]) -> bool:
    """A table of several skills may also say `no-trigger`, but never `trigger`."""
    flags = (_find_flag(row) for row, _ in _triggers_in(data, ()))
    return bool(_find_own_evals(data)) or any(
        flag and (flag.value or column_name(flag.name) in _FLAGS) for flag in flags
    )


def _find_own_evals(data: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of skill-creator's evals.json, unless one of them has a label."""
    rows = read_objects(data.get("evals")) if data.get("skill_name") else []
    for row in rows:
        columns = Columns(row)
        is_task = columns.has("request") and by_column_name(row).keys() & _ABOUT_THE_ANSWER
        if not is_task or columns.has(*LABEL_COLUMNS) or columns.likely_label() or _find_flag(row):
            return []
    return rows


def is_saved_result(data: dict[str, Any]) -> bool:
    return any(by_column_name(row).keys() & _RESULT_KEYS for row, _ in _triggers_in(data, ()))


def _triggers_in(
    value: Any, place: tuple[str | int, ...], skills: Collection[str] = (), *, has_request: bool = False
) -> Iterator[tuple[dict[str, Any], tuple[str | int, ...]]]:
    """Rows under any key, each with its place. Two lists of requests give the same rows."""
    if isinstance(value, dict) and is_trigger(value):
        yield value, place
    elif isinstance(value, list) and any(map(is_trigger, read_objects(value))):
        # With the rows that lack their flag, so that the import can say so.
        yield from ((row, (*place, index)) for index, row in enumerate(value) if isinstance(row, dict))
    elif isinstance(value, dict | list) and len(place) < _DEEPEST:
        fields = by_column_name(read_object(value))
        has_request = has_request or not fields.keys().isdisjoint(_REQUESTS)
        is_row = isinstance(value, dict) and Columns(value).has("request") and Columns(value).has("expected")
        # In a table's row, such a list holds skills, and not requests.
        words = {} if is_row else _list_names(fields, has_request)
        # A file of several skills' sets names each beside its rows, or in their key.
        names = [read_name(fields.get(key)) for key in ("skill", "skillname", "name")]
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            name = _LIST_SUFFIX.sub("", column_name(str(key)))
            found = _triggers_in(inner, (*place, key), skills, has_request=has_request)
            if name in words and isinstance(inner, list):
                found = _listed_rows(inner, words[name], (*place, key))
            for row, where in found:
                skill = next((each for each in [*{str(key)} - _USUAL_KEYS, *names] if each in skills), "")
                if place and not skill:
                    skill = names[0] or names[1]
                yield ({"skill_name": skill} if skill else {}) | row, where


def _list_names(fields: dict[str, Any], has_request: bool) -> dict[str, bool]:
    """The names that a list of requests may have here, each with its flag. Short ones count only in pairs."""
    has_near_misses = any(_WORDS.get(_LIST_SUFFIX.sub("", name)) is False for name in fields)
    words = {name: flag for name, flag in _WORDS.items() if name != "trigger" or has_near_misses}
    if not has_request and fields.keys() >= _SHORT_WORDS.keys():
        return words | _SHORT_WORDS
    return words


def _listed_rows(
    items: list[Any], should_trigger: bool, place: tuple[str | int, ...]
) -> Iterator[tuple[dict[str, Any], tuple[str | int, ...]]]:
    for index, item in enumerate(items):
        yield (read_object(item) or {"query": item}) | {"should_trigger": should_trigger}, (*place, index)


def read_triggers(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    """All the sets of one skill give one file, in which a request stands once."""
    by_skill: dict[str, dict[str, Row]] = {}
    paths: dict[str, dict[Path, None]] = {}
    for path, in_file in groupby(records, lambda record: record.path):
        rows: list[tuple[str, Row]] = []
        with reading.refusing(path):
            rows = list(_read_file(path, in_file, reading))
        for skill, row in rows if path not in reading.refusals else ():
            paths.setdefault(skill, {})[path] = None
            _add(row, skill, by_skill.setdefault(skill, {}))
    for skill, by_request in by_skill.items():
        path, *others = paths[skill]
        for logged in build_runs(by_request.values(), reading, path, skill, folder="triggers"):
            yield replace(logged, other_paths=tuple(others))


def _add(row: Row, skill: str, by_request: dict[str, Row]) -> None:
    [first], [step] = by_request.setdefault(row.request, row).turns, row.turns
    assert isinstance(first, Step) and isinstance(step, Step)
    if first.skip == _IN_WORDS:
        by_request[row.request] = row
    elif not step.skip and (first.skip or _is_near_miss(first, skill) != _is_near_miss(step, skill)):
        by_request[row.request] = replace(row, turns=[Step(user=row.request, skip=_BOTH_WAYS)])


def _is_near_miss(step: Step, skill: str) -> bool:
    return any(entry.tool == skill for entry in step.forbid)


def _read_file(path: Path, records: Iterable[Record], reading: Reading) -> Iterator[tuple[str, Row]]:
    skill = _find_skill(path, reading)
    known = reading.shipped.names if reading.shipped else ()
    for record in records:
        evals = _find_own_evals(record.data)
        for index, data in enumerate(evals):
            inner = record.inner(data | {"should_trigger": True}, "evals", index)
            words = str({key: value for key, value in data.items() if key != "prompt"})
            for name, row in _read_row(inner, skill, reading):
                if _MAY_BE_A_NEAR_MISS.search(words):
                    yield name, replace(row, turns=[Step(user=row.request, skip=_IN_WORDS)])
                else:
                    reading.choices.taken_as_triggers += 1
                    yield name, row
        found = [record.inner(data, *place) for data, place in _triggers_in(record.data, (), known)]
        flag = _find_flag(record.data)
        has_flag = flag is not None and not isinstance(flag.value, list | dict)
        if not found and not evals and (has_flag or Columns(record.data).has("request")):
            found = [record]
        for each in found:
            yield from _read_row(each, skill, reading)


def _read_row(record: Record, files_skill: str, reading: Reading) -> Iterator[tuple[str, Row]]:
    """Yield the row with its skill, unless it has no label."""
    columns = Columns(record.data)
    cell = the_one(columns.take("request"), record, "--request-column")
    request = read_name(cell.value if cell else None)
    flag = _find_flag(record.data)
    if flag is None and any(map(columns.fills, LABEL_COLUMNS)):
        raise record.problem(f"{_NO_FLAG}, among rows that have it; add it")
    if flag is None:
        reading.gap(record, _NO_FLAG)
        return
    should_trigger = flag_in(flag, record)
    known = reading.shipped.names if reading.shipped else ()
    names_a_skill = any("skill" in cell.name.lower() for cell in columns.peek("expected"))
    other = read_name(columns.value("expected")) if names_a_skill else ""
    own = read_name(columns.value("skill"))
    skill = own if own in known else files_skill or own or other or _only_skill(reading)
    if not skill:
        raise record.problem(_NO_SKILL)
    if should_trigger is None:
        reading.gap(record, "has a row without true or false")
        return
    if not request:
        raise record.problem("has a row without a request; fill it in or remove the row")
    forbidden = tools_under("forbidden", columns, record)
    alternatives = tools_under("alternatives", columns, record)
    # Another skill may be right, and the row may say which.
    is_own = not known or says_no_tool(other) or other in (skill, skill.rpartition(":")[2])
    expected = [] if is_own else list(map(Expectation, split_names(other)))
    if should_trigger:
        expected = expected or [Expectation(skill)]
    else:
        forbidden.insert(0, Expectation(skill))
    step = labelled_step(reading, expected or None, forbidden, alternatives=alternatives)
    # The sets of two skills often share a request, which must not stand in both halves of a split.
    row = Row(
        record, [replace(step, user=request)], "", request, tags_in(columns), f"request-{digest(request)}"
    )
    columns.take("id")
    refuse_unread_label(columns, record, reading)
    reading.choices.unused_columns.update({name: None for name in columns.unused() if name != flag.name})
    yield skill, row


def _find_skill(path: Path, reading: Reading) -> str:
    """The skill that the file names, or in whose folder it lies, or after which it or a folder is named."""
    known = reading.shipped.names if reading.shipped else ()
    declared = ""
    if is_yaml(path) or holds_json(path):
        _, document, alone = next(json_values(path, reading.report))
        declared = read_name(get_first(read_object(document), "skill_name", "skill")) if alone else ""
    if own := find_own_skill(path, reading, declared):
        return own
    parts = path.absolute().parts
    names = (part.partition(".")[0].removesuffix("-workspace") for part in reversed(parts[-4:]))
    # Such as trips-triggers.json.
    in_its_name = [name for name in known if re.search(rf"(^|[_-]){re.escape(name)}[._-]", path.name)]
    return next((name for name in names if name in known), max(in_its_name, key=len, default=""))


def _only_skill(reading: Reading) -> str:
    skills = [tool.name for tool in reading.shipped or () if tool.kind == "skill"]
    return skills[0] if len(skills) == 1 else ""
