"""Labels whose arguments change because the tool, or what it is told, changed with them."""

import json
from pathlib import Path

import pytest
from shop import TOOLS, accept_today, write_shop

from pytest_jev import evaluate

pytestmark = pytest.mark.usefixtures("command")
OWN = 'router = "own"\nrouters.own = {kind = "python", call = "by_file:route"}'
ROUTER = """\
import json
from pathlib import Path
from pytest_jev import Call, Decision
def route(state, catalog):
    if state.request.startswith("Bill"):
        return "get_invoice"
    if not state.previous_tool:
        return "find_order"
    return Decision("refund", calls=(Call("refund", json.loads(Path("answer.json").read_text())),))
"""


def write(label, answer, parameter="order", found="77", repeat=1, sample=False):
    Path("by_file.py").write_text(ROUTER)
    Path("answer.json").write_text(json.dumps(answer))
    refund = {
        "name": "refund",
        "parameters": {"properties": {name: {"type": "integer"} for name in parameter.split()}},
    }
    expect = json.dumps({"tool": "refund", "args": label})
    cases = [f"- {{user: Lamp {n}, expect: {expect}, repeat: {repeat}}}" for n in range(8)]
    cases += [f"- {{user: Bill {n}, expect: get_invoice}}" for n in range(12)]
    tools = [refund, *TOOLS[1:]]
    write_shop(
        "\n".join([f"sample: {json.dumps(sample)}", f"lookups: {{find_order: '{found}'}}", "cases:", *cases]),
        OWN,
        tools,
    )


@pytest.mark.parametrize(("repeat", "sample"), [(1, False), (1, True), (3, True)])
@pytest.mark.parametrize(
    ("label", "answer", "edit", "broken"),
    [
        ({"id": 77}, {"id": 77}, {"parameter": "id"}, 0),
        ({"id": 77}, {"id": 20}, {"parameter": "id"}, 8),
        ({"id": 77}, {"order": 77}, {"parameter": "id"}, 8),
        ({"order": 78}, {"order": 78}, {"found": "78"}, 0),
        ({"order": 78}, {"order": 20}, {"found": "78"}, 8),
        # With nothing else changed, the old label was wrong, and so was the old answer.
        ({"order": 78}, {"order": 20}, {}, 0),
    ],
)
def test_the_baselines_hits_can_still_break(label, answer, edit, broken, repeat, sample):
    write({"order": 77}, {"order": 77}, repeat=repeat, sample=sample)
    accept_today()
    write(label, answer, repeat=repeat, sample=sample, **edit)
    regression = evaluate().regression
    assert (len(regression.broken), len(regression.fixed)) == (broken, 0)
    # A written case that misses its new label fails, though nothing broke.
    assert bool(regression.failures) is (bool(broken) if sample else label != answer)


@pytest.mark.parametrize(
    ("label", "broken"), [({"action": "refund"}, 8), ({"action": "cancel"}, 0), ({"order": 20}, 0)]
)
def test_only_a_new_argument_is_judged_where_none_was_checked(label, broken):
    write({}, {"order": 77})
    cases = Path("cases/shop.yaml")
    cases.write_text(cases.read_text().replace(', "args": {}', ""))
    accept_today()
    write(label, {"order": 77, "action": "cancel"}, parameter="order action")
    regression = evaluate().regression
    assert (len(regression.broken), len(regression.fixed)) == (broken, 0)


def test_the_anchor_keeps_no_answer_in_the_old_parameters():
    write({"order": 77}, {"order": 77})
    accept_today()
    write({"id": 77}, {"id": 77}, parameter="id")
    accept_today()
    assert not json.loads(Path("cassettes/baseline.json").read_text())["anchor"]


def test_a_new_tool_that_steps_look_up_is_not_called_untested():
    write({"order": 77}, {"order": 77})
    accept_today()
    baseline = Path("cassettes/baseline.json")
    baseline.write_text(baseline.read_text().replace("find_order", "search").replace("list_orders", "all"))
    findings = {each.code: each.values for each in evaluate().regression.findings}
    assert findings["new-tool-untested"] == {"tools": "list_orders"}
