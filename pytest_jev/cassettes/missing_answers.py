"""Finds what explains a missing answer, and what it would cost. A fresh replay never loads this."""

from functools import lru_cache, partial
from typing import TYPE_CHECKING

from pytest_jev.base.errors import FileProblems
from pytest_jev.cassettes.exchange import AnswerKey, Asked, Exchange, Slot, asked_by
from pytest_jev.cassettes.replay import Job, Playback, replay_job
from pytest_jev.cassettes.request_outlines import Outline, RequestParts, outline_of
from pytest_jev.cassettes.spending.prefixes import SharedPrefixes
from pytest_jev.providers.transport.messages import Request

if TYPE_CHECKING:
    from pytest_jev.cassettes.store import CassetteStore


_FILES_HELD = 4


class MissingAnswers:
    def __init__(self, store: "CassetteStore") -> None:
        self._store = store
        self._answers_in_use = lru_cache(_FILES_HELD)(self._find_answers_in_use)
        self._parts = RequestParts(store.folder)
        self._missed = SharedPrefixes()
        self._costs: dict[tuple[str, Slot, Asked], float | None] = {}

    def explained(self, job: Job, playback: Playback) -> Playback:
        assert playback.missed
        try:
            is_paid_for = self._is_paid_for(job, playback.missed)
        except FileProblems as error:
            return Playback(None, error=str(error))
        cost_usd = None if is_paid_for else self._price(job, playback.missed, playback)
        playback = playback._replace(is_paid_for=is_paid_for, cost_usd=cost_usd)
        for exchange in self._store.open(job.file).by_slot.get(job.slot, ()):
            if exchange not in playback.used and exchange.key not in self._answers_in_use(job.file):
                return playback._replace(outdated=exchange, outdated_outline=self._outline(exchange))
        return playback

    def _find_answers_in_use(self, file: str) -> set[AnswerKey]:
        """After ids have shifted, what is stored under a step's id may be another step's fresh answer."""
        return {
            exchange.key for job in self._store.jobs_of(file) for exchange in self._store.replay(job).used
        }

    def _is_paid_for(self, job: Job, missed: Request) -> bool:
        if not self._store.find_paid(job, asked_by(missed, job.attempt)):
            return False
        return not replay_job(job, partial(self._store.find_paid, job)).missed

    def _price(self, job: Job, missed: Request, playback: Playback) -> float | None:
        """Prices a request beside the others that were missed, with which it may share the prompt cache."""
        key = job.file, job.slot, asked_by(missed)
        if key not in self._costs:
            later_turns = self._store.guess_later_turns(job, playback)
            self._costs[key] = self._missed.add(missed, later_turns=later_turns).usd
        return self._costs[key]

    def _outline(self, exchange: Exchange) -> Outline | None:
        if exchange.body is None:
            return self._parts.outline(exchange.parts)
        return outline_of(exchange.body)
