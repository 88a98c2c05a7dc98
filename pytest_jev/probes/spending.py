"""Runs tasks whose requests are paid for and not stored, until they are done or the budget is."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from pytest_jev.errors import NotMeasured
from pytest_jev.recording.budget import paid_line
from pytest_jev.routers.wire import Reply, Request, using
from pytest_jev.settings.load import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Batch(Generic[T]):
    """The results of the tasks that finished, in order. `stopped` is why the others did not."""

    results: list[T]
    stopped: str | None
    spent_usd: float
    unpriced: int

    @property
    def spending(self) -> str:
        unknown = f" {self.unpriced} answers gave no cost, so the budget could not count them in full."
        return f"Spent ${self.spent_usd:.4f}.{unknown if self.unpriced else ''}"


def run_paid(
    settings: Settings, purpose: str, tasks: Sequence[Callable[[], T]], budget_usd: float, concurrency: int
) -> Batch[T]:
    results: dict[int, T] = {}
    stops: list[str] = []

    with paid_line(settings.work_dir, purpose, budget_usd, settings.total_budget_usd) as line:

        def work(index: int) -> None:
            # A planner answers a failed request with its fallback router, which would pass for a result.
            failures: list[NotMeasured] = []

            def watched(request: Request) -> Reply:
                try:
                    if line.stopping.is_set():
                        raise NotMeasured("interrupted")
                    return line(request)
                except NotMeasured as error:
                    failures.append(error)
                    raise

            if stops:
                return
            try:
                with using(watched):
                    result = tasks[index]()
            except NotMeasured as error:
                failures.append(error)
            if failures:
                stops.append(str(failures[0]))
            else:
                results[index] = result

        with ThreadPoolExecutor(concurrency) as pool:
            try:
                list(pool.map(work, range(len(tasks))))
            except KeyboardInterrupt:
                stops.append("interrupted")
            finally:
                line.stopping.set()
    finished = [results[index] for index in sorted(results)]
    return Batch(finished, stops[0] if stops else None, line.spent_usd, line.unpriced)
