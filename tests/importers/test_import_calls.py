"""A call is counted once, in its own run, under its catalog's name, and is never read as "no tool"."""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_import_producers import CHAT_CALL, LOGS, USER, sse

from pytest_jev.cli.main import main
from pytest_jev.importers.run_builder import UNREAD, WRITTEN
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

DONE = {"role": "assistant", "content": "Done."}
WORDS = {"role": "assistant", "content": "Let me look."}


def calling(*calls):
    blocks = [{"type": "tool_use", "id": id_, "name": name, "input": args} for id_, name, args in calls]
    return {"role": "assistant", "content": blocks}


def line(number, message):
    return {
        "type": message["role"],
        "sessionId": "s",
        "uuid": f"u{number}",
        "message": message | {"id": number},
    }


# What names a call's shape, in keys and in types. The rest of a log stays as it was.
CALL_WORDS = [
    "tool_calls",
    "toolCalls",
    "toolUse",
    "functionCall",
    "tool_use",
    "tool_uses",
    "tool-weather",
    "tool-invocation",
    "toolInvocation",
    "toolInvocations",
    "expected_tool_use",
    "ai.response.toolCalls",
    "function",
    "name",
    "toolName",
    "tool_name",
    "args",
    "arguments",
]
SHAPES = LOGS | {
    "openai": [USER, CHAT_CALL | WORDS, {"role": "tool", "tool_call_id": "1", "content": "rain"}, DONE],
    "anthropic": [USER, calling(("1", "weather", {})), DONE],
}


@settings(max_examples=150)
@given(
    name=st.sampled_from(list(SHAPES)),
    forgotten=st.sets(st.sampled_from(CALL_WORDS), min_size=1) | st.just(set(CALL_WORDS)),
    spelling=st.sampled_from(["zork{}", "next_{}_gen"]),
)
def test_without_knowing_a_calls_shape_no_step_gains_the_label_no_tool(name, forgotten, spelling):
    is_lines = name.endswith(".jsonl")
    text = "\n".join(map(json.dumps, SHAPES[name])) if is_lines else json.dumps(SHAPES[name])
    for word in forgotten:
        new = spelling.format(CALL_WORDS.index(word))
        # Also within JSON that is held as text.
        text = text.replace(f'"{word}"', f'"{new}"').replace(f'"{word}\\"', f'"{new}\\"')
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("pyproject.toml").touch()
        Path("log.jsonl" if is_lines else "log.json").write_text(text)
        Path("tools.json").write_text('[{"name": "weather"}]')
        status = main(["import", "log.jsonl" if is_lines else "log.json", "--catalog", "tools.json"])
        no_tool = [case for case in load_suite(load_settings()).routed if not case.expected]
    assert status in (0, 2)
    # In each log, only the step with these words is without a tool.
    assert all(case.step.text in ("It rains.", "Done.") for case in no_tool)


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([WORDS, {"role": "tool", "content": "rain"}], UNREAD),
        ([WORDS, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "9"}]}], UNREAD),
        ([WORDS, {"role": "user", "content": [{"type": "function_output", "value": "rain"}]}], UNREAD),
        ([WORDS, {"role": "observation", "content": "rain"}], UNREAD),
        ([{"role": "assistant", "content": '<tool_call>{"name": "weather"}</tool_call>'}], WRITTEN),
        ([{"role": "assistant", "content": '{"name": "weather", "arguments": {}}'}], WRITTEN),
        ([{"role": "tool", "tool_call_id": "9", "content": "rain"}, WORDS], UNREAD),
    ],
)
def test_a_step_with_a_sign_of_tool_use_is_skipped_with_the_reason(project, messages, reason):
    (run,) = project.imported("log.json", [USER, CHAT_CALL, USER, *messages, USER, DONE])
    assert [step.skip for step in run.steps] == [None, reason, None]
    assert f"Marked 1 step `skip`: {reason}" in project.out


ODD_CALL = {"type": "plugin_use", "name": "weather", "input": {}}


@pytest.mark.parametrize(
    "messages",
    [
        [WORDS | {"stop_reason": "tool_use"}],
        [WORDS | {"invoked": [{"name": "weather", "params": {}}]}],
        [WORDS | {"type": "tool_call"}],
        [{"role": "assistant", "content": [{"type": "skill_use", "skill": "weather"}]}],
        [WORDS, {"type": "mcp_approval_request", "name": "weather", "arguments": "{}"}],
        [{"role": "assistant", "content": [*calling(("7", "weather", {}))["content"], ODD_CALL]}],
        [{"role": "action", "name": "weather", "args": {}}, calling(("7", "weather", {}))],
    ],
    ids=range(7),
)
def test_a_call_in_an_unknown_shape_refuses_its_file(project, messages):
    runs = [{"messages": [USER, CHAT_CALL]}, {"id": "r2", "messages": [USER, CHAT_CALL, USER, *messages]}]
    message = project.refused("log.jsonl", runs)
    assert "log.jsonl:2: step 2 of the run 'r2'" in message and "export it as" in message


@pytest.mark.parametrize(
    ("lines", "where"),
    [
        ([USER, {"did": {"tool": "weather", "args": {}}}, CHAT_CALL], "log.jsonl:2:"),
        (
            [{"message": USER}, {"type": "tool_run", "tool": "weather", "args": {}}, {"message": CHAT_CALL}],
            "step 1",
        ),
        (
            [{"request": {"messages": [USER]}, "response": {"did": [ODD_CALL]}}, {"messages": [CHAT_CALL]}],
            ":1:",
        ),
        ([{"messages": [USER, {"role": "assistant", "tool_calls": [{"id": "1"}]}]}], "without a name"),
    ],
    ids=range(4),
)
def test_a_call_in_a_record_of_its_own_is_accounted_for(project, lines, where):
    assert where in project.refused("log.jsonl", lines)


def test_in_a_folder_only_the_file_with_an_unread_call_is_left_out(project):
    project.write("logs/a.jsonl", [{"messages": [USER, CHAT_CALL]}])
    odd = {"role": "assistant", "content": [ODD_CALL]}
    project.write("logs/b.jsonl", [{"messages": [USER, CHAT_CALL, DONE]}, {"messages": [USER, odd]}])
    project.run("logs")
    assert project.tools() == [[["weather"]]]
    assert project.found("file-refused")["problem"].startswith("logs/b.jsonl:2:")


@pytest.mark.parametrize(
    ("messages", "cause"),
    [([USER, DONE], "no step has a tool"), ([USER, CHAT_CALL, DONE], "lacks these: weather")],
)
def test_an_import_that_tests_no_tool_is_refused(project, messages, cause):
    assert cause in project.refused("log.json", messages, "--catalog", project.catalog("pay"))
    assert Path("pyproject.toml").read_text() == ""


def test_a_plain_answer_stays_no_tool_beside_counts_and_definitions(project):
    tools = [{"type": "function", "name": "weather", "parameters": {}}]
    usage = {"server_tool_use": {"web_search_requests": 0}, "toolUsePromptTokenCount": 3}
    thought = {"type": "redacted_thinking", "data": "x"}
    answer = {"content": [thought, {"type": "text", "text": "Hi"}], "tool_calls": [], "usage": usage}
    response = answer | {
        "stop_reason": "end_turn",
        "tools": tools,
        "tool_choice": "auto",
        "max_tool_calls": 3,
    }
    lines = [{"request": {"messages": [USER]}, "response": response}, {"messages": [USER, CHAT_CALL]}]
    project.imported("log.jsonl", lines, "--catalog", project.catalog("weather"))
    assert sorted(project.labels()) == ["none", "weather"]


def test_a_log_that_is_mostly_unread_is_refused(project):
    unread = [WORDS, {"role": "tool", "content": "rain"}]
    message = project.refused("log.json", [USER, *unread, *unread, DONE])
    assert "shows tool use on 2 steps" in message and "export it as" in message


def test_an_event_of_an_unknown_kind_may_be_a_call(project):
    kinds = ["user", "model_call", "tool_call", "model_call", "mcp_tool_started", "model_call"]
    events = [{"run": "r", "event": kind, "text": "Hi"} for kind in kinds]
    events[2]["tool"] = "weather"
    (run,) = project.imported("log.jsonl", events)
    assert [step.skip for step in run.steps] == [None, UNREAD, None]
    events[4]["tool"] = "order"
    assert "log.jsonl:5: step 2" in project.refused("log.jsonl", events)


@pytest.mark.parametrize(
    "blocks",
    [
        [
            {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {}},
            {"type": "web_search_tool_result", "tool_use_id": "1", "content": "rain"},
        ],
        [
            {"type": "mcp_tool_use", "id": "1", "name": "web_search", "server_name": "web", "input": {}},
            {"type": "mcp_tool_result", "tool_use_id": "1", "content": "rain"},
        ],
        [
            {"type": "server_tool_call", "id": "1", "name": "web_search", "args": {}},
            {"type": "server_tool_result", "tool_call_id": "1", "output": "rain"},
        ],
    ],
)
def test_a_tool_that_the_provider_ran_is_a_call(project, blocks):
    (run,) = project.imported("log.json", [USER, {"role": "assistant", "content": blocks}])
    assert [(call.tool, call.result) for call in run.steps[0].calls] == [("web_search", "rain")]


@pytest.mark.parametrize(
    ("tool", "args", "catalog", "label"),
    [
        ("Skill", {"skill": "pdf"}, ["pdf", "Skill"], "pdf"),
        ("Skill", {"skill": "office:pdf"}, ["pdf"], "pdf"),
        ("Skill", {"command": "office:pdf"}, ["office:pdf", "print:pdf"], "office:pdf"),
        ("Skill", {"skill": "pdf"}, ["Skill"], "Skill"),
        ("activate_skill", {"name": "pdf"}, ["pdf"], "pdf"),
        ("CallMcpTool", {"server": "user-shop", "toolName": "buy"}, ["mcp__shop__buy"], "mcp__shop__buy"),
    ],
)
def test_a_step_is_labelled_with_what_a_hosts_tool_stands_for(project, tool, args, catalog, label):
    lines = [line(1, USER), line(2, calling(("1", tool, args)))]
    project.imported("log.jsonl", lines, "--catalog", project.catalog(*catalog))
    assert [case.expected for case in project.suite().routed] == [(label,)]


@pytest.mark.parametrize(
    ("catalog", "labels"),
    [
        (None, ["mcp__shop__search", "mcp__web__search", "buy"]),
        (["mcp__shop__search", "mcp__web__search", "mcp__shop__buy"], None),
        (["shop.search", "web.search", "buy"], None),
    ],
)
def test_namespaces_keep_two_servers_tools_apart(project, catalog, labels):
    calls = [("mcp__shop", "search"), ("mcp__web__", "search"), ("mcp__shop", "buy")]
    runs = [
        {
            "id": number,
            "input": [USER, {"type": "function_call", "call_id": "1", "name": name, "namespace": space}],
        }
        for number, (space, name) in enumerate(calls)
    ]
    project.imported("log.jsonl", runs, *(["--catalog", project.catalog(*catalog)] if catalog else []))
    assert [case.expected[0] for case in project.suite().routed] == (labels or catalog)


def piece(index, id_, name, arguments):
    call = {"index": index, "id": id_, "function": {"name": name, "arguments": arguments}}
    return {"choices": [{"delta": {"tool_calls": [call]}}]}


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, "1", "a", '{"n"'), (1, "2", "a", '{"n"'), (0, None, None, ": 1}"), (1, None, None, ": 2}")],
        [(0, "1", "a", '{"n"'), (0, None, None, ": 1}"), (0, "2", "a", '{"n"'), (0, None, None, ": 2}")],
        [
            (None, "1", "a", '{"n"'),
            (None, "2", "a", '{"n"'),
            (None, "1", None, ": 1}"),
            (None, "2", None, ": 2}"),
        ],
        [(0, "1", "a", '{"n"'), (1, None, None, ": 1}"), (2, "2", "a", '{"n"'), (3, None, None, ": 2}")],
        [(0, "", "a", '{"n": 1}'), (0, "", "a", '{"n": 2}')],
        [(0, "1", "a", '{"n"'), (0, "1", "a", ": 1}"), (1, "1", "a", '{"n": 2}')],
    ],
    ids=["sound", "one index", "no index", "an index a piece", "no ids", "one id"],
)
def test_streamed_parallel_calls_stay_apart(project, pieces):
    stream = sse(*(piece(*each) for each in pieces), {"choices": [{"finish_reason": "tool_calls"}]})
    (run,) = project.imported("log.json", [{"request": {"messages": [USER]}, "response": stream}])
    assert [call.args for call in run.steps[0].calls] == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("call_id", ["functions.weather:0", "call_Xk29fLq81Zb0Ttr4"])
def test_an_id_that_recurs_does_not_join_two_runs(project, call_id):
    def said(city):
        return [
            {"role": "user", "content": f"Rain in {city}?"},
            calling((call_id, "weather", {"city": city})),
        ]

    log = [
        {"request": {"messages": said("Oslo")[:1]}, "response": said("Oslo")[1]},
        {"request": {"messages": said("Bergen")}, "response": DONE},
    ]
    runs = project.imported("log.jsonl", log)
    assert sorted((run.steps[0].user, len(run.steps)) for run in runs) == [
        ("Rain in Bergen?", 2),
        ("Rain in Oslo?", 1),
    ]


@pytest.mark.parametrize("as_lines", [True, False])
def test_a_call_on_several_lines_counts_once(project, as_lines):
    first, second = ("1", "a", {"n": 1}), ("2", "b", {})
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "ok"}]}
    messages = [USER, calling(first), calling(first, second), calling(second), result, calling(first)]
    project.imported("log.jsonl", [line(*each) for each in enumerate(messages)] if as_lines else messages)
    assert project.tools() == [[["a", "b"], ["a"]]]


def _booked(reply):
    """A run that finds, and then answers a second request with this message."""
    found = [calling(("1", "find", {})), {"role": "tool", "tool_call_id": "1", "content": "ok"}]
    return {"messages": [USER, *found, DONE, {"role": "user", "content": "Book it"}, DONE | reply]}


@pytest.mark.parametrize(
    "fields",
    [
        {"actions": [{"type": "book", "payload": {}}]},
        {"invocations": {"book": {"seat": 1}}},
        {"recipient": "functions.book"},
        {"tools_used": ["find", "book"]},
        {"metadata": {"tool": "book"}},
    ],
    ids=range(5),
)
def test_a_reply_that_names_an_uncalled_tool_refuses_its_file(project, fields):
    assert "step 3" in project.refused(
        "log.json", _booked(fields), "--catalog", project.catalog("find", "book")
    )


@pytest.mark.parametrize(
    "fields",
    [{"tools_used": ["find"]}, {"available_tools": ["book"]}, {"name": "book"}, {"content": "book"}],
    ids=range(4),
)
def test_a_reply_may_name_a_tool_without_calling_it(labels_of, fields):
    assert labels_of(_booked(fields)) == ["find", "none", "none"]


@pytest.mark.parametrize(
    "text",
    [
        "<|channel|>commentary to=functions.book <|message|>{}<|call|>",
        '<|python_tag|>{"type": "function", "name": "book"}',
        "<｜tool▁calls▁begin｜>book",
        "<use_mcp_tool><tool_name>book</tool_name></use_mcp_tool>",
        "[book(seat=1)]",
        '```json\n{"name": "book", "arguments": {}}\n```',
    ],
    ids=range(6),
)
def test_a_call_that_the_server_left_as_text_is_not_no_tool(project, labels_of, text):
    assert labels_of(_booked({"content": text})) == ["find", "none"]
    assert project.runs()[0].steps[-1].skip == WRITTEN


def test_a_log_whose_calls_are_not_the_expected_ones_is_refused(project, labels_of):
    assert "`expected_tool`" in project.refused("log.json", _booked({}) | {"expected_tool": "book"})
    assert labels_of(_booked({}) | {"expected_tool": "find"}) == ["find", "none", "none"]
