"""Runs one step's job against its recorded answers and, while recording, against the service."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_jev.base.changes import Change
from pytest_jev.base.errors import NotMeasured, RoutingError
from pytest_jev.base.json_values import total
from pytest_jev.base.redaction import cause_of, fit_to_show
from pytest_jev.cassettes.exchange import Asked, Exchange, Slot, asked_by, total_latency
from pytest_jev.providers.transport.failures import own_failure
from pytest_jev.providers.transport.messages import Reply, Request
from pytest_jev.providers.transport.seam import using_transport

if TYPE_CHECKING:
    from pytest_jev.cassettes.request_outlines import Outline
    from pytest_jev.cassettes.spending.budget import BudgetedTransport

# For requests whose answers are not stored.
NO_SLOT = ("", 0)

FindAnswers = Callable[[Asked], Iterable[Exchange]]


class ReplayTransport:
    """Remembers what went wrong, so that a router that swallows errors still leaves its step unmeasured."""

    def __init__(
        self,
        slot: Slot,
        stored: Iterable[Exchange],
        paid: "BudgetedTransport | None" = None,
        before_paying: Callable[["ReplayTransport"], None] | None = None,
        *,
        find: FindAnswers | None = None,
        answers_embedded: bool = False,
    ) -> None:
        self.paid = paid
        self.requests: list[Request] = []
        self.used: list[Exchange] = []
        self.new: list[Exchange] = []
        self.missed: Request | None = None
        self.failure: RoutingError | None = None
        self._step, self._attempt = slot
        self._answers_embedded = answers_embedded
        self._unplayed = list(stored)
        self._find = find
        self.rewrite: Callable[[Request], Request] | None = None
        self._before_paying = before_paying

    def __call__(self, request: Request) -> Reply:
        if self.rewrite:
            request = self.rewrite(request)
        reply = self.replayed(request)
        if reply is None:
            assert self.paid
            with self.noting_failure():
                reply = self.paid(request)
            self.keep(request, reply)
        return reply

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except RoutingError as error:
            self.failure = self.failure or error
            raise

    def replayed(self, request: Request) -> Reply | None:
        """None means that the request is to be sent. Where it may not be, this raises NotMeasured."""
        self.requests.append(request)
        asked = asked_by(request, self._attempt)
        for at, exchange in enumerate(self._unplayed):
            if exchange.asked == asked:
                self.used.append(self._unplayed.pop(at))
                return exchange.reply
        if self._find:
            for exchange in self._find(asked):
                if exchange not in self.used:
                    self.used.append(exchange)
                    return exchange.reply
        if self._answers_embedded and request.endpoint.embedded:
            return Reply(200, request.endpoint.embedded(request.body))
        if self.paid is None:
            self.missed = self.missed or request
            raise NotMeasured("this request has no recording")
        if self._before_paying:
            with self.noting_failure():
                self._before_paying(self)
        return None

    def keep(self, request: Request, reply: Reply) -> None:
        exchange = Exchange(self._step, asked_by(request, self._attempt), reply)
        self.used.append(exchange)
        self.new.append(exchange)

    def take_new(self) -> list[Exchange]:
        """The answers to store. A request that is sent several times is stored with all its answers."""
        new, self.new = self.new, []
        asked = {exchange.asked for exchange in new}
        return list(dict.fromkeys(each for each in [*self.used, *new] if each.asked in asked))

    def rewind(self, position: int) -> None:
        """Make the answers from this position on playable again, for another attempt."""
        self._unplayed[:0] = self.used[position:]
        del self.used[position:]


class Job(NamedTuple):
    """Something to ask for one step. `ask` sends its requests through `seam.send`."""

    # The cassette's name, without its suffix.
    file: str
    step: str
    group: str
    ask: Callable[[], Any]
    # Whether a service that runs in process answers what has no recording.
    answers_embedded: bool = False
    attempt: int = 0
    # Turns each request into the one to send, such as the baseline's.
    rewrite: Callable[[Request], Request] | None = None
    # How many turns its label is likely to take.
    turns: int = 1

    @property
    def slot(self) -> Slot:
        return self.step, self.attempt


class Playback(NamedTuple):
    """There is an answer unless there is an `error`. `missed` is the request that has no recording."""

    answer: Any
    used: Sequence[Exchange] = ()
    missed: Request | None = None
    error: str | None = None
    requests: Sequence[Request] = ()
    wall_ms: float | None = None
    damage: str | None = None
    # What was recorded for this step and does not fit `missed`, with its outline unless that is lost.
    outdated: Exchange | None = None
    outdated_outline: "Outline | None" = None
    # Whether the spare answers hold all that is missing.
    is_paid_for: bool = False
    # Otherwise, what `missed` would add to the cost of a recording. None where the price is unknown.
    cost_usd: float | None = None


def run_job(job: Job, replay: ReplayTransport) -> Playback:
    answer = error = None
    replay.rewrite = job.rewrite
    started = time.perf_counter()
    try:
        with using_transport(replay):
            answer = job.ask()
    except RoutingError as raised:
        error = fit_to_show(str(raised))
    except (Exception, SystemExit) as raised:
        error = f"the router raised {cause_of(raised)}"
    wall_ms = (time.perf_counter() - started) * 1000
    if replay.missed or replay.failure:
        error = str(replay.failure or "its recording is stale or missing")
    if error:
        answer = None
    return Playback(answer, replay.used, replay.missed, error, replay.requests, wall_ms)


def fallback_in(playback: Playback, deadline_ms: float | None = None) -> str | None:
    """Why the answer is of no use. One that came after the deadline is a fallback like any other."""
    failures = [own_failure(exchange.reply) for exchange in playback.used]
    fallback = getattr(playback.answer, "fallback", None) or next(filter(None, failures), None)
    if fallback is None and deadline_ms is not None and _latency_ms(playback) > deadline_ms:
        return "deadline"
    return fallback


def has_stored_fallback(playback: Playback, deadline_ms: float | None) -> bool:
    return bool(playback.used) and not playback.missed and bool(fallback_in(playback, deadline_ms))


def _latency_ms(playback: Playback) -> float:
    stated: float | None = getattr(playback.answer, "latency_ms", None)
    if stated is not None:
        return stated
    return total_latency(playback.used) or 0.0


def replay_job(job: Job, find: FindAnswers | None = None) -> Playback:
    """Runs the job offline. Without `find`, that only builds its first request."""
    return run_job(job, ReplayTransport(job.slot, (), find=find, answers_embedded=job.answers_embedded))


NEVER_RECORDED = Change("missing")


@dataclass(frozen=True, slots=True)
class Staleness:
    causes: tuple[Change, ...]
    # None where the price is unknown.
    cost_usd: float | None
    # Why the service would refuse the new request.
    refusal: str | None = None

    def joined(self, other: "Staleness | None") -> "Staleness":
        """One step's staleness with two routers."""
        if other is None:
            return self
        causes = tuple(dict.fromkeys(other.causes + self.causes))
        return Staleness(causes, total([self.cost_usd, other.cost_usd]), self.refusal or other.refusal)
