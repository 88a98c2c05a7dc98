"""Tries a candidate router on a share of real traffic."""

import copy
import hashlib
import logging
import random
import threading
import uuid
from collections import Counter, deque
from concurrent.futures import Future
from dataclasses import dataclass, replace

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.errors import InputError
from pytest_jev.base.forking import reset_after_fork
from pytest_jev.base.json_values import amount
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.grading.metrics import rate
from pytest_jev.grading.outcomes import Figure
from pytest_jev.providers.python_router import PythonRouter
from pytest_jev.providers.transport.background import is_done_within, started

MOST_IN_FLIGHT = 16
MOST_KEPT = 10_000
_MOST_PAIRS_SHOWN = 5
_log = logging.getLogger("pytest_jev")


@dataclass(frozen=True)
class ShadowReport:
    """`pairs` counts each disagreement as (the primary's pick, the candidate's), commonest first."""

    disagreement: Figure
    pairs: dict[tuple[str, str], int]
    failed: int
    skipped: int
    pending: int

    def __str__(self) -> str:
        figure, lines = self.disagreement, ["no steps compared"]
        if figure.n:
            low, high, kind = figure.clustered_low, figure.clustered_high, "clustered by run"
            if low is None:
                low, high, kind = figure.low, figure.high, "all from one run"
            lines = [
                f"disagreed on {figure.hits}/{figure.n} steps: "
                f"{figure.value:.1%} ({low:.1%} to {high:.1%}, {kind})"
            ]
        shown = list(self.pairs.items())[:_MOST_PAIRS_SHOWN]
        lines += [f"  {count} x primary {one!r}, candidate {other!r}" for (one, other), count in shown]
        lines.append(f"not compared: {self.failed} failed, {self.skipped} skipped, {self.pending} pending")
        return "\n".join(lines)


class Shadow:
    """A router that also asks a candidate about a `share` of the traffic, in the background.

    Set `share` or `live` at any time. A forked child starts its own report.

    Args:
        primary: The router that answers. Its errors reach the caller.
        candidate: The router to compare with it. Its errors are only counted.
        share: The part of the traffic, from 0 to 1, that the candidate is asked about.
        live: Whether the candidate answers that share, with the primary standing in if it fails or is late.
        deadline_ms: How long a live candidate may take.

    Raises:
        RoutingError: `share` or `deadline_ms` is out of range.
    """

    def __init__(
        self,
        primary: Router,
        candidate: Router,
        *,
        share: float = 0.1,
        live: bool = False,
        deadline_ms: float = 2000,
    ) -> None:
        if not amount(deadline_ms):
            raise InputError(f"deadline_ms should be a number above 0, not {deadline_ms!r}")
        self.share = share
        self.live = live
        self._primary, self._candidate = PythonRouter(primary), PythonRouter(candidate)
        self._deadline_ms = deadline_ms
        self._start_counting()
        reset_after_fork(self, Shadow._start_counting)

    def _start_counting(self) -> None:
        self._changed = threading.Condition()
        self._compared: deque[tuple[str, str, str]] = deque(maxlen=MOST_KEPT)
        self._in_flight = self._failed = self._skipped = 0
        self._has_warned = False

    @property
    def share(self) -> float:
        return self._share

    @share.setter
    def share(self, share: float) -> None:
        if amount(share) is None or share > 1:
            raise InputError(f"share should be a number from 0 to 1, not {share!r}")
        self._share = share

    def __call__(self, state: State, catalog: Catalog, run: str | None = None) -> Decision:
        """Answer a step. With a `run` id, all of a run is in the share or none of it, in every process."""
        if _position(run) >= self._share:
            return self._primary(state, catalog)
        live = self.live
        primary: Future[Decision | None] = Future()
        candidate = self._start(state, catalog, uuid.uuid4().hex if run is None else str(run), primary, live)
        answer = None
        try:
            if live and candidate and is_done_within(candidate, self._deadline_ms):
                tried = candidate.result()
                if tried and not tried.fallback:
                    return tried
            answer = self._primary(state, catalog)
            return answer
        finally:
            primary.set_result(answer)

    def report(self, wait_s: float = 0) -> ShadowReport:
        """Sum up this process's latest 10,000 comparisons, after waiting up to `wait_s` for pending ones."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight, amount(wait_s) or 0)
            compared, counts = list(self._compared), (self._failed, self._skipped, self._in_flight)
        pairs = Counter((one, other) for _, one, other in compared if one != other)
        disagreement = rate((run, one != other) for run, one, other in compared)
        return ShadowReport(disagreement, dict(pairs.most_common()), *counts)

    def _start(
        self, state: State, catalog: Catalog, run: str, primary: Future[Decision | None], live: bool
    ) -> Future[Decision | None] | None:
        """Start asking the candidate, and return its future answer, or None if it cannot be asked."""
        with self._changed:
            if self._in_flight >= MOST_IN_FLIGHT:
                self._skipped += 1
                return None
            self._in_flight += 1
        candidate: Future[Decision | None] = Future()

        def compare(state: State) -> None:
            tried = self._ask(self._candidate, state, catalog)
            candidate.set_result(tried)
            usual = primary.result()
            if live and usual is None and tried and not tried.fallback:
                usual = self._ask(self._primary, state, catalog)
            self._settle(run, usual, tried)

        try:
            # The agent moves on, and may change the content, while the candidate reads it.
            own = replace(state, content=copy.deepcopy(state.content))
            started(lambda: compare(own))
        except Exception as error:
            self._warn_once(error)
            self._settle(run, None, None)
            return None
        return candidate

    def _ask(self, router: Router, state: State, catalog: Catalog) -> Decision | None:
        try:
            return router(state, catalog)
        except BaseException as error:
            self._warn_once(error)
            return None

    def _settle(self, run: str, usual: Decision | None, tried: Decision | None) -> None:
        with self._changed:
            if usual is None or tried is None or usual.fallback or tried.fallback:
                self._failed += 1
            else:
                self._compared.append((run, usual.choice or NO_TOOL, tried.choice or NO_TOOL))
            self._in_flight -= 1
            self._changed.notify_all()

    def _warn_once(self, error: BaseException) -> None:
        if not self._has_warned:
            self._has_warned = True
            _log.warning("A shadowed step failed (%s). Later failures are only counted.", cause_of(error))


def _position(run: str | None) -> float:
    """Hash a run's id to a number from 0 up to 1, so that raising the share only ever adds runs."""
    if run is None:
        return random.SystemRandom().random()
    digest = hashlib.sha256(str(run).encode("utf-8", "replace")).digest()
    return int.from_bytes(digest[:4]) / 2**32
