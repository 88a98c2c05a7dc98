import json

import pytest
from study_samples import results_of, step

from pytest_jev.gate import misses
from pytest_jev.gate.free_baselines import contest
from pytest_jev.grading.metrics import by_agent, slices
from pytest_jev.grading.outcomes import offered_tools
from pytest_jev.reports.study import confidence, tool_health
from pytest_jev.reports.study.figures import Study


def sure(label, probability, **fields):
    return step(label, "read", probabilities={"read": probability}, **fields)


def test_the_confidence_curve_restricts_neither_a_fallback_nor_no_tool():
    steps = [
        sure("read", 0.5, confidence=0.9),
        sure("write", 0.5, confidence=0.6),
        sure("read", 0.3),
        sure("read", 1.0, fallback="deadline"),
        step("read", "no_tool", confidence=1.0),
        sure("", 1.0),
    ]
    curve = confidence.confidence_curve(results_of(steps).steps)
    points = {p.threshold: (p.restricted.hits, p.restricted.n, p.right.hits) for p in curve}
    assert [points[t] for t in (0, 0.3, 0.4, 0.6, 0.7, 0.9)] == [(3, 5, 2)] * 2 + [(2, 5, 1)] * 2 + [
        (1, 5, 1)
    ] * 2
    assert 0.95 not in points
    assert confidence.lowest_safe_threshold(curve, 0.9) is None


def test_the_advice_is_the_lowest_threshold_whose_bound_meets_the_target():
    steps = results_of([sure("read", 0.85)] * 60 + [sure("write", 0.55)] * 20).steps
    assert confidence.lowest_safe_threshold(confidence.confidence_curve(steps), 0.9).threshold == 0.6


def test_calibration_uses_the_probability_and_not_the_confidence():
    steps = [sure("read", 1.0, confidence=0.1), sure("write", 0.9), sure("read", 0.3), sure("write", 0.3)]
    found = confidence.calibration(results_of(steps).steps)
    assert [(each.start, each.right.hits, each.right.n) for each in found.bins] == [(0.3, 1, 2), (0.9, 1, 2)]
    assert found.ece == pytest.approx((0.2 + 0.45) / 2)
    assert found.brier == pytest.approx((0 + 0.81 + 0.49 + 0.09) / 4)
    assert confidence.calibration([step("read", "read")]) is None


def test_only_a_wide_gap_under_the_likeliest_option_is_flagged():
    near = step("read", "read", probabilities={"read": 0.49, "write": 0.51})
    far = step("read", "read", probabilities={"read": 0.1, "write": 0.9})
    assert confidence.far_from_likeliest([near, far]) == [(far, "write")]


@pytest.mark.parametrize(
    ("miss", "cause"),
    [
        (step("read", "write", fallback="deadline", missing_input=True), "fallback"),
        (step("read", "no_tool", missing_input=True), "missing input"),
        (step("read", "no_tool", upcoming=("write",)), "abstained"),
        (step("read", "write", upcoming=("shell", "write")), "rhythm"),
        (step("read", "write", upcoming=("shell",)), "disagreement"),
        (step("", "write"), "disagreement"),
    ],
)
def test_each_cause(miss, cause):
    assert misses.cause_of_miss(miss) == cause


def test_the_cascade_adds_each_rule_in_order():
    steps = [
        step("read", "read"),
        step("shell", "read", also={"read": "E1"}),
        step("shell", "write", also={"write": "E3"}),
        step("shell", "search"),
        step("", "no_tool"),
    ]
    stages = [(rule, rate.hits, rate.n) for rule, rate in misses.cascade(steps, ["E1", "E2", "E3"])]
    assert stages == [("strict", 1, 4), ("E1", 2, 4), ("E2", 2, 4), ("E3", 3, 4)]


def test_a_mix_up_counts_under_each_label_and_leaves_out_fallbacks():
    steps = [step("read write", "shell"), step("", "read"), step("read", "write", fallback="deadline")]
    assert misses.mix_ups(steps) == {("read", "shell"): 1, ("write", "shell"): 1, ("no_tool", "read"): 1}


def test_repeat_last_is_paired_on_steps_after_an_earlier_call():
    steps = [
        step("read", "read"),
        step("read", "write", previous="read"),
        step("shell", "write", previous="read", also={"read": "E1"}),
        step("write", "write", previous="read"),
        step("write", "write", previous="write"),
        step("", "no_tool", previous="write"),
    ]
    found = Study(results_of(steps)).baselines["repeat-last"]
    assert (found.ours.hits, found.theirs.hits, found.ours.n) == (2, 3, 4)
    assert (found.only_ours, found.only_theirs, found.difference) == (1, 2, -0.25)


def test_most_frequent_learns_neither_from_its_own_group_nor_from_validation():
    steps = [step("read", "read", group="a", split="tune")] * 3 + [
        step("write", "write", group="b", split="tune")
    ]
    steps += [step("shell", "shell", group="c", split="validation")] * 9
    steps += [step("read", "read", group="c", split="validation")]
    found = Study(results_of(steps)).baselines["most-frequent"]
    assert (found.theirs.hits, found.theirs.n) == (1, 14)


def test_a_lead_that_comes_from_one_run_is_not_a_win():
    ties = [(f"tie{n}", True, True) for n in range(20)]
    assert contest(ties + [(f"win{n}", True, False) for n in range(20)]).is_won
    assert not contest(ties + [("one run", True, False)] * 20).is_won


def test_a_step_counts_in_each_slice_that_it_names():
    study = Study(
        results_of([step("read", "read", tags=("a", "b", "a")), step("read", "write", tags=("b",))])
    )
    parts = slices(study.steps, study.view, lambda each: each.tags)
    assert [(part.name, part.top1.hits, part.top1.n) for part in parts] == [("b", 1, 2), ("a", 1, 1)]


def test_steps_without_an_agent_get_a_row_only_beside_named_ones():
    study = Study(results_of([step("read", "read", agent=agent) for agent in ("dev", None, None)]))
    rows = [(part.name, part.steps) for part in by_agent(study.steps, study.view)]
    assert rows == [("(unnamed)", 2), ("dev", 1)]
    assert by_agent(study.steps[1:], study.view) == []


def test_the_catalogs_weak_spots():
    described = {
        "find_docs": "Search the company wiki for pages",
        "find_pages": "Search the company wiki for articles",
        "send_mail": "Deliver an email",
        "book_room": "Reserve somewhere to meet",
    }
    steps = [step("find_docs", "find_pages")] * 2 + [step("send_mail", "find_docs")]
    results = results_of(steps, described)
    tools = offered_tools(results.steps, results.catalogs)
    assert tool_health.unexercised(steps, tools) == ["find_pages", "book_room"]
    assert tool_health.never_picked(steps, tools) == ["send_mail", "book_room"]
    (pair,) = tool_health.look_alikes(steps, tools)
    assert (pair.first, pair.second, pair.taken_by_first, pair.taken_by_second) == (
        "find_docs",
        "find_pages",
        0,
        2,
    )


def test_real_answers_give_their_published_figures(shared_data):
    rows = map(json.loads, (shared_data / "jev-answers/run1-extract.jsonl").read_text().splitlines())
    steps = [
        step(
            " ".join(row["expected_tools"]),
            row["decision"]["selected_tool"] or "no_tool",
            confidence=row["decision"]["tool_confidence"],
        )
        for row in rows
    ]
    study = Study(results_of(steps, sorted({name for each in steps for name in each.expected})))
    assert misses.cascade(study.steps, [])[0][1].hits == study.metrics["top1"].hits == 76
    assert confidence.confidence_curve(study.steps)[0].right.hits == 76
    assert len(misses.most_confident_misses(study.steps)) == 5
