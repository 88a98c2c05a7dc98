"""How often the regression gate fails a simulated suite of 300 steps and 9 tools. Seeded.

Usage: python benchmarks/regression_gate.py [TRIALS]

Each step has a true probability on its right tool, and the rest on one wrong tool. A recording adds
noise to it, as identical requests to Jev do, so only steps near one half flip.
"""

import random
import sys
from collections import Counter

from pytest_jev.analysis.regression import regression_between
from pytest_jev.model.results import CatalogRecord, Outcome, Results

STEPS_PER_TOOL = (80, 60, 45, 35, 25, 20, 15, 11, 9)
LABELS = [f"tool_{number}" for number, steps in enumerate(STEPS_PER_TOOL) for _ in range(steps)]
NOISE, LARGEST_NOISE = 0.03, 0.08
# The share of steps that are sure hits, and near one half. The second is set so that 4% of steps flip.
SURE, CLOSE = 0.68, 0.18


def true_probabilities(draw):
    def one(kind):
        low, high = (0.65, 1) if kind < SURE else (0.425, 0.575) if kind < SURE + CLOSE else (0, 0.35)
        return draw.uniform(low, high)

    return [one(draw.random()) for _ in LABELS]


def recording(truth, draw):
    steps = []
    for number, (label, mean) in enumerate(zip(LABELS, truth, strict=True)):
        noise = min(max(draw.gauss(0, NOISE), -LARGEST_NOISE), LARGEST_NOISE)
        right = min(max(mean + noise, 0), 1)
        steps.append(
            Outcome(
                id=str(number),
                expected=(label,),
                choice=label if right > 0.5 else "other",
                hit=right > 0.5,
                probabilities={label: right, "other": 1 - right},
                serves={label: "strict"},
            )
        )
    return Results(router="simulated", steps=tuple(steps), catalogs={"": CatalogRecord(source="", tools=())})


def harmed(truth, steps, draw):
    return [draw.uniform(0, 0.45) if number in steps else mean for number, mean in enumerate(truth)]


def failure_rates(trials):
    draw, counts = random.Random(0), Counter()
    for _ in range(trials):
        truth = true_probabilities(draw)
        before = recording(truth, draw)
        hits = [number for number, mean in enumerate(truth) if mean > 0.5]
        for name, steps in (
            ("noise alone", ()),
            ("a drop of 5 points", set(draw.sample(hits, len(LABELS) // 20))),
            ("the loss of a tool with 9 steps", range(len(LABELS) - STEPS_PER_TOOL[-1], len(LABELS))),
        ):
            regression = regression_between(before, recording(harmed(truth, steps, draw), draw))
            counts[name] += bool(regression.failures)
            counts[f"{name}, by McNemar's test alone"] += regression.p_value < 0.05
            if not steps:
                counts["noise alone, if no step may break"] += bool(regression.broken)
                counts["(steps that flip by noise)"] += len(regression.broken + regression.fixed) / len(
                    LABELS
                )
    return {name: count / trials for name, count in counts.items()}


if __name__ == "__main__":
    for name, rate in failure_rates(int(sys.argv[1]) if sys.argv[1:] else 5000).items():
        print(f"{rate:6.1%}  {name}")
