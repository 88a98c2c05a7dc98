import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jev.cli.main import main

CALLS = [{"id": "1", "function": {"name": "a", "arguments": "{}"}}]
MESSAGES = [{"role": "user", "content": "Café"}, {"role": "assistant", "tool_calls": CALLS}]
LINE = json.dumps({"messages": MESSAGES}, ensure_ascii=False) + "\n"


def test_a_line_torn_inside_a_character_is_reported_and_the_rest_imported(project):
    Path("log.jsonl").write_bytes(LINE.encode() + LINE.encode().partition(b"\xa9")[0])
    project.run("log.jsonl")
    assert project.tools() == [[["a"]]]
    assert "log.jsonl:2: the last line is cut short" in project.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINE + '{"mess\n' + LINE, "log.jsonl:2: is not valid JSON"),
        (LINE + "[" * 100_000 + "\n" + LINE, "log.jsonl:2: is nested deeper"),
        (LINE + LINE.replace("}\n", ",}\n"), "log.jsonl:2: is not valid JSON"),
        (LINE + "7\n", "log.jsonl:2: holds a value that is not a JSON object"),
        (LINE.replace('"name"', '"x"'), "log.jsonl:1: has a tool call without a name"),
        ('{"colour": "red"}', "its keys: colour"),
        (json.dumps(MESSAGES[:1]), "holds no model calls"),
        ("", "holds no records"),
    ],
    ids=range(8),
)
def test_a_bad_log_is_refused_and_nothing_is_written(project, text, message):
    assert message in project.refused("log.jsonl", text)


def test_a_line_past_the_limit_is_refused(project, monkeypatch):
    monkeypatch.setattr("pytest_jev.importers.records.MAX_FILE_BYTES", 50)
    assert "log.jsonl:1: is over the limit" in project.refused("log.jsonl", LINE)


def test_deep_and_odd_arguments_still_load(project):
    arguments = '{"n": NaN, "s": "\\ud800", "deep": ' + "[" * 100 + "]" * 100 + "}"
    (run,) = project.imported("log.jsonl", LINE.replace('"{}"', json.dumps(arguments)))
    assert run.steps[0].calls[0].args["n"] == "nan"
    assert "Clipped 1 " in project.out


def test_other_files_in_a_folder_are_passed_over(project):
    project.write("logs/notes.json", {"colour": "red"})
    project.write("logs/README.md", "# Logs")
    project.write("logs/agent.out", LINE)
    project.run("logs")
    assert project.tools() == [[["a"]]]
    assert "left out: logs/notes.json" in project.err
    assert "README" not in project.err


def test_missing_paths_and_catalogs(project):
    project.run("nowhere.jsonl", status=2)
    assert "nowhere.jsonl: does not exist" in project.err
    assert "--catalog typo is not a file" in project.refused("log.jsonl", LINE, "--catalog", "typo")


def test_the_format_can_be_forced(project):
    record = {"messages": MESSAGES, "request": "Hi", "expected": "b"}
    project.imported("log.jsonl", [record], "--format", "chat")
    assert project.tools() == [[["a"]]]


_USE = {"type": "tool_use", "id": "1", "name": "a", "input": {}}
_ATTRIBUTES = [
    {"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}},
    {"key": "gen_ai.output", "value": "x"},
]
SAMPLES = [
    {
        "messages": MESSAGES,
        "tools": [{"function": {"name": "a", "parameters": {}}}],
        "task_id": 1,
        "reward": 1,
    },
    {"request": {"messages": MESSAGES, "system": "x"}, "response": {"id": "r", "content": [_USE]}},
    {"type": "assistant", "sessionId": "s", "uuid": "u", "message": {"id": "m", "content": [_USE]}},
    {"type": "response_item", "payload": {"type": "function_call", "name": "a", "call_id": "1"}},
    {
        "schema_version": "ATIF-v1",
        "agent": {"name": "x"},
        "steps": [{"source": "agent", "tool_calls": CALLS}],
    },
    {
        "spans": [
            {"traceId": "t", "spanId": "s", "start_time": 1, "status": {"code": 1}, "attributes": _ATTRIBUTES}
        ]
    },
    {"id": "x", "question": [MESSAGES[:1]], "function": [{"name": "a"}], "ground_truth": [{"a": {"n": [1]}}]},
    {"id": "x", "request": "Hi", "expected": ["a"], "tags": "t"},
    {"event": "model_call", "run": "r", "agent": "x", "timestamp": 1, "tools": ["a"], "text": "Hi"},
    {
        "query": "Hi",
        "context": MESSAGES,
        "turns": [
            {"input": "Go", "expected_tools": [{"name": "a", "args": {"n": 1}}], "forbidden_tools": ["b"]}
        ],
    },
    {"skill": "a", "evals": [{"query": "Hi", "should_trigger": True}], "should_not_trigger": ["Ho"]},
    {
        "prompts": ["{{q}}"],
        "defaultTest": {"assert": [{"type": "not-skill-used", "value": {"pattern": "b*"}}]},
        "tests": [
            {"vars": {"q": "Hi"}, "assert": [{"type": "trajectory:tool-sequence", "value": ["a", "b"]}]}
        ],
    },
    {"sessionId": "s", "log": [{"id": "1", "message": message} for message in MESSAGES]},
]
WRONG = [None, True, -1, 1e308, 10**200, "", " ", "x", "\ud800", "[", [], [None], [[]], [{}], {}, {"x": {}}]


def changed(value, data):
    """The value with one part of it replaced by something of another type."""
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy, inner = value.copy(), value[key]
    goes_deeper = inner and isinstance(inner, dict | list) and data.draw(st.integers(0, 3))
    copy[key] = changed(inner, data) if goes_deeper else data.draw(st.sampled_from(WRONG))
    return copy


@given(st.sampled_from(SAMPLES), st.data())
def test_a_damaged_record_is_refused_or_gives_a_suite_that_loads(project, sample, data):
    shutil.rmtree("cases", ignore_errors=True)
    status = main(["import", project.write("log.jsonl", [sample, changed(sample, data)])])
    assert (status, bool(project.suite().cases)) in ((0, True), (2, False))
