"""Live requests under a cap on spending."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_jev.errors import BudgetSpent, NotMeasured
from pytest_jev.files.workdir import sole_writer
from pytest_jev.spending.ledger import Ledger
from pytest_jev.spending.prices import cost_of, estimated_cost, usd_in_words
from pytest_jev.transport.http import HttpTransport
from pytest_jev.transport.messages import Reply, Request, estimated_tokens


class BudgetedTransport:
    """Checks the budget before each request and writes each cost in the ledger. Thread-safe."""

    def __init__(
        self, ledger: Ledger, purpose: str, budget_usd: float, total_usd: float | None, option: str
    ) -> None:
        self.stopping = threading.Event()
        self.network = HttpTransport(stopping=self.stopping)
        self.spent_usd = 0.0
        self.unpriced = 0
        self._ledger = ledger
        self._purpose = purpose
        self._cap, self._cap_name = budget_usd, f"the budget ({usd_in_words(budget_usd)})"
        self._to_raise = option
        # What earlier runs used of the cap that binds.
        self._spent_before = 0.0
        if total_usd is not None and (left := total_usd - ledger.total_usd()) < budget_usd:
            self._spent_before, self._to_raise = total_usd - left, "it in pyproject.toml"
            self._cap, self._cap_name = max(left, 0), f"total_budget_usd ({usd_in_words(total_usd)})"
        self._in_flight: list[float] = []
        # The dearest price per estimated token seen at each address, which corrects later estimates.
        self._seen_price: dict[str, float] = {}
        self._changed = threading.Condition()

    @property
    def left_usd(self) -> float:
        return self._cap - self.spent_usd

    def __call__(self, request: Request) -> Reply:
        if request.endpoint.embedded:
            return self.network(request)
        held, reply = self.reserve(request), None
        try:
            reply = self.network(request)
        finally:
            self.settle(held, request, reply)
        return reply

    def reserve(self, request: Request, *, may_wait: bool = True) -> float:
        """Hold the request's estimated cost, waiting while those in flight leave no room for it."""
        with self._changed:
            while True:
                estimate = self._estimate(request)
                # With no idea of the price, requests go one at a time until one has been billed.
                if estimate is not None or not self._in_flight:
                    estimate = estimate or 0.0
                    if sum(self._in_flight) + estimate <= self.left_usd:
                        self._in_flight.append(estimate)
                        return estimate
                if not (self._in_flight and may_wait):
                    raise BudgetSpent(
                        f"the next request could pass {self._cap_name}, "
                        f"with {usd_in_words(self._spent_before + self.spent_usd)} spent. "
                        f"Raise {self._to_raise} to go on."
                    )
                self._changed.wait()
                if self.stopping.is_set():
                    raise NotMeasured("stopped before this request was sent")

    def settle(self, held: float, request: Request, reply: Reply | None) -> None:
        cost = cost_of(reply, request.endpoint) if reply else 0.0
        with self._changed:
            self._in_flight.remove(held)
            self.spent_usd += held if cost is None else cost
            self.unpriced += cost is None
            if reply and reply.status == 200:
                url = request.endpoint.url
                self._seen_price[url] = max(
                    self._seen_price.get(url, 0), (cost or 0) / estimated_tokens(request)
                )
            self._changed.notify_all()
        if reply and reply.status == 200:
            self._ledger.add(self._purpose, request, reply, (held or None) if cost is None else cost)

    def _estimate(self, request: Request) -> float | None:
        seen = self._seen_price.get(request.endpoint.url)
        return (
            estimated_cost(request)
            if seen is None
            else seen * estimated_tokens(request) or estimated_cost(request) or 0.0
        )


@contextmanager
def budgeted_transport(
    work_dir: Path, purpose: str, budget_usd: float, total_usd: float | None, option: str = "--budget"
) -> Iterator[BudgetedTransport]:
    """Takes the writer's lock, so that no other process spends from the same total meanwhile."""
    with sole_writer(work_dir):
        line = BudgetedTransport(Ledger(work_dir), purpose, budget_usd, total_usd, option)
        try:
            yield line
        finally:
            line.network.close()
