import json
from pathlib import Path

import pytest

from pytest_jev.base.run import Call, Expectation

FIND = {"name": "find", "args": {"city": "Oslo"}}
EARLIER = [{"role": "user", "content": "Trains to Oslo?"}, {"role": "assistant", "content": "One, at nine."}]
CALL = {"role": "assistant", "tool_calls": [FIND]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", {"about": {"v": 1}, "myTests": [{"Query": "Go", "expectedTools": ["find"]}]}),
        ("t.json", {"suites": [{"name": "a", "tests": [{"prompt": "Go", "expected_tool": "find"}]}]}),
        ("t.json", {"first": {"question": "Go", "expected": {"tools": ["find"]}}}),
        ("t.json", [{"role": "admin", "input": "Go", "expected_tool": "find"}]),
        ("t.jsonl", [{"inputs": {"question": "Go"}, "outputs": {"expected_tools": ["find"]}}]),
        ("t.jsonl", [{"messages": [{"role": "user", "content": "Go"}], "expected_tool": "find"}]),
        ("t.jsonl", [{"request": "Go", "query": "x", "expected": "find", "expected_tool": "pay"}]),
        ("t.yml", "rows:\n- user_input: Go\n  expected-tool: find\n  context: null\n"),
        ("t.json", {"cases": [{"prompt": "Go", "expect": {"toolCalls": ["find"]}}]}),
        ("t.json", [{"input": "Go", "expected": {"toolsCalled": ["find"], "score": 1}}]),
        ("t.csv", "prompt,expect\nGo,find\n"),
        ("t.csv", "Question;Expected Tool\nGo;FIND\n"),
        ("t.csv", 'inputs,outputs.expected_tools\n"{""query"": ""Go""}","[""find""]"\n'),
    ],
    ids=range(13),
)
def test_the_usual_names_need_no_option(project, labels_of, name, content):
    assert labels_of(content, name=name) == ["find"]
    assert project.steps()[0].user == "Go"


@pytest.mark.parametrize(
    ("cells", "options", "label"),
    [
        ({"expected_tools": ["find", "book"]}, [], "find|book"),
        ({"expected_tools": ["find", "book"]}, ["--several", "all"], "find+book"),
        ({"expected_tools": [FIND, {"tool": "book"}]}, [], "find+book"),
        ({"expected_tools": [FIND, {"tool": "book"}]}, ["--several", "any"], "find|book"),
        ({"expected_tools": [FIND, {"tool": "book", "required": False}]}, [], "find"),
        ({"expected_tool_sequence": ["find", "book"]}, [], "find+book"),
        ({"expected_tool": "find", "acceptable_tools": ["find", "book", "none"]}, [], "find|book|no_tool"),
        ({"expected_tool": None, "acceptable_tools": ["book"]}, [], "book"),
        ({"expected_tools": [], "acceptable_tools": ["book"]}, [], "no_tool|book"),
        ({"expected_tool": "find", "forbidden_tools": "PAY"}, [], "find !pay"),
        ({"expected_tool": "find", "forbidden_tools": ["*"]}, [], "find !book !pay"),
        ({"expected_tool": "", "must_not_call": ["p*"]}, [], "!p*"),
        ({"expected_tools": [], "forbidden_tools": ["pay"]}, [], "none !pay"),
        ({"expected_tool": None, "expected_tool_calls": [FIND]}, [], "find"),
        ({"expected_tool": "", "required_tools": "find, book"}, [], "find+book"),
        ({"expect_no_tool": "yes"}, [], "none"),
        ({"expected_tool": "", "should_call_tool": False}, [], "none"),
        ({"expected_tool": "find", "also_accept": ["book"], "not_tools": ["pay"]}, [], "find|book !pay"),
        ({"expect": "find", "accept": ["book"]}, [], "find|book"),
        ({"expect": [FIND, {"tool": "book"}]}, [], "find|book"),
        ({"expect": [{"no_call": True}, FIND]}, [], "no_tool|find"),
        ({"expect": [{"tool": "none", "args": {"city": "Oslo"}}, FIND]}, [], "no_tool|find"),
        ({"expect": {"anyOf": ["find", "book"]}}, [], "find|book"),
        ({"expect": "Oslo", "expected_tool": "find"}, [], "find"),
        ({"expect": "refusal", "forbidden_tools": ["pay"]}, [], "!pay"),
        (
            {"expected_tool_calls": {"required": ["find", "book"], "prohibited": ["pay"]}},
            [],
            "find+book !pay",
        ),
        ({"expected_tool_calls": {"required": ["find"], "allowed": ["book"]}}, [], "find"),
        ({"expected_tool_calls": {"allowed": ["book"]}}, [], "book|no_tool"),
        ({"expected_tool_calls": {"allowed": []}}, [], "none"),
        ({"required_tools": [], "forbidden_tools": ["pay"]}, [], "!pay"),
        ({"expected_tool": "*", "forbidden_tools": ["pay"]}, [], "!pay"),
        ({"expected_tool": "find", "expect_abstain": True}, [], "find"),
        ({"expect_abstain": True, "forbidden_tools": ["pay"]}, [], "none !pay"),
        ({"expected_tools": ["find", "find"]}, [], "find+find"),
        ({"expected_tools": "find, find"}, ["--several", "any"], "find"),
        ({"tools_triggered": "find, book"}, [], "find+book"),
        ({"tools_triggered": None}, [], "none"),
        ({"expected_skill": "neither"}, [], "none"),
        ({"expected_skill": "neither", "should_not_trigger": ["pay"]}, [], "!pay"),
        ({"expected_tool": "mcp__rail__find", "must_not_use": "mcp__rail__pay"}, [], "find !pay"),
        ({"required_tools": "find, book", "acceptable_tools": "pay"}, ["--several", "any"], "find|book|pay"),
    ],
    ids=range(41),
)
def test_a_rows_label(labels_of, cells, options, label):
    rows = [{"query": "Go", **cells}, {"query": "Pay", "required_tools": ["pay"]}]
    assert labels_of(rows, *options) == [label, "pay"]


@pytest.mark.parametrize(
    "cells",
    [
        {"expected_tools": [FIND]},
        {"expected_tool": json.dumps(FIND)},
        {"expected_tools": str([FIND])},
        {"expected_tool_calls": [{"function": {"name": "find", "arguments": '{"city": "Oslo"}'}}]},
        {"expected_tools": [{"find": {"city": "Oslo", "day": None, "password": "hunter2hunter2"}}]},
        {"expected_tool": "find", "expected_args": {"city": "Oslo"}},
        {"expected_tools": ["find"], "expected_params": {"find": {"city": "Oslo"}}},
        {"expected": {"tool": "find", "args": {"city": "Oslo"}}},
        {"expected": "find", "args": {"city": "Oslo", "day": "<tomorrow>"}},
    ],
    ids=range(9),
)
def test_arguments_are_checked_unless_told_otherwise(project, labels_of, cells):
    labels_of([{"query": "Go", **cells}])
    assert project.steps()[0].expectations == (Expectation("find", {"city": "Oslo"}),)
    assert project.found("arguments-checked") and not project.found("unused-columns")
    assert labels_of([{"query": "Go", **cells}], "--no-args") == ["find"]
    assert project.steps()[0].expectations == ()


def test_the_import_says_how_it_read_the_table(project, labels_of):
    rows = [
        {"query": "A", "expected_tools": ["find", "book"], "max_steps": 3, "empty": None},
        {"query": "B", "expected_tools": None, "metadata": {"category": "chat, small", "level": 1}},
        {"query": "C"},
    ]
    assert labels_of(rows) == ["find|book", "none"]
    assert project.steps()[1].tags == ("chat, small",)
    assert all(map(project.found, ("any-of-several", "null-as-no-tool", "rows-without-label")))
    assert project.found("unused-columns")["columns"] == "max_steps, metadata.level"


def test_a_case_with_a_tool_that_the_catalog_lacks_is_skipped_and_listed(project, labels_of):
    rows = [
        {"id": "a", "query": "A", "expected_tools": [FIND, {"name": "fly"}]},
        {"id": "b", "query": "B", "expected_tools": ["find", "fly"]},
        {"id": "c", "query": "C", "expected_tool": "pay", "forbidden_tools": ["pay"]},
        {"id": "d", "query": "D", "expected_tool": "pay"},
    ]
    assert labels_of(rows) == ["pay"]
    assert project.found("cases-skipped")["cases"] == "a, b"
    assert project.found("outside-catalog")["tools"] == "fly (2)"
    project.catalog("find", "fly", "pay")
    project.run("set.json", "--catalog", "tools.json")
    assert project.labels() == ["find+fly", "find|fly", "pay"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"expected_tool": "find", "forbidden_tools": ["swim"]}, "forbids swim, which the catalog lacks"),
        ({"expected_tool": "find", "never_pick": ["pay"]}, "`never_pick` names tools"),
        ({"expected_tool": "find", "required_tools": ["pay"]}, "`required_tools` and another column"),
        ({"required_tools": "find, pay", "acceptable_tools": "book"}, "add --several any"),
        ({"expected_tool": "find", "query": ""}, "has no text under `query`"),
    ],
    ids=range(5),
)
def test_a_label_that_would_be_lost_refuses_the_file(project, cells, message):
    rows = [{"query": "Hi", "expected_tool": "find"}, {"query": "Go", **cells}]
    assert message in project.refused("set.json", rows, "--catalog", project.catalog("find", "book", "pay"))


def test_every_column_of_a_table_with_our_own_names_is_read(project, labels_of):
    text = 'request,expected,category,context,alternatives\nGo,"find, none",trips,It is late.,book\n'
    assert labels_of(text, name="set.csv") == ["find|no_tool|book"]
    assert (project.steps()[0].user, project.steps()[0].tags) == ("It is late.\n\nGo", ("trips",))


def test_matchers_become_a_schema(project, labels_of):
    args = {"city": "Oslo", "note": {"$contains": "a.b"}, "seats": {"$gte": 2}, "day": {"$near": "May"}}
    labels_of([{"query": "Go", "expected_tools": [{"name": "find", "args": args}]}])
    properties = {"note": {"pattern": r"a\.b"}, "seats": {"minimum": 2}, "day": {}}
    schema = {"required": ["note", "seats", "day"], "properties": properties}
    assert project.steps()[0].expectations == (Expectation("find", {"city": "Oslo"}, schema),)
    assert project.found("unknown-matcher")["matcher"] == "$near"


def test_a_test_set_of_messages_is_never_read_as_a_log(project, labels_of):
    messages = [*EARLIER, {"role": "user", "content": "Book it"}]
    rows = [{"messages": messages, "gold_action": [{"functionName": "book"}]}]
    assert "--expected-column gold_action" in project.refused("set.json", rows)
    assert labels_of(rows, "--expected-column", "gold_action") == ["book"]
    assert labels_of([{"messages": messages, "expectedCall": [{"functionName": "pay"}]}]) == ["pay"]


@pytest.mark.parametrize(("rows", "flags"), [(300, {None, False}), (301, {True})])
def test_a_long_table_is_a_sample(project, labels_of, rows, flags):
    table = [{"query": f"Find {number}", "expected_tool": "find"} for number in range(rows)]
    table[0]["history"] = EARLIER
    labels_of(table)
    assert {run.sample for run in project.runs()} == flags


@pytest.mark.parametrize("key", ["cases", "tests"])
def test_a_system_prompt_above_the_rows_is_kept(project, labels_of, key):
    labels_of({"systemPrompt": "You book trains.", key: [{"query": "Go", "expected_tool": "find"}]})
    assert "context: You book trains." in project.paths()[0].read_text()


def test_expect_among_rows_with_another_label_is_doubted(project, labels_of):
    rows = [{"query": "A", "expect": "out_of_scope"}, {"query": "B", "expected_tool": "find"}]
    labels_of(rows)
    assert project.found("mixed-label-columns")
    assert labels_of(rows, "--expected-column", "expected_tool") == ["find"]


def test_a_table_saved_column_by_column_is_no_conversation(labels_of):
    assert labels_of({"question": ["A", "B"], "expected_tool": ["find", "book"]}) == ["find", "book"]


def test_one_file_may_hold_the_tools_and_their_tests(project):
    tools = [{"name": name, "description": f"To {name}."} for name in ("find", "pay")]
    content = {"tools": tools, "tests": [{"query": "Go", "expected_tool": "find"}]}
    project.imported("set.json", content, "--catalog", "set.json")
    assert project.suite().routed[0].catalog.names == ("find", "pay")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ({"find": ["Trains to Oslo?"]}, "--format table"),
        (
            {"name": "A", "description": "B", "tests": [{"prompt": "Go", "tool": "find"}]},
            "--expected-column tool",
        ),
        ([{"input": "Go", "want": {"firstTool": "find"}}], "--expected-column want.firstTool"),
        ([{"input": "Go", "skill": "pay", "expected_owner": "find"}], "--expected-column expected_owner"),
    ],
    ids=range(4),
)
def test_a_refusal_gives_the_option_that_works(project, labels_of, content, options):
    assert options in project.refused("t.json", content)
    assert labels_of(content, *options.split(), name="t.json") == ["find"]


@pytest.mark.parametrize("key", ["steps", "cases"])
def test_a_case_file_is_not_taken_for_a_table(project, key):
    assert "needs no import" in project.refused("t.json", {key: [{"user": "Go", "expect": ["find"]}]})


def test_earlier_messages_make_a_run_of_their_own(project, labels_of):
    used = [{"role": "tool_use", "tool": "find", "input": {"a": 1}}, {"role": "tool_result", "content": "t9"}]
    rows = [
        {"id": "alone", "query": "Hi", "expected_tools": []},
        {
            "id": "then",
            "query": "Book it",
            "history": EARLIER + used,
            "expected_tool": "book",
            "category": "c",
        },
    ]
    assert sorted(labels_of(rows)) == ["book", "none"]
    (run,) = (run for run in project.runs() if not run.independent)
    assert Path("cases/set/then.yaml").exists() and run.tags == ("c",)
    assert [(step.user, step.calls, bool(step.skip)) for step in run.steps] == [
        ("Trains to Oslo?", (Call("find", {"a": 1}, "t9"),), True),
        ("Book it", (), False),
    ]


@pytest.mark.parametrize(
    ("row", "labels"),
    [
        ({"turns": ["Hi", "Book it"], "expected_tool": "book"}, ["book"]),
        (
            {
                "turns": [
                    {"user": "Hi", "expect": "clarification"},
                    {"user": "Book it", "expected_tool": "book"},
                ]
            },
            ["none", "book"],
        ),
        ({"turns": [{"input": "Hi"}, {"input": "Book it", "expected_tool": "book"}]}, ["book"]),
        (
            {
                "query": "Hi",
                "expected_tool": "find",
                "turns": [{"query": "Book it", "expected_tool": "book"}],
            },
            ["find", "book"],
        ),
        ({"messages": [*EARLIER, {"role": "user", "content": "Book it"}], "expected_tool": "book"}, ["book"]),
        (
            {
                "conversation": [
                    *EARLIER,
                    {"role": "user", "content": "Book it", "expected_tool": "book"},
                    EARLIER[1],
                ]
            },
            ["book"],
        ),
    ],
    ids=range(6),
)
def test_turns_are_steps_of_one_run(project, labels_of, row, labels):
    assert labels_of([row]) == labels
    (run,) = project.runs()
    assert (len(run.steps), run.steps[-1].user) == (2, "Book it")
    assert [call.tool for call in run.steps[0].calls] == [name for name in labels[:-1] if name != "none"]


def test_a_log_that_notes_what_was_expected_is_still_a_log(project, labels_of):
    labels_of([{"question": "Trains to Oslo?", "messages": [*EARLIER, CALL], "expected_tool": "find"}])
    assert "as chat" in project.out


def test_a_request_never_sees_its_own_answer(project, labels_of):
    assert labels_of([{"request": "Trains to Oslo?", "messages": EARLIER, "expected": "find"}]) == ["find"]
    assert [len(run.steps) for run in project.runs()] == [1]


def test_rows_under_a_second_key_are_not_lost(labels_of):
    rows = {key: [{"query": key, "expected_tool": "find"}] for key in ("cases", "edge_cases")}
    assert labels_of(rows) == ["find", "find"]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (
            "query: A\n  prompt: B\n  expected_tool: a",
            [],
            "t.yaml:4: has both `query` and `prompt`; choose one",
        ),
        ("query: A\n  expected_tool: a\n  expected_tools: [b]", [], "with --expected-column"),
        ("query: A\n  expected_tools: [[a, b], [c]]", [], "t.yaml:4: `expected_tools` holds lists within"),
        ("query: A\n  expected_tool: a\n  expect_no_tool: true", [], "`expect_no_tool` says that none"),
        ("query: A\n  expect_no_tool: maybe", [], "write true or false"),
        ("query: A\n  expected_tool: '{\"name\": '", [], "is not valid JSON"),
        ("query: A\n  expected: The first train leaves at nine", [], "holds a sentence"),
        ("query: A", ["--expected-column", "tol"], "check the spelling of `tol`"),
    ],
    ids=range(8),
)
def test_an_unclear_row_is_refused_with_its_line(project, row, options, message):
    assert message in project.refused(
        "t.yaml", f"tests:\n- query: Hi\n  expected_tool: a\n- {row}\n", *options
    )


def test_yaml_in_a_folder_is_imported_only_if_it_is_a_test_set(project):
    project.write(
        "evals/set.yaml", "- {id: 1.10, query: A, expected_tool: a}\n- {id: 1.1, query: B, expected_tool: a}"
    )
    project.write("evals/ci.yaml", "jobs: !include x")
    for _ in range(2):
        project.run(".")
    assert [step.id for step in project.steps()] == ["1.10", "1.1"]
    assert "ci.yaml" not in project.err and "set.yaml" not in project.err


@pytest.mark.parametrize(
    ("edit", "cells", "label"),
    [
        ("expect_all: [find, pay]", {"expected_tool": "book"}, "find+pay"),
        ("expect: [pay]", {"expected_tools": [FIND, {"name": "book"}]}, "pay"),
        ("expect: [find]\n  forbid: [pay]", {"expected_tool": "book"}, "book !pay"),
        ("expect: [find]\n  forbid: [pay]", {"expected_tool": "find", "forbid": "book"}, "find !pay"),
        ("expect: [find]\n  forbid: [pay]", {"expected_tool": "pay"}, "find !pay"),
    ],
    ids=range(5),
)
def test_importing_again_keeps_the_users_label(project, labels_of, edit, cells, label):
    labels_of([{"query": "Go", "expected_tool": "find"}])
    (path,) = project.paths()
    path.write_text(path.read_text().replace("expect:\n  - find", f"{edit}\n  repeat: 3"))
    assert labels_of([{"query": "Go", **cells}]) == [label]
    assert project.steps()[0].repeat == 3


@pytest.mark.parametrize("key", ["cases", "examples"])
def test_labels_in_a_second_list_are_not_dropped(project, key):
    tests = {
        key: [{"prompt": "Go", "expected_tool": "find"}],
        "safety": [{"say": "Hi", "must_not_call": ["pay"]}],
    }
    assert "has no text under" in project.refused("set.json", tests)


def test_arguments_that_are_not_read_are_listed(project, labels_of):
    labels_of([{"prompt": "Go", "expected_tools": [{"name": "find", "args_contain": {"id": 1}}]}])
    assert project.found("unused-columns")["columns"] == "expected_tools.args_contain"
