"""A table of corrected labels, read and checked against the suite."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import FileProblems, InputError, Problem
from pytest_jev.base.renames import Renames, successors
from pytest_jev.base.strict_yaml import Unquoted, as_typed
from pytest_jev.base.text import shortened
from pytest_jev.base.tools import NO_TOOL, names_tool
from pytest_jev.base.validation import suggestion
from pytest_jev.grading.logged_calls import failed_call
from pytest_jev.importers.cells import split_names
from pytest_jev.importers.delimited import by_column_name, delimited_records
from pytest_jev.suite.case_checks import written_entries
from pytest_jev.suite.case_edits import edit_case_files
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.step_names import case_named
from pytest_jev.suite.steps import Case

_NO_HEADER = "is not a CSV table with the columns `step` and `expect` or `skip`"
_NO_TOOL_WORDS = ("none", NO_TOOL, "no tool")
# A spreadsheet saves a check box in its own language.
_YES = ("yes", "y", "x", "1", "on", "skip", "true", "wahr", "vrai", "verdadero", "vero", "waar")
_NO = ("no", "n", "0", "off", "false", "falsch", "faux", "falso", "onwaar")
_DASHES = ("-", "–", "—", "n/a", "null")
_PLAIN_REASON = "skipped when labels were reviewed"
# The report puts an apostrophe before a cell that a spreadsheet would run as a formula.
_GUARD = re.compile(r"\A'(?=\s*[=+\-@'])")
# Finding the nearest id of a wrong one takes long in a large suite.
_MOST_BAD_ROWS = 20


@dataclass(frozen=True)
class Correction:
    """What a row asks for. None leaves that as it is; a `skip` of "" measures the step again."""

    case: Case
    expect: tuple[str, ...] | None = None
    skip: str | None = None
    # The step's whole label once the row is applied, where the file does not yet say that it was reviewed.
    reviewed: tuple[str, ...] | None = None


def read_corrections(path: Path, suite: Suite) -> list[Correction]:
    """One for each step that the table names. Raises FileProblems for the rows that cannot be applied."""
    by_folded_id: dict[str, list[Case]] = {}
    for case in suite.cases.values():
        by_folded_id.setdefault(case.id.casefold(), []).append(case)
    found: dict[str, Correction] = {}
    problems: list[Problem] = []
    for record in delimited_records(path, _is_header, _NO_HEADER):
        if len(problems) == _MOST_BAD_ROWS:
            problems.append(Problem(path, record.line, "this row and the later ones were not checked"))
            break
        name, expect, skip = (_cell(record.data, column) for column in ("step", "expect", "skip"))
        if not expect and not skip:
            continue
        try:
            case = _case(name, suite, by_folded_id)
            row = Correction(case, _label(expect, case, suite), _skip(skip, case))
            found[case.id] = _joined(found.get(case.id, row), row)
        except InputError as error:
            problems.append(Problem(path, record.line, str(error)))
    if problems:
        raise FileProblems(problems)
    return list(found.values())


def effective(correction: Correction, renames: Renames) -> Correction | None:
    """Leave out what the case file already says, and return None if nothing remains."""
    case, expect, skip = correction.case, correction.expect, correction.skip
    # Confirming the label of a failed call is a change: the step is then no longer suspect.
    if (
        expect is not None
        and set(expect) == set(case.expected)
        and not (failed_call(case.step) or case.only_forbids)
    ):
        expect = None
    if skip == (case.step.skip or ""):
        skip = None
    reviewed = None
    if expect is not None:
        expect_all = case.checks.expect_all if case.checks else ()
        reviewed = tuple(dict.fromkeys([*expect, *(tool for entry in expect_all for tool in entry.tools)]))
    elif correction.expect is not None and not case.is_reviewed(renames):
        reviewed = case.expected
    if reviewed is None and skip is None:
        return None
    return Correction(case, expect, skip, reviewed)


def apply_corrections(corrections: Iterable[Correction], suite: Suite) -> None:
    edits: dict[Path, dict[int, dict[str, Any]]] = {}
    for correction in corrections:
        case = correction.case
        values = edits.setdefault(suite.paths[case.file], {}).setdefault(case.index, {})
        if correction.expect is not None:
            # A tool that was called under an old name keeps it, so that rules still find its arguments.
            renames, names = suite.settings.renames, case.catalog.names
            called_as = {successors(call.tool, renames, names): call.tool for call in case.step.calls}
            values["expect"] = []
            for name in correction.expect:
                # A tool that stays keeps the arguments that are asked of it.
                kept = [
                    replace(entry, tool=name) if entry.tool in case.label.splits else entry
                    for entry in case.step.expectations
                    if name in successors(entry.tool, renames, names)
                ]
                values["expect"] += as_typed(written_entries(kept)) or [called_as.get((name,), name)]
        if correction.reviewed is not None:
            values["reviewed"] = list(correction.reviewed)
        if correction.skip is not None:
            values["skip"] = correction.skip or Unquoted("false")
    edit_case_files(edits)


def _is_header(cells: dict[str, Any]) -> bool:
    columns = by_column_name(cells)
    return "step" in columns and ("expect" in columns or "skip" in columns)


def _cell(row: dict[str, Any], column: str) -> str:
    return _GUARD.sub("", row.get(column, "").strip())


def _case(name: str, suite: Suite, by_folded_id: dict[str, list[Case]]) -> Case:
    if not name:
        raise InputError("has no `step`; give the step's id, or remove the row")
    alike = by_folded_id.get(name.casefold(), [])
    if len(alike) == 1:
        return alike[0]
    return case_named(name, suite)


def _label(cell: str, case: Case, suite: Suite) -> tuple[str, ...] | None:
    if not cell:
        return None
    typed = [cell] if cell in case.catalog else split_names(cell)
    if not typed and cell != "[]":
        raise InputError(f'`expect` holds {shortened(cell)!r}; name a tool, or write none for "no tool"')
    today = [part for name in typed for part in successors(name, suite.settings.renames, case.catalog)]
    tools = dict.fromkeys(_tool(name, case) for name in today)
    forbid = [entry for entry in (case.checks.forbid if case.checks else ()) if not entry.checks_arguments]
    for tool in tools:
        if tool != NO_TOOL and any(names_tool(entry.tool, tool) for entry in forbid):
            raise InputError(f"{case.id} forbids {tool}; change its `forbid` in the case file first")
    if list(tools) == [NO_TOOL]:
        return ()
    return tuple(tools)


def _tool(typed: str, case: Case) -> str:
    catalog = case.catalog
    if typed == "none" and typed in catalog:
        raise InputError(f'a tool is named none; write {NO_TOOL} for "no tool", or set `expect` by hand')
    if typed in catalog:
        return typed
    alike = [name for name in catalog.names if name.casefold() == typed.casefold()]
    if len(alike) == 1:
        return alike[0]
    if typed.casefold() in _NO_TOOL_WORDS:
        return NO_TOOL
    remedy = suggestion(typed, catalog.names, 'name one that it is, or write none for "no tool"')
    raise InputError(f"{case.id} is not offered a tool {shortened(typed)!r}; {remedy}")


def _skip(cell: str, case: Case) -> str | None:
    word = cell.casefold()
    if not word or word in _DASHES:
        return None
    if word in _YES:
        return case.step.skip or _PLAIN_REASON
    if word in _NO:
        return ""
    return cell


def _joined(earlier: Correction, row: Correction) -> Correction:
    labels = {frozenset(each.expect) for each in (earlier, row) if each.expect is not None}
    skips = {each.skip for each in (earlier, row) if each.skip is not None}
    if len(labels) > 1 or len(skips) > 1:
        raise InputError(f"an earlier row says otherwise of {row.case.id}; keep one of the two")
    if earlier.expect is not None:
        row = replace(row, expect=earlier.expect)
    return replace(row, skip=next(iter(skips), None))
