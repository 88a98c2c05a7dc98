"""Paid answers that no cassette holds: a candidate's, another branch's, and an edited step's old ones."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_jev.base.text import write_text
from pytest_jev.base.validation import require_version
from pytest_jev.base.workdir import append_line, read_lines, remove
from pytest_jev.cassettes.exchange import Asked, Exchange, entry_of, exchange_from, short_digest

# Version 1 holds whole requests, and version 2 their digests.
_VERSION = 2


class WorkFiles:
    """The files in the git-ignored folder that go with one folder of cassettes."""

    def __init__(self, work_dir: Path, folder: Path) -> None:
        name = short_digest(os.path.relpath(folder, work_dir))
        self.journal = work_dir / f"journal-{name}.jsonl"
        self.renewed = work_dir / f"renewed-{name}.jsonl"
        self.spare = work_dir / f"spare-{name}.jsonl"
        # Files are written here and then moved, so that a kill leaves nothing among the cassettes.
        self.draft = work_dir / "draft.tmp"


@dataclass(frozen=True, slots=True)
class AnswerBatch:
    """A line of the journal or of the spare answers: what one step was answered."""

    file: str
    exchanges: Sequence[Exchange]
    # Asked for by `--routing-record=all`.
    is_renewal: bool = False

    def line(self) -> str:
        entries = [entry_of(exchange) for exchange in self.exchanges]
        entry = {"version": _VERSION, "file": self.file, "all": self.is_renewal, "interactions": entries}
        return json.dumps(entry)


def read_batches(path: Path) -> list[AnswerBatch]:
    batches = []
    for _, entry in read_lines(path):
        require_version(entry, _VERSION, path)
        try:
            exchanges = [exchange_from(each) for each in entry["interactions"]]
            batches.append(AnswerBatch(str(entry["file"]), exchanges, bool(entry["all"])))
        except (LookupError, TypeError):
            continue
    return batches


class SpareAnswers:
    """As they were when first looked at. Those of a journal that was left behind count too."""

    def __init__(self, files: WorkFiles) -> None:
        self._files = files

    def __bool__(self) -> bool:
        return bool(self._by_request)

    def find(self, file: str, step: str, asked: Asked) -> list[Exchange]:
        """The step's own answers to this request or else another step's, since ids and files move."""
        by_step = self._by_request.get(asked, {})
        return by_step.get((file, step)) or next(iter(by_step.values()), [])

    def add(self, file: str, exchanges: Sequence[Exchange]) -> None:
        append_line(self._files.spare, AnswerBatch(file, exchanges).line())

    def discard(self, exchanges: Iterable[Exchange]) -> None:
        taken = set(map(_identity, exchanges))
        if not taken:
            return
        lines = []
        for batch in read_batches(self._files.spare):
            left = [each for each in batch.exchanges if _identity(each) not in taken]
            if left:
                lines.append(f"{AnswerBatch(batch.file, left).line()}\n")
        if lines:
            write_text(self._files.spare, "".join(lines), self._files.draft)
        else:
            remove(self._files.spare)

    @cached_property
    def _by_request(self) -> dict[Asked, dict[tuple[str, str], list[Exchange]]]:
        index: dict[Asked, dict[tuple[str, str], list[Exchange]]] = {}
        for batch in read_batches(self._files.spare) + read_batches(self._files.journal):
            # A later batch takes the place of an earlier one's answers to the same request.
            for exchange in batch.exchanges:
                index.setdefault(exchange.asked, {})[batch.file, exchange.step] = []
            for exchange in batch.exchanges:
                index[exchange.asked][batch.file, exchange.step].append(exchange)
        return index


def _identity(exchange: Exchange) -> tuple[Any, ...]:
    return exchange.step, exchange.asked, exchange.reply.latency_ms
