"""Asks a planner's routers about one request, and keeps account of the time and the money."""

import time
from dataclasses import dataclass, field, replace
from functools import partial

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.errors import RoutingError
from pytest_jev.base.tools import Catalog
from pytest_jev.providers.python_router import PythonRouter
from pytest_jev.providers.transport.background import Late, TimeLimiter
from pytest_jev.providers.transport.seam import current_transport


@dataclass(frozen=True)
class InnerRouter:
    """A router that a planner calls. `role` is what the notes call it."""

    role: str
    router: Router
    limiter: TimeLimiter = field(default_factory=TimeLimiter)


class Clock:
    """Wall time or, in a replay, the sum of the answers' recorded latencies, so that replay is exact."""

    def __init__(self) -> None:
        self.is_live = current_transport() is None
        self._started = time.perf_counter()
        self._recorded_ms: float | None = None

    @property
    def elapsed_ms(self) -> float | None:
        if self.is_live:
            return (time.perf_counter() - self._started) * 1000
        return self._recorded_ms

    def add(self, latency_ms: float) -> None:
        self._recorded_ms = (self._recorded_ms or 0) + latency_ms


class Inquiry:
    """The questions about one request, or one part of it, one after another."""

    def __init__(
        self,
        state: State,
        catalog: Catalog,
        inner: InnerRouter,
        fallback: InnerRouter | None,
        timeout_ms: float,
    ) -> None:
        self.clock = Clock()
        self.notes: list[str] = []
        self.shortlisted: set[str] | None = None
        self.cost_usd: float | None = 0.0
        self._state = state
        self._catalog = catalog
        self._inner = inner
        self._fallback = fallback
        self._timeout_ms = timeout_ms
        self._inner_failed = False
        self._likeliest = list(catalog.names)
        self._most = len(catalog)

    def narrow(self, shortlist: InnerRouter, size: int) -> None:
        """Offer the inner router only the tools that a cheap one thinks likeliest."""
        answer = self._ask(shortlist, self._catalog, self._time_left())
        if answer.fallback:
            self.notes.append("shortlist: none, so the whole catalog is offered")
            return
        likely = answer.probabilities or {}
        self._likeliest.sort(key=lambda name: (name != answer.choice, -likely.get(name, 0)))
        self._most, self.shortlisted = size, set()

    def intent(self, without: frozenset[str] = frozenset()) -> Decision:
        """The inner router's answer or, once that has failed, the fallback router's."""
        if not self._inner_failed:
            offered = [name for name in self._likeliest if name not in without][: self._most]
            if self.shortlisted is not None:
                self.shortlisted.update(offered)
                self.notes.append(f"shortlist: {len(offered)} of {len(self._catalog)}: {', '.join(offered)}")
            answer = self._ask(self._inner, self._only(set(offered)), self._time_left())
            if not answer.fallback or self._fallback is None:
                return answer
            self._inner_failed = True
            self.notes.append("fallback: the fallback router is asked instead")
        assert self._fallback is not None
        return self._ask(self._fallback, self._only(set(self._catalog.names) - without), self._timeout_ms)

    def _only(self, names: set[str]) -> Catalog:
        catalog = self._catalog
        if len(names) == len(catalog):
            return catalog
        return replace(catalog, tools=tuple(tool for tool in catalog if tool.name in names))

    def _time_left(self) -> float:
        return self._timeout_ms - (self.clock.elapsed_ms or 0)

    def _ask(self, asked: InnerRouter, catalog: Catalog, allowed_ms: float) -> Decision:
        call = partial(PythonRouter(asked.router), self._state, catalog)
        answer = Decision(None, fallback="deadline")
        failure = f"gave no answer within {self._timeout_ms:g} ms"
        try:
            if self.clock.is_live:
                answer = asked.limiter.run_within(call, allowed_ms)
            else:
                answer = self._by_recorded_time(call(), allowed_ms)
        except Late:
            pass
        except Exception as error:
            # A stale recording or a dead key is no result, and a bug that nothing covers should be seen.
            is_covered = self._fallback not in (None, asked) and not isinstance(error, RoutingError)
            if not self.clock.is_live and not is_covered:
                raise
            answer, failure = Decision(None, fallback="invalid_answer"), f"raised {error_text(error)}"
        else:
            if answer.fallback != "deadline":
                failure = f"failed ({answer.fallback})"
        self.notes += answer.notes
        if answer.fallback:
            self.notes.append(f"fallback: the {asked.role} router {failure}")
        if answer.cost_usd is not None and self.cost_usd is not None:
            self.cost_usd += answer.cost_usd
        elif asked is self._inner:
            self.cost_usd = None
        return answer

    def _by_recorded_time(self, answer: Decision, allowed_ms: float) -> Decision:
        if answer.latency_ms is None:
            return answer
        self.clock.add(min(answer.latency_ms, allowed_ms))
        if answer.latency_ms > allowed_ms:
            return Decision(None, fallback="deadline", model=answer.model, cost_usd=answer.cost_usd)
        return answer


def error_text(error: BaseException) -> str:
    """Describe an error for the stored notes. Only our own messages are known to contain no key."""
    return type(error).__name__ + (f": {error}" if isinstance(error, RoutingError) else "")
