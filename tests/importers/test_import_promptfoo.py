from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from pytest_jev.base.run import Expectation


def check(kind, value, **more):
    return {"type": kind, "value": value, **more}


def used(value):
    return check("trajectory:tool-used", value)


@pytest.mark.parametrize(
    ("assertions", "label", "in_order", "only"),
    [
        ([check("tool-call-f1", "find, book")], "find+book", False, True),
        ([check("tool-call-f1", ["find", "book"], threshold=0.8)], "find+book", False, False),
        ([check("tool-call-f1", ["find", "book"], threshold=0.6)], "find|book", False, False),
        ([check("not-tool-call-f1", ["pay"])], "!pay", False, False),
        (
            [check("skill-used", "trips:find"), check("not-skill-used", ["book", "pay"])],
            "find !book !pay",
            False,
            False,
        ),
        ([used("mcp__rail__find"), used({"name": "pay", "max": 0})], "find !pay", False, False),
        ([used({"pattern": "????", "min": 1})], "find|book", False, False),
        ([check("not-trajectory:tool-used", {"pattern": "P*"})], "!pay", False, False),
        (
            [check("trajectory:tool-sequence", {"steps": ["find", "book"]}), used("book")],
            "find+book",
            True,
            False,
        ),
        (
            [check("trajectory:tool-sequence", {"mode": "exact", "steps": ["find", "find"]})],
            "find+find",
            True,
            True,
        ),
        ([check("trajectory:step-count", {"type": "tool", "max": 0})], "none", False, False),
        (
            [{"type": "assert-set", "threshold": 0.5, "assert": [used("find"), used("pay")]}],
            "find|pay",
            False,
            False,
        ),
        (
            [{"type": "assert-set", "assert": [used("find")]}, used("pay") | {"weight": 0}],
            "find",
            False,
            False,
        ),
        ([used({"name": "find", "max": 2})], "find", False, False),
        (
            [used({"name": "find", "min": 2}), used({"name": "book", "min": 0, "max": 1})],
            "find+find",
            False,
            False,
        ),
    ],
    ids=range(15),
)
def test_assertions_become_a_label(project, labels_of, assertions, label, in_order, only):
    tests = [{"vars": {"ask": "Go"}, "assert": assertions}, {"vars": {"ask": "Pay"}, "assert": [used("pay")]}]
    assert labels_of(tests) == [label, "pay"]
    step = project.steps()[0]
    assert (step.user, step.in_order, step.only) == ("Go", in_order, only)


def test_arguments_are_filled_in_from_variables(project, labels_of):
    wanted = {"name": "find", "args": {"city": "{{ city }}", "trace_id": 1}, "ignore": "*_id"}
    assertions = [
        used("find"),
        check("trajectory:tool-args-match", wanted),
        check("not-trajectory:tool-args-match", {"name": "pay", "arguments": {"card": "old"}}),
    ]
    tests = [{"vars": {"query": "Go", "city": "Oslo"}, "assert": assertions}]
    labels_of(tests)
    (step,) = project.steps()
    assert step.expectations == (Expectation("find", {"city": "Oslo"}),)
    assert step.forbid == (Expectation("pay", {"card": "old"}),)
    assert labels_of(tests, "--no-args") == ["find"]


CONFIGURATION = """\
prompts: [file://prompt.json]
providers: [echo]
defaultTest:
  assert: [{$ref: '#/shared/never'}]
shared:
  never: {type: not-trajectory:tool-used, value: pay}
tests:
- file://more/*.yaml
- file://sheet.csv
- file://make.py:tests
- vars: {city: [Oslo, Bergen]}
  assert: [{type: tool-call-f1, value: [find]}]
"""


def test_a_configuration_with_its_files(project):
    project.write("e/promptfooconfig.yaml", CONFIGURATION)
    project.write(
        "e/prompt.json",
        [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "To {{city}}"}],
    )
    project.write("e/more/a.yaml", "- vars: {city: Rome}\n  assert: [{type: skill-used, value: book}]")
    project.write("e/sheet.csv", "city,__expected\nParis,trajectory:tool-used: book\n")
    project.write("e/make.py", "open('ran', 'w')")
    project.run("e", "--catalog", project.catalog("find", "book", "pay"))
    (run,) = project.runs()
    assert [step.user for step in run.steps] == ["To Rome", "To Paris", "To Oslo", "To Bergen"]
    assert project.labels() == ["book !pay", "book !pay", "find !pay", "find !pay"]
    assert run.context == "Be brief."
    assert "make.py:tests, which is never run" in project.err and not Path("ran").exists()


def test_a_check_in_code_is_reported_and_never_guessed_at(project, labels_of):
    in_code = {
        "vars": {"query": "A", "expected_tool": "find"},
        "assert": [check("javascript", "calls('find')")],
    }
    assert "its assertions: javascript" in project.refused("tests.json", [in_code])
    from_file = {"vars": {"query": "B"}, "assert": [check("tool-call-f1", "file://tools.js")]}
    assert labels_of([in_code, from_file, {"vars": {"query": "C"}, "assert": [used("pay")]}]) == ["pay"]
    assert "javascript (1), tool-call-f1 (1)" in project.out and "2 steps `skip`" in project.out


def test_an_unclear_request_is_asked_for(project, labels_of):
    tests = [{"vars": {"topic": "Go", "tone": "dry"}, "assert": [used("find")]}]
    assert "topic, tone; name the request's with --request-column" in project.refused("tests.json", tests)
    labels_of(tests, "--request-column", "vars.topic")
    assert project.steps()[0].user == "Go"


def test_context_and_earlier_messages_reach_the_request(project, labels_of):
    said = [
        {"role": role, "content": text}
        for role, text in (("user", "Hi"), ("assistant", "Yes?"), ("user", "Go"))
    ]
    variables = [{"query": "Go", "context": "It is late.", "tone": "dry"}, {"messages": said}]
    assert labels_of([{"vars": each, "assert": [used("find")]} for each in variables]) == ["find", "find"]
    users = sorted([step.user for step in run.steps] for run in project.runs())
    assert users == [["Hi", "Go"], ["It is late.\n\nGo"]]
    assert project.found("unused-columns")["columns"] == "vars.tone"


@pytest.mark.parametrize(("variables", "request_"), [({}, "Find a train."), ({"query": "Go"}, "Go")])
def test_a_prompt_without_variables_is_the_request_of_a_test_without_any(
    project, labels_of, variables, request_
):
    test = {"vars": variables, "assert": [{"type": "skill-used", "value": "find"}]}
    assert labels_of({"prompts": ["Find a train."], "providers": ["echo"], "tests": [test]}) == ["find"]
    assert project.steps()[0].user == request_


@pytest.mark.parametrize(
    ("threshold", "weight", "labels"),
    [(1, 1, ["find+book"]), (0.5, 1, ["find|book"]), (0.7, 3, ["find"]), (0, 1, [])],
)
def test_a_threshold_lets_assertions_fail(labels_of, threshold, weight, labels):
    test = {"vars": {"ask": "Go"}, "assert": [used("find") | {"weight": weight}, used("book")]}
    other = {"vars": {"ask": "Pay"}, "assert": [used("pay")]}
    assert labels_of([test | {"threshold": threshold}, other]) == [*labels, "pay"]


def test_options_shape_the_request(project, labels_of):
    labels_of(
        {
            "prompts": ["{{ask}}"],
            "defaultTest": {"options": {"prefix": "In {{city}}: "}, "vars": {"city": "Oslo"}},
            "tests": [
                {"vars": {"ask": "Go"}, "options": {"suffix": " now"}, "assert": [used("find")]},
                {
                    "vars": {"ask": ["a", "b"]},
                    "options": {"disableVarExpansion": True},
                    "assert": [used("pay")],
                },
            ],
        }
    )
    assert [step.user for step in project.steps()] == ["In Oslo: Go now", 'In Oslo: ["a", "b"]']


def test_a_pattern_of_files_gives_a_test_for_each(project, labels_of):
    for name in "ab":
        project.write(f"asks/{name}.txt", f"Find {name}")
    tests = [{"vars": {"ask": "file://asks/*.txt"}, "assert": [used("find")]}]
    labels_of(tests)
    assert [step.user for step in project.steps()] == ["Find a", "Find b"]
    tests.append({"vars": {"ask": "file://gone/*.txt"}, "assert": [used("pay")]})
    assert "missing or not text" in project.refused("set.json", tests)


@pytest.mark.parametrize(
    ("args", "is_met"),
    [
        ({"at": {"city": "Oslo"}, "trace_id": 1}, True),
        ({"at": {"city": "Oslo"}, "day": 1}, False),
        ({"at": {"city": "Oslo", "day": 1}}, False),
    ],
)
def test_an_exact_match_allows_no_other_argument(project, labels_of, args, is_met):
    wanted = {"name": "find", "mode": "exact", "args": {"at": {"city": "Oslo"}}, "ignore": "*_id"}
    labels_of(
        [{"vars": {"ask": "Go"}, "assert": [used("find"), check("trajectory:tool-args-match", wanted)]}]
    )
    (entry,) = project.steps()[0].expectations
    assert Draft202012Validator(entry.args_schema).is_valid(args) == is_met


def test_a_variable_named_password_reaches_no_file(project, labels_of):
    wanted = {"name": "find", "args": {"word": "{{password}}", "city": "Oslo"}}
    test = {"vars": {"password": "swordfish"}, "assert": [check("trajectory:tool-args-match", wanted)]}
    labels_of({"prompts": ["Use {{password}}"], "tests": [test]})
    assert "swordfish" not in str(project.files()) + project.out
    (step,) = project.steps()
    assert step.expectations == (Expectation("find", {"city": "Oslo"}),)
    test["vars"]["password"] = "another"
    labels_of({"prompts": ["Use {{password}}"], "tests": [test]})
    assert project.steps() == [step]


def test_a_pattern_that_matches_no_tool_weakens_no_label(project, labels_of):
    tests = [
        {"vars": {"ask": "Go"}, "assert": [used("find"), used({"pattern": "zap*"})]},
        {"vars": {"ask": "Pay"}, "assert": [used({"name": "pay", "max": 2})]},
    ]
    assert labels_of(tests) == ["pay"]
    assert project.found("cases-skipped") and "max of" in project.found("unread-assertions")["kinds"]
    tests[0]["assert"][1]["type"] = "not-trajectory:tool-used"
    assert "forbids zap*" in project.refused("set.json", tests, "--catalog", "tools.json")
