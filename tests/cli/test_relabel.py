import json
from pathlib import Path

import pytest
from shop import accept_today, record, write_shop

from pytest_jev import evaluate, load_cases
from pytest_jev.grading.outcomes import Outcome
from pytest_jev.reports.page_data import page_data
from pytest_jev.reports.study.doubtful_labels import doubtful_labels
from pytest_jev.reports.study.figures import Study
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import record_suite
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

CASES = """\
# Reviewed in May.
catalog: tools
steps:
  - id: a   # the first
    user: |
      Open the notes.
    calls: [{tool: read}]

  # Unsure.
  - {id: b, calls: [{tool: read}], expect: [read]}  # typed
  - id: c
    calls:
      - tool: write
"""
RELABELLED = (
    CASES.replace(
        "[{tool: read}]\n\n", "[{tool: read}]\n    expect: [write]\n    reviewed: [write]\n\n"
    ).replace("[read]}", "[], reviewed: []}")
    + "    skip: not ours\n"
)


@pytest.fixture
def cases(command, save):
    save("cases/catalogs/tools.yaml", "tools: [{name: read}, {name: write}]")
    return save("cases/run.yaml", CASES)


@pytest.mark.parametrize(
    "table",
    [
        "step,expect,skip\nrun::a,write,\nrun::b,none,\nrun::c,,not ours\n",
        "\ufeffLabels, May\r\n\r\nStep;Expect;Skip;Note\r\n"
        "run::a; Write ;;x\r\n;;;\r\nrun::b;NONE;;\r\nrun::c;;not ours;\r\n",
        'skip\tstep\texpect\n\t"run::a"\twrite\n\trun::b\tno_tool\nnot ours\trun::c\t\n\trun::a\t\n',
    ],
    ids=["clean", "from a spreadsheet", "tabs"],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_named_keys_change(command, save, cases, table, newline):
    save(cases, CASES.replace("\n", newline))
    status, said = command("relabel", str(save("labels.csv", table)))
    assert (status, cases.read_bytes().decode()) == (0, RELABELLED.replace("\n", newline))
    assert "run::a: read -> write" in said
    assert "nothing to change" in command("relabel", "labels.csv")[1]


def test_one_bad_row_changes_no_file_and_each_is_named(command, save, cases):
    save("labels.csv", "step,expect\nrun::a,write\nrun::z,read\nrun::b,wrte\nrun::a,read\n")
    status, said = command("relabel", "labels.csv")
    assert (status, cases.read_text()) == (2, CASES)
    assert "labels.csv:3: there is no step 'run::z'" in said
    assert "labels.csv:4: run::b is not offered a tool 'wrte'; did you mean 'write'?" in said
    assert "labels.csv:5: an earlier row says otherwise" in said


def test_a_step_that_merges_another_keeps_its_own_label(command, save, cases):
    save(cases, "catalog: tools\ncases:\n- &first {id: a, user: Hi, expect: [read]}\n- {<<: *first, id: b}\n")
    assert command("relabel", str(save("labels.csv", "step,expect\nrun::a,write\n")))[0] == 0
    assert [step.expect for step in load_cases(cases).steps] == [("write",), ("read",)]


def test_no_recording_goes_stale_and_a_later_import_keeps_the_edit(command, save):
    def log(steps):
        calls = [{"role": "assistant", "tool_calls": [{"name": name}]} for name in ("read", "read", "write")]
        return (
            json.dumps({"id": "r", "messages": [{"role": "user", "content": "Read it"}, *calls[:steps]]})
            + "\n"
        )

    save("tools.json", '[{"name": "read"}, {"name": "write"}]')
    command("import", str(save("log.jsonl", log(2))), "--catalog", "tools.json")
    suite = load_suite(load_settings())
    record_suite(Evaluator(suite), suite.routed, mode="stale", budget_usd=0, concurrency=1, say=print)
    assert evaluate().metrics["top1"].hits == 2
    assert command("relabel", str(save("labels.csv", "step,expect\nlog/r::s1,write\n")))[0] == 0
    assert (command("status")[0], evaluate().metrics["top1"].hits) == (0, 1)
    command("import", str(save("log.jsonl", log(3))), "--catalog", "tools.json")
    steps = load_cases(Path("cases/log/r.yaml")).steps
    assert [step.expect for step in steps] == [step.reviewed for step in steps] == [("write",), None, None]


def test_a_review_lasts_until_the_label_changes_and_touches_no_recording_or_baseline(command, save):
    def queue():
        return [doubt["id"] for doubt in page_data({"": Study(evaluate())})["doubts"]]

    cases = (
        "cases:\n- {id: a, user: Refund it, expect: [get_invoice]}\n- {id: b, user: Refund me, expect: []}\n"
    )
    write_shop(cases + "- {id: c, user: Refund mine, calls: [{tool: cancel_plan, result: done}]}\n")
    record()
    accept_today()
    baseline = Path("cassettes/baseline.json").read_text()
    assert sorted(queue()) == ["shop::a", "shop::b", "shop::c"]
    table = save("labels.csv", "step,expect\nshop::a,get_invoice\nshop::b,none\nshop::c,cancel_plan\n")
    status, said = command("relabel", str(table))
    assert (status, queue()) == (0, []) and "marked 3 labels as reviewed" in said
    assert "nothing to change" in command("relabel", str(table))[1]
    regression = evaluate().regression
    assert (command("status")[0], regression.paired, regression.changes) == (0, 3, ())
    accept_today()
    assert Path("cassettes/baseline.json").read_text() == baseline
    path = Path("cases/shop.yaml")
    path.write_text(path.read_text().replace("expect: [get_invoice]", "expect: [send_invoice]"))
    assert queue() == ["shop::a"]
    command("relabel", str(save("labels.csv", "step,expect\nshop::a,list_orders\n")))
    assert queue() == []


def test_doubts_are_ranked_by_confidence_failed_calls_and_like_states():
    def step(name, request, label, **more):
        return Outcome(
            **{"hit": True, "choice": label} | more, id=name, group=name, request=request, expected=(label,)
        )

    def miss(name, probability):
        shares = {"b": probability, "a": 1 - probability}
        return step(name, name, "a", hit=False, choice="b", probabilities=shares, serves={"a": "strict"})

    steps = [
        miss("unsure", 0.55),
        step("usual", "Cancel my flight", "cancel"),
        step("usual too", "cancel my flight!", "cancel"),
        step("usual again", "My flight: cancel", "cancel"),
        step("odd", "Cancel my flight.", "book"),
        step("failed", "Book it", "book", suspect=True),
        miss("sure", 0.99),
    ]
    assert [doubt.step.id for doubt in doubtful_labels({"one": steps})] == ["sure", "odd", "failed", "unsure"]
    both = {"one": [miss("lone", 0.99), miss("all", 0.8)], "two": [step("lone", "", "a"), miss("all", 0.9)]}
    assert [(doubt.step.id, doubt.router) for doubt in doubtful_labels(both)] == [
        ("all", "two"),
        ("lone", "one"),
    ]
