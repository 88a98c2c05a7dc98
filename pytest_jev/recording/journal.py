"""Answers are appended here as they come, and moved into cassettes later, so that a kill loses none."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_jev.files.text import write_text
from pytest_jev.files.validation import require_version
from pytest_jev.files.workdir import append_line, read_lines, remove
from pytest_jev.recording.cassette import Exchange, entry_of, exchange_from
from pytest_jev.recording.store import CassetteStore

_VERSION = 1


class Journal:
    """One store's journal. It also knows which answers an unfinished `all` has renewed."""

    def __init__(self, work_dir: Path, store: CassetteStore) -> None:
        name = _digest(os.path.relpath(store.folder, work_dir))
        self._path = work_dir / f"journal-{name}.jsonl"
        self._sweep_path = work_dir / f"renewed-{name}.jsonl"
        self._store = store

    @property
    def has_answers(self) -> bool:
        return self._path.exists()

    def add(self, file: str, exchanges: Sequence[Exchange], *, renewing: bool) -> None:
        entries = [entry_of(exchange) for exchange in exchanges]
        append_line(
            self._path,
            json.dumps({"version": _VERSION, "file": file, "all": renewing, "interactions": entries}),
        )

    def compact(self, also: Iterable[str] = ()) -> None:
        """Move the answers into their cassettes, and write the files in `also` anew."""
        answers: dict[str, list[list[Exchange]]] = {file: [] for file in also}
        marks: list[str] = []
        for _, entry in read_lines(self._path):
            require_version(entry, _VERSION, self._path)
            with suppress(LookupError, TypeError):
                exchanges = [exchange_from(each) for each in entry["interactions"]]
                answers.setdefault(entry["file"], []).append(exchanges)
                marks += [mark_of(entry["file"], exchange) for exchange in exchanges if entry["all"]]
        for file, batches in answers.items():
            opened = self._store.open(file)
            opened.settle()
            for exchanges in batches:
                opened.add(exchanges)
            opened.save()
        if marks:
            append_line(self._sweep_path, _sweep_line(marks))
        remove(self._path)
        self._store.forget()

    def renewed(self) -> set[str]:
        marks: set[str] = set()
        for _, entry in read_lines(self._sweep_path):
            require_version(entry, _VERSION, self._sweep_path)
            marks.update(entry.get("renewed", ()))
        return marks

    def finish_renewing(self, steps: Iterable[tuple[str, str]]) -> None:
        """The next `all` starts these steps afresh."""
        done = {_digest(file, step) for file, step in steps}
        if rest := [mark for mark in self.renewed() if mark.partition(":")[0] not in done]:
            write_text(self._sweep_path, _sweep_line(rest) + "\n")
        else:
            remove(self._sweep_path)


def mark_of(file: str, exchange: Exchange) -> str:
    return f"{_digest(file, exchange.step)}:{_digest(*exchange.asked)}"


def _sweep_line(marks: list[str]) -> str:
    return json.dumps({"version": _VERSION, "renewed": marks})


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode("utf-8", "replace")).hexdigest()[:16]
