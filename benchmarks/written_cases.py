"""Simulated suites of written cases, for `regression_gate.py`. The product retries and judges them.

Each case has a lead, and an answer is a hit when the lead plus fresh noise is above zero.
"""

import json
import math
import tempfile
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import NormalDist

from pytest_jev import Decision
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.comparison import Measured, compare_step
from pytest_jev.gate.pairing import collect_regraded
from pytest_jev.gate.pairs import Pairs
from pytest_jev.gate.regression import regression_between
from pytest_jev.gate.regression_rules import losses_since_baseline
from pytest_jev.gate.retry_rules import retry_case
from pytest_jev.grading.answer import Answer
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.judging import measure_suite
from pytest_jev.settings.load import settings_at
from pytest_jev.settings.targets import target_of
from pytest_jev.suite.loading import load_suite

SIZES = (20, 40, 100, 300)
PICKS = {True: "right", False: "wrong"}
NORMAL = NormalDist()


@dataclass(frozen=True)
class Model:
    """The mean and spread of its leads over the cases, and the noise of one answer."""

    mean: float
    spread: float
    noise: float = 1


# These two are fitted to published results with repeats. The first hits 96% of cases, and two answers
# differ on 3.4%. The second is the flakiest that we found, at 76% and 13%.
TYPICAL, FLAKY = Model(4.77, 2.49), Model(1.89, 2.46)
COIN_TOSS, TEMPERATURE_ZERO = Model(0, 0), replace(TYPICAL, noise=0)


@dataclass(frozen=True)
class Edit:
    # Moves every lead at random, by this share of their spread, at no loss overall.
    jitter: float = 0
    # How many reliable cases it harms: a number, or under 1 a share of the suite.
    harmed: float = 0
    # How often those then hit.
    hit_rate: float = 0

    def apply(self, model, leads, draw):
        edited = list(leads)
        if self.jitter:
            kept, spread = math.sqrt(1 - self.jitter**2), self.jitter * model.spread
            edited = [draw.gauss(model.mean + kept * (lead - model.mean), spread) for lead in leads]
        if self.harmed:
            reliable = [at for at, lead in enumerate(leads) if lead > NORMAL.inv_cdf(0.95) * model.noise]
            count = math.ceil(self.harmed * len(leads)) if self.harmed < 1 else self.harmed
            for at in reliable[:count]:
                edited[at] = NORMAL.inv_cdf(self.hit_rate) * model.noise if self.hit_rate else -math.inf
        return edited


class Project:
    """A real suite with a chat model's settings, and each case's hit and miss as the product grades them."""

    def __init__(self):
        cases = [{"user": f"Request {number}", "expect": [PICKS[True]]} for number in range(max(SIZES))]
        tools = [{"name": name} for name in PICKS.values()]
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            (root / "cases/catalogs").mkdir(parents=True)
            (root / "cases/catalogs/tools.json").write_text(json.dumps(tools))
            (root / "cases/written.yaml").write_text(json.dumps({"catalog": "tools", "cases": cases}))
            (root / "pyproject.toml").write_text('[tool.jev-routing]\nrouter = "ollama:simulated"\n')
            self.suite = load_suite(settings_at(root))
            self.target, self.cases = target_of(self.suite.settings), self.suite.routed
            self.graded = {is_hit: self._answered_with(pick) for is_hit, pick in PICKS.items()}

    def _answered_with(self, pick):
        evaluator = Evaluator(self.suite, router=lambda state, catalog: Decision(pick))
        results = measure_suite(evaluator, self.cases)
        assert all(step.written for step in results.steps)
        return results

    def is_red(self, answers, retries, routers):
        """The product's whole path. `answers` says of each case whether it hit before, and hits today."""
        accepted = tuple(self.graded[hit].steps[at] for at, (hit, _) in enumerate(answers))
        baseline = Baseline(replace(self.graded[True], steps=accepted))
        measured = {}
        for at, (_, hits) in enumerate(answers):
            case, today = self.cases[at], Measured(self.graded[hits].steps[at])
            measured[case.id] = compare_step(today, case, (), self.target, self.suite, baseline, retries)
        after = replace(baseline.results, steps=tuple(each.outcome for each in measured.values()))
        regraded = collect_regraded(measured, {})
        return bool(regression_between(baseline.results, after, regraded, routers=routers).failures)

    def is_red_by_the_rules(self, answers, retries, routers):
        """Applies the product's rules to the flipped cases alone. It is far quicker than `is_red`."""
        flips = {at: hits for at, (hit, hits) in enumerate(answers) if hit != hits}
        retried = [
            retry_case(partial(retries.grade, at), has_old_request=retries.has_old_request)
            for at, hits in flips.items()
            if not hits
        ]
        pairs = Pairs(
            (self.graded[not hits].steps[at], self.graded[hits].steps[at]) for at, hits in flips.items()
        )
        return any(each.holds for each in retried) or bool(losses_since_baseline(pairs, routers=routers))


project = cache(Project)


class SimulatedRetries:
    """Takes the place of the recorded retries, and counts the answers that the product asks for."""

    def __init__(self, hits, leads_before, leads_today, has_old_request):
        self.count, self.has_old_request = 0, has_old_request
        self._hits, self._leads = hits, {False: leads_before, True: leads_today}

    def grade(self, at, question):
        self.count += 1
        return "hit" if self._hits(self._leads[question.is_todays][at]) else "miss"

    def answer(self, case, question):
        # A case without an id is numbered from 1.
        at = int(case.id.rpartition("::")[2]) - 1
        return Answer(choice=PICKS[self.grade(at, question) == "hit"])

    def is_unchanged(self, case):
        return False

    def obstacle(self, case):
        return None if self.has_old_request else "the baseline's request cannot be sent"


def one_edit(size, draw, model=TYPICAL, edit=None, routers=1, has_old_request=True, whole_path=False):
    """Whether the run is red, and the extra answers for each router."""

    def hits(lead):
        return draw.gauss(lead, model.noise) > 0

    judge = project().is_red if whole_path else project().is_red_by_the_rules
    is_red, extra_answers = False, 0
    for _ in range(routers):
        before = [draw.gauss(model.mean, model.spread) for _ in range(size)]
        today = edit.apply(model, before, draw) if edit else before
        answers = list(zip(map(hits, before), map(hits, today), strict=True))
        retries = SimulatedRetries(hits, before, today, has_old_request)
        is_red |= judge(answers, retries, routers)
        extra_answers += retries.count
    return is_red, extra_answers / routers
