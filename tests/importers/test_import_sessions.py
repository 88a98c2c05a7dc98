import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pytest_jev.base.run import Call

USER = {"role": "user", "content": "Trains to Oslo?"}
DONE = {"role": "assistant", "content": "One, at nine."}
RESULT = {"role": "toolResult", "toolCallId": "c1", "toolName": "find", "content": "t9", "isError": False}


def calling(*tools, call_id="c1"):
    parts = [{"type": "toolCall", "id": call_id, "name": tool, "arguments": {"a": 1}} for tool in tools]
    return {"role": "assistant", "content": parts}


def wrapped(number, parent, message):
    return {"type": "message", "id": f"e{number}", "parentId": parent and f"e{parent}", "message": message}


def test_wrapped_messages_on_their_last_branch(project):
    lines = [
        {"type": "session", "id": "trip-1"},
        wrapped(1, None, USER),
        wrapped(2, 1, calling("pay", call_id="c0")),
        wrapped(3, 2, RESULT | {"toolCallId": "c0"}),
        {"type": "model_change", "id": "e4", "parentId": "e1"},
        wrapped(5, 4, {"role": "assistant", "content": "On", "stopReason": "aborted"}),
        wrapped(6, 5, calling("find")),
        wrapped(7, 6, RESULT),
        wrapped(8, 7, DONE),
    ]
    (run,) = project.imported("logs/one.jsonl", lines)
    assert [step.calls for step in run.steps] == [(Call("find", {"a": 1}, "t9", True),), ()]
    assert project.paths() == [Path("cases/logs/trip-1.yaml")]
    assert "one.jsonl:3: has a branch" in project.err


def test_wrappers_that_look_like_events_or_stand_in_a_document(project):
    messages = [USER, calling("find"), RESULT, DONE]
    project.write("logs/a.jsonl", [{"type": m["role"], "timestamp": 1, "payload": m} for m in messages])
    state = {
        "toolCallId": "c1",
        "toolCall": {"id": "c1", "function": {"name": "find"}},
        "output": [{"content": "t9"}],
    }
    silent = {"message": {"role": "assistant", "content": ""}}
    project.write(
        "logs/b.json",
        {"log": [{"message": USER}, silent | {"toolCallStates": [state]}, {"message": DONE}, silent]},
    )
    project.run("logs")
    assert project.labels() == ["find", "none"] * 2
    assert [run.steps[0].calls[0].result for run in project.runs()] == ["t9", "t9"]


def test_a_record_about_a_tool_keeps_a_step_from_the_label_no_tool(project):
    lines = [{"message": USER}, {"message": DONE}, {"type": "tool_ran"}, {"message": calling("find")}]
    project.imported("log.jsonl", lines)
    assert project.labels() == ["find"]


def test_gemini_cli_without_its_header(project):
    call = {"id": "c1", "name": "find", "status": "success"}
    entries = [{"type": "user", "content": "Hi"}, {"type": "gemini", "toolCalls": [call]}]
    project.imported("log.jsonl", [entry | {"timestamp": 1} for entry in entries])
    assert project.labels() == ["find"] and "as gemini-cli" in project.out


@pytest.mark.parametrize(
    ("later", "labels"),
    [
        ([calling("find"), DONE], ["find", "none"]),
        ([calling("find"), RESULT, DONE], ["find", "find", "none"]),
        ([USER, calling("find")], ["find", "find"]),
        ([calling("pay")], ["find", "pay"]),
    ],
    ids=["logged again", "answered again", "asked again", "another call"],
)
def test_a_call_after_its_result(project, later, labels):
    project.imported("log.json", [USER, calling("find"), RESULT, *later])
    assert project.labels() == labels


@pytest.mark.parametrize("is_in_use", [False, True])
def test_an_sqlite_session_is_read_and_left_as_it_was(project, is_in_use):
    items = [USER, {"type": "function_call", "call_id": "c1", "name": "find"}]
    Path("logs").mkdir()
    with closing(sqlite3.connect("logs/a#b.db")) as database:
        database.execute("pragma journal_mode = wal")
        database.execute("create table mine (id integer primary key, session_id, message_data)")
        rows = [(session, json.dumps(item)) for item in items for session in ("s1", "s2")]
        database.executemany("insert into mine values (null, ?, ?)", rows)
        database.commit()
        if not is_in_use:
            database.close()
        before = sorted(Path("logs").iterdir()), Path("logs/a#b.db").read_bytes()
        project.run("logs")
        assert (sorted(Path("logs").iterdir()), Path("logs/a#b.db").read_bytes()) == before
    assert project.tools() == [[["find"]], [["find"]]]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("log.jsonl.gz", gzip.compress(b"{}"), "gzip"),
        ("set.xlsx", b"PK\x03\x04\xff", "a spreadsheet"),
        ("set.py", b"CASES = [('a', 'b')]", "a program"),
        ("log.pb", b"\x0a\x00\xfe", "a binary file"),
        ("log.txt", b"caf\xe9", "not UTF-8"),
        ("log.db", b"SQLite format 3\0" + b"\xff" * 200, "an SQLite database that cannot be read"),
        ("api.yaml", b"openapi: 3.1.0", "OpenAPI"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_is_told_what_it_is(project, name, content, kind):
    Path(name).write_bytes(content)
    project.run(name, status=2)
    assert kind in project.err and "CSV" not in project.err
