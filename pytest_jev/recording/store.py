"""A folder of cassettes, each opened and indexed by step."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pytest_jev.errors import FileProblems
from pytest_jev.files.workdir import remove
from pytest_jev.recording.cassette import Asked, Exchange, asked_by, load_cassette, save_cassette
from pytest_jev.recording.replay import Job, Playback, run_job
from pytest_jev.recording.replay_transport import ReplayTransport

_CASSETTES_HELD = 4


class OpenCassette:
    """One cassette's exchanges, by step."""

    def __init__(self, path: Path, jobs: Callable[[], Iterable[Job]]) -> None:
        self.path = path
        self.by_step: dict[str, list[Exchange]] = {}
        self.damage: str | None = None
        # Set for a file that is not ours to replace.
        self.refusal: FileProblems | None = None
        self._jobs = jobs
        self._settled = False
        try:
            cassette = load_cassette(path)
        except FileProblems as error:
            self.refusal, self.damage = error, str(error)
            return
        self.damage = cassette.damage
        for exchange in cassette.exchanges:
            self.by_step.setdefault(exchange.step, []).append(exchange)

    def play(self, job: Job) -> Playback:
        playback = self._play_own(job)
        if playback.missed and self.by_step and not self._settled:
            self.settle()
            playback = self._play_own(job)
        if playback.missed:
            unused = [each for each in self.by_step.get(job.step, ()) if each not in playback.used]
            return replace(playback, unused=unused)
        return playback

    def settle(self) -> None:
        """Give each answer that its own step no longer asks for to a step that does, as when ids change."""
        self._settled = True
        played = [(job, self._play_own(job)) for job in self._jobs()]
        in_use = {exchange for _, playback in played for exchange in playback.used}
        spare: dict[Asked, list[Exchange]] = {}
        for exchange in self._all():
            if exchange not in in_use:
                spare.setdefault(exchange.asked, []).append(exchange)
        for job, playback in played:
            while playback.missed and (found := spare.get(asked_by(playback.missed))):
                exchange = found.pop(0)
                self.by_step[exchange.step].remove(exchange)
                self.by_step.setdefault(job.step, []).append(replace(exchange, step=job.step))
                playback = self._play_own(job)

    def add(self, exchanges: Sequence[Exchange]) -> None:
        """New answers take the place of old ones to the same request of the same step."""
        for step, asked in {(exchange.step, exchange.asked) for exchange in exchanges}:
            self.by_step[step] = [each for each in self.by_step.get(step, ()) if each.asked != asked]
        for exchange in exchanges:
            self.by_step[exchange.step].append(exchange)

    def save(self, *, prune: bool = False) -> int:
        """Drop what fresh steps no longer use or, with `prune`, all that is unused. Gives how many went."""
        if self.refusal:
            raise self.refusal
        self.settle()
        count, rest, kept = len(self._all()), dict(self.by_step), list[Exchange]()
        for job in self._jobs():
            stored, playback = rest.pop(job.step, []), self._play_own(job)
            # A router that raised may not have come to all of its requests.
            is_known = playback.error is None or (prune and playback.missed)
            kept += playback.used if is_known and stored else stored
        if not prune:
            kept += [exchange for exchanges in rest.values() for exchange in exchanges]
        if kept:
            save_cassette(self.path, kept)
        else:
            remove(self.path)
        return count - len(kept)

    def _all(self) -> list[Exchange]:
        return [exchange for exchanges in self.by_step.values() for exchange in exchanges]

    def _play_own(self, job: Job) -> Playback:
        return run_job(
            job,
            ReplayTransport(job.step, self.by_step.get(job.step, ()), answers_embedded=job.answers_embedded),
        )


class CassetteStore:
    """A folder of cassettes. `jobs_of` gives all the jobs of one file."""

    def __init__(self, folder: Path, jobs_of: Callable[[str], Iterable[Job]]) -> None:
        self.folder = folder
        self._jobs_of = jobs_of
        self._held = lru_cache(_CASSETTES_HELD)(self.open)

    def open(self, file: str) -> OpenCassette:
        """As it is on disk now."""
        return OpenCassette(self.folder / f"{file}.json", lambda: self._jobs_of(file))

    def forget(self) -> None:
        self._held.cache_clear()

    def play(self, job: Job) -> Playback:
        opened = self._held(job.file)
        playback = opened.play(job)
        if opened.refusal and playback.requests:
            # Not stale: recording would not mend it.
            return Playback(None, error=opened.damage)
        if opened.damage and playback.requests:
            return replace(playback, answer=None, error=opened.damage, damage=opened.damage)
        return playback
