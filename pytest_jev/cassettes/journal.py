"""Answers are appended here as they come, and moved into cassettes later, so that a kill loses none."""

import json
from collections.abc import Iterable, Sequence

from pytest_jev.base.text import write_text
from pytest_jev.base.validation import require_version
from pytest_jev.base.workdir import append_line, read_lines, remove
from pytest_jev.cassettes.exchange import Exchange, short_digest
from pytest_jev.cassettes.replay import Job
from pytest_jev.cassettes.spare import AnswerBatch, read_batches
from pytest_jev.cassettes.store import CassetteStore
from pytest_jev.cassettes.writer import CassetteWriter, Form

_RENEWED_VERSION = 1


class Journal:
    """One store's journal. A candidate's answers go straight to the spare ones, and stay there."""

    def __init__(self, store: CassetteStore, form: Form) -> None:
        self._store = store
        self._files = store.work_files
        self._form = form

    def add(self, job: Job, exchanges: Sequence[Exchange], *, renewing: bool) -> None:
        own = [Exchange(job.step, exchange.asked, exchange.reply) for exchange in exchanges]
        path = self._files.spare if self._store.is_candidate else self._files.journal
        append_line(path, AnswerBatch(job.file, own, renewing).line())

    def compact(self, also: Iterable[str] = ()) -> None:
        """Move the answers into their cassettes, and write the files in `also` anew.

        An answer that no step asks for, as on another branch, joins the spare ones.
        """
        if self._store.is_candidate:
            self._store.reload()
            return
        by_file: dict[str, list[AnswerBatch]] = {file: [] for file in also}
        marks = []
        for batch in read_batches(self._files.journal):
            by_file.setdefault(batch.file, []).append(batch)
            if batch.is_renewal:
                marks += _marks_of(batch)
        writer = CassetteWriter(self._store, self._form)
        for file, batches in by_file.items():
            opened = self._store.open(file)
            opened.reassign()
            for batch in batches:
                opened.add(batch.exchanges)
            writer.save(opened, new=[exchange for batch in batches for exchange in batch.exchanges])
        if marks:
            append_line(self._files.renewed, _marks_line(marks))
        remove(self._files.journal)
        writer.finish()


class Renewed:
    """The answers that an unfinished `all` has asked for already."""

    def __init__(self, store: CassetteStore) -> None:
        self._files = store.work_files
        self._marks: set[str] = set()
        for _, entry in read_lines(self._files.renewed):
            require_version(entry, _RENEWED_VERSION, self._files.renewed)
            self._marks.update(entry.get("renewed", ()))

    def among(self, job: Job, exchanges: Iterable[Exchange]) -> list[Exchange]:
        return [exchange for exchange in exchanges if self._has(job, exchange)]

    def finish(self, jobs: Iterable[Job]) -> None:
        """The next `all` starts these steps afresh, unless it is on the branch of a spare answer."""
        done = {short_digest(job.file, job.step) for job in jobs}
        waiting = {mark for batch in read_batches(self._files.spare) for mark in _marks_of(batch)}
        rest = [mark for mark in self._marks if mark.partition(":")[0] not in done or mark in waiting]
        if rest:
            write_text(self._files.renewed, _marks_line(rest) + "\n", self._files.draft)
        else:
            remove(self._files.renewed)

    def _has(self, job: Job, exchange: Exchange) -> bool:
        if _mark(job.file, job.step, exchange) in self._marks:
            return True
        # The first release marked the whole request, and not the answer.
        request = short_digest(exchange.asked.method, exchange.asked.url, exchange.body or "")
        return f"{short_digest(job.file, job.step)}:{request}" in self._marks


def _mark(file: str, step: str, exchange: Exchange) -> str:
    """The latency tells this answer from an older one to the same request, which another branch may hold."""
    return f"{short_digest(file, step)}:{short_digest(*exchange.asked[:3], str(exchange.reply.latency_ms))}"


def _marks_of(batch: AnswerBatch) -> list[str]:
    return [_mark(batch.file, exchange.step, exchange) for exchange in batch.exchanges]


def _marks_line(marks: list[str]) -> str:
    return json.dumps({"version": _RENEWED_VERSION, "renewed": marks})
