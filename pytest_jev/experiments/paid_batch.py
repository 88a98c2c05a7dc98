"""Runs tasks whose requests are paid for and not stored, until they are done or the budget is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.findings import Finding
from pytest_jev.cassettes.replay import NO_SLOT, ReplayTransport
from pytest_jev.cassettes.spending.budget import BudgetedTransport, budgeted_transport
from pytest_jev.cassettes.spending.pool import WorkerPool
from pytest_jev.providers.transport.seam import using_transport
from pytest_jev.settings.load import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Batch(Generic[T]):
    """The results of the tasks that finished, in order. `stopped` is why the others did not."""

    results: list[T]
    stopped: str | None
    spent_usd: float
    findings: Sequence[Finding]

    @property
    def spending(self) -> str:
        return "\n".join([f"Spent ${self.spent_usd:.4f}.", *map(str, self.findings)])


def run_paid(
    settings: Settings, purpose: str, tasks: Sequence[Callable[[], T]], budget_usd: float, concurrency: int
) -> Batch[T]:
    results: dict[int, T] = {}
    with budgeted_transport(settings.work_dir, purpose, budget_usd, settings.total_budget_usd) as paid:

        def work(index: int) -> None:
            results[index] = _run_task(tasks[index], paid)

        pool = WorkerPool(paid.stopping)
        pool.run([partial(work, index) for index in range(len(tasks))], concurrency)
        pool.drain()
    if pool.failure and not isinstance(pool.failure, NotMeasured):
        raise pool.failure
    stopped = None
    if pool.interrupted:
        stopped = "interrupted"
    elif pool.failure:
        stopped = str(pool.failure)
    return Batch([results[index] for index in sorted(results)], stopped, paid.spent_usd, paid.findings())


def _run_task(task: Callable[[], T], paid: BudgetedTransport) -> T:
    transport = ReplayTransport(NO_SLOT, (), paid)
    try:
        with using_transport(transport):
            answer = task()
    except NotMeasured as error:
        raise transport.failure or error from None
    # A planner answers a failed request with its fallback router, which would pass for a result.
    if transport.failure:
        raise transport.failure
    return answer
