"""What it would cost to record a catalog's steps again, worked out offline."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_jev.base.json_values import total
from pytest_jev.cassettes.spending.estimates import estimated_cost
from pytest_jev.cassettes.spending.prefixes import SharedPrefixes
from pytest_jev.providers.transport.messages import estimated_tokens
from pytest_jev.runner.asking import Asker
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.suite.steps import Case

_OWN_TOOLS = "(the steps' own tools)"


class Forecast(NamedTuple):
    router: str
    catalog: str
    steps: int
    requests: int
    input_tokens: int
    # None where the price is unknown.
    usd: float | None
    uncached_usd: float | None


def forecasts_of(evaluator: Evaluator) -> Iterator[Forecast]:
    """One for each catalog whose steps are sent to a service."""
    for part, cases in evaluator.by_router(evaluator.suite.routed).items():
        if part.target.is_recorded:
            evaluator.check_setup()
            yield from _forecasts_of_router(part, cases)


def _forecasts_of_router(asker: Asker, steps: Sequence[Case]) -> Iterator[Forecast]:
    by_catalog: dict[str, list[Case]] = {}
    for case in steps:
        name = _OWN_TOOLS if case.step.tools is not None else case.catalog.name
        by_catalog.setdefault(name, []).append(case)
    for name, cases in by_catalog.items():
        forecast = _forecast(asker, name, cases)
        if forecast.requests:
            yield forecast


def _forecast(asker: Asker, catalog: str, cases: Sequence[Case]) -> Forecast:
    """A step counts with as many turns as it has now, and with one if it has no recording."""
    prefixes, tokens = SharedPrefixes(), 0
    costs, uncached = [], []
    for job in asker.jobs(cases):
        # What runs in process is free, and may come before a request that is not.
        for request in asker.store.play(job._replace(answers_embedded=True)).requests:
            if not request.endpoint.embedded:
                tokens += estimated_tokens(request)
                costs.append(prefixes.add(request).usd)
                uncached.append(estimated_cost(request))
    return Forecast(
        asker.target.router, catalog, len(cases), len(costs), tokens, total(costs), total(uncached)
    )
