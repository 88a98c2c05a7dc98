"""Each rule on both sides of its level, with p worked out on paper."""

from dataclasses import replace

import pytest
from study_samples import step

from pytest_jev.gate.pairs import Pairs
from pytest_jev.gate.regression_rules import (
    is_better,
    losses_since_anchor,
    losses_since_baseline,
    risky_calls,
    steps_to_reanchor,
)

SUITE = None
# The probability on the right tool, before and after.
HELD, BROKE, SLIPPED, FIXED, NUDGED = (0.9, 0.9), (0.9, 0.1), (0.55, 0.45), (0.1, 0.9), (0.45, 0.55)


def answer(tool, probability, group):
    probabilities = {tool: probability, "other": 1 - probability}
    return step(tool, max(probabilities, key=probabilities.get), probabilities=probabilities, group=group)


def moves(count, move, tool="read", group=""):
    return [tuple(answer(tool, probability, group) for probability in move)] * count


def suite(listed, size):
    """Filled up with steps of another tool that hold. Each is its own group unless it names one."""
    filled = listed + moves(size - len(listed), HELD, "write")
    return Pairs(
        tuple(replace(side, id=str(n), group=side.group or str(n)) for side in pair)
        for n, pair in enumerate(filled)
    )


def failing(pairs):
    """What fails against the baseline, and against the anchor."""
    return [{loss.tool for loss in rules(pairs)} for rules in (losses_since_baseline, losses_since_anchor)]


@pytest.mark.parametrize(
    ("broken", "fixed", "fails", "drifts"),
    [(11, 3, False, False), (8, 1, True, False), (7, 0, True, True)],
    ids=["p 0.029", "p 0.0195", "p 0.008"],
)
def test_the_suite_rule(broken, fixed, fails, drifts):
    pairs = suite(moves(broken, BROKE, "write") + moves(fixed, FIXED, "write"), 400)
    assert [SUITE in tools for tools in failing(pairs)] == [fails, drifts]
    assert is_better(Pairs((new, old) for old, new in pairs.all)) == fails


def test_decisive_flips_alone_make_a_suite_neither_worse_nor_better():
    listed = []
    for group in "abcdefgh":
        listed += moves(1, BROKE, "write", group) + moves(1, NUDGED, "write", group)
    pairs = suite(listed, 400)
    assert SUITE not in failing(pairs)[0]
    assert not is_better(Pairs((new, old) for old, new in pairs.all))


@pytest.mark.parametrize(("broken", "size", "fails"), [(8, 200, True), (8, 201, False), (6, 100, False)])
def test_a_plain_loss_in_one_run(broken, size, fails):
    assert (SUITE in failing(suite(moves(broken, BROKE, "write", "run"), size))[0]) == fails


@pytest.mark.parametrize(
    ("steps", "move", "fails", "drifts"),
    [
        pytest.param(25, BROKE, False, False, id="decisive at p 0.016"),
        pytest.param(20, BROKE, True, False, id="decisive at p 0.009"),
        pytest.param(15, BROKE, True, True, id="decisive at p 0.004"),
        pytest.param(20, SLIPPED, False, False, id="narrow at p 0.009"),
        pytest.param(15, SLIPPED, True, False, id="narrow at p 0.004"),
    ],
)
def test_the_tool_rule_on_three_losses(steps, move, fails, drifts):
    pairs = suite(moves(3, move) + moves(steps - 3, HELD), 100)
    assert ["read" in tools for tools in failing(pairs)] == [fails, drifts]


def test_two_losses_never_fail_a_tool():
    assert failing(suite(moves(2, BROKE) + moves(2, HELD), 400)) == [set(), set()]


@pytest.mark.parametrize(
    ("hits", "kept", "fails"), [(5, 1, True), (4, 0, False), (8, 2, True), (7, 2, False)]
)
def test_a_wipe_out_in_one_run(hits, kept, fails):
    pairs = suite(moves(hits - kept, SLIPPED, group="run") + moves(kept, HELD), 400)
    assert ["read" in tools for tools in failing(pairs)] == [fails, fails]


@pytest.mark.parametrize(
    ("listed", "moved"),
    [(moves(5, FIXED), 0), (moves(6, FIXED), 100), (moves(4, BROKE) + moves(1, HELD), 5)],
    ids=["a gain within noise", "a gain beyond it", "a lost tool"],
)
def test_what_accepting_moves_the_anchor_of(listed, moved):
    pairs = suite(listed, 100)
    assert len(steps_to_reanchor(pairs, pairs.all)) == moved


@pytest.mark.parametrize(
    ("label", "pick", "is_risky"),
    [("read", "delete", True), ("delete", "delete", False), ("read", "no_tool", False)],
)
def test_only_a_wrong_pick_of_a_tool_is_risky(label, pick, is_risky):
    assert bool(risky_calls(step(label, pick), ["*"])) == is_risky
