"""The label of a table's row: names or objects in its cells, with alternatives, forbidden tools and flags."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pytest_jev.base.findings import finding
from pytest_jev.base.run import Expectation, Step
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.importers.columns import WITHOUT_A_TOOL, Cell, Columns, is_blank
from pytest_jev.importers.delimited import by_column_name, column_name
from pytest_jev.importers.matchers import read_matchers
from pytest_jev.importers.reading import Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.rows import labelled_step
from pytest_jev.importers.values import decoded, get_first, read_name, read_object, read_objects

_RIGHT_TOOLS = ("expected", "sequence", "triggered", "required")
LABEL_COLUMNS = (*_RIGHT_TOOLS, "alternatives", "allowed", "forbidden", "no_tool")
_NO_TOOL = re.compile(r"none|neither|no[ _-]?tools?(?:[ _-]?calls?)?|null|n/a|[-–—]", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"<[^<>]+>")
_FLAGS = dict.fromkeys(("true", "yes", "y", "1", "1.0", "x"), True)
_FLAGS |= dict.fromkeys(("false", "no", "n", "0", "0.0"), False)
_BETWEEN_NAMES = re.compile(r"[,;|\n]")
_OBJECT_START = re.compile(r"[\s\[]*\{")
_NAME_KEYS = ("name", "tool", "toolname", "function", "functionname", "skill")
_ARGUMENT_KEYS = (
    "args",
    "arguments",
    "params",
    "parameters",
    "input",
    "inputparameters",
    "toolinput",
    "toolargs",
)
_MORE_ARGUMENT_KEYS = ("kwargs", "expectedargs", "expectedarguments", "expectedparams")
_ABOUT_ARGUMENTS = re.compile("arg(?:s|ument)|param|input", re.IGNORECASE)
_MOST_WORDS_IN_A_NAME = 4
_NAME = re.compile(r"(?!(?i:true|false|yes|no)$)[A-Za-z][\w.:/-]*")
_ENDS_IN_TOOLS = re.compile("(?:tool|skill|function|call)s?$", re.IGNORECASE)
_ABOUT_THE_REPLY = re.compile(
    "output|answer|response|reply|text|word|contain|mention|include|categor|intent|expected?$", re.IGNORECASE
)
_ALL_AND_ALTERNATIVES = (
    "needs all of several tools and also has alternatives, which no case can assert together; add "
    "--several any to accept any one of them, or --several all to need the tools and drop the alternatives"
)
_SEQUENCES = (
    "holds lists within a list, such as alternative sequences of calls, which no case can assert; "
    "keep one flat list of calls"
)


def split_names(text: str) -> list[str]:
    """The different names in a cell, which may also be a Python list as a data frame saves it."""
    return list(dict.fromkeys(_split_with_repeats(text)))


def _split_with_repeats(text: str) -> list[str]:
    names = (name.strip().strip("'\"").strip() for name in _BETWEEN_NAMES.split(text.strip().strip("[]")))
    return list(filter(None, names))


def says_no_tool(name: str) -> bool:
    return bool(_NO_TOOL.fullmatch(name.strip()))


def flag_in(cell: Cell, record: Record) -> bool | None:
    if is_blank(cell.value):
        return None
    flag = _FLAGS.get(str(cell.value).strip().lower())
    if flag is None:
        raise record.problem(f"`{cell.name}` holds {str(cell.value)[:40]!r}; write true or false")
    return flag


def tags_in(columns: Columns) -> tuple[str, ...]:
    """A category is one tag, even with a comma in it."""
    tags: list[Any] = []
    for meaning in filter(columns.has, ("tags", "category")):
        value = decoded(columns.value(meaning))
        if isinstance(value, str) and meaning == "tags":
            value = split_names(value)
        tags += value if isinstance(value, list) else [value]
    return tuple(dict.fromkeys(filter(None, map(read_name, tags))))


def the_one(cells: list[Cell], record: Record, option: str) -> Cell | None:
    """Of the columns that could be meant, the one that the row fills."""
    if len(cells) == 1:
        return cells[0]
    filled = [cell for cell in cells if not is_blank(decoded(cell.value))]
    for other in filled[1:]:
        if other.value not in (filled[0].value, [filled[0].value]) and [other.value] != filled[0].value:
            raise record.problem(f"has both `{filled[0].name}` and `{other.name}`; choose one with {option}")
    return next(iter(filled or cells), None)


def label_in(columns: Columns, record: Record, reading: Reading, skill: str = "") -> Step:
    """Read a row's label. `skill` is the one whose own test set this is."""
    meaning = [*filter(columns.fills, _RIGHT_TOOLS), *filter(columns.has, _RIGHT_TOOLS), "expected"][0]
    cell = the_one(columns.take(meaning), record, "--expected-column")
    expected, has_objects = _entries(cell, record) if cell else ([], False)
    if cell and _is_prose(expected):
        raise record.problem(
            f"`{cell.name}` holds a sentence, and not the names of tools; "
            "name the column of right tools with --expected-column"
        )
    if cell and has_objects and reading.checks_arguments:
        reading.choices.unused_columns.update(dict.fromkeys(_find_unread_arguments(cell)))
    alternatives = tools_under("alternatives", columns, record)
    forbidden = [entry for entry in tools_under("forbidden", columns, record) if entry.tool != NO_TOOL]
    tools = [entry for entry in expected if entry.tool != NO_TOOL]
    if any("*" in entry.tool for entry in expected):
        reading.report(finding("wildcard-label", path=record.path))
        return labelled_step(reading, None, forbidden)
    if cell and skill and "skill" in cell.name.lower() and is_blank(cell.value):
        # The request is not this skill's, and a sibling may be right.
        reading.choices.null_as_other_skill += 1
        _needs_a_tool(columns, record, names_tools=False)
        return labelled_step(reading, alternatives or None, [*forbidden, Expectation(skill)])
    if cell and forbidden and read_name(cell.value).lower() == "neither":
        return labelled_step(reading, alternatives or None, forbidden)
    if not expected and columns.has("allowed"):
        # Nothing has to be called, and nothing else may be.
        expected = [*tools_under("allowed", columns, record), Expectation(NO_TOOL)]
    needs_a_tool = _needs_a_tool(columns, record, bool(tools))
    # That no tool is required does not say that none may be called.
    is_left_open = cell is None or cell.value is True or needs_a_tool or meaning == "required"
    if cell and is_blank(cell.value) and cell.value != []:
        # A spreadsheet cannot leave a cell out, so an empty one beside other tools says nothing.
        is_left_open = is_left_open or bool(alternatives or (forbidden and cell.value is not None))
    if needs_a_tool is False or not (expected or is_left_open):
        reading.choices.null_as_no_tool += needs_a_tool is None and cell is not None and cell.value is None
        expected = [Expectation(NO_TOOL)]
    expected = [_read_arguments(entry, record, reading) for entry in _with_arguments(expected, columns)]
    forbidden = [read_matchers(entry, record, reading) for entry in forbidden]
    # As in a case file, `expect` lists the answers of which any one is right.
    are_calls = has_objects and cell is not None and column_name(cell.name) != "expect"
    has_repeats = not has_objects and len({entry.tool for entry in tools}) < len(tools)
    is_all = reading.several == "all" or (
        not reading.several and (are_calls or has_repeats or meaning != "expected")
    )
    needs_all = is_all and len(tools) == len(expected) > 1
    if needs_all and alternatives:
        if not reading.several:
            raise record.problem(_ALL_AND_ALTERNATIVES)
        reading.report(finding("alternatives-left-out", path=record.path))
        alternatives = []
    if not expected and not alternatives:
        return labelled_step(reading, None, forbidden)
    in_order = meaning == "sequence"
    return labelled_step(
        reading, expected, forbidden, alternatives=alternatives, needs_all=needs_all, in_order=in_order
    )


def refuse_unread_label(columns: Columns, record: Record, reading: Reading) -> None:
    """An unused column that judges tools by name would make the case weaker than its author meant."""
    for cell in columns.unused_labels():
        value = decoded(cell.value)
        items = (
            value if isinstance(value, list) else split_names(value) if isinstance(value, str) else [value]
        )
        names = [
            read_name(get_first(by_column_name(read_object(item)), *_NAME_KEYS) or item) for item in items
        ]
        is_about_tools = bool(_ENDS_IN_TOOLS.search(cell.name))
        if reading.shipped is None:
            names_a_tool = is_about_tools and all(_NAME.fullmatch(name) for name in names)
        else:
            names_a_tool = any(name in reading.shipped for name in names)
        if names_a_tool and any(cell in columns.peek(kind) for kind in _RIGHT_TOOLS):
            raise record.problem(
                f"has right tools in `{cell.name}` and another column; choose one with --expected-column"
            )
        # An expected answer may be a word that is a tool's name too.
        if names_a_tool and not _ABOUT_THE_REPLY.search(cell.name):
            raise record.problem(
                f"`{cell.name}` names tools, but it is not known what it says of them; rename it to "
                "`expected_tools`, `required_tools`, `acceptable_tools` or `forbidden_tools`, or remove it"
            )


def _needs_a_tool(columns: Columns, record: Record, names_tools: bool) -> bool | None:
    """What the row's flags say."""
    if not columns.has("no_tool", "any_tool", "abstains", "outcome"):
        return None
    flags = [(cell, flag_in(cell, record), False) for cell in columns.take("no_tool")]
    flags += [(cell, flag_in(cell, record), True) for cell in columns.take("any_tool")]
    for cell, flag, with_a_tool in flags:
        if flag is not None and flag != with_a_tool and names_tools:
            raise record.problem(
                f"expects a tool, but `{cell.name}` says that none is right; fix one of them"
            )
    said = [flag == with_a_tool for _, flag, with_a_tool in flags if flag is not None]
    if said:
        return all(said)
    outcomes = [column_name(read_name(cell.value)) for cell in columns.peek("outcome")]
    if not names_tools and any(outcome in WITHOUT_A_TOOL.split() for outcome in outcomes):
        columns.take("outcome")
        return False
    if not names_tools and _FLAGS.get(read_name(columns.value("abstains")).lower()):
        return False
    return None


def _is_prose(entries: list[Expectation]) -> bool:
    return any(len(entry.tool.split()) > _MOST_WORDS_IN_A_NAME for entry in entries)


def tools_under(meaning: str, columns: Columns, record: Record) -> list[Expectation]:
    """Such a column may hold sentences, such as other wordings of the request, and is then not used."""
    if not columns.has(meaning):
        return []
    entries = [entry for cell in columns.peek(meaning) for entry in _entries(cell, record)[0]]
    if _is_prose(entries):
        return []
    columns.take(meaning)
    return entries


def _entries(cell: Cell, record: Record) -> tuple[list[Expectation], bool]:
    """The tools in a cell, and whether they are written as objects."""
    value = decoded(cell.value)
    if isinstance(value, str) and _OBJECT_START.match(value):
        try:
            # As a data frame saves them.
            value = ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            raise record.problem(f"`{cell.name}` is not valid JSON; fix it") from error
    if isinstance(value, str):
        value = _split_with_repeats(value)
    if isinstance(value, bool) or is_blank(value):
        return [], False
    items = value if isinstance(value, list) else [value]
    entries = [_entry(item, cell, record) for item in items if item != "" and not _is_optional(item)]
    return [entry for entry in entries if entry.tool], any(isinstance(item, dict) for item in items)


def _find_unread_arguments(cell: Cell) -> Iterator[str]:
    """The keys of a label's objects that speak of arguments in a way that is not read."""
    for item in read_objects(cell.value):
        for key, value in item.items():
            is_read = column_name(key) in (*_ARGUMENT_KEYS, *_MORE_ARGUMENT_KEYS) and read_object(value)
            if _ABOUT_ARGUMENTS.search(key) and not is_read and not is_blank(decoded(value)):
                yield f"{cell.name}.{key}"


def _is_optional(item: Any) -> bool:
    return isinstance(item, dict) and (item.get("required") is False or item.get("optional") is True)


def _entry(item: Any, cell: Cell, record: Record) -> Expectation:
    if isinstance(item, list):
        raise record.problem(f"`{cell.name}` {_SEQUENCES}")
    if item is None or (isinstance(item, str) and says_no_tool(item)):
        return Expectation(NO_TOOL)
    if isinstance(item, str):
        return Expectation(item.strip())
    fields = by_column_name(read_object(read_object(item).get("function")) or read_object(item))
    name, args = (
        get_first(fields, *_NAME_KEYS),
        decoded(get_first(fields, *_ARGUMENT_KEYS, *_MORE_ARGUMENT_KEYS)),
    )
    if name is None and _says_no_tool(fields):
        return Expectation(NO_TOOL)
    if name is None and len(fields) == 1 and isinstance(next(iter(item.values())), dict):
        [(name, args)] = item.items()
    if not isinstance(name, str) or not name.strip():
        raise record.problem(
            f"`{cell.name}` should be a name, an object with a `name` and `args`, or a list of these; fix it"
        )
    entry = _entry(name, cell, record)
    if entry.tool == NO_TOOL or not isinstance(args, dict):
        return entry
    return replace(entry, args=args)


def _says_no_tool(fields: dict[str, Any]) -> bool:
    return fields.get("tool", "") is None or Columns(fields).value("no_tool") is True


def _read_arguments(entry: Expectation, record: Record, reading: Reading) -> Expectation:
    """Leave out the arguments that are placeholders, and turn matchers into a schema."""
    if not entry.args:
        return entry
    args = {key: value for key, value in entry.args.items() if not _PLACEHOLDER.fullmatch(read_name(value))}
    if len(args) < len(entry.args):
        reading.report(finding("placeholder-arguments", path=record.path))
    return read_matchers(replace(entry, args=args or None), record, reading)


def _with_arguments(expected: list[Expectation], columns: Columns) -> list[Expectation]:
    """Add the arguments in a column of their own: the only tool's, or each tool's by its name or place."""
    if not columns.has("arguments"):
        return expected
    given = decoded(columns.peek("arguments")[0].value)
    names = [entry.tool for entry in expected]
    if isinstance(given, dict) and any(isinstance(given.get(name), dict) for name in names):
        given = [given.get(name) for name in names]
    elif isinstance(given, dict):
        given = [given]
    if not isinstance(given, list) or len(given) != len(names) or NO_TOOL in names:
        return expected
    columns.take("arguments")
    pairs = zip(expected, given, strict=True)
    return [replace(entry, args=entry.args or read_object(args) or None) for entry, args in pairs]
