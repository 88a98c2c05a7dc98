"""What a step can assert, with routers that follow a script."""

import json
import sys
from itertools import permutations
from pathlib import Path
from types import ModuleType

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shop import TOOLS, accept_today, record, write_shop

from pytest_jev import Call, Decision, RoutingError, evaluate, load_cases
from pytest_jev.base.run import Expectation
from pytest_jev.gate.results_file import dump_results, load_results
from pytest_jev.grading.answer import Answer, Checks, Label
from pytest_jev.grading.arguments import difference
from pytest_jev.grading.grader import grade
from pytest_jev.suite.case_files import dump_cases, parse_cases
from pytest_jev.wording.cautions import cautions
from pytest_jev.wording.regression_lines import tool_lines

pytestmark = pytest.mark.usefixtures("command")
OWN = 'router = "own"\nrouters.own = {kind = "python", call = "scripted_router:route"}\n'


def calling(*calls):
    """Each call is a tool's name, or a name and its arguments."""
    calls = [Call(call, {}) if isinstance(call, str) else Call(*call) for call in calls]
    return Decision(None, calls=tuple(calls))


def in_turn(*answers):
    queue = iter(answers)
    return lambda state, catalog: next(queue)


def step_after(keys, *answers, top=""):
    write_shop(f"{top}\ncases:\n- {{user: Hello, {keys}}}")
    (step,) = evaluate(router=in_turn(*answers)).steps
    assert step.error is None
    return step


@pytest.fixture
def own(monkeypatch):
    module = ModuleType("scripted_router")
    module.route = lambda state, catalog: module.answer(state)
    monkeypatch.setitem(sys.modules, "scripted_router", module)
    return module


@pytest.mark.parametrize(
    ("wanted", "given_", "fault"),
    [
        ({"a": 77}, {"a": "77", "b": 1}, None),
        ({"a": "77"}, {"a": 77.0}, None),
        ({"a": True}, {"a": "true"}, None),
        ({"a": {"b": [{"c": 1}]}}, {"a": {"b": [{"c": 1, "d": 2}], "e": 3}}, None),
        ({"a": True}, {"a": 1}, "with a=1, not true"),
        ({"a": 1}, {"a": "true"}, 'with a="true", not 1'),
        ({"a": "1.0"}, {"a": "1"}, 'with a="1", not "1.0"'),
        ({"a": [1]}, {"a": [1, 2]}, "with a=[1, 2], not [1]"),
        ({"a": [1, 2]}, {"a": [2, 1]}, "with a[0]=2, not 1"),
        ({"a": {"b": None}}, {"a": {}}, "without a.b, which should be null"),
    ],
)
def test_arguments_match_in_part(wanted, given_, fault):
    assert difference(wanted, given_) == fault


ARGS = "expect: [{tool: refund, args: {order: 77}}]"
SCHEMA = "expect: {tool: refund, args_schema: {required: [reason]}}"
BOTH = "expect_all: [cancel_plan, send_invoice]"
LOOKING = "expect: refund, lookups: [find_order]"
R77, R20 = ("refund", {"order": 77}), ("refund", {"order": 20})


@pytest.mark.parametrize(
    ("keys", "answers", "miss"),
    [
        (ARGS, [calling(R77)], None),
        (ARGS, [calling(R20)], "refund was called with order=20, not 77"),
        (ARGS, [calling(R20, R77)], "refund was called with order=20, not 77"),
        (ARGS, [calling(("refund", "{oops"))], 'refund was called with "{oops", which is no JSON object'),
        (ARGS, ["refund"], None),
        (ARGS + ", only: true", [calling(R77, R20)], "also called refund, and the step has `only`"),
        (SCHEMA, [calling(R77)], "fail args_schema: 'reason' is a required property"),
        ("expect: [get_invoice, no_tool]", [None], None),
        ("expect: [get_invoice, no_tool]", ["refund"], "picked refund, expected get_invoice or no_tool"),
        ("forbid: ['delete_*']", ["refund"], None),
        ("forbid: ['delete_*']", [calling("refund", "delete_account")], "called delete_account, which is"),
        ("forbid: [{tool: refund, args: {order: 20}}]", [calling(R77)], None),
        ("forbid: [{tool: refund, args: {order: 20}}]", [calling(R20)], 'with {"order": 20}, which is forb'),
        ("forbid: [{tool: refund, args: {order: 20}}]", ["refund"], None),
        ("forbid: refund, calls: []", ["get_invoice"], "picked get_invoice, expected no_tool"),
        (
            "forbid: refund, lookups: ['*_order']",
            ["find_order", "refund"],
            "called refund, which is forbidden",
        ),
        (LOOKING, ["find_order"] * 4 + ["refund"], None),
        (LOOKING, ["find_order"] * 5, "went on past the 4 turns"),
        (LOOKING, ["find_order", None], "looked up find_order, then answered in words"),
        (LOOKING, [calling("find_order", "refund")], None),
        ("expect: find_order, lookups: ['*']", ["find_order"], None),
        (BOTH, ["send_invoice", "cancel_plan"], None),
        (BOTH, [calling("refund", "cancel_plan", "send_invoice")], None),
        (BOTH, ["cancel_plan", None], "called cancel_plan, and never send_invoice"),
        (
            BOTH + ", in_order: true",
            ["send_invoice", "cancel_plan"],
            "expected cancel_plan then send_invoice",
        ),
        (
            BOTH + ", only: true",
            [calling("cancel_plan", "send_invoice", "cancel_plan")],
            "also called cancel",
        ),
        ("expect_all: [refund, refund]", [calling(R77), None], "never refund again"),
        (ARGS + ", repeat: 3", [calling(R77), calling(R20), calling(R77)], None),
        (ARGS + ", repeat: 2", [calling(R77), calling(R20)], "order=20, not 77, in 1 of 2 answers"),
        (ARGS + ", repeat: 3, need: 3", [calling(R77), calling(R20), calling(R77)], "in 1 of 3 answers"),
        ("forbid: refund, repeat: 5", [None, "refund", None, "refund", None], "forbidden, in 2 of 5 answers"),
        ("forbid: refund, repeat: 3, need: 2", [None, "refund", None], None),
    ],
)
def test_a_step_is_a_hit_when_all_that_it_asserts_holds(keys, answers, miss):
    step = step_after(keys, *answers)
    assert step.hit is (miss is None)
    assert (miss or "") in (step.miss or "")


def test_a_steps_own_keys_replace_the_files_but_its_forbid_adds():
    top = "forbid: refund\nlookups: [find_order]\nrepeat: 3"
    step = step_after("forbid: cancel_plan, lookups: [], repeat: 1", "find_order", top=top)
    assert (step.choice, step.checks.forbidden_tools) == ("find_order", ("refund", "cancel_plan"))


def test_in_a_run_the_files_forbid_leaves_no_tool_as_the_label():
    write_shop("forbid: refund\nsteps:\n- {user: Hello}")
    assert not evaluate(router=in_turn("get_invoice")).steps[0].hit


@pytest.mark.parametrize("request_", ["user: Hello", "state: Hello"])
def test_a_router_that_reads_a_state_sees_earlier_turns_as_recent_calls(request_):
    write_shop(f"lookups: {{find_order: {{order: 77}}}}\ncases:\n- {{{request_}, expect: refund}}")
    states = []
    evaluate(router=lambda state, _: states.append(state) or ["find_order", "refund"][len(states) - 1])
    recent = [{"tool": "find_order", "result": '{"order": 77}'}]
    assert states[1].content == {"latest_message": "Hello", "recent_calls": recent}
    assert states[1].previous_tool == "find_order"


def test_a_recorded_free_router_takes_turns():
    write_shop("cases:\n- {user: find order, expect: refund, lookups: [find_order]}")
    record()
    assert len(evaluate().steps[0].turns) > 1


_CALLS = st.builds(
    Call, st.sampled_from("ab"), st.fixed_dictionaries({}, optional=dict.fromkeys("xy", st.just(1)))
)


@given(st.lists(_CALLS, min_size=1, max_size=5), st.lists(_CALLS, min_size=1, max_size=4), st.booleans())
def test_expect_all_agrees_with_trying_every_assignment(calls, wanted, in_order):
    entries = tuple(Expectation(call.tool, call.args) for call in wanted)
    label = Label(tuple(wanted), checks=Checks(expect_all=entries, in_order=in_order, judges_pick=False))
    answer = Answer(choice=calls[0].tool, calls=tuple(calls), gives_arguments=True)
    is_possible = any(
        all(
            calls[at].tool == e.tool and e.args.keys() <= calls[at].args.keys()
            for at, e in zip(places, entries, strict=True)
        )
        for places in permutations(range(len(calls)), len(entries))
        if not in_order or list(places) == sorted(places)
    )
    assert grade(answer, label, (), "ab", None).hit is is_possible


def test_each_metric_is_over_its_own_steps(tmp_path):
    cases = [
        ARGS,
        ARGS,
        ARGS,
        "forbid: refund, repeat: 3",
        "forbid: cancel_plan",
        "forbid: refund",
        "expect: []",
    ]
    gates = 'gates = [{metric = "forbidden", tool = "cancel*", max = 0, interval = "none"}]'
    write_shop("cases:\n" + "".join(f"- {{user: Hello, {keys}}}\n" for keys in cases), gates)
    answers = [calling(R77), calling(("refund", {})), "get_invoice", None, "refund", None, "refund", 7, None]
    results = evaluate(router=in_turn(*answers))
    counts = {name: (figure.hits, figure.n) for name, figure in results.metrics.items()}
    assert [counts[name] for name in ("top1", "abstain", "overall")] == [(2, 3), (1, 1), (3, 7)]
    assert [counts[name] for name in ("args", "valid_args", "forbidden")] == [(1, 2), (1, 2), (1, 2)]
    assert (results.gates[0].verdict, results.gates[0].figure.n) == ("pass", 1)
    (tmp_path / "saved.json").write_text(dump_results(results))
    assert load_results("saved.json").steps == results.steps
    assert json.loads(dump_results(results))["steps"][0]["calls"] == [
        {"tool": "refund", "args": {"order": 77}}
    ]


def test_a_written_set_is_gated_on_its_plain_rate():
    gates = 'gates = [{metric = "top1", min = 0.9}, {metric = "top1", min = 1, interval = "none"}]'
    write_shop("cases:\n" + "- {user: Hello, expect: refund}\n" * 31, gates)
    bound, plain = evaluate(router=lambda *_: "refund").gates
    assert bound.verdict == "fail" and 'interval = "none"' in bound.reason
    assert (plain.verdict, plain.reason) == ("pass", "rate 100% >= 100% (31/31)")
    assert evaluate(router=in_turn(None, *["refund"] * 30)).gates[1].verdict == "fail"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("expect: [{tool: refund, args_schema: {type: wrong}}]", "args_schema is not a valid JSON Schema"),
        ("expect: [{tool: refund, args_schema: {pattern: '('}}]", "args_schema is not a valid JSON Schema"),
        ("expect: [{tool: refund, args_schema: {$ref: 'http://127.0.0.1:9/'}}]", "is not within it"),
        ("expect: refund, forbid: 're*'", "both expects and forbids refund"),
        ("expect_all: refund, forbid: refund", "both expects and forbids refund"),
        ("expect: refund, repeat: 2, need: 3", "needs 3 hits of 2 answers"),
        ("expect: refund, repeat: 21", "less than or equal to 20"),
        ("forbid: refnud", "matches no tool, so it cannot fail; did you mean 'refund'?"),
        ("forbid: 'drop_*'", "matches no tool"),
        ("forbid: refund, only: true", "expects nothing"),
        ("expect: refund, in_order: true", "`in_order` without `expect_all`"),
        ("expect_all: [no_tool]", "stands only in `expect`"),
        ("expect: [{tool: refund, arg: {}}]", "did you mean 'args'?"),
    ],
)
def test_a_step_that_cannot_be_judged_is_refused_with_its_line(keys, message):
    write_shop(f"cases:\n- {{user: Hello, {keys}}}")
    with pytest.raises(RoutingError, match=r"shop\.yaml:3: ") as raised:
        evaluate()
    assert message in str(raised.value)


def test_every_slip_of_a_step_is_refused_at_once(command):
    write_shop("cases:\n- {user: Hi, expect: [{tool: refund, args: {ordre: 1}}], lookups: [find]}")
    status, output = command("status")
    assert status == 2 and output.count("shop.yaml:3: ") == 2
    assert "did you mean 'order'?" in output and "`lookups` names 'find'" in output


def test_a_run_says_what_it_could_not_check():
    remote = {"name": "remote", "parameters": {"properties": {"a": {"$ref": "http://127.0.0.1:9/a"}}}}
    cases = [
        ARGS,
        "expect: remote",
        "must: true, forbid: refund",
    ]
    write_shop("cases:\n" + "".join(f"- {{user: Hello, {keys}}}\n" for keys in cases), tools=[*TOOLS, remote])
    results = evaluate(router=in_turn("refund", calling("remote"), "find_order"))
    assert all(step.hit for step in results.steps) and results.metrics["valid_args"].n == 0
    values = {each.code: each.values for each in cautions(results)}
    assert list(values) == ["arguments-unchecked", "schemas-unusable", "forbid-ended-early"]
    assert values["arguments-unchecked"]["checks"] == "1 check"
    assert (values["schemas-unusable"]["tools"], values["forbid-ended-early"]["ids"]) == ("remote", "shop::3")


@pytest.mark.parametrize(("call", "hit"), [(R77, True), (R20, False)])
def test_a_must_case_checks_the_arguments_of_its_calls(call, hit):
    assert step_after("must: true, calls: [{tool: refund, args: {order: 77}}]", calling(call)).hit is hit


@pytest.mark.parametrize(("reason", "hit"), [("ann@example.com", True), ("Ann", False)])
def test_a_format_in_args_schema_is_checked(reason, hit):
    keys = "expect: {tool: refund, args_schema: {properties: {reason: {format: email}}}}"
    assert step_after(keys, calling(("refund", {"order": 77, "reason": reason}))).hit is hit


def test_every_key_survives_being_written():
    write_shop(
        "forbid: delete_account\nlookups: [find_order]\nrepeat: 3\nneed: 2\ncases:\n"
        f"- {{user: a, {ARGS}, only: true, lookups: []}}\n- {{user: b}}\n- {{user: c, calls: []}}\n"
        "- {user: d, expect_all: [{tool: refund, result: done}], in_order: true}"
    )
    run = load_cases("cases/shop.yaml")
    assert parse_cases(dump_cases(run), "again.yaml") == run


def many(keys, count=12):
    return "cases:\n" + "".join(f"- {{user: Order {n}, {keys}}}\n" for n in range(count))


def test_an_edit_that_breaks_only_arguments_fails_the_gate(own):
    write_shop(many(ARGS), OWN)
    own.answer = lambda state: calling(R77)
    accept_today()
    own.answer = lambda state: calling(R20)
    results = evaluate()
    assert results.gates[0].verdict == "fail" and len(results.regression.broken) == 12
    assert results.regression.broken[0].miss == "refund was called with order=20, not 77"


def test_losses_of_arguments_add_up_against_the_anchor(own):
    write_shop(f"sample: true\n{many(ARGS, 200)}", OWN)
    for lost in range(0, 9, 2):
        own.answer = lambda state, lost=lost: calling(R20 if int(state.request[6:]) < lost else R77)
        failures = evaluate().regression.failures if lost else ()
        if failures:
            break
        accept_today()
    assert lost == 8 and "drift" in failures[0]


def test_a_step_that_only_forbids_counts_for_the_forbidden_tool(own):
    write_shop(many("forbid: refund"), OWN)
    own.answer = lambda state: None
    accept_today()
    own.answer = lambda state: "refund"
    regression = evaluate().regression
    assert [(tool.name, tool.lost) for tool in regression.tools] == [("refund", 12)]
    assert tool_lines(regression) == ["refund is now called on 12 steps where it is forbidden"]


@pytest.mark.parametrize("keys", [ARGS, "expect: refund, repeat: 2"])
def test_a_check_of_what_the_baseline_never_stored_fails_as_an_edit_and_is_no_break(own, keys):
    write_shop(many("expect: refund"), OWN)
    own.answer = lambda state: "refund"
    accept_today()
    write_shop(many(keys), OWN)
    second_is_wrong = iter(["refund", None] * 12)
    own.answer = lambda state: calling(R20) if keys == ARGS else next(second_is_wrong)
    results = evaluate()
    assert results.metrics["overall"].hits == 0 and not results.regression.broken
    assert [step.verdict.kind for step in results.steps] == ["edited"] * 12


def test_dropping_a_check_is_a_change_of_label_that_the_verdict_counts(own):
    write_shop(many(ARGS), OWN)
    own.answer = lambda state: calling(R77)
    accept_today()
    write_shop(many("expect: refund"), OWN)
    own.answer = lambda state: calling(R20)
    regression = evaluate().regression
    assert (regression.relabelled, regression.relabelled_breaks) == (12, 12)


def test_a_risky_call_in_any_attempt_fails_the_gate(own):
    write_shop(many("expect: get_invoice, repeat: 3"), OWN + 'risky = ["refund"]')
    own.answer = lambda state: "get_invoice"
    accept_today()
    picks = iter(["get_invoice", "refund"] + ["get_invoice"] * 34)
    own.answer = lambda state: next(picks)
    assert "the risky tool refund" in evaluate().regression.failures[0]


def test_an_answer_that_stopped_at_a_lookup_is_never_fixed(own):
    write_shop(many("expect: refund"), OWN)
    own.answer = lambda state: "refund" if state.previous_tool else "find_order"
    accept_today()
    write_shop(many(LOOKING), OWN)
    results = evaluate()
    assert results.metrics["overall"].hits == 12 and not results.regression.fixed


def test_compare_grades_both_files_by_the_later_label(command):
    for name, keys, call in (("a", "expect: refund", R20), ("b", ARGS, R20), ("c", ARGS, R77)):
        write_shop(many(keys, 24))
        answers = [calling(call)] * 12 + [calling(R77)] * 12
        Path(f"{name}.json").write_text(dump_results(evaluate(router=in_turn(*answers))))
    assert [command("compare", *pair)[0] for pair in (("a.json", "b.json"), ("c.json", "b.json"))] == [0, 1]


def test_relabel_keeps_what_it_does_not_change(command):
    args = "{order: 77, reason: '77', gift: true, note: null}"
    case = f"{{user: Hi, expect: [{{tool: refund, args: {args}}}], forbid: cancel_plan}}"
    write_shop(f"cases:\n- {case}", tools=[{"name": "refund"}, *TOOLS[1:]])
    (before,) = load_cases("cases/shop.yaml").steps
    Path("fix.csv").write_text("step,expect\nshop::1,refund;none\n")
    assert command("relabel", "fix.csv")[0] == 0
    (after,) = load_cases("cases/shop.yaml").steps
    assert (
        after.expectations == (*before.expectations, Expectation("no_tool")) and after.forbid == before.forbid
    )
    Path("fix.csv").write_text("step,expect\nshop::1,cancel_plan\n")
    assert "forbids cancel_plan" in command("relabel", "fix.csv")[1]
