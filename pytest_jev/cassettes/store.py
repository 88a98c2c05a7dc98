"""A folder of cassettes, in which an answer is looked up by its request's digest and its attempt."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_jev.base.errors import FileProblems
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.text import MEGABYTE, remove
from pytest_jev.cassettes.cassette_file import PARTS_FILE, load_cassette
from pytest_jev.cassettes.exchange import Asked, Exchange, Slot
from pytest_jev.cassettes.replay import Job, Playback, replay_job

if TYPE_CHECKING:
    from pytest_jev.cassettes.journal import WorkFiles
    from pytest_jev.cassettes.missing_answers import MissingAnswers


_CASSETTES_HELD = 4
LARGE_CASSETTE_BYTES = 20 * MEGABYTE


class OpenCassette:
    """One case file's stored answers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Set for a file that is not ours to replace.
        self.refusal: FileProblems | None = None
        try:
            self.exchanges, self.damage = load_cassette(path)
        except FileProblems as error:
            self.exchanges, self.damage, self.refusal = [], str(error), error
        self.by_slot: dict[Slot, list[Exchange]] = {}
        self._by_request: dict[Asked, dict[str, list[Exchange]]] = {}
        for exchange in self.exchanges:
            self.by_slot.setdefault(exchange.slot, []).append(exchange)
            self._by_request.setdefault(exchange.asked, {}).setdefault(exchange.step, []).append(exchange)

    def find(self, step: str, asked: Asked) -> list[Exchange]:
        """Two steps may send the same request. Each then keeps the answer that it was given."""
        by_step = self._by_request.get(asked, {})
        return by_step.get(step) or next(iter(by_step.values()), [])


class CassetteStore:
    """`jobs_of` gives all the jobs of one case file. It is None where they are known only as they are asked.

    A candidate's store also plays the spare answers in `work_dir`, and its recordings go only there.
    """

    def __init__(
        self,
        folder: Path,
        jobs_of: Callable[[str], Iterable[Job]] | None,
        work_dir: Path,
        *,
        case_files: Collection[str] = (),
        is_candidate: bool = False,
    ) -> None:
        self.folder = folder
        # The files whose steps may use an answer, in whichever cassette it is.
        self.case_files = case_files
        self.is_candidate = is_candidate
        self.knows_its_jobs = jobs_of is not None
        self.jobs_of = jobs_of or (lambda _: ())
        self._work_dir = work_dir
        self.reload()

    def reload(self) -> None:
        """Forget what was read from disk."""
        self.open = lru_cache(_CASSETTES_HELD)(lambda file: OpenCassette(self.path_of(file)))
        self.files_by_request = cache(self._index_files)
        self._work_files: WorkFiles | None = None
        self._missing: MissingAnswers | None = None

    @property
    def work_files(self) -> "WorkFiles":
        from pytest_jev.cassettes.journal import WorkFiles

        self._work_files = self._work_files or WorkFiles(self._work_dir, self.folder)
        return self._work_files

    def path_of(self, file: str) -> Path:
        return self.folder / f"{file}.json"

    def files(self) -> list[str]:
        """The case files that have a cassette."""
        paths = self.folder.rglob("*.json")
        return sorted(path.relative_to(self.folder).with_suffix("").as_posix() for path in paths)

    def find(self, job: Job, asked: Asked) -> list[Exchange]:
        """The stored answers to a request, in whichever cassette they are, since steps move."""
        found = self.open(job.file).find(job.step, asked)
        if found:
            return found
        elsewhere = self.files_by_request().get(asked)
        return self.open(elsewhere[0]).find(job.step, asked) if elsewhere else []

    def find_paid(self, job: Job, asked: Asked) -> list[Exchange]:
        """The newest paid answers to a request, also where no cassette holds them."""
        return (
            self.work_files.journal.find(job.file, job.step, asked)
            or self.find(job, asked)
            or self.work_files.spare.find(job.file, job.step, asked)
        )

    def replay(self, job: Job) -> Playback:
        """Runs the job on the stored answers. A damaged cassette answers nothing."""
        opened = self.open(job.file)
        playback = replay_job(job, partial(self.find_paid if self.is_candidate else self.find, job))
        if not opened.damage or not playback.requests:
            return playback
        if opened.refusal:
            # Not stale: recording would not fix it.
            return Playback(None, error=opened.damage)
        return playback._replace(answer=None, error=opened.damage, damage=opened.damage)

    def play(self, job: Job) -> Playback:
        """Replays the job and, where an answer is missing, adds what would explain and price that."""
        playback = self.replay(job)
        if not playback.missed:
            return playback
        from pytest_jev.cassettes.missing_answers import MissingAnswers

        self._missing = self._missing or MissingAnswers(self)
        return self._missing.explained(job, playback)

    def guess_later_turns(self, job: Job, playback: Playback) -> int:
        """Guess how many requests follow the missing one: as many as last time, or as the label suggests."""
        # A host takes all of its turns in one run.
        if job.turns == 1 or not playback.missed or playback.missed.endpoint.program:
            return 0
        turns = len(self.open(job.file).by_slot.get(job.slot, ())) or job.turns
        return max(turns - len(playback.requests), 0)

    def drop_replaced_answers(self) -> None:
        """Drop the spare answers, except for those of an unfinished recording."""
        self.work_files.spare.keep_only(lambda _: False)
        self.reload()

    def drop_spare_answers(self) -> None:
        self.work_files.spare.clear()
        self.reload()

    def delete(self) -> None:
        """Deletes the cassettes, and the spare answers that go with them."""
        for path in [*map(self.path_of, self.files()), self.folder / PARTS_FILE]:
            remove(path)
        for folder in sorted([self.folder, *self.folder.rglob("*")], reverse=True):
            # One that holds something else stays.
            with suppress(OSError):
                folder.rmdir()
        self.drop_spare_answers()

    def _index_files(self) -> dict[Asked, list[str]]:
        """No exchange is kept: after an edit to a catalog, that would be every cassette at once."""
        index: dict[Asked, list[str]] = {}
        for file in self.files():
            for asked in {exchange.asked for exchange in self.open(file).exchanges}:
                index.setdefault(asked, []).append(file)
        return index


def size_hint(store: CassetteStore, files: Iterable[str], cassette_requests: str) -> Finding | None:
    """Names the largest cassette, if it is large and digests would shrink it."""
    if cassette_requests == "digest":
        return None
    paths = filter(os.path.isfile, map(store.path_of, files))
    size, path = max(((path.stat().st_size, path) for path in paths), default=(0, store.folder))
    if size <= LARGE_CASSETTE_BYTES:
        return None
    return finding("large-cassette", path=os.path.relpath(path), megabytes=size // MEGABYTE)
