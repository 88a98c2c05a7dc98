"""jev-routing probe"""

import argparse
from collections.abc import Iterator, Sequence

from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.json_values import positive_int
from pytest_jev.cli.output import say
from pytest_jev.cli.shared_options import add_selection, add_spending, selected_target
from pytest_jev.experiments.probing import (
    CHANGES,
    DISTRACT,
    REORDER,
    PickPair,
    flip_rate,
    probe,
    sample_steps,
)
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.settings.commands import Commands
from pytest_jev.suite.loading import load_suite

_MOST_FLIPS_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--steps", type=positive_int, metavar="N", help="a random N steps (default all)")
    add_spending(parser)


def run(args: argparse.Namespace) -> int:
    target = selected_target(args)
    suite = load_suite(target.settings)
    cases = sample_steps(suite, args.steps)
    routers = dict.fromkeys(repr(target.of_agent(case.agent).router) for case in cases)
    say(f"Probing {len(cases)} steps with the router {' and '.join(routers)}, up to 4 live requests each.")
    batch = probe(Evaluator(suite, target), cases, args.budget, args.concurrency)
    pairs = [pair for step in batch.results for pair in step]
    if pairs:
        say("\n".join(_report(pairs)))
    say(batch.spending)
    if batch.stopped:
        raise NotMeasured(f"stopped after {len(batch.results)} of {len(cases)} steps: {batch.stopped}")
    if not flip_rate(pairs).n:
        raise NotMeasured(f"the router fell back on every step; see why with: {Commands(suite.settings).run}")
    return 0


def _report(pairs: Sequence[PickPair]) -> Iterator[str]:
    by_change = {change: [pair for pair in pairs if pair.change == change] for change in CHANGES}
    intervals = f"{'95% interval':<17}{'by conversation':<17}"
    yield f"\n{'change':<12}{'other pick':>12}{'rate':>8}  {intervals}no answer"
    for change, some in by_change.items():
        figure = flip_rate(some)
        share = "-" if figure.value is None else f"{figure.value:.1%}"
        yield (
            f"{change:<12}{f'{figure.hits}/{figure.n}':>12}{share:>8}  {_span(figure.low, figure.high):<17}"
            f"{_span(figure.clustered_low, figure.clustered_high):<17}{len(some) - figure.n}"
        )
    for change, some in by_change.items():
        flips = [pair for pair in some if pair.flipped]
        if flips:
            yield f"\n{change}: {_direction(change, flips)}"
            shown = flips[:_MOST_FLIPS_SHOWN]
            yield from (f"  {flip.case.id}: {flip.before} -> {flip.after}" for flip in shown)
            if len(flips) > len(shown):
                yield f"  ... and {len(flips) - len(shown)} more"
    yield ""
    models = sorted({model for pair in pairs for model in pair.models})
    if models:
        yield f"Answered by {', '.join(models)}."


def _direction(change: str, flips: Sequence[PickPair]) -> str:
    moves = [flip.went_earlier for flip in flips if flip.went_earlier is not None]
    if change == REORDER and moves:
        return f"{sum(moves)} of {len(moves)} flips between two tools went to the one listed earlier"
    if change == DISTRACT:
        return f"{sum(flip.took_distractor for flip in flips)} of {len(flips)} flips went to a distractor"
    return f"{len(flips)} flipped"


def _span(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "-"
    return f"{low:.1%} to {high:.1%}"
