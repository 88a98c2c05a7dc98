"""Paid answers that no cassette holds, in the git-ignored folder.

Answers are appended to the journal as they come, so that a kill loses none. The spare answers are those of a
candidate catalog or another branch, and those that an edit replaced, so that undoing it needs no recording.
"""

import json
import os
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pytest_jev.base.migrations import first_renewal_mark
from pytest_jev.base.text import remove, write_text
from pytest_jev.base.validation import require_version
from pytest_jev.base.workdir import append_line, read_lines
from pytest_jev.cassettes.exchange import AnswerKey, Asked, Exchange, entry_of, exchange_from, short_digest

# Version 1 holds whole requests, and version 2 their digests.
_VERSION = 2
_RENEWED_VERSION = 1
_DRAFT = "draft.tmp"


@dataclass(frozen=True, slots=True)
class AnswerBatch:
    """A line of a log: answers for one case file."""

    file: str
    exchanges: Sequence[Exchange]
    # Asked for by `--routing-record=all`.
    is_renewal: bool = False
    # Paid for by a recording that did not finish, as one on another branch.
    is_unfinished: bool = False

    def line(self) -> str:
        entries = [entry_of(exchange) for exchange in self.exchanges]
        entry = {"version": _VERSION, "file": self.file, "all": self.is_renewal, "interactions": entries}
        return json.dumps(entry | ({"unfinished": True} if self.is_unfinished else {}))


class AnswerLog:
    """A file of batches. `find` sees it as it was when first searched."""

    def __init__(self, path: Path, draft: Path) -> None:
        self.path = path
        self._draft = draft

    def find(self, file: str, step: str, asked: Asked) -> list[Exchange]:
        """The step's own answers to this request or else another step's, since ids and files move."""
        by_step = self._by_request.get(asked, {})
        return by_step.get((file, step)) or next(iter(by_step.values()), [])

    def add(self, file: str, exchanges: Iterable[Exchange], *, is_renewal: bool = False) -> None:
        without_bodies = [Exchange(each.step, each.asked, each.reply) for each in exchanges]
        append_line(self.path, AnswerBatch(file, without_bodies, is_renewal).line())

    def batches(self, without: Container[AnswerKey] = ()) -> list[AnswerBatch]:
        batches = []
        for _, entry in read_lines(self.path):
            require_version(entry, _VERSION, self.path)
            try:
                exchanges = [exchange_from(each) for each in entry["interactions"]]
                left = [each for each in exchanges if each.key not in without]
                batches.append(
                    AnswerBatch(str(entry["file"]), left, bool(entry["all"]), "unfinished" in entry)
                )
            except (LookupError, TypeError):
                continue
        return [batch for batch in batches if batch.exchanges]

    def discard(self, answers: Container[AnswerKey]) -> None:
        self._write([batch.line() for batch in self.batches(without=answers)])

    def add_unfinished(self, batches: Sequence[AnswerBatch]) -> None:
        """Only the latest unfinished recording is protected, so that the log cannot grow without end."""
        if batches:
            earlier = [replace(batch, is_unfinished=False) for batch in self.batches()]
            latest = [replace(batch, is_renewal=False, is_unfinished=True) for batch in batches]
            self._write([batch.line() for batch in (*earlier, *latest)])

    def keep_only(self, is_needed: Callable[[Exchange], bool]) -> int:
        """Keep an unfinished recording, and all turns of each step that has a needed answer.

        Returns how many answers went.
        """
        lines, dropped = [], 0
        for batch in self.batches():
            slots = {each.slot for each in batch.exchanges if batch.is_unfinished or is_needed(each)}
            kept = [each for each in batch.exchanges if each.slot in slots]
            dropped += len(batch.exchanges) - len(kept)
            if kept:
                lines.append(replace(batch, exchanges=kept).line())
        self._write(lines)
        return dropped

    def _write(self, lines: Sequence[str]) -> None:
        if lines:
            write_text(self.path, "".join(f"{line}\n" for line in lines), self._draft)
        else:
            self.clear()

    def clear(self) -> None:
        remove(self.path)

    @cached_property
    def _by_request(self) -> dict[Asked, dict[tuple[str, str], list[Exchange]]]:
        index: dict[Asked, dict[tuple[str, str], list[Exchange]]] = {}
        for batch in self.batches():
            # A later batch takes the place of an earlier one's answers to the same request.
            for exchange in batch.exchanges:
                index.setdefault(exchange.asked, {})[batch.file, exchange.step] = []
            for exchange in batch.exchanges:
                index[exchange.asked][batch.file, exchange.step].append(exchange)
        return index


class WorkFiles:
    """The files in the git-ignored folder that go with one folder of cassettes."""

    def __init__(self, work_dir: Path, folder: Path) -> None:
        name = short_digest(os.path.relpath(folder, work_dir))
        # Files are written here and then moved, so that a kill leaves nothing among the cassettes.
        self.draft = work_dir / _DRAFT
        self.journal = AnswerLog(work_dir / f"journal-{name}.jsonl", self.draft)
        self.spare = AnswerLog(work_dir / f"spare-{name}.jsonl", self.draft)
        self.renewed = work_dir / f"renewed-{name}.jsonl"
        # Exists while the folder is empty because `prune` found every answer stale.
        self.emptied = work_dir / f"emptied-{name}"


def find_spare_logs(work_dir: Path) -> list[AnswerLog]:
    """Return the spare answers of every folder of cassettes, also of those that are gone."""
    return [AnswerLog(path, work_dir / _DRAFT) for path in sorted(work_dir.glob("spare-*.jsonl"))]


class Renewed:
    """The answers that an unfinished `--routing-record=all` has asked for already."""

    def __init__(self, files: WorkFiles) -> None:
        self._files = files
        self._marks = _marks_in(batch for batch in files.journal.batches() if batch.is_renewal)
        for _, entry in read_lines(files.renewed):
            require_version(entry, _RENEWED_VERSION, files.renewed)
            self._marks.update(entry.get("renewed", ()))

    def has(self, file: str, step: str, exchange: Exchange) -> bool:
        first = short_digest(*first_renewal_mark(*exchange.asked[:2], exchange.body))
        return not self._marks.isdisjoint(
            [_mark(file, step, exchange), f"{short_digest(file, step)}:{first}"]
        )

    def save(self, finished: Iterable[tuple[str, str]] = ()) -> None:
        """The next `all` starts the `finished` steps afresh, unless it is on the branch of a spare answer."""
        done = {short_digest(file, step) for file, step in finished}
        waiting = _marks_in(self._files.spare.batches()) if done else set()
        rest = sorted(mark for mark in self._marks if mark.partition(":")[0] not in done or mark in waiting)
        if rest:
            line = json.dumps({"version": _RENEWED_VERSION, "renewed": rest})
            write_text(self._files.renewed, f"{line}\n", self._files.draft)
        else:
            remove(self._files.renewed)


def _mark(file: str, step: str, exchange: Exchange) -> str:
    """The latency tells this answer from an older one to the same request, which another branch may hold."""
    return f"{short_digest(file, step)}:{short_digest(*exchange.asked[:3], str(exchange.reply.latency_ms))}"


def _marks_in(batches: Iterable[AnswerBatch]) -> set[str]:
    return {_mark(batch.file, each.step, each) for batch in batches for each in batch.exchanges}
