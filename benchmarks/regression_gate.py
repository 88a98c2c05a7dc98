"""How often the regression gate fails a simulated suite, when it should and when not. Seeded.

Usage: python benchmarks/regression_gate.py [cases] [chat] [probabilities] [--trials N].
Exits 1 when a row is outside its bound.

`cases` is of written cases, which `written_cases.py` simulates. The other two are of samples. `chat` is of a
chat model, which `sampling_router.py` simulates. In `probabilities`, each step has a true probability on its
right tool, and the rest on one wrong tool. Every recording adds noise to it, as identical requests to Jev
do. Unless a row says otherwise there are 300 steps, 30 runs and 9 tools, one edited.
"""

import argparse
import random
import sys
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import sampling_router as chat
import written_cases as written

from pytest_jev.gate.pairs import Pairs
from pytest_jev.gate.regression_rules import losses_since_anchor, losses_since_baseline, steps_to_reanchor
from pytest_jev.grading.intervals import wilson
from pytest_jev.grading.outcomes import Outcome

SHARES_OF_NINE_TOOLS = (80, 60, 45, 35, 25, 20, 15, 11, 9)
SMALL_TOOL = "tool_8"
NOISE, LARGEST_NOISE = 0.03, 0.08
# The share of steps that are sure hits, and near one half. The second is set so that 4% of steps flip.
SURE, CLOSE = 0.68, 0.18
MOST_FALSE_ALARMS, FEWEST_TOOLS_CAUGHT, FEWEST_SERIES_CAUGHT = 0.05, 0.93, 0.95
# For a written case that goes from always to never.
FEWEST_BREAKS_CAUGHT = 0.99
# For a chat model with confirm_flips, on 300 steps that flip at random.
MOST_CHAT_ALARMS, FEWEST_CHAT_CAUGHT, MOST_ANSWERS = 0.03, 0.95, 1.25


@dataclass(frozen=True)
class Shape:
    steps: int = 300
    runs: int = 30
    tools: int = 9
    has_probabilities: bool = True
    # The number of runs that the small tool's steps lie in. None spreads them like any others.
    small_tool_runs: int | None = None


class Suite:
    def __init__(self, shape, draw):
        self.shape, self.draw = shape, draw
        if shape.tools == 9:
            counts = [share * shape.steps // 300 for share in SHARES_OF_NINE_TOOLS]
            numbers = [number for number, count in enumerate(counts) for _ in range(count)]
        else:
            numbers = draw.choices(
                range(shape.tools), [1 / (1 + n) for n in range(shape.tools)], k=shape.steps
            )
        self.labels = [f"tool_{number}" for number in numbers]
        self.rivals = [f"tool_{(number + draw.choice((-2, -1, 1, 2))) % shape.tools}" for number in numbers]
        lengths = [draw.lognormvariate(0, 0.7) for _ in range(shape.runs)]
        self.runs = draw.choices(range(shape.runs), lengths, k=shape.steps)
        if shape.small_tool_runs:
            for place, step in enumerate(self.steps_of(SMALL_TOOL)):
                self.runs[step] = place % shape.small_tool_runs
        self.truth = [self._true_probability() for _ in self.labels]

    def _true_probability(self):
        kind, close = self.draw.random(), CLOSE if self.shape.has_probabilities else 0
        if kind < close:
            return self.draw.uniform(0.425, 0.575)
        return self.right() if kind < close + SURE + (CLOSE - close) / 2 else self.wrong()

    def right(self):
        return self.draw.uniform(0.65, 1)

    def wrong(self):
        return self.draw.uniform(0, 0.35)

    def steps_of(self, *tools):
        return [step for step, label in enumerate(self.labels) if label in tools]

    def record(self):
        noise = (min(max(self.draw.gauss(0, NOISE), -LARGEST_NOISE), LARGEST_NOISE) for _ in self.truth)
        return [min(max(mean + more, 0), 1) for mean, more in zip(self.truth, noise, strict=True)]

    def outcome(self, step, right):
        label, rival = self.labels[step], self.rivals[step]
        return Outcome(
            id=str(step),
            expected=(label,),
            choice=label if right > 0.5 else rival,
            hit=right > 0.5,
            probabilities={label: right, rival: 1 - right} if self.shape.has_probabilities else None,
            serves={label: "strict"},
            group=str(self.runs[step]),
        )

    def pairs(self, before, after):
        """The rules read an answer only where a step flipped."""
        for step, (old, new) in enumerate(zip(before, after, strict=True)):
            if (old > 0.5) == (new > 0.5):
                yield steady(self.labels[step], new > 0.5, self.runs[step])
            else:
                yield self.outcome(step, old), self.outcome(step, new)

    def edited(self):
        """Any tool, since an edit also harms tools that it does not touch."""
        return [f"tool_{self.draw.randrange(self.shape.tools)}"]


@cache
def steady(label, is_hit, run):
    return (Outcome(id="", expected=(label,), hit=is_hit, group=str(run)),) * 2


def reshuffle(suite, share=0.05, steps=None, whole_runs=False):
    """As many steps break as are fixed, on average. With `whole_runs`, each run goes one way only."""
    # A step near one half may already be on the other side, and flipping those would add up to a true loss.
    steps = [step for step in steps or range(len(suite.labels)) if abs(suite.truth[step] - 0.5) > 0.1]
    sides = Counter(suite.truth[step] > 0.5 for step in steps)
    each_way = min(share * len(suite.labels) / 2, sides[True], sides[False])
    breaks = [suite.draw.random() < 0.5 for _ in range(suite.shape.runs)]
    for step in steps:
        is_hit = suite.truth[step] > 0.5
        chance = each_way / sides[is_hit]
        if whole_runs:
            chance *= 2 if breaks[suite.runs[step]] == is_hit else 0
        if suite.draw.random() < chance:
            suite.truth[step] = suite.wrong() if is_hit else suite.right()


def reshuffle_two_tools(suite):
    reshuffle(suite, steps=suite.steps_of("tool_1", "tool_2"))


def drop(suite, share=0.05, whole_runs=False):
    hits = [step for step, mean in enumerate(suite.truth) if mean > 0.6]
    suite.draw.shuffle(hits)
    if whole_runs:
        hits.sort(key=suite.runs.__getitem__)
    for step in hits[: round(share * len(suite.labels))]:
        suite.truth[step] = suite.wrong()


def lose_tool(suite, most=9):
    for step in [step for step in suite.steps_of(SMALL_TOOL) if suite.truth[step] > 0.35][:most]:
        suite.truth[step] = suite.wrong()


def set_tool(suite, probability):
    for step in suite.steps_of(SMALL_TOOL):
        suite.truth[step] = suite.draw.gauss(probability, 0.03)


def one_edit(shape, edits, draw, start=None):
    suite = Suite(shape, draw)
    if start:
        start(suite)
    before = suite.record()
    for edit in edits:
        edit(suite)
    return bool(losses_since_baseline(Pairs(suite.pairs(before, suite.record())), suite.edited()))


def series(edit, length, draw, start=None):
    """Whether the gate goes red at some edit, when each green one is accepted."""
    suite = Suite(Shape(), draw)
    if start:
        start(suite)
    baseline = anchor = suite.record()
    for _ in range(length):
        edit(suite)
        today = suite.record()
        since_baseline, since_anchor = Pairs(suite.pairs(baseline, today)), list(suite.pairs(anchor, today))
        if losses_since_baseline(since_baseline, suite.edited()) or losses_since_anchor(Pairs(since_anchor)):
            return True
        # A run that passes moves all of the anchor or none.
        if steps_to_reanchor(Pairs(()), since_anchor):
            anchor = today
        baseline = today
    return False


PLAIN, BLIND = Shape(), Shape(has_probabilities=False)
LARGE = [Shape(3_000, 300, tools) for tools in (9, 200)]
TEN_PERCENT = partial(reshuffle, share=0.1)
CHURNS = {
    "noise": (PLAIN, []),
    "5% reshuffled": (PLAIN, [reshuffle]),
    "5% flips without probabilities": (BLIND, [reshuffle]),
    "10% flips without probabilities": (BLIND, [TEN_PERCENT]),
}


def rows():
    """Each row's name, its simulation, and the least and the most that its share of red suites may be."""
    harmless = (0, MOST_FALSE_ALARMS)
    for name, (shape, edits) in CHURNS.items():
        yield f"harmless: {name}", partial(one_edit, shape, edits), harmless
    for shape, (name, edits) in product(LARGE, (("noise", []), ("5% reshuffled", [reshuffle]))):
        size = f"{shape.steps:,} steps, {shape.tools} tools"
        yield f"harmless: {name}, {size}", partial(one_edit, shape, edits), harmless
    yield "harmless: reshuffling within two tools", partial(one_edit, PLAIN, [reshuffle_two_tools]), harmless
    for runs in (5, 10, 30):
        edits = [partial(reshuffle, whole_runs=True)]
        yield f"harmless: flips that follow {runs} runs", partial(one_edit, Shape(runs=runs), edits), (0, 1)
    for name, (shape, edits) in CHURNS.items():
        yield f"a 5-point drop amid {name}", partial(one_edit, shape, [*edits, drop]), (0, 1)
    yield "a 5-point drop in a suite of 5 runs", partial(one_edit, Shape(runs=5), [drop]), (0, 1)
    yield "a 5-point drop as whole runs", partial(one_edit, PLAIN, [partial(drop, whole_runs=True)]), (0, 1)
    caught = (FEWEST_TOOLS_CAUGHT, 1)
    for (name, (shape, edits)), runs in product(CHURNS.items(), (None, 3, 1)):
        simulation = partial(one_edit, replace(shape, small_tool_runs=runs), [*edits, lose_tool])
        yield f"a 9-step tool lost amid {name}, its steps in {runs or 'any'} runs", simulation, caught
    for runs in (None, 1):
        slip = [partial(set_tool, probability=0.4)]
        simulation = partial(
            one_edit, Shape(small_tool_runs=runs), slip, start=partial(set_tool, probability=0.6)
        )
        yield f"a 9-step tool slips from 0.6 to 0.4, its steps in {runs or 'any'} runs", simulation, caught
    caught = (FEWEST_SERIES_CAUGHT, 1)
    yield "series: ten one-point losses", partial(series, partial(drop, share=0.01), 10), caught
    yield "series: a 9-step tool loses two at a time", partial(series, partial(lose_tool, most=2), 5), caught
    yield "series: ten harmless edits, red at any", partial(series, lambda suite: None, 10), (0, 1)


def share_red(simulation, trials):
    draw = random.Random(0)
    return sum(simulation(draw) for _ in range(trials)) / trials


def chat_rows():
    """Each row's name, its simulation, and its share of the trials."""
    drop_5 = partial(chat.steps_break, share=0.05)
    steal = partial(chat.steps_break, thief=chat.MIDDLE_TOOL)
    yield "harmless", partial(chat.one_edit, chat.harmless), 4
    yield "harmless, three routers", partial(chat.one_edit, chat.harmless, routers=3), 2
    yield "harmless, runs flip together", partial(chat.one_edit, chat.harmless, noise_of_the_run=0.3), 1
    yield "only the wrong pick changes", partial(chat.one_edit, chat.other_wrong_pick), 1
    yield "ten harmless edits, any of them", partial(chat.ten_edits, chat.harmless), 0.3
    yield "the edited tool loses all", partial(chat.one_edit, partial(chat.tool_loses, share=1)), 1
    yield "it loses half", partial(chat.one_edit, partial(chat.tool_loses, share=0.5)), 1
    yield "it steals 1%", partial(chat.one_edit, partial(steal, share=0.01)), 1
    yield "it steals 5%", partial(chat.one_edit, partial(steal, share=0.05)), 2
    yield "2% break", partial(chat.one_edit, partial(chat.steps_break, share=0.02)), 1
    yield "5% break", partial(chat.one_edit, drop_5), 2
    yield "5% break, on one of three routers", partial(chat.one_edit, drop_5, routers=3), 0.5
    yield "5% break, in each of five rewordings", partial(chat.five_rewordings, drop_5), 0.5
    yield "near ties tip by 5 points", partial(chat.one_edit, partial(chat.near_ties_tip, share=0.05)), 1


CHAT_BOUNDS = {
    "harmless": (0, MOST_CHAT_ALARMS),
    "harmless, three routers": (0, MOST_CHAT_ALARMS),
    "it steals 5%": (FEWEST_CHAT_CAUGHT, 1),
    "5% break": (FEWEST_CHAT_CAUGHT, 1),
}


def chat_means(simulation, steps, is_fixed, trials):
    """The shares that fail without confirm_flips and with it, and the answers a step."""
    draw = random.Random(0)
    runs = [simulation(steps, is_fixed, draw) for _ in range(trials)]
    return [sum(column) / trials for column in zip(*runs, strict=True)]


def print_chat_table(trials):
    """Gives whether every row is within its bound."""
    print("Without confirm_flips, with it, and with it where wording fixes the flips; then answers a step")
    verdicts = []
    for (steps, of_size), (name, simulation, of_row) in product(
        ((40, 1), (300, 1), (3000, 0.1)), chat_rows()
    ):
        count = max(1, round(trials * of_size * of_row))
        plain, confirming, answers = chat_means(simulation, steps, False, count)
        _, fixed, fixed_answers = chat_means(simulation, steps, True, count)
        least, most = CHAT_BOUNDS.get(name, (0, 1))
        is_costly = name == "harmless" and answers > MOST_ANSWERS
        verdicts.append(steps != 300 or (least <= confirming <= most and not is_costly))
        cells = (
            f"{plain:6.1%} {confirming:6.1%} {fixed:6.1%} of {count:>5,}  {answers:.2f} {fixed_answers:.2f}"
        )
        print(f"{cells}  {steps:,} steps: {name}{'' if verdicts[-1] else '  OUT OF BOUNDS'}", flush=True)
    return all(verdicts)


def print_probabilities_table(trials):
    """Gives whether every row is within its bound."""
    verdicts = []
    for name, simulation, bounds in rows():
        count = max(1, trials // 3 if "3,000" in name else trials)
        share = share_red(simulation, count)
        verdicts.append(could_be_within(bounds, share, count))
        print(f"{share:6.1%} of {count:>5,}  {name}{'' if verdicts[-1] else '  OUT OF BOUNDS'}", flush=True)
    return all(verdicts)


def case_rows():
    """Each row's name, its simulation, and the least and the most that its share of red suites may be."""
    harmless, unbounded = (0, MOST_FALSE_ALARMS), (0, 1)
    simulate, reworded = partial(partial, written.one_edit), written.Edit(jitter=0.1)
    yield "no true change", simulate(), harmless
    yield "no true change, flaky", simulate(model=written.FLAKY), harmless
    yield "no true change, coin tosses, three routers", simulate(model=written.COIN_TOSS, routers=3), harmless
    yield (
        "no true change, flaky, no old request",
        simulate(model=written.FLAKY, has_old_request=False),
        unbounded,
    )
    yield "a description reworded", simulate(edit=reworded), harmless
    yield (
        "a description reworded, temperature 0",
        simulate(model=written.TEMPERATURE_ZERO, edit=reworded),
        unbounded,
    )
    yield "tools added", simulate(edit=written.Edit(jitter=0.3)), unbounded
    yield "one case never hits", simulate(edit=written.Edit(harmed=1)), (FEWEST_BREAKS_CAUGHT, 1)
    yield "one case hits 10%", simulate(edit=written.Edit(harmed=1, hit_rate=0.1)), unbounded
    yield "one case hits 50%", simulate(edit=written.Edit(harmed=1, hit_rate=0.5)), unbounded
    yield "a quarter of the cases hit 50%", simulate(edit=written.Edit(harmed=0.25, hit_rate=0.5)), unbounded


def case_means(simulation, size, trials, seed=0):
    """The share of suites that go red, and the extra answers for each."""
    draw = random.Random(seed)
    runs = [simulation(size, draw) for _ in range(trials)]
    return [sum(column) / trials for column in zip(*runs, strict=True)]


def print_cases_table(trials):
    """Gives whether every row is within its bound."""
    print(f"Red, of {trials:,} suites, and (extra answers), at {', '.join(map(str, written.SIZES))} cases")
    verdicts = []
    for name, simulation, bounds in case_rows():
        cells = [case_means(simulation, size, trials, f"{name} {size}") for size in written.SIZES]
        verdicts.append(all(could_be_within(bounds, share, trials) for share, _ in cells))
        row = " ".join(f"{share:7.2%} ({answers:5.1f})" for share, answers in cells)
        print(f"{row}  {name}{'' if verdicts[-1] else '  OUT OF BOUNDS'}", flush=True)
    return all(verdicts)


def could_be_within(bounds, share, trials):
    """Whether the share's 95% interval reaches the bounds, since a simulated share is itself uncertain."""
    low, high = wilson(round(share * trials), trials)
    return bounds[0] <= high and low <= bounds[1]


# Each table, with the number of suites behind its figures in the manual.
TABLES = {
    "cases": (print_cases_table, 2_000),
    "chat": (print_chat_table, 300),
    "probabilities": (print_probabilities_table, 300),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--trials", type=int, help="suites for each cell")
    options = parser.parse_args()
    if not TABLES.keys() >= set(options.tables):
        parser.error(f"the tables are {', '.join(TABLES)}")
    chosen = [TABLES[name] for name in options.tables or TABLES]
    verdicts = [print_table(options.trials or trials) for print_table, trials in chosen]
    sys.exit(not all(verdicts))
