"""How often the clustered lower bound is above the true rate. It should be 2.5%. Seeded.

Usage: python benchmarks/intervals.py [TRIALS]. Exits 1 when a cell of the grid is over 3.5%.

Each run has a rate of its own, from a beta distribution with the cell's mean and correlation.
"""

import math
import random
import sys
from itertools import product

from pytest_jev.grading.intervals import clustered_wilson

RUNS, CORRELATIONS, RATES = (5, 10, 20, 50), (0, 0.1, 0.3), (0.7, 0.9, 0.97)
MEAN_LENGTH, SPREAD = 20, 1.0
MOST_TOO_HIGH = 0.035


def equal(draw):
    return MEAN_LENGTH


def uneven(draw):
    return max(1, round(draw.lognormvariate(math.log(MEAN_LENGTH) - SPREAD**2 / 2, SPREAD)))


def run_of(length, rate, draw):
    return sum(draw.random() < rate for _ in range(length)), length


def alike_within(lengths, correlation, rate):
    def run(draw):
        size = 1 / correlation - 1 if correlation else None
        own = draw.betavariate(rate * size, (1 - rate) * size) if size else rate
        return run_of(lengths(draw), own, draw)

    return run


def harder_when_long(draw):
    length = uneven(draw)
    return run_of(length, 0.7 if length > 2 * MEAN_LENGTH else 0.97, draw)


def one_in_twenty_misses_all(draw):
    return run_of(MEAN_LENGTH, 0 if draw.random() < 0.05 else 0.99, draw)


def share_too_high(run, runs, true_rate, trials, draw):
    bounds = (clustered_wilson([run(draw) for _ in range(runs)])[0] for _ in range(trials))
    return sum(bound > true_rate for bound in bounds) / trials


def grid(trials, runs=RUNS):
    draw = random.Random(0)
    for count, lengths, correlation, rate in product(runs, (equal, uneven), CORRELATIONS, RATES):
        share = share_too_high(alike_within(lengths, correlation, rate), count, rate, trials, draw)
        yield f"{count} {lengths.__name__} runs, correlation {correlation}, rate {rate}", share


def strained(trials):
    """Cases that the method is known to miss. The true rate is that of very many runs."""
    draw = random.Random(1)
    for run in (harder_when_long, one_in_twenty_misses_all):
        hits, steps = map(sum, zip(*(run(draw) for _ in range(100_000)), strict=True))
        for count in RUNS:
            yield f"{count} runs, {run.__name__}", share_too_high(run, count, hits / steps, trials, draw)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 10_000
    cells = dict(grid(trials))
    for name, share in [*cells.items(), *strained(trials)]:
        print(f"{share:6.1%}  {name}")
    worst = max(cells, key=cells.get)
    print(f"The worst cell of the grid: {cells[worst]:.1%}, {worst}")
    sys.exit(cells[worst] > MOST_TOO_HIGH)
