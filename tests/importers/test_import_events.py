from pathlib import Path

import pytest

from pytest_jev.base.run import Call
from pytest_jev.importers.timestamps import nanoseconds

MODEL = {"event": "model_call"}


def call(tool, **more):
    return {"event": "tool_call", "tool": tool, **more}


def result(text, **more):
    return {"event": "tool_result", "result": text, **more}


def log(*events):
    return [
        {"timestamp": f"2026-01-01T00:00:00.{n:06}Z", "run": "r", "agent": "dev"} | e
        for n, e in enumerate(events)
    ]


def test_every_kind_of_event_in_any_order(project):
    events = log(
        {"event": "context", "text": "Be brief."},
        {"event": "catalog", "tools": [{"name": n, "description": "Does."} for n in "abc"]},
        {"event": "user", "text": "Hi", "mood": "unknown"},
        {"event": "decision", "tool": "c"},
        MODEL,
        call("a", call_id="1", args={"n": 1}),
        call("b", call_id="2"),
        result("of b", call_id="2", ok=True),
        result("of a", call_id="1", ok=True),
        {"event": "decision", "tool": "c"},
        MODEL | {"text": "Done."},
        {"event": "failure", "tool": "b"},
    )
    (run,) = project.imported("log.jsonl", events[::-1])
    assert (run.agent, run.context, run.group) == ("dev", "Be brief.", "r")
    assert [(s.user, s.text, s.calls) for s in run.steps] == [
        ("Hi", None, (Call("a", {"n": 1}, "of a", True), Call("b", None, "of b", False))),
        (None, "Done.", ()),
    ]
    assert not project.err


def test_a_failure_names_its_call(project):
    events = log(MODEL, call("a", call_id="1"), call("a", call_id="2"), {"event": "failure", "call_id": "1"})
    assert [c.ok for c in project.imported("log.jsonl", events)[0].steps[0].calls] == [False, None]


@pytest.mark.parametrize(
    ("events", "results"),
    [
        ([call("a"), call("a"), result("x", tool="a")], [None, "x"]),
        ([call("a"), call("b"), result("x")], [None, "x"]),
        ([call("a"), MODEL, call("a"), result("x", tool="a")], [None, "x"]),
        ([call("a"), call("a"), result("x", tool="a"), result("y", tool="a")], ["x", "y"]),
        ([call("a"), call("b"), result("y", tool="b"), result("x", tool="a")], ["x", "y"]),
        ([call("a", call_id="1"), call("a", call_id="2"), result("x", call_id="1")], ["x", None]),
    ],
)
def test_a_call_without_a_result_does_not_take_the_next_one(project, events, results):
    (run,) = project.imported("log.jsonl", log(MODEL, *events))
    assert [call.result for step in run.steps for call in step.calls] == results


def test_agents_keep_their_own_steps(project):
    qa = {"agent": "qa"}
    events = log(
        {"event": "user", "text": "Hi", "agent": None}, MODEL, MODEL | qa, call("a"), call("b") | qa, MODEL
    )
    runs = project.imported("log.jsonl", events)
    assert project.tools() == [[["a"], []], [["b"]]]
    assert [(run.agent, run.group, run.steps[0].user) for run in runs] == [
        ("dev", "r", "Hi"),
        ("qa", "r", "Hi"),
    ]


def test_a_home_made_csv(project):
    text = (
        "Agent export\r\n\r\nTime;Session ID;Event Type;Tool Name;Arguments;Output;Success\r\n"
        '1767225600,000003;7;tool.call;a;"{""n"": 1}";;\r\n'
        "1767225600,000001;7;LLM Request;;;;\r\n"
        "1767225600,000002;7;LLM Response;;;;\r\n"
        "1767225600,000004;7;TOOL_RESULT;a;;no;FALSE\r\n"
        "1767225600,000005;7;heartbeat;;;;\r\n"
    )
    (run,) = project.imported("log.csv", text)
    assert [step.calls for step in run.steps] == [(Call("a", {"n": 1}, "no", False),)]
    assert "log.csv:8: has events of the unknown kind 'heartbeat'" in project.err


@pytest.mark.parametrize(
    "written",
    [
        "2026-01-31T13:00:00.000001Z",
        "2026-01-31 14:00:00,000001 +01:00",
        "2026/1/31 1:00:00.000001 pm UTC",
        "31.01.2026 13:00:00.000001",
        "1/31/26 13:00:00.000001",
        "31 Jan 2026 13:00:00.000001",
        "January 31, 2026 13:00:00.000001",
        1769864400.000001,
        "1769864400000.001",
        1769864400000001,
        1769864400000001000,
    ],
)
def test_times_keep_their_microseconds(written):
    assert nanoseconds(written) == 1769864400000001000


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([call("a"), result("x")], "log.jsonl:1: has tool calls before any model_call"),
        ([MODEL, call("")], "log.jsonl:2: is a tool call without a `tool`"),
        ([MODEL | {"timestamp": "noon"}], "log.jsonl:1: cannot read the time 'noon'"),
        ([MODEL | {"timestamp": f"0{day}/02/2026 10:00"} for day in (1, 2)], "could be either way"),
    ],
)
def test_a_log_that_cannot_give_steps(project, events, message):
    assert message in project.refused("log.jsonl", log(*events))


def test_a_rotated_log_gives_each_run_once(project):
    events = log(MODEL, call("a"), result("x"), MODEL)
    events = [event | {"writer": "jev-routing", "version": 1} for event in events]
    project.imported("logs/now.jsonl", events[:2])
    project.write("logs/now.jsonl.1", Path("logs/now.jsonl").read_text())
    project.write("logs/now.jsonl", events[2:])
    project.run("logs")
    assert [[step.calls for step in run.steps] for run in project.runs()] == [[(Call("a", None, "x"),), ()]]


def test_only_our_own_writer_s_version_counts(project):
    assert "upgrade" in project.refused("log.jsonl", log(MODEL | {"writer": "jev-routing", "version": 2}))
    assert (
        len(project.imported("log.jsonl", log(MODEL | {"version": 2}, {"event": "tool_call", "tool": "a"})))
        == 1
    )
