"""Labelled tables: in each row a request or a conversation, and its right tools."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any

from pytest_jev.base.findings import finding
from pytest_jev.base.json_values import list_in
from pytest_jev.base.run import Step
from pytest_jev.importers.cells import LABEL_COLUMNS, label_in, refuse_unread_label, tags_in, the_one
from pytest_jev.importers.columns import Columns, is_blank, may_hold
from pytest_jev.importers.delimited import by_column_name, column_name
from pytest_jev.importers.formats.chat_logs import is_chat, is_logged_answer
from pytest_jev.importers.formats.events import is_event
from pytest_jev.importers.lookalikes import is_case_file, is_requests_by_key
from pytest_jev.importers.messages.items import is_message, read_messages
from pytest_jev.importers.messages.parts import LoggedMessage, joined
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record, json_values
from pytest_jev.importers.rows import Row, RowTurn, build_runs, is_labelled
from pytest_jev.importers.skill_folders import find_own_skill
from pytest_jev.importers.values import decoded, get_first, read_name, read_object, read_objects

_DEEPEST_ROWS = 3
# How many entries of a list are looked at, to tell whether it holds rows.
_ROWS_TRIED = 50
_NOTHING = ("none", "null", "n/a", "-")
_CALL_ROLES = ("tool_use", "tool_call", "function_call")

# A row, with the keys and indexes that lead to it.
_Placed = tuple[dict[str, Any], tuple[str | int, ...]]


def is_table(data: dict[str, Any], named: Mapping[str, str] | None = None) -> bool:
    if _has_our_columns(data, named or {}):
        return True
    if data.keys() == {"messages"}:
        # Rows with a `role` column were taken for messages.
        return any(_is_row(row, named) and "content" not in row for row in read_objects(data["messages"])[:1])
    if not _is_row(data, named) or is_event(data):
        return False
    columns = Columns(data, named)
    if not is_chat(data) or not columns.has(*LABEL_COLUMNS):
        return True
    # A log may carry the question that it answers, and what was expected.
    is_about_tools = [column_name(cell.name) for cell in columns.peek("expected")] != ["expected"]
    request = next((read_name(cell.value) for cell in columns.peek("request")), "")
    return is_about_tools and not is_logged_answer(data, request)


def is_table_header(cells: dict[str, Any], named: Mapping[str, str]) -> bool:
    columns = Columns(cells, named)
    has_request = columns.has("request") or any(may_hold(name, "request", named) for name in cells)
    has_label = columns.has(*LABEL_COLUMNS) or any(may_hold(name, "expected", named) for name in cells)
    has_turns = not by_column_name(cells).keys().isdisjoint(("turns", "messages", "conversation"))
    return len(cells) > 1 and has_label and (has_request or has_turns)


def holds_rows(data: dict[str, Any], named: Mapping[str, str] | None = None) -> bool:
    return next(_rows_within(data, named, ()), None) is not None


def _has_our_columns(data: dict[str, Any], named: Mapping[str, str]) -> bool:
    """Whether it has `request` and `expected`, or the columns that the user has named in their place."""
    return by_column_name(data).keys() >= {
        column_name(named.get(own, own)) for own in ("request", "expected")
    }


def _is_row(data: dict[str, Any], named: Mapping[str, str] | None) -> bool:
    columns = Columns(data, named)
    if columns.has("request", "turns") and columns.has(*LABEL_COLUMNS):
        return True
    if is_case_file(data):
        return False
    turns = (turn for cell in columns.peek("turns") for turn in read_objects(cell.value)[:_ROWS_TRIED])
    return any(Columns(turn, named).has(*LABEL_COLUMNS) for turn in turns)


def _rows_within(
    data: dict[str, Any], named: Mapping[str, str] | None, place: tuple[str | int, ...], depth: int = 1
) -> Iterator[_Placed]:
    """The rows under any key, also in suites or by their ids, each with its place."""
    for key, value in data.items():
        items = list(enumerate(value)) if isinstance(value, list) else [(None, value)]
        objects = [(index, item) for index, item in items if isinstance(item, dict)]
        are_rows = any(_is_row(item, named) for _, item in islice(objects, _ROWS_TRIED))
        for index, item in objects:
            inner = (*place, key) if index is None else (*place, key, index)
            if are_rows:
                yield item, inner
            elif depth < _DEEPEST_ROWS:
                yield from _rows_within(item, named, inner, depth + 1)


def read_tables(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    for path, in_file in groupby(records, lambda record: record.path):
        rest = iter(in_file)
        first = next(rest)
        with reading.refusing(path):
            head = by_column_name(_read_head(first, reading))
            skill = find_own_skill(path, reading, read_name(head.get("skillname")))
            context = read_name(get_first(head, "systemprompt", "system"))
            rows = _rows(chain([first], rest), reading, skill)
            yield from build_runs(rows, reading, path, path.stem, context=context, owner=skill, is_table=True)


def _read_head(first: Record, reading: Reading) -> dict[str, Any]:
    """The keys that stand above the rows of a document."""
    if first.place and isinstance(first.place[0], str):
        return read_object(next(json_values(first.path, reading.report))[1])
    return first.data if first.alone else {}


def _rows(records: Iterable[Record], reading: Reading, skill: str) -> Iterator[Row]:
    named = reading.columns
    label_columns: set[str] = set()
    first, has_labels = None, False
    for record in records:
        if all(value is None or value == "" for value in record.data.values()):
            continue
        within = _rows_held(record, named)
        for inner in [record.inner(data, *place) for data, place in within] or [record]:
            if not within:
                _refuse_incomplete(inner, named)
            columns = Columns(inner.data, named)
            row = _row(columns, inner, reading, skill)
            if row is None:
                continue
            label_columns.update(cell.keys[0] for cell in columns.peek("expected"))
            has_label = any(isinstance(each, Step) and is_labelled(each) for each in row.turns)
            reading.choices.without_label += not has_label
            has_labels = has_labels or has_label
            first = first or inner
            yield row
    if first and "expect" in label_columns and len(label_columns) > 1:
        reading.report(finding("mixed-label-columns", path=first.path))
    if first and not has_labels:
        raise first.problem("has no row with a label; name the column of right tools with --expected-column")


def _rows_held(record: Record, named: Mapping[str, str]) -> list[_Placed]:
    """The rows inside a record. There are none where the record is itself one row."""
    data = record.data
    if _has_our_columns(data, named) or (data.keys() != {"messages"} and _is_row(data, named)):
        return _transpose(data, named) if record.alone else []
    if is_requests_by_key(data):
        return list(_rows_by_tool(data, named))
    rows = list(_rows_within(data, named, ()))
    # Requests or labels in a list beside them are rows too, so that the import says what they lack.
    read = {place[0] for _, place in rows}
    for key in (key for key in data if rows and key not in read):
        items = enumerate(read_objects(data[key]))
        rows += [(item, (key, index)) for index, item in items if _is_part_of_a_row(item, named)]
    return rows


def _is_part_of_a_row(data: dict[str, Any], named: Mapping[str, str]) -> bool:
    columns = Columns(data, named)
    return columns.has("request") or any(map(columns.fills, ("expected", "required", "forbidden")))


def _transpose(data: dict[str, Any], named: Mapping[str, str]) -> list[_Placed]:
    """The rows of a document that has a list for each column, as a data frame's `to_dict("list")` does."""
    requests = Columns(data, named).peek("request")
    lengths = {len(list_in(column)) for column in data.values()}
    if not requests or len(lengths) > 1 or lengths == {0} or read_objects(requests[0].value):
        return []
    rows = enumerate(zip(*data.values(), strict=True))
    return [(dict(zip(data, cells, strict=True)), (*requests[0].keys, index)) for index, cells in rows]


def _rows_by_tool(data: dict[str, Any], named: Mapping[str, str]) -> Iterator[_Placed]:
    request, expected = (named.get(own, own) for own in ("request", "expected"))
    for tool, requests in data.items():
        for index, text in enumerate(requests):
            yield {request: text, expected: [tool]}, (tool, index)


def _refuse_incomplete(record: Record, named: Mapping[str, str]) -> None:
    """Among rows with `request` and `expected`, one without either is a slip, such as a line of totals."""
    request, expected = (named.get(own, own) for own in ("request", "expected"))
    if _has_our_columns(record.data, named):
        return
    columns, cells = Columns(record.data, named), by_column_name(record.data)
    if column_name(request) in cells and not columns.has("turns", *LABEL_COLUMNS):
        raise record.problem(f'has no `{expected}` cell; add one, empty for "no tool", or remove the row')
    if column_name(expected) in cells and not columns.has("request", "turns"):
        raise record.problem(f"has no text under `{request}`; fill it in or remove the row")


def _row(columns: Columns, record: Record, reading: Reading, skill: str) -> Row | None:
    turns, request = _read_turns(columns, record, reading, skill)
    if not turns:
        if any(map(columns.fills, LABEL_COLUMNS)):
            name = next((cell.name for cell in columns.peek("request")), "request")
            raise record.problem(f"has no text under `{name}`; fill it in or remove the row")
        reading.gap(record, "has a row without a request")
        return None
    own_id = read_name(columns.value("id")) or read_name(columns.value("other_id"))
    row = Row(record, turns, own_id, request, tags_in(columns), read_name(columns.value("group")))
    refuse_unread_label(columns, record, reading)
    reading.choices.unused_columns.update(dict.fromkeys(columns.unused()))
    return row


def _read_turns(columns: Columns, record: Record, reading: Reading, skill: str) -> tuple[list[RowTurn], str]:
    """The row's turns, which end in a step, and the request that its id is made from."""
    cell = the_one(columns.take("request"), record, "--request-column")
    asked = cell.value if cell else None
    if isinstance(asked, dict):
        asked = [asked]
    elif _is_conversation(decoded(asked)):
        asked = decoded(asked)
    request = read_name(asked)
    if request and not columns.has("history", "context", "turns"):
        return [replace(label_in(columns, record, reading, skill), user=request)], request
    context, earlier = _context(columns)
    listed = _listed_turns(columns, reading, has_request=bool(request)) + list_in(asked)
    if not request and not listed:
        return [], ""
    before, turns = _turns(earlier, record, reading), _turns(listed, record, reading)
    own = label_in(columns, record, reading, skill)
    requests = [turn for turn in turns if isinstance(turn, Step)]
    if not request:
        _label_last(turns, own)
    elif any(map(is_labelled, requests)):
        # The request opens the conversation, unless the turns repeat it.
        turns = turns if _says(turns[0], request) else [replace(own, user=request), *turns]
    else:
        before, turns = _before(request, before, turns), [replace(own, user=request)]
    while turns and not isinstance(turns[-1], Step):
        turns.pop()
    asking = [(index, turn) for index, turn in enumerate(turns) if isinstance(turn, Step) and turn.user]
    if not asking:
        return [], ""
    (index, first), (_, last) = asking[0], asking[-1]
    turns[index] = replace(first, user=joined([context, first.user]))
    return before + turns, request or last.user or ""


def _before(request: str, history: list[RowTurn], conversation: list[RowTurn]) -> list[RowTurn]:
    """A history may end with the request itself, and a conversation may go on to its answer."""
    last = max((index for index, turn in enumerate(conversation) if isinstance(turn, Step)), default=None)
    if last is not None and _says(conversation[last], request):
        return history + conversation[:last]
    if history and not conversation and _says(history[-1], request):
        return history[:-1]
    return history + conversation


def _says(turn: RowTurn, request: str) -> bool:
    return isinstance(turn, Step) and (turn.user or "").strip() == request


def _label_last(turns: list[RowTurn], own: Step) -> None:
    """A label is for the last request or, after a tool's result, for what comes next."""
    if not turns or not is_labelled(own):
        return
    if isinstance(turns[-1], LoggedMessage) and turns[-1].answers:
        turns.append(own)
        return
    for index in reversed(range(len(turns))):
        last = turns[index]
        if isinstance(last, Step):
            kept = replace(last, forbid=last.forbid + own.forbid) if is_labelled(last) else own
            turns[index] = replace(kept, user=last.user)
            return


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(is_message(item) or "user" in item for item in read_objects(value))


def _context(columns: Columns) -> tuple[str, list[Any]]:
    """The text that goes before the request, and the earlier turns."""
    texts, earlier = [], []
    for meaning in ("history", "context"):
        for cell in columns.take(meaning):
            value = decoded(cell.value)
            are_requests = meaning == "history" and all(
                Columns(each).has("request") for each in read_objects(value)
            )
            if isinstance(value, list) and (are_requests or _is_conversation(value)):
                earlier += value
            elif not is_blank(value) and read_name(value).lower() not in _NOTHING:
                parts = value if isinstance(value, list) else [value]
                texts += [
                    p.strip() if isinstance(p, str) else json.dumps(p, ensure_ascii=False) for p in parts
                ]
    return joined(texts), earlier


def _listed_turns(columns: Columns, reading: Reading, *, has_request: bool) -> list[Any]:
    """Beside a request, a list of texts or of other objects may be anything, such as a plan."""
    listed: list[Any] = next((decoded(cell.value) for cell in columns.peek("turns")), [])
    are_turns = any(_is_row(item, reading.columns) for item in read_objects(listed))
    if has_request and not (are_turns or _is_conversation(listed)):
        return []
    columns.take("turns")
    return listed


def _turns(items: list[Any], record: Record, reading: Reading) -> list[RowTurn]:
    turns: list[RowTurn] = []
    for item in items:
        if not isinstance(item, dict):
            turns += [Step(user=read_name(item))] if read_name(item) else []
            continue
        columns = Columns(item, reading.columns)
        own = label_in(columns, record, reading)
        if is_message(item):
            _add_message(item, own, turns)
            continue
        cell = the_one(columns.take("request") or columns.take("said"), record, "--request-column")
        request, reply = read_name(cell.value if cell else None), read_name(columns.value("reply"))
        if not request and not reply:
            keys = ", ".join(item)[:200]
            raise record.problem(
                f"has a turn without a request (its keys: {keys}); name it with --request-column"
            )
        if request:
            turns.append(replace(own, user=joined([_context(columns)[0], request])))
        if reply:
            turns.append(LoggedMessage("assistant", reply))
        refuse_unread_label(columns, record, reading)
        reading.choices.unused_columns.update(dict.fromkeys(columns.unused()))
    return turns


def _add_message(item: dict[str, Any], own: Step, turns: list[RowTurn]) -> None:
    if item.get("role") in _CALL_ROLES:
        item = {"role": "assistant", "tool_calls": [{"name": item.get("tool")} | item]}
    elif "role" in item and not item.keys() & {"content", "parts"}:
        item = item | {"content": get_first(item, "text", "message")}
    for message in read_messages([item]):
        previous = turns[-1] if turns else None
        if message.role == "user" and message.text and not message.answers:
            turns.append(replace(own, user=message.text))
        elif message.calls and isinstance(previous, LoggedMessage) and previous.role == "assistant":
            previous.extend(message)
        else:
            # A label on the model's message is for what the model was answering.
            _label_last(turns, own)
            if message.text or message.calls or message.answers:
                turns.append(message)
