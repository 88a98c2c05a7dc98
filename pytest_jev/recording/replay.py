"""Runs one step's job against a transport, and keeps what happened."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_jev.errors import RoutingError
from pytest_jev.recording.cassette import Exchange
from pytest_jev.recording.replay_transport import ReplayTransport
from pytest_jev.redaction import cause_of, fit_to_show
from pytest_jev.transport.messages import Request
from pytest_jev.transport.seam import using_transport


@dataclass(frozen=True, slots=True)
class Job:
    """Something to ask for one step. `ask` sends its requests through `seam.send`."""

    # The cassette's name, without its suffix.
    file: str
    step: str
    group: str
    ask: Callable[[], Any]
    # Whether a service that runs in process answers what has no recording.
    answers_embedded: bool = False


@dataclass(frozen=True, slots=True)
class Playback:
    """There is an answer unless there is an `error`. `missed` is the request that has no recording."""

    answer: Any
    used: Sequence[Exchange] = ()
    missed: Request | None = None
    error: str | None = None
    requests: Sequence[Request] = ()
    # What was recorded for this step, and no longer fits.
    unused: Sequence[Exchange] = ()
    damage: str | None = None
    wall_ms: float | None = None


def run_job(job: Job, replay: ReplayTransport) -> Playback:
    answer = error = None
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
    return Playback(
        None if error else answer, replay.used, replay.missed, error, replay.requests, (), None, wall_ms
    )
