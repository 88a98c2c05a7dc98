"""A sampled step that calls the right tool about the wrong thing."""

import json
from pathlib import Path

import pytest
from shop import accept_today, write_shop

from pytest_jev import Call, Run, Step, evaluate
from pytest_jev.grading.answer import Answer
from pytest_jev.grading.logged_calls import wrong_identifier

RUN = Run(
    steps=(
        Step(
            user="Refund order 77, please",
            calls=(Call("find_order", {"by": "mail"}, "A-1 and B-22; total 9.5"),),
        ),
        Step(),
    )
)
ROUTER = """
import json
from pathlib import Path
from pytest_jev import Call, Decision

def route(state, catalog):
    return Decision("refund", calls=(Call("refund", json.loads(Path("args.json").read_text())),))
"""


@pytest.mark.parametrize(
    ("logged", "given", "is_wrong"),
    [
        ({"order": 77}, {"order": 78}, True),
        ({"order": 77}, {"order": "77"}, False),
        ({"order": 77}, {}, True),
        ({"order": 77}, {"order_id": 77}, False),
        ({"order": 7}, {"order": 8}, False),
        ({"id": "A-1"}, {"id": "B-22"}, True),
        ({"from": "A-1", "to": "B-22"}, {"from": "B-22", "to": "A-1"}, True),
        ({"ids": ["A-1", "B-22"]}, {"ids": ["B-22", "A-1"]}, False),
        ({"items": [{"id": "A-1", "sum": 9.5}]}, {"items": [{"id": "A-1", "sum": 9}]}, True),
        ({"by": "mail"}, {"by": "phone"}, True),
        ({"why": "order 77"}, {"why": "no reason"}, False),
        ({"mode": "fast", "all": True}, {"mode": "slow", "all": False}, False),
    ],
)
def test_an_identifier_is_a_number_or_word_that_stands_earlier(logged, given, is_wrong):
    answer = Answer(choice="refund", calls=(Call("refund", given),))
    assert bool(wrong_identifier(answer, [Call("refund", logged)], RUN, 1)) is is_wrong


def run_with(order, result="done", settings=""):
    step = {"user": "Refund order 77", "calls": [{"tool": "refund", "args": {"order": 77}, "result": result}]}
    router = 'router = "own"\nrouters.own = {kind = "python", call = "refunding:route"}\n'
    write_shop(f"steps: [{json.dumps(step)}]", router + settings)
    Path("args.json").write_text(json.dumps({"order": order}))


def test_a_lost_identifier_is_a_break_and_for_a_risky_tool_a_failure_but_top1_judges_the_name(save):
    save("refunding.py", ROUTER)
    run_with(77)
    accept_today()
    run_with(78, settings='risky = ["refund"]')
    results = evaluate()
    assert [flip.miss for flip in results.regression.broken] == [
        "refund was called without order=77, which the log has"
    ]
    assert [breach.rule for breach in results.regression.breaches] == ["risky"]
    assert results.metrics["top1"].value == 1
    accept_today()
    run_with(77)
    assert len(evaluate().regression.fixed) == 1


def test_a_suspect_step_has_no_identifiers(save):
    save("refunding.py", ROUTER)
    run_with(77, "Error: no such order")
    accept_today()
    run_with(78, "Error: no such order")
    assert evaluate().regression.broken == ()


def test_the_headline_counts_right_tools_with_other_identifiers(save, command):
    save("refunding.py", ROUTER)
    run_with(77)
    accept_today()
    run_with(78, settings='risky = ["refund"]')
    status, output = command("check")
    assert status == 1 and "1 of 1 step right, but 1 of those with other identifiers" in output
