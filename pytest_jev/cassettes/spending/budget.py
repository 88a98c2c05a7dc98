"""Live requests under a cap on spending."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pytest_jev.base.errors import BudgetSpent, NotMeasured
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.workdir import sole_writer
from pytest_jev.cassettes.spending.estimates import CostModel, count_cost, estimate_hold, find_assumed_prices
from pytest_jev.cassettes.spending.ledger import Ledger
from pytest_jev.cassettes.spending.prompt_cache import CacheUse, PromptCache, saved_by_the_cache
from pytest_jev.providers.price_list import priced_today
from pytest_jev.providers.prices import price_reply, read_tokens, usd_in_words
from pytest_jev.providers.transport.http import Attempt, HttpTransport
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request

# Sums of floats miss by far less.
_ROUNDING_USD = 1e-9
_OVERLOADS_WORTH_SAYING = 4


@dataclass(frozen=True)
class Expense:
    """An answer, or a failed attempt that was billed."""

    request: Request
    reply: Reply
    # What counts against the cap.
    usd: float
    # Whether the reply states its cost, or its tokens have a price.
    is_known: bool
    # The request's endpoint, with the prices that held for it.
    priced: Endpoint
    # Whether any part of `usd` is our own dear guess.
    is_assumed: bool = False


class _Hold(NamedTuple):
    """What is set aside for a request in flight."""

    costs: CostModel
    likely_usd: float
    most_usd: float


def _print_to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class BudgetedTransport:
    """Checks the budget before each attempt and writes each cost in the ledger. Thread-safe."""

    def __init__(
        self,
        ledger: Ledger,
        purpose: str,
        budget_usd: float,
        total_usd: float | None,
        option: str,
        say: Callable[[str], None] = _print_to_stderr,
    ) -> None:
        """`option` is what raises the budget. `say` takes what the user must know before a request leaves."""
        self.stopping = threading.Event()
        self.network = HttpTransport(stopping=self.stopping)
        self.spent_usd = 0.0
        # The part of `spent_usd` that was counted at assumed prices.
        self.assumed_usd = 0.0
        self.cache = PromptCache()
        self.cache_uses: list[CacheUse] = []
        self.purpose = purpose
        self.to_raise = option
        self._ledger = ledger
        self._say = say
        self._cap = budget_usd
        self._cap_name = f"the budget ({usd_in_words(budget_usd)})"
        # What earlier runs used of the cap that binds.
        self._spent_before = 0.0
        self._total_usd = total_usd
        self._in_flight: list[_Hold] = []
        self._failed_usd = 0.0
        # The estimates of attempts that left and told no cost. They may have been billed.
        self._doubtful: list[float] = []
        self._assumed_answers: Counter[str] = Counter()
        self._cost_models: dict[object, CostModel] = {}
        self._announced: set[object] = set()
        self._overloads: Counter[object] = Counter()
        self._has_explained = False
        self._changed = threading.Condition()

    @contextmanager
    def alone_in(self, work_dir: Path) -> Iterator[None]:
        """Take the writer's lock, so that no other process spends from the same total meanwhile."""
        with sole_writer(work_dir):
            self._ledger.sum_up_old_entries()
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
            self.to_raise = "total_budget_usd in the settings"
            self._spent_before = spent_usd

    @property
    def left_usd(self) -> float:
        return self._cap - self.used_usd

    @property
    def used_usd(self) -> float:
        """What was spent, plus what is set aside for attempts that may have been billed."""
        return self.spent_usd + sum(self._doubtful)

    def __call__(self, request: Request) -> Reply:
        if request.endpoint.embedded:
            return self.network(request)
        return self.cache.send(request, self._send_with_retries)

    def _send_with_retries(self, request: Request) -> Reply:
        return self.network.with_retries(partial(self._attempt, request))

    def _attempt(self, request: Request) -> Attempt:
        held = self.reserve(request)
        attempt = Attempt(None, was_sent=False)
        try:
            attempt = self.network.attempt(request)
        finally:
            expense = self.settle(held, request, attempt)
        self._explain_retries(request, attempt)
        if expense is None:
            return attempt
        self.enter([expense])
        return replace(attempt, reply=expense.reply)

    def _explain_retries(self, request: Request, attempt: Attempt) -> None:
        """Say once for each model why the recording stalls. A passing fault is not worth a line."""
        failure, key = attempt.failure, _model_key(request.endpoint)
        if failure and failure.is_overload and failure.is_transient:
            with self._changed:
                self._overloads[key] += 1
                if self._overloads[key] == _OVERLOADS_WORTH_SAYING:
                    model = _model_name(request.endpoint)
                    self._say(str(finding("service-busy", model=model, status=failure.error.status)))

    def _announce(self, request: Request) -> None:
        """Say, once for each model, if its requests go to another address or count at assumed prices."""
        endpoint = request.endpoint
        with self._changed:
            if endpoint.embedded or _model_key(endpoint) in self._announced:
                return
            self._announced.add(_model_key(endpoint))
            if endpoint.address_env:
                place = {"address": endpoint.shown_url, "variable": endpoint.address_env}
                self._say(str(finding("other-address", model=_model_name(endpoint), **place)))
            assumed = find_assumed_prices(request, _model_name(endpoint))
            if assumed:
                self._say(str(assumed))

    def reserve(self, request: Request, *, may_wait: bool = True) -> float:
        """Wait until the request's likely cost fits beside the most that those in flight can cost.

        So only the last request that is let through can pass the cap. Returns the likely cost, for `settle`.
        """
        self._announce(request)
        costs = self._cost_models.setdefault(_model_key(request.endpoint), CostModel())
        estimate = estimate_hold(request)
        with self._changed:
            while True:
                hold = _Hold(costs, costs.likely_usd(estimate), costs.most_usd(estimate))
                can_wait = may_wait and bool(self._in_flight)
                held = sum(each.most_usd if can_wait else each.likely_usd for each in self._in_flight)
                # Whatever the price is said to be, only a bill proves it. So the first request goes alone.
                is_unproven = not costs.has_bill and hold.most_usd > 0
                awaits_bill = (
                    is_unproven and can_wait and any(each.costs is costs for each in self._in_flight)
                )
                if held + hold.likely_usd <= self.left_usd + _ROUNDING_USD and not awaits_bill:
                    self._in_flight.append(hold)
                    return hold.likely_usd
                if not can_wait:
                    raise self._refusal()
                if not awaits_bill:
                    self._explain_waiting(request, hold)
                self._changed.wait()
                if self.stopping.is_set():
                    raise NotMeasured("stopped before this request was sent")

    def _explain_waiting(self, request: Request, hold: _Hold) -> None:
        """Say once why requests go one at a time, if that is so from the start."""
        is_slow = hold.most_usd > self._cap and len(self._in_flight) == 1
        if (
            is_slow
            and not self.assumed_usd
            and request.endpoint.most_at_once != 1
            and not self._has_explained
        ):
            self._has_explained = True
            self._say(str(finding("one-at-a-time", usd=usd_in_words(hold.most_usd), option=self.to_raise)))

    def settle(self, held: float, request: Request, attempt: Attempt) -> Expense | None:
        """Count the attempt's cost in place of what was held. The expense, if any, is for `enter`."""
        costs = self._cost_models[_model_key(request.endpoint)]
        expense = _find_expense(request, attempt)
        with self._changed:
            holds = [each for each in self._in_flight if each.costs is costs and each.likely_usd == held]
            hold = min(holds, key=lambda each: each.most_usd)
            self._in_flight.remove(hold)
            self._changed.notify_all()
            if expense is None:
                is_free = attempt.reply is not None and price_reply(attempt.reply, request.endpoint) == 0
                if attempt.was_sent and not is_free:
                    # A model that took so long may have written all that it was allowed.
                    self._doubtful.append(hold.most_usd if attempt.timed_out else held)
                return None
            self.spent_usd += expense.usd
            if attempt.failure:
                self._failed_usd += expense.usd
            # An attempt that failed half-way says little of what a whole answer costs.
            if _is_answer(attempt) or expense.usd > held:
                costs.learn(request, expense.reply, expense.priced, expense.usd)
            tokens = read_tokens(expense.reply)
            if tokens:
                self.cache_uses.append(CacheUse(tokens, saved_by_the_cache(tokens, expense.priced)))
            return expense

    def enter(self, expenses: Sequence[Expense], declared_usd: float | None = None) -> None:
        """Write settled expenses in the ledger. `declared_usd` is what a router says that they came to."""
        with self._changed:
            if declared_usd is not None and expenses:
                expenses = self._apply_declared(expenses, declared_usd)
            for each in expenses:
                if each.is_assumed:
                    self.assumed_usd += each.usd
                    self._assumed_answers[_model_name(each.priced)] += 1
        for each in expenses:
            self._ledger.add(self.purpose, each.request, each.reply, each.usd, is_assumed=each.is_assumed)

    def findings(self) -> list[Finding]:
        """What was changed in delivery, and where the amount spent is not exact."""
        found = [*self.network.findings(), *self.cache.findings()]
        if self._assumed_answers:
            count, models = self._assumed_answers.total(), ", ".join(self._assumed_answers)
            found.append(
                finding("cost-assumed", count=count, models=models, usd=usd_in_words(self.assumed_usd))
            )
        if sum(self._doubtful):
            found.append(finding("cost-in-doubt", count=len(self._doubtful)))
        if self.spent_usd > self._cap + _ROUNDING_USD:
            over = usd_in_words(self.spent_usd - self._cap)
            found.append(finding("cap-passed", cap=self._cap_name, usd=over))
        return found

    def _apply_declared(self, expenses: Sequence[Expense], declared_usd: float) -> list[Expense]:
        """Share what is declared beyond the known costs among those that are not known, or else among all."""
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
            declared.append(replace(each, usd=usd, is_known=True, is_assumed=False))
            costs = self._cost_models[_model_key(each.request.endpoint)]
            costs.learn(each.request, each.reply, each.priced, usd, is_declared=True)
        return declared

    def _refusal(self) -> BudgetSpent:
        spent = f"{usd_in_words(self._spent_before + self.spent_usd)} spent"
        if self._failed_usd:
            spent += f" ({usd_in_words(self._failed_usd)} on attempts that failed)"
        if self.assumed_usd:
            spent += " at assumed prices"
        if sum(self._doubtful):
            spent += f" and {usd_in_words(sum(self._doubtful))} set aside for attempts that got no answer"
        return BudgetSpent(
            f"the next request could pass {self._cap_name}, with {spent}. Raise {self.to_raise} to go on."
        )


def _is_answer(attempt: Attempt) -> bool:
    return attempt.reply is not None and attempt.failure is None and attempt.reply.status < 300


def _find_expense(request: Request, attempt: Attempt) -> Expense | None:
    """Return None for an attempt that failed and shows no cost."""
    if attempt.reply is None:
        return None
    reply, priced = priced_today(attempt.reply, request.endpoint)
    known_usd = price_reply(reply, priced)
    if not (_is_answer(attempt) or known_usd or (known_usd is None and read_tokens(reply))):
        return None
    usd = count_cost(request, reply, priced)
    is_assumed = usd > (known_usd or 0) + _ROUNDING_USD
    return Expense(request, reply, usd, known_usd is not None, priced, is_assumed)


def _model_key(endpoint: Endpoint) -> object:
    """One address may serve a cheap model and a dear one."""
    return endpoint.url.partition("?")[0], endpoint.model, endpoint.usd_per_million_input


def _model_name(endpoint: Endpoint) -> str:
    return endpoint.model or "the router's model"


@contextmanager
def budgeted_transport(
    work_dir: Path, purpose: str, budget_usd: float, total_usd: float | None, option: str = "--budget"
) -> Iterator[BudgetedTransport]:
    paid = BudgetedTransport(Ledger(work_dir), purpose, budget_usd, total_usd, option)
    with paid.alone_in(work_dir):
        yield paid
