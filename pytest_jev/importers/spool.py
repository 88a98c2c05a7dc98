"""Groups values on disk, so that a log may be larger than memory."""

import pickle
import sqlite3
from collections.abc import Hashable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Generic, TypeVar

from pytest_jev.base.errors import InputError

T = TypeVar("T")


class Spool(Generic[T]):
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._groups: dict[Hashable, int] = {}
        database.execute("create table spool (part integer, place integer, value blob)")
        database.execute("create index ordered on spool (part, place)")

    def add(self, key: Hashable, value: T, place: int = 0) -> None:
        part = self._groups.setdefault(key, len(self._groups))
        self._database.execute("insert into spool values (?, ?, ?)", (part, place, pickle.dumps(value)))

    def groups(self) -> Iterator[Iterator[T]]:
        """Groups in order of first appearance; in each, values by place and then as they were added."""
        for part in self._groups.values():
            rows = self._database.execute(
                "select value from spool where part = ? order by place, rowid", (part,)
            )
            yield (pickle.loads(value) for (value,) in rows)


@contextmanager
def spooling() -> Iterator[Spool[Any]]:
    try:
        # Without a name, SQLite uses a private temporary file that never outlives the process.
        with closing(sqlite3.connect("")) as database:
            yield Spool(database)
    except sqlite3.OperationalError as error:
        raise InputError(
            f"cannot use the temporary folder: {error}; free some space or set TMPDIR"
        ) from error
