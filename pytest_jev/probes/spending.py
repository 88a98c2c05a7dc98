"""Runs tasks whose requests are paid for and not stored, until they are done or the budget is."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from pytest_jev.errors import NotMeasured
from pytest_jev.recording.budget import paid_line
from pytest_jev.recording.tape import Tape
from pytest_jev.routers.wire import using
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
            if stops:
                return
            tape = Tape("", (), line)
            try:
                with using(tape):
                    result = tasks[index]()
                # A planner answers a failed request with its fallback router, which would pass for a result.
                if tape.failure:
                    raise tape.failure
            except NotMeasured as error:
                stops.append(str(tape.failure or error))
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
