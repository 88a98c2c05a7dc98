"""Live requests under a cap on spending."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pytest_jev.base.errors import BudgetSpent, NotMeasured
from pytest_jev.base.workdir import sole_writer
from pytest_jev.cassettes.spending.ledger import Ledger
from pytest_jev.cassettes.spending.prompt_cache import PromptCache
from pytest_jev.cassettes.spending.savings import CacheUse
from pytest_jev.providers.prices import (
    cost_if_missed,
    cost_of,
    estimated_cost_if_missed,
    missing_prices,
    priced_today,
    saved_by_the_cache,
    tokens_of,
    usd_in_words,
)
from pytest_jev.providers.transport.http import Attempt, HttpTransport
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request, estimated_tokens

# Sums of floats miss by far less.
_ROUNDING_USD = 1e-9


@dataclass(frozen=True)
class Expense:
    """An answer, or a failed attempt that was billed."""

    request: Request
    reply: Reply
    # Unless `is_known`, only the estimate.
    usd: float
    is_known: bool
    # The request's endpoint, with the prices that held for it.
    priced: Endpoint


class BudgetedTransport:
    """Checks the budget before each attempt and writes each cost in the ledger. Thread-safe."""

    def __init__(
        self, ledger: Ledger, purpose: str, budget_usd: float, total_usd: float | None, option: str
    ) -> None:
        self.stopping = threading.Event()
        self.network = HttpTransport(stopping=self.stopping)
        self.spent_usd = 0.0
        self.cache = PromptCache()
        self.cache_uses: list[CacheUse] = []
        self._ledger = ledger
        self.purpose = purpose
        self._cap = budget_usd
        self._cap_name = f"the budget ({usd_in_words(budget_usd)})"
        self.to_raise = option
        # What earlier runs used of the cap that binds.
        self._spent_before = 0.0
        self._total_usd = total_usd
        self._in_flight: list[tuple[object, float]] = []
        self._failed_usd = 0.0
        # The estimates of attempts that left and told no cost. They may have been billed.
        self._doubtful: list[float] = []
        # Answers by their model, and by the setting that they lacked.
        self._unpriced: Counter[str | None] = Counter()
        self._missing_prices: Counter[tuple[str | None, str]] = Counter()
        # The most that each service has billed for a unit of `_measure_of`, which corrects later estimates.
        self._seen_price: dict[object, float] = {}
        self._changed = threading.Condition()

    @contextmanager
    def alone_in(self, work_dir: Path) -> Iterator[None]:
        """Takes the writer's lock, so that no other process spends from the same total meanwhile."""
        with sole_writer(work_dir):
            if self._total_usd is not None:
                self._bind_total(self._total_usd)
            try:
                yield
            finally:
                self.network.close()

    def _bind_total(self, total_usd: float) -> None:
        spent_usd = self._ledger.total_usd() - self.spent_usd
        if total_usd - spent_usd < self._cap:
            self._cap = max(total_usd - spent_usd, 0)
            self._cap_name = f"total_budget_usd ({usd_in_words(total_usd)})"
            self.to_raise = "total_budget_usd in pyproject.toml"
            self._spent_before = spent_usd

    @property
    def left_usd(self) -> float:
        return self._cap - self.used_usd

    @property
    def used_usd(self) -> float:
        """With what is set aside for attempts that may have been billed."""
        return self.spent_usd + sum(self._doubtful)

    def __call__(self, request: Request) -> Reply:
        if request.endpoint.embedded:
            return self.network(request)
        return self.cache.send(request, self._with_retries)

    def _with_retries(self, request: Request) -> Reply:
        return self.network.with_retries(partial(self._attempt, request))

    def _attempt(self, request: Request) -> Attempt:
        held = self.reserve(request)
        attempt = Attempt(None, was_sent=False)
        try:
            attempt = self.network.attempt(request)
        finally:
            expense = self.settle(held, request, attempt)
        if expense is None:
            return attempt
        self.enter([expense])
        return replace(attempt, reply=expense.reply)

    def reserve(self, request: Request, *, may_wait: bool = True) -> float:
        """Hold what the request would cost if the cache missed, waiting while there is no room for that."""
        service, estimate = _service_of(request), estimated_cost_if_missed(request)
        with self._changed:
            while True:
                seen = self._seen_price.get(service)
                held = seen * _measure_of(request) if seen else estimate or 0.0
                room = self.left_usd - sum(usd for _, usd in self._in_flight)
                can_wait = may_wait and bool(self._in_flight)
                # Whatever the price is said to be, only a bill proves it. So the first request goes alone.
                is_unproven = seen is None and estimate != 0
                awaits_bill = is_unproven and can_wait and any(each == service for each, _ in self._in_flight)
                has_room = room > 0 if seen is None and estimate is None else held <= room + _ROUNDING_USD
                if has_room and not awaits_bill:
                    self._in_flight.append((service, held))
                    return held
                if not can_wait:
                    raise self._refusal()
                self._changed.wait()
                if self.stopping.is_set():
                    raise NotMeasured("stopped before this request was sent")

    def settle(self, held: float, request: Request, attempt: Attempt) -> Expense | None:
        """Count the attempt's cost in place of what was held. The expense, if any, is for `enter`."""
        reply, priced, cost = attempt.reply, request.endpoint, None
        if reply is not None:
            reply, priced = priced_today(reply, priced)
            cost = cost_of(reply, priced)
        is_answer = reply is not None and attempt.failure is None and reply.status < 300
        with self._changed:
            self._in_flight.remove((_service_of(request), held))
            self._changed.notify_all()
            if reply is None or not (is_answer or cost):
                if cost is None and attempt.was_sent:
                    self._doubtful.append(held)
                return None
            expense = Expense(request, reply, held if cost is None else cost, cost is not None, priced)
            self.spent_usd += expense.usd
            if attempt.failure:
                self._failed_usd += expense.usd
            # An attempt that failed half-way says little of what a whole answer costs.
            if is_answer or expense.usd > held:
                self._learn_price(expense)
            tokens = tokens_of(reply)
            if tokens:
                self.cache_uses.append(CacheUse(tokens, saved_by_the_cache(tokens, priced)))
            return expense

    def enter(self, expenses: Sequence[Expense], declared_usd: float | None = None) -> None:
        """Write settled expenses in the ledger. `declared_usd` is what a router says that they came to."""
        with self._changed:
            if declared_usd is None:
                for each in expenses:
                    model = each.priced.model
                    if each.is_known:
                        self._missing_prices.update(
                            (model, key) for key in missing_prices(each.reply, each.priced)
                        )
                    else:
                        self._unpriced[model] += 1
            elif expenses:
                expenses = self._as_declared(expenses, declared_usd)
        for each in expenses:
            usd = each.usd if each.is_known or each.usd else None
            self._ledger.add(self.purpose, each.request, each.reply, usd)

    def warnings(self) -> list[str]:
        """What delivery changed, and each way in which the cap did not hold, or may not have."""
        lines = [*self.network.notices(), *self.cache.notices()]
        for model, count in self._unpriced.items():
            lines.append(
                f"{count} of the answers gave no cost, so the budget may be off by any amount; "
                f"set usd_per_million_input and usd_per_million_output for {_router_of(model)}"
            )
        for (model, key), count in self._missing_prices.items():
            lines.append(
                f"{count} of the answers may cost more than was counted; set {key} for {_router_of(model)}"
            )
        if self._doubtful:
            lines.append(
                f"{len(self._doubtful)} of the attempts failed without a word of their cost. They may have "
                "been billed, and are not in the ledger"
            )
        if self.spent_usd > self._cap + _ROUNDING_USD:
            over = usd_in_words(self.spent_usd - self._cap)
            lines.append(f"spending passed {self._cap_name} by {over}, as requests cost more than estimated")
        return lines

    def _as_declared(self, expenses: Sequence[Expense], declared_usd: float) -> list[Expense]:
        """What is declared beyond the known costs goes to those that are not known, or else to all."""
        known_usd = sum(each.usd for each in expenses if each.is_known)
        unknown = sum(not each.is_known for each in expenses)
        share = max(declared_usd - known_usd, 0) / (unknown or len(expenses))
        declared = []
        for each in expenses:
            if not each.is_known:
                usd = share
            elif unknown:
                usd = each.usd
            else:
                usd = each.usd + share
            self.spent_usd += usd - each.usd
            declared.append(replace(each, usd=usd, is_known=True))
            self._learn_price(declared[-1])
        return declared

    def _refusal(self) -> BudgetSpent:
        spent = f"{usd_in_words(self._spent_before + self.spent_usd)} spent"
        if self._failed_usd:
            spent += f" ({usd_in_words(self._failed_usd)} on attempts that failed)"
        if sum(self._doubtful):
            spent += f" and {usd_in_words(sum(self._doubtful))} set aside for attempts that got no answer"
        return BudgetSpent(
            f"the next request could pass {self._cap_name}, with {spent}. Raise {self.to_raise} to go on."
        )

    def _learn_price(self, expense: Expense) -> None:
        """A prompt that was read from the cache says too little of the next one, which may not be."""
        service = _service_of(expense.request)
        price = cost_if_missed(expense.usd, expense.reply, expense.priced) / _measure_of(expense.request)
        self._seen_price[service] = max(self._seen_price.get(service, 0), price)


def _service_of(request: Request) -> object:
    """One address may serve a cheap model and a dear one."""
    endpoint = request.endpoint
    return endpoint.url.partition("?")[0], endpoint.model, endpoint.usd_per_million_input


def _measure_of(request: Request) -> float:
    """What its bill should grow with: its estimate or, without a price, its tokens."""
    return estimated_cost_if_missed(request) or estimated_tokens(request)


def _router_of(model: str | None) -> str:
    return f"the router of {model}" if model else "the router"


@contextmanager
def budgeted_transport(
    work_dir: Path, purpose: str, budget_usd: float, total_usd: float | None, option: str = "--budget"
) -> Iterator[BudgetedTransport]:
    paid = BudgetedTransport(Ledger(work_dir), purpose, budget_usd, total_usd, option)
    with paid.alone_in(work_dir):
        yield paid
