"""Opens a file as what it is: JSON, YAML, a delimited table, or the database of OpenAI Agents' sessions."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import FileProblems, bad_file
from pytest_jev.base.findings import Finding
from pytest_jev.base.text import listed
from pytest_jev.importers.case_folders import is_case_folders_file, read_case_folder
from pytest_jev.importers.delimited import delimited_records
from pytest_jev.importers.lookalikes import EXPORT, what_file_is
from pytest_jev.importers.records import Record, holds_json, is_yaml, json_records
from pytest_jev.importers.values import read_name, read_object

_SQLITE_START = b"SQLite format 3\0"
# The user chooses the tables' names, but not their columns'.
_TABLES = """
    select name, (select count(*) from pragma_table_info(m.name) where name in ('session_id', 'message_data'))
    from sqlite_master m where type = 'table' and sql not like 'create virtual%' order by name
"""


def file_records(
    path: Path, warn: Callable[[Finding], None], is_header: Callable[[dict[str, Any]], bool], wanted: str
) -> Iterator[Record]:
    """Yield the file's records. `is_header` finds a table's header, and `wanted` is the remedy for none."""
    try:
        if is_sqlite(path):
            yield from _sessions(path)
        elif is_case_folders_file(path):
            yield read_case_folder(path)
        elif is_yaml(path) or holds_json(path):
            yield from json_records(path, warn)
        else:
            yield from delimited_records(path, is_header, wanted, str.strip)
    except FileProblems as error:
        kind = None if is_sqlite(path) else what_file_is(path, read_start(path))
        if kind:
            raise bad_file(path, None, kind) from error
        raise


def read_start(path: Path, size: int = 512) -> bytes:
    with open(path, "rb") as file:
        return file.read(size)


def is_sqlite(path: Path) -> bool:
    return read_start(path).startswith(_SQLITE_START)


def _sessions(path: Path) -> Iterator[Record]:
    """Each conversation of an `SQLiteSession`, as a record of chat messages."""
    real = path.resolve()
    # Even a reader makes files beside a database in WAL mode, unless it is told that nobody is writing.
    is_in_use = any(real.with_name(real.name + suffix).exists() for suffix in ("-wal", "-journal"))
    uri = f"{real.as_uri()}?mode=ro{'' if is_in_use else '&immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            for table in _message_tables(database, path):
                name = table.replace('"', '""')
                rows = database.execute(f'select session_id, message_data from "{name}" order by 1, rowid')
                for session, stored in groupby(rows, lambda row: read_name(row[0])):
                    messages = [read_object(text) for _, text in stored]
                    if not all(messages):
                        cause = (
                            f"has a message that is not JSON in the session {session[:60]!r}; delete its row"
                        )
                        raise bad_file(path, None, cause)
                    yield Record(path, None, {"session_id": session, "messages": messages})
    except sqlite3.Error as error:
        cause = f"is an SQLite database that cannot be read ({error}); import a backup of it"
        raise bad_file(path, None, cause) from error


def _message_tables(database: sqlite3.Connection, path: Path) -> list[str]:
    tables = dict(database.execute(_TABLES))
    of_messages = [name for name, known_columns in tables.items() if known_columns == 2]
    if not of_messages:
        cause = (
            f"is an SQLite database (its tables: {listed(list(tables), 8) or 'none'}), and the only kind "
            f"that can be imported is OpenAI Agents' SQLiteSession; if it is an agent's log, {EXPORT}"
        )
        raise bad_file(path, None, cause)
    return of_messages
