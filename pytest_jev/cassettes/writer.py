"""Writes a store's cassettes: for each step, the answers that it used when it last ran."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain

from pytest_jev.base.text import remove, write_text
from pytest_jev.cassettes.cassette_file import dump_cassette
from pytest_jev.cassettes.exchange import AnswerKey, Asked, Exchange, Slot, asked_by
from pytest_jev.cassettes.journal import Renewed
from pytest_jev.cassettes.replay import Job, Playback, replay_job
from pytest_jev.cassettes.request_outlines import Outline, RequestParts, outline_of, outline_of_request
from pytest_jev.cassettes.store import CassetteStore
from pytest_jev.providers.apis.registry import without_zero_probabilities
from pytest_jev.providers.transport.messages import Reply


@dataclass(frozen=True, slots=True)
class Form:
    """How exchanges are stored."""

    digests: bool
    # With digests, whether a Decisions answer leaves out its zero probabilities.
    drops_zeros: bool


@dataclass
class Written:
    """What a writer changed."""

    # By cassette, the answers that no step uses any more.
    dropped: Counter[str] = field(default_factory=Counter)
    converted: set[str] = field(default_factory=set)
    # The steps whose answers were stored for another case file.
    moved: set[tuple[str, str]] = field(default_factory=set)


class CassetteWriter:
    """For the project's sole writer. `note` and `add` may be called from several threads."""

    def __init__(self, store: CassetteStore, form: Form) -> None:
        self.written = Written()
        self._store = store
        self._form = form
        self._parts = RequestParts(store.folder)
        self._lock = threading.Lock()
        self._noted: set[tuple[str, Slot]] = set()
        # What each slot is to hold, where that is not what it holds now.
        self._answers: dict[str, dict[Slot, list[Exchange]]] = {}
        # The files that must be written. A change of form alone is no reason to.
        self._changed: set[str] = set()

    def add(self, job: Job, exchanges: Sequence[Exchange], *, renewing: bool) -> None:
        """Saves new answers at once, where a kill cannot lose them."""
        files = self._store.work_files
        log = files.spare if self._store.is_candidate else files.journal
        log.add(job.file, (replace(each, step=job.step) for each in exchanges), is_renewal=renewing)

    def note(self, job: Job, playback: Playback, *, prune: bool = False) -> None:
        """Takes the answers that a job used. A stale step keeps its old ones, which say what changed."""
        with self._lock:
            self._noted.add((job.file, job.slot))
            if self._store.is_candidate or (playback.missed and not prune):
                return
            stored = self._store.open(job.file).by_slot.get(job.slot, [])
            used = list(playback.used)
            if playback.error and not playback.missed:
                # A router that raised may not have come to all of its requests.
                used += [each for each in stored if each.asked not in {other.asked for other in used}]
            is_same = _contents(used) == _contents(stored)
            kept = [self._in_form(each, job, playback) for each in (stored if is_same else used)]
            if is_same and kept == stored:
                self._answers.get(job.file, {}).pop(job.slot, None)
                return
            self._answers.setdefault(job.file, {})[job.slot] = kept
            if is_same and any(
                (new.body is None) != (old.body is None) for new, old in zip(kept, stored, strict=True)
            ):
                self.written.converted.add(job.file)
            if prune or not is_same or job.file not in self.written.converted:
                self._changed.add(job.file)

    def drop(self, file: str, slots: Iterable[Slot]) -> None:
        for slot in slots:
            self._answers.setdefault(file, {})[slot] = []
            self._changed.add(file)

    def rebuild(self, file: str) -> None:
        """Has a damaged cassette written anew, from what could be read of it."""
        self._changed.add(file)

    def save(self, *, is_finished: bool = True) -> None:
        """Ends a wave. What the cassettes do not take stays in the journal until a recording finishes."""
        store, files = self._store, self._store.work_files
        if not store.is_candidate:
            self._note_steps_that_moved_out()
            self._note_unselected_steps()
            taken = self._requests_taken_from_other_files() if store.knows_its_jobs else set()
            for file in sorted(self._changed):
                self._write(file, drops=lambda exchange: exchange.asked in taken, keeps_spare=True)
            self._parts.tidy(files.draft)
            Renewed(files).save()
            self._settle_logs(is_finished)
            if self._changed:
                remove(files.emptied)
        store.reload()

    def prune(self, files: Iterable[str]) -> int:
        """Keeps only the noted answers in these cassettes. Gives the number of request parts that went."""
        used_parts: set[str] = set()
        self._requests_taken_from_other_files()
        rewritten, had_cassettes = {*files, *self._changed}, bool(self._store.files())
        for file in sorted(rewritten):
            kept = self._write(file, drops=lambda _: True, keeps_spare=False)
            used_parts.update(exchange.parts for exchange in kept if exchange.parts)
        if had_cassettes and self._store.knows_its_jobs and not self._store.files():
            write_text(self._store.work_files.emptied, "")
        are_all_read = rewritten.issuperset(self._store.files())
        dropped_parts = self._parts.keep_only(used_parts) if are_all_read else 0
        self._parts.tidy(self._store.work_files.draft)
        self._store.reload()
        return dropped_parts

    def _note_steps_that_moved_out(self) -> None:
        """Keep the answer of an unselected step that has left a file whose cassette is being rewritten."""
        store = self._store
        unselected = {*store.case_files} - {file for file, _ in self._noted}
        replaced = {
            each.asked
            for file, slots in (self._answers.items() if unselected else ())
            for slot in slots
            for each in store.open(file).by_slot.get(slot, ())
        }
        for job in chain.from_iterable(map(store.jobs_of, sorted(unselected) if replaced else ())):
            playback = replay_job(job, partial(store.find, job))
            if any(each.asked in replaced for each in playback.used):
                self.note(job, playback)

    def _note_unselected_steps(self) -> None:
        """Their answers may be in the journal, or stored under the id of a step that was just recorded."""
        for file in {*self._changed, *(batch.file for batch in self._store.work_files.journal.batches())}:
            for job in self._store.jobs_of(file):
                if (file, job.slot) not in self._noted:
                    self.note(job, replay_job(job, partial(self._store.find_paid, job)))

    def _requests_taken_from_other_files(self) -> set[Asked]:
        """Their old cassettes are written too, so that a moved step leaves no copy behind."""
        taken = set()
        for file in list(self._changed):
            for exchange in chain.from_iterable(self._answers.get(file, {}).values()):
                taken.add(exchange.asked)
                homes = self._store.files_by_request().get(exchange.asked, [file])
                if file not in homes:
                    self.written.moved.add((file, exchange.step))
                    self._changed.update(home for home in homes if not self._store.open(home).damage)
        return taken

    def _write(self, file: str, drops: Callable[[Exchange], bool], keeps_spare: bool) -> list[Exchange]:
        """`drops` says which answers go, of those that are stored for no job of the file."""
        opened = self._store.open(file)
        if opened.refusal:
            raise opened.refusal
        slots = opened.by_slot | self._answers.get(file, {})
        kept = [each for job in self._store.jobs_of(file) for each in slots.pop(job.slot, ())]
        for slot in sorted(slots):
            kept += [each for each in slots[slot] if (file, slot) in self._noted or not drops(each)]
        if self._form.digests:
            kept = [
                each if each.body is None else self._digested(each, outline_of(each.body)) for each in kept
            ]
        in_use = {each.asked for each in kept} | self._requests_in_use
        dropped = [each for each in opened.exchanges if each.asked not in in_use]
        self.written.dropped[file] = len(dropped)
        if dropped and keeps_spare:
            self._store.work_files.spare.add(file, dropped)
        self._parts.flush(self._store.work_files.draft)
        if kept:
            write_text(opened.path, dump_cassette(kept), self._store.work_files.draft)
        else:
            remove(opened.path)
        return kept

    @cached_property
    def _new_answers(self) -> list[Exchange]:
        """Read only once every job is noted."""
        return [each for slots in self._answers.values() for slot in slots.values() for each in slot]

    @cached_property
    def _requests_in_use(self) -> set[Asked]:
        return {each.asked for each in self._new_answers}

    def _settle_logs(self, is_finished: bool) -> None:
        files, stored = self._store.work_files, {each.key for each in self._new_answers}
        if stored:
            files.spare.discard(stored)
        files.journal.discard(stored)
        if is_finished:
            files.spare.add_unfinished(files.journal.batches())
            files.journal.clear()

    def _in_form(self, exchange: Exchange, job: Job, playback: Playback) -> Exchange:
        """An exchange that has only a digest stays as it is where the job did not build its request."""
        if exchange.step != job.step:
            exchange = replace(exchange, step=job.step)
        if self._parts.outline(exchange.parts) if self._form.digests else exchange.body is not None:
            return exchange
        for request in playback.requests:
            if asked_by(request).digest == exchange.asked.digest:
                if self._form.digests:
                    return self._digested(exchange, outline_of_request(request))
                return replace(exchange, body=request.body, parts=None)
        return exchange

    def _digested(self, exchange: Exchange, outline: Outline) -> Exchange:
        reply = _without_zeros(exchange.reply) if self._form.drops_zeros else exchange.reply
        return replace(exchange, reply=reply, body=None, parts=self._parts.add(outline))


def _contents(exchanges: Iterable[Exchange]) -> list[tuple[AnswerKey, str]]:
    return [(each.key, each.reply.body) for each in exchanges]


def _without_zeros(reply: Reply) -> Reply:
    """Most of a large catalog has no probability, and our routers read a missing option as one at zero."""
    shorter = without_zero_probabilities(reply.data or {})
    if not reply.data or shorter == reply.data:
        return reply
    return replace(reply, body=json.dumps(shorter, separators=(",", ":")))
