"""A simulated chat model for `regression_gate.py`: no probabilities, and near ties that flip.

A step is a hit when its lead over one rival tool, plus noise, is above zero. The noise is drawn for each
request, as by sampling, or once for each wording of the catalog, as at temperature 0. Either way 85% of steps
are hits, and two recordings differ on 10%. The product chooses what to ask again, and gives the verdict.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist

from pytest_jev.gate.pairs import Pairs
from pytest_jev.gate.regression_rules import losses_since_anchor, losses_since_baseline, steps_to_reanchor
from pytest_jev.gate.retry_rules import Retried, confirm_flip
from pytest_jev.grading.outcomes import Outcome

TOOLS = [f"tool_{number}" for number in range(9)]
SMALL_TOOL, MIDDLE_TOOL = TOOLS[8], TOOLS[4]
SHARES_OF_THE_OTHERS = (80, 60, 45, 35, 25, 20, 15, 11)
ACCURACY, NOISE = 0.85, 0.41
# The share of the variance of a step's lead that is its run's.
OF_THE_RUN = 0.2
NORMAL = NormalDist()


def mean_lead(accuracy):
    return NORMAL.inv_cdf(accuracy) * math.hypot(1, NOISE)


@dataclass(frozen=True)
class Wording:
    """One version of the catalog, as the model takes it."""

    leads: list
    rivals: list
    edited: str = ""


class Suite:
    """Uneven runs of about ten steps, or separate cases where there are under 100."""

    def __init__(self, steps, is_fixed, draw, noise_of_the_run=0):
        self.is_fixed, self.draw, self.noise_of_the_run = is_fixed, draw, noise_of_the_run
        small = 3 if steps < 100 else 9
        self.labels = draw.choices(TOOLS[:8], SHARES_OF_THE_OTHERS, k=steps - small) + [SMALL_TOOL] * small
        self.runs = range(steps)
        if steps >= 100:
            lengths = [draw.lognormvariate(0, 0.7) for _ in range(steps // 10)]
            self.runs = draw.choices(range(len(lengths)), lengths, k=steps)
        mean = mean_lead(ACCURACY)
        rivals = [TOOLS[(int(label[-1]) + draw.choice((-2, -1, 1, 2))) % 9] for label in self.labels]
        self.first = Wording([mean + each for each in self._normals(OF_THE_RUN)], rivals)

    def _normals(self, of_the_run):
        gauss, own = self.draw.gauss, math.sqrt(1 - of_the_run)
        shared = [gauss(0, math.sqrt(of_the_run)) for _ in range(max(self.runs) + 1)]
        return [shared[run] + gauss(0, own) for run in self.runs]

    def record(self, wording):
        noise = self._normals(self.noise_of_the_run)
        return Recording(
            wording, [lead + NOISE * n > 0 for lead, n in zip(wording.leads, noise, strict=True)]
        )

    def ask_again(self, recording, step):
        if self.is_fixed:
            return recording.hits[step]
        return self.draw.gauss(recording.wording.leads[step], NOISE) > 0

    def pairs(self, before, after):
        pairs = []
        for step, (label, run) in enumerate(zip(self.labels, self.runs, strict=True)):
            if before.hits[step] == after.hits[step]:
                # The rules read neither the id nor the wrong pick of a step that did not flip.
                pairs.append(_steady(label, after.hits[step], run))
            else:
                picks = [label if side.hits[step] else side.wording.rivals[step] for side in (before, after)]
                pairs.append(tuple(_outcome(str(step), label, pick, run) for pick in picks))
        return pairs

    def confirmed(self, before, after, pairs):
        """The pairs once nothing more is due, and the number of answers that this took."""
        unconfirmed, fresh = Pairs(pairs), []
        flips = [new.id for _, new in unconfirmed.broken + unconfirmed.fixed]
        retried = dict.fromkeys(flips, Retried(holds=None))
        while (confirming := unconfirmed.with_confirmations(retried, {})).confirmation.due:
            for step in map(int, confirming.confirmation.due):

                def grade(question, step=step):
                    fresh.append(self.ask_again(after if question.is_todays else before, step))
                    return "hit" if fresh[-1] else "miss"

                retried[str(step)] = confirm_flip(grade, is_break=before.hits[step])
        return confirming, len(fresh)


@dataclass(frozen=True)
class Recording:
    wording: Wording
    hits: list


def _outcome(step, label, pick, run):
    return Outcome(
        id=step, expected=(label,), choice=pick, hit=pick == label, serves={label: ""}, group=str(run)
    )


@cache
def _steady(label, is_hit, run):
    return (_outcome("", label, label if is_hit else "", run),) * 2


def harmless(suite, wording):
    return replace(wording, edited=suite.draw.choice(TOOLS))


def tool_loses(suite, wording, share):
    own = [step for step, label in enumerate(suite.labels) if label == SMALL_TOOL]
    leads = list(wording.leads)
    for step in own[: math.ceil(share * len(own))]:
        leads[step] = -abs(leads[step]) - NOISE
    return Wording(leads, wording.rivals, SMALL_TOOL)


def steps_break(suite, wording, share, thief=None):
    """Likely hits become as likely misses, until `share` of all steps is lost on average."""
    leads, rivals = list(wording.leads), list(wording.rivals)
    able = [step for step, lead in enumerate(leads) if lead > 0 and suite.labels[step] != thief]
    suite.draw.shuffle(able)
    left = share * len(leads)
    for step in able:
        loss = 2 * NORMAL.cdf(leads[step] / NOISE) - 1
        if left < loss / 2:
            break
        left -= loss
        leads[step], rivals[step] = -leads[step], thief or rivals[step]
    return Wording(leads, rivals, thief or suite.draw.choice(TOOLS))


def near_ties_tip(suite, wording, share):
    """Every lead slips a little, so no step breaks for sure."""
    slip = mean_lead(ACCURACY) - mean_lead(ACCURACY - share)
    return replace(harmless(suite, wording), leads=[lead - slip for lead in wording.leads])


def other_wrong_pick(suite, wording):
    """No step gets worse, but the edited tool becomes the rival of a tenth of them."""
    rivals = [
        MIDDLE_TOOL if label != MIDDLE_TOOL and suite.draw.random() < 0.1 else rival
        for label, rival in zip(suite.labels, wording.rivals, strict=True)
    ]
    return Wording(wording.leads, rivals, MIDDLE_TOOL)


def judged(suite, before, after, routers=1):
    """Whether the gate fails without `confirm_flips` and with it, and the answers a step with it."""
    pairs, edited = suite.pairs(before, after), [after.wording.edited]
    confirming, answers = suite.confirmed(before, after, pairs)
    verdicts = [bool(losses_since_baseline(each, edited, routers)) for each in (Pairs(pairs), confirming)]
    return *verdicts, 1 + answers / len(pairs)


def one_edit(edit, steps, is_fixed, draw, routers=1, **noise):
    """Of several routers, only the first is harmed. They are independent, which gives most false alarms."""
    runs = []
    for each in [edit] + [harmless] * (routers - 1):
        suite = Suite(steps, is_fixed, draw, **noise)
        runs.append(judged(suite, suite.record(suite.first), suite.record(each(suite, suite.first)), routers))
    plain, confirming, answers = zip(*runs, strict=True)
    return any(plain), any(confirming), sum(answers) / routers


def five_rewordings(edit, steps, is_fixed, draw):
    """The author of a harmful edit rewords it until it passes. It is caught only if all five fail."""
    suite = Suite(steps, is_fixed, draw)
    before, wording = suite.record(suite.first), edit(suite, suite.first)
    plain, confirming, answers = zip(
        *(judged(suite, before, suite.record(wording)) for _ in range(5)), strict=True
    )
    return all(plain), all(confirming), sum(answers) / 5


def ten_edits(edit, steps, is_fixed, draw):
    """Whether any fails, drift included, when each is accepted."""
    suite = Suite(steps, is_fixed, draw)
    baseline = anchor = suite.record(suite.first)
    runs = []
    for _ in range(10):
        today = suite.record(edit(suite, baseline.wording))
        plain, confirming, answers = judged(suite, baseline, today)
        since_anchor = suite.pairs(anchor, today)
        drifts = anchor is not baseline and bool(losses_since_anchor(Pairs(since_anchor)))
        runs.append((plain or drifts, confirming or drifts, answers))
        # A run that passes moves all of the anchor or none.
        if steps_to_reanchor(Pairs(()), since_anchor):
            anchor = today
        baseline = today
    plain, confirming, answers = zip(*runs, strict=True)
    return any(plain), any(confirming), sum(answers) / 10
