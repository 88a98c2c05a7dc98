"""Theft, the early wipe-out, shared levels and confirmed flips, with p worked out on paper."""

import pytest
from findings import found
from study_samples import TOOLS, results_of, step

from pytest_jev.gate.pairing import Regraded, pairing_of
from pytest_jev.gate.regression import gate_of, regression_between
from pytest_jev.gate.retry_rules import Question, Retried, confirm_flip, select_confirmations
from pytest_jev.gate.statistics import sign_flip_p

HELD, CONTRADICTED, DUE = Retried(True), Retried(False), Retried(None, Question(True, 0))
# A label, the baseline's pick and today's.
BREAK, FIX = ("read", "read", "write"), ("read", "write", "read")
STOLEN, RETURNED = ("read", "read", "search"), ("read", "search", "read")


def runs(moves, edited=("search",), added=(), size=400):
    moves = moves + [("read", "read", "read")] * (size - len(moves))
    tools = {name: "new" if name in edited else "" for name in (*TOOLS, *added)}
    return results_of([step(m[0], m[1]) for m in moves]), results_of([step(m[0], m[2]) for m in moves], tools)


def failing(*results, **options):
    return {(each.rule, each.tool) for each in regression_between(*results, **options).breaches}


def answers(*states):
    return Regraded(retried={f"run::{n}": state for n, state in enumerate(states, 1)})


def test_the_designs_values():
    before, after = runs([BREAK] * 22 + [FIX] * 14)
    confirmed = answers(*[HELD] * 8, *[CONTRADICTED] * 28)
    for regraded, p, fails in ((Regraded(), 0.121492, False), (confirmed, 0.005338, True)):
        scores = pairing_of(before, after, regraded).since_baseline.group_scores
        assert sign_flip_p(scores) == pytest.approx(p, abs=5e-7)
        assert (("loss", None) in failing(before, after, regraded)) == fails
    assert gate_of(regression_between(before, after, confirmed)).reason == (
        "22 steps broke and 14 were fixed, beyond noise (p = 0.0053); "
        "read lost 22 of its 386 hits and gained 14, beyond noise (p = 0.0039); "
        "8 of 22 breaks and 0 of 14 fixes came back on retry, and 8 of those went to write"
    )
    theft = regression_between(*runs([STOLEN] * 7 + [BREAK, FIX] * 9))
    assert theft.failures == ("search took 7 steps from read and gave back 0, beyond noise (p = 0.0078)",)


@pytest.mark.parametrize(
    ("moves", "edited", "routers", "is_theft"),
    [
        pytest.param([STOLEN] * 6, ["search"], 1, False, id="p 0.016"),
        pytest.param([STOLEN] * 7, ["shell"], 1, False, id="not edited"),
        pytest.param([STOLEN] * 7, ["search", "shell"], 1, False, id="two edits"),
        pytest.param([STOLEN] * 8, ["search", "shell"], 1, True, id="two edits, eight steps"),
        pytest.param([STOLEN] * 8, ["search"], 3, False, id="three routers"),
        pytest.param([STOLEN] * 9, ["search"], 3, True, id="three routers, nine steps"),
        pytest.param([STOLEN] * 7 + [RETURNED], ["search"], 1, False, id="one given back"),
        pytest.param([STOLEN] * 8 + [FIX] * 4, ["search"], 1, True, id="half is made up"),
        pytest.param([STOLEN] * 8 + [FIX] * 5, ["search"], 1, False, id="most is made up"),
    ],
)
def test_theft(moves, edited, routers, is_theft):
    assert (("theft", "search") in failing(*runs(moves, edited), routers=routers)) == is_theft


def test_a_new_tool_can_steal_and_an_unconfirmed_flip_is_no_theft():
    results = runs([("", "no_tool", "fetch")] * 7, edited=(), added=["fetch"])
    assert ("theft", "fetch") in failing(*results)
    assert ("theft", "fetch") not in failing(*results, answers(CONTRADICTED, *[HELD] * 6))


@pytest.mark.parametrize(
    ("hits", "edited", "fails"),
    [(2, TOOLS[1:], True), (1, ["search"], False), (2, ["shell"], False), (2, TOOLS, False)],
)
def test_an_edited_tool_is_wiped_out_from_two_hits_and_then_is_not_called_unjudged(hits, edited, fails):
    regression = regression_between(*runs([("search", "search", "read")] * hits, edited))
    assert bool(regression.failures) == fails
    assert not any(fails and "search" in warning for warning in regression.warnings)


@pytest.mark.parametrize(("broken", "routers", "fails"), [(7, 2, True), (7, 3, False), (8, 3, True)])
def test_routers_share_the_levels(broken, routers, fails):
    assert bool(failing(*runs([BREAK] * broken), routers=routers)) == fails


def test_a_pass_warns_of_steps_taken_from_no_tool_and_of_breaks_that_came_back():
    results = runs([("", "no_tool", "search")] * 4 + [("", "no_tool", "no_tool")] * 30, size=80)
    regression = regression_between(*results, answers(HELD, HELD, HELD, CONTRADICTED))
    said = "\n".join(regression.warnings)
    assert not regression.failures
    assert "search took 3 steps from no_tool" in found(said, "too-little-data")["gaps"]
    assert found(said, "few-real-breaks")["steps"] == "run::1, run::2, run::3"


def test_a_new_tool_without_a_step_earns_a_warning():
    before, after = runs([], edited=(), added=["fetch"], size=9)
    assert regression_between(before, after).warnings[0].startswith("no step expects the new fetch")
    after = results_of([*after.steps, step("fetch", "fetch")], (*TOOLS, "fetch"))
    assert not regression_between(before, after).warnings


@pytest.mark.parametrize(("is_break", "first"), [(True, True), (False, False)])
def test_a_flip_is_asked_where_it_missed_then_where_it_hit_until_a_contradiction(is_break, first):
    def asked(*grades):
        questions, left = [], list(grades)
        retried = confirm_flip(lambda question: questions.append(question) or left.pop(0), is_break=is_break)
        return retried.holds, retried.due, questions

    order = [(first, 0), (not first, 0), (first, 1), (not first, 1)]
    assert asked("miss", "hit", "miss", "hit") == (True, None, order)
    assert asked("miss", "miss") == (False, None, order[:2])
    assert asked("hit") == (False, None, order[:1])
    assert asked("miss", "hit", None) == (None, order[2], order[:3])


def test_ten_flips_that_all_hold_end_the_asking():
    states = {str(n): DUE for n in range(25)}
    pilot = select_confirmations(states, states).due
    assert len(pilot) == 10 and pilot == select_confirmations(reversed(states), states).due
    states |= dict.fromkeys(pilot, HELD)
    assert select_confirmations(states, states).due == ()
    states[pilot[-1]] = CONTRADICTED
    assert len(select_confirmations(states, states).due) == 15


def test_nothing_is_due_without_a_break_and_no_verdict_is_given_while_something_is():
    assert not failing(*runs([FIX] * 3), answers(*[DUE] * 3))
    assert failing(*runs([BREAK, FIX]), answers(HELD, DUE)) == {("unconfirmed", None)}
