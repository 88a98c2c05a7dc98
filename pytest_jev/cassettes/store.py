"""A folder of cassettes, each opened and indexed by step."""

import os
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path

from pytest_jev.base.errors import FileProblems
from pytest_jev.base.text import MEGABYTE
from pytest_jev.cassettes.cassette_file import load_cassette
from pytest_jev.cassettes.exchange import Asked, Exchange, Slot, asked_by
from pytest_jev.cassettes.replay import FindSpare, Job, Playback, ReplayTransport, run_job
from pytest_jev.cassettes.request_outlines import Outline, RequestParts, outline_of
from pytest_jev.cassettes.spare import SpareAnswers, WorkFiles
from pytest_jev.cassettes.spending.prefixes import SharedPrefixes
from pytest_jev.providers.transport.messages import Request

_CASSETTES_HELD = 4
LARGE_CASSETTE_BYTES = 20 * MEGABYTE


class OpenCassette:
    """One cassette's exchanges, by the slot that has them now. `jobs` gives all the jobs of its file."""

    def __init__(self, file: str, path: Path, jobs: Callable[[], Iterable[Job]]) -> None:
        self.file = file
        self.path = path
        self.jobs = jobs
        self.by_slot: dict[Slot, list[Exchange]] = {}
        self.damage: str | None = None
        # Set for a file that is not ours to replace.
        self.refusal: FileProblems | None = None
        self._is_reassigned = False
        try:
            cassette = load_cassette(path)
        except FileProblems as error:
            self.refusal, self.damage = error, str(error)
            return
        self.damage = cassette.damage
        for exchange in cassette.exchanges:
            self.by_slot.setdefault(exchange.slot, []).append(exchange)

    def play(self, job: Job) -> Playback:
        playback = self.play_own(job)
        if playback.missed and not self._is_reassigned:
            self.reassign()
            playback = self.play_own(job)
        return playback

    def play_own(self, job: Job, find_spare: FindSpare | None = None) -> Playback:
        stored = self.by_slot.get(job.slot, ())
        return run_job(
            job,
            ReplayTransport(job.slot, stored, find_spare=find_spare, answers_embedded=job.answers_embedded),
        )

    def reassign(self) -> None:
        """Give each answer that its own step no longer asks for to a step that does, as when ids change."""
        self._is_reassigned = True
        if not self.by_slot:
            return
        in_use: set[Exchange] = set()
        wanting: list[tuple[Job, Asked]] = []
        # No playback is kept: each holds a whole request.
        for job in self.jobs():
            playback = self.play_own(job)
            in_use.update(playback.used)
            if playback.missed:
                wanting.append((job, asked_by(playback.missed, job.attempt)))
        unused: dict[Asked, list[tuple[Slot, Exchange]]] = {}
        for slot, exchanges in self.by_slot.items():
            for exchange in exchanges:
                if exchange not in in_use:
                    unused.setdefault(exchange.asked, []).append((slot, exchange))
        for job, asked in wanting:
            while unused.get(asked):
                slot, exchange = unused[asked].pop(0)
                self.by_slot[slot].remove(exchange)
                self.by_slot.setdefault(job.slot, []).append(exchange)
                missed = self.play_own(job).missed
                if missed is None:
                    break
                asked = asked_by(missed, job.attempt)

    def add(self, exchanges: Sequence[Exchange]) -> None:
        """New answers take the place of old ones to the same request of the same step."""
        for slot, asked in {(exchange.slot, exchange.asked) for exchange in exchanges}:
            self.by_slot[slot] = [each for each in self.by_slot.get(slot, ()) if each.asked != asked]
        for exchange in exchanges:
            self.by_slot[exchange.slot].append(exchange)
        self._is_reassigned = False

    def exchanges(self) -> list[Exchange]:
        return [exchange for exchanges in self.by_slot.values() for exchange in exchanges]

    def unused(self) -> list[Exchange]:
        used = {exchange for job in self.jobs() for exchange in self.play(job).used}
        return [exchange for exchange in self.exchanges() if exchange not in used]

    def remove(self, exchanges: Container[Exchange]) -> None:
        for stored in self.by_slot.values():
            stored[:] = [exchange for exchange in stored if exchange not in exchanges]


class StrayAnswers:
    """Those that no step of their own file asks for, as when their steps were moved to another."""

    def __init__(self, files: Callable[[], list[str]], open_file: Callable[[str], OpenCassette]) -> None:
        self._list_files = files
        self._open = open_file
        self._unused: dict[str, dict[Asked, list[Exchange]]] = {}
        self._homes: dict[Exchange, str] = {}

    def find(self, for_file: str, asked: Asked) -> list[Exchange]:
        if self._files == [for_file]:
            return []
        for file in self._files_by_request.get(asked, ()):
            if file != for_file and asked in self._unused_in(file):
                return self._unused_in(file)[asked]
        return []

    def home_of(self, exchange: Exchange) -> str:
        return self._homes[exchange]

    @cached_property
    def _files(self) -> list[str]:
        return self._list_files()

    @cached_property
    def _files_by_request(self) -> dict[Asked, list[str]]:
        """No exchange is kept: after an edit to a catalog, that would be every cassette at once."""
        index: dict[Asked, list[str]] = {}
        for file in self._files:
            for asked in {exchange.asked for exchange in self._open(file).exchanges()}:
                index.setdefault(asked, []).append(file)
        return index

    def _unused_in(self, file: str) -> dict[Asked, list[Exchange]]:
        if file not in self._unused:
            self._unused[file] = {}
            for exchange in self._open(file).unused():
                self._unused[file].setdefault(exchange.asked, []).append(exchange)
                self._homes[exchange] = file
        return self._unused[file]


class CassetteStore:
    """A folder of cassettes. `jobs_of` gives all the jobs of one file.

    A candidate's store also plays the spare answers in `work_dir`, and its recordings go only there.
    """

    def __init__(
        self,
        folder: Path,
        jobs_of: Callable[[str], Iterable[Job]],
        work_dir: Path,
        *,
        is_candidate: bool = False,
    ) -> None:
        self.folder = folder
        self.is_candidate = is_candidate
        self.work_files = WorkFiles(work_dir, folder)
        self._jobs_of = jobs_of
        self.reload()

    def reload(self) -> None:
        """Forget what was read from disk."""
        self.spare = SpareAnswers(self.work_files)
        self.strays = StrayAnswers(self.files, self.open)
        self._parts = RequestParts(self.folder)
        self._missed = SharedPrefixes()
        self._costs: dict[tuple[str, Slot, Asked], float | None] = {}
        self._held = lru_cache(_CASSETTES_HELD)(self.open)

    def path_of(self, file: str) -> Path:
        return self.folder / f"{file}.json"

    def files(self) -> list[str]:
        """Those that have a cassette."""
        paths = self.folder.rglob("*.json")
        return sorted(path.relative_to(self.folder).with_suffix("").as_posix() for path in paths)

    def open(self, file: str) -> OpenCassette:
        """As it is on disk now."""
        return OpenCassette(file, self.path_of(file), partial(self._jobs_of, file))

    def play(self, job: Job) -> Playback:
        opened = self._held(job.file)
        playback = self.play_with_moved(opened, job)
        if opened.refusal and playback.requests:
            # Not stale: recording would not mend it.
            return Playback(None, error=opened.damage)
        if playback.missed:
            try:
                playback = self._after_a_miss(opened, job, playback)
            except FileProblems as error:
                return Playback(None, error=str(error))
        if opened.damage and playback.requests:
            return playback._replace(answer=None, error=opened.damage, damage=opened.damage)
        return playback

    def play_with_moved(self, opened: OpenCassette, job: Job) -> Playback:
        playback = opened.play(job)
        if playback.missed and self.strays.find(job.file, asked_by(playback.missed, job.attempt)):
            return opened.play_own(job, partial(self.strays.find, job.file))
        return playback

    def play_with_spare(self, opened: OpenCassette, job: Job) -> Playback:
        def find(asked: Asked) -> list[Exchange]:
            return self.strays.find(job.file, asked) or self.spare.find(job.file, job.step, asked)

        return opened.play_own(job, find)

    def _after_a_miss(self, opened: OpenCassette, job: Job, playback: Playback) -> Playback:
        if self.spare:
            with_spare = self.play_with_spare(opened, job)
            if self.is_candidate:
                playback = with_spare
            else:
                playback = playback._replace(is_paid_for=not with_spare.missed)
        if playback.missed and not playback.is_paid_for:
            playback = playback._replace(cost_usd=self._cost_of(job, playback.missed))
        unused = [each for each in opened.by_slot.get(job.slot, ()) if each not in playback.used]
        if not playback.missed or not unused:
            return playback
        return playback._replace(outdated=unused[0], outdated_outline=self._outline(unused[0]))

    def _cost_of(self, job: Job, missed: Request) -> float | None:
        """Beside the other steps that were found to be missing, with which it may share the prompt cache."""
        key = job.file, job.slot, asked_by(missed)
        if key not in self._costs:
            self._costs[key] = self._missed.add(missed).usd
        return self._costs[key]

    def _outline(self, exchange: Exchange) -> Outline | None:
        if exchange.body is None:
            return self._parts.outline(exchange.parts)
        return outline_of(exchange.body)


def size_hint(store: CassetteStore, files: Iterable[str], cassette_requests: str) -> str | None:
    """For the largest cassette, if it is large and digests would shrink it."""
    if cassette_requests == "digest":
        return None
    paths = filter(os.path.isfile, map(store.path_of, files))
    size, path = max(((path.stat().st_size, path) for path in paths), default=(0, store.folder))
    if size <= LARGE_CASSETTE_BYTES:
        return None
    return (
        f"hint: {os.path.relpath(path)} has {size // MEGABYTE} MB, and GitHub refuses files over 100 MB. To "
        'shrink it at no cost, set cassette_requests = "digest" under [tool.jev-routing] and run '
        "`jev-routing prune`"
    )
