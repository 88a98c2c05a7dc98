"""What it would cost to record a catalog's steps again, worked out offline."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_jev.base.findings import Finding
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
    # How to make it cheaper.
    hint: Finding | None


def forecast_edits(evaluator: Evaluator) -> Iterator[Forecast]:
    """Yield a forecast for each catalog whose steps are sent to a service."""
    for part, cases in evaluator.by_router(evaluator.suite.routed).items():
        if part.target.is_recorded:
            evaluator.check_setup()
            yield from _forecast_router(part, cases)


def _forecast_router(asker: Asker, steps: Sequence[Case]) -> Iterator[Forecast]:
    by_catalog: dict[str, list[Case]] = {}
    for case in steps:
        name = _OWN_TOOLS if case.step.tools is not None else case.catalog.name
        by_catalog.setdefault(name, []).append(case)
    for name, cases in by_catalog.items():
        forecast = _forecast(asker, name, cases)
        if forecast.requests:
            yield forecast


def _forecast(asker: Asker, catalog: str, cases: Sequence[Case]) -> Forecast:
    """A step counts with as many turns as it was recorded with, or else as its label suggests."""
    prefixes, requests, tokens = SharedPrefixes(), 0, 0
    costs, uncached = [], []
    for job in asker.jobs(cases):
        # What runs in process is free, and may come before a request that is not.
        playback = asker.store.replay(job._replace(answers_embedded=True))
        for request in playback.requests:
            if not request.endpoint.embedded:
                later_turns = (
                    asker.store.guess_later_turns(job, playback) if request is playback.missed else 0
                )
                requests += 1 + later_turns
                tokens += (1 + later_turns) * estimated_tokens(request)
                costs.append(prefixes.add(request, later_turns=later_turns).usd)
                uncached.append(estimated_cost(request, later_turns=later_turns))
    hint = prefixes.suggest_shared_prompt()
    return Forecast(
        asker.target.router, catalog, len(cases), requests, tokens, total(costs), total(uncached), hint
    )
