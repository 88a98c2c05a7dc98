import json

import pytest

from pytest_jev.base.run import Call


def user(text):
    return {"role": "user", "content": text}


def calling(*calls, text=None):
    made = [{"id": id, "function": {"name": name, "arguments": '{"n": 1}'}} for id, name in calls]
    return {"role": "assistant", "content": text, "tool_calls": made}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def exchange(messages, answer, **request):
    return {"request": {"messages": messages, **request}, "response": {"choices": [{"message": answer}]}}


DONE = {"role": "assistant", "content": "Done."}
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds."}}]


def test_a_conversation_becomes_a_run(project):
    messages = [
        {"role": "system", "content": "Be brief."},
        user("Hi"),
        calling(("1", "find")),
        result("1", ""),
        DONE,
    ]
    (run,) = project.imported("log.jsonl", [{"messages": messages, "tools": TOOLS}])
    assert run.context == "Be brief."
    assert [(s.id, s.user, s.text, s.calls) for s in run.steps] == [
        ("s1", "Hi", None, (Call("find", {"n": 1}, ""),)),
        ("s2", None, "Done.", ()),
    ]
    assert project.suite().routed[0].catalog["find"].description == "Finds."
    assert "1 run, 2 steps (1 without a tool" in project.out
    assert "pytest -m routing" in project.out
    assert not project.err


def test_a_reused_id_answers_the_closest_call(project):
    messages = [user("Hi"), calling(("1", "a")), calling(("1", "b")), result("1", "of b")]
    (run,) = project.imported("log.json", messages)
    assert [step.calls[0].result for step in run.steps] == [None, "of b"]


def test_arguments_encoded_twice_and_the_old_function_call(project):
    old = {"role": "assistant", "function_call": {"name": "a", "arguments": json.dumps('{"n": 2}')}}
    (run,) = project.imported(
        "log.json", [user("Hi"), old, {"role": "function", "name": "a", "content": "ok"}]
    )
    assert run.steps[0].calls == (Call("a", {"n": 2}, "ok"),)


def test_a_message_on_each_line(project):
    lines = [m | {"session_id": s} for m in (user("Hi"), calling(("1", "a")), DONE) for s in "xy"]
    project.imported("log.jsonl", lines)
    assert project.tools() == [[["a"], []]] * 2


def test_trials_share_a_group(project):
    trials = [
        {"task_id": t, "trial": n, "reward": n, "traj": [user("Hi"), calling(("1", "a"))]}
        for t in (0, 1)
        for n in (0, 1)
    ]
    runs = project.imported("log.json", trials)
    assert [run.group for run in runs] == ["task-0", "task-0", "task-1", "task-1"]
    assert [run.tags for run in runs[:2]] == [("run-failed",), ("run-passed",)]
    assert project.found("failed-runs")["runs"] == "2 imported runs"


def test_a_simulated_user_and_a_scripted_greeting_are_not_the_agent(project):
    messages = [
        {"role": "assistant", "content": "Hello!", "raw_data": None},
        {"role": "user", "tool_calls": [{"id": "1", "name": "reboot", "arguments": {}}]},
        {"role": "tool", "id": "1", "content": "up", "requestor": "user"},
        {"role": "assistant", "raw_data": {}, "tool_calls": [{"id": "1", "name": "a", "arguments": {}}]},
        {"role": "tool", "id": "1", "content": "no", "requestor": "assistant", "error": True},
    ]
    (run,) = project.imported("log.json", {"simulations": [{"messages": messages}]})
    assert [step.calls for step in run.steps] == [(Call("a", {}, "no", False),)]


def test_interleaved_calls_are_joined_by_their_history(project):
    first = {who: ([user(who)], calling(("1", who))) for who in "ab"}
    lines = [exchange(*first[who]) for who in "ab"]
    lines.append({"request": {"messages": [user("a")]}, "response": {"error": {"code": 429}}})
    lines += [exchange([user(who), first[who][1], result("1", who * 2)], DONE) for who in "ba"]
    runs = project.imported("log.jsonl", lines)
    assert sorted((r.steps[0].user, r.steps[0].calls[0].result, len(r.steps)) for r in runs) == [
        ("a", "aa", 2),
        ("b", "bb", 2),
    ]
    assert "log.jsonl:3: has requests that failed" in project.err


def test_a_file_for_each_call_is_read_in_numeric_order(project):
    project.write("calls/9.json", exchange([user("Hi")], calling(("1", "a"))))
    project.write("calls/10.json", exchange([user("Hi"), calling(("1", "a")), result("1", "x")], DONE))
    project.run("calls")
    assert project.tools() == [[["a"], []]]


def test_history_that_was_never_logged_is_shown_but_not_measured(project):
    project.imported(
        "log.jsonl", [exchange([user("Hi"), calling(("1", "a")), result("1", "x")], calling(("2", "a")))]
    )
    assert [case.step.id for case in project.suite().routed] == ["s2"]
    assert project.runs()[0].steps[0].calls[0].result == "x"
    assert "1 run, 1 step " in project.out


def test_a_catalog_may_change_within_a_run(project):
    more = [*TOOLS, {"name": "send", "description": "Sends."}]
    history = [user("Hi"), calling(("1", "find")), result("1", "x")]
    lines = [
        exchange(history[:1], history[1], tools=TOOLS),
        exchange(history, calling(("2", "send")), tools=more),
    ]
    project.imported("log.jsonl", lines)
    assert [case.catalog.names for case in project.suite().routed] == [("find",), ("find", "send")]


def test_anthropic_blocks(project):
    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "tool_use", "id": "1", "name": "a", "input": {"n": 1}},
    ]
    failed = {
        "type": "tool_result",
        "tool_use_id": "1",
        "is_error": True,
        "content": [{"type": "text", "text": "no"}],
    }
    messages = [user("Hi"), {"role": "assistant", "content": blocks}, user([failed]), DONE]
    (run,) = project.imported(
        "log.json", {"system": [{"type": "text", "text": "Be brief."}], "messages": messages}
    )
    assert run.context == "Be brief."
    calls = (Call("web_search", {}), Call("a", {"n": 1}, "no", False))
    assert [(s.user, s.calls) for s in run.steps] == [("Hi", calls), (None, ())]


def test_responses_chained_by_id(project):
    made = [{"type": "reasoning"}, *({"type": "function_call", "call_id": n, "name": n} for n in "ab")]
    outputs = [{"type": "function_call_output", "call_id": "b", "output": "of b"}]
    lines = [
        {"request": {"input": "Hi", "instructions": "Be brief."}, "response": {"id": "r1", "output": made}},
        {
            "request": {"input": outputs, "previous_response_id": "r1"},
            "response": {"id": "r2", "output": [{"type": "message", **DONE}]},
        },
    ]
    (run,) = project.imported("log.jsonl", lines)
    assert (run.context, run.steps[0].user) == ("Be brief.", "Hi")
    assert [step.calls for step in run.steps] == [(Call("a"), Call("b", None, "of b")), ()]


def _delta(**function):
    return {"choices": [{"index": 0, "delta": {"tool_calls": [{"index": 0, "function": function}]}}]}


@pytest.mark.parametrize(
    "events",
    [
        [
            _delta(name="a", arguments='{"n"'),
            _delta(arguments=": 1}"),
            {"choices": [{"finish_reason": "stop"}]},
        ],
        [
            {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "a"}},
            {"type": "content_block_delta", "index": 0, "delta": {"partial_json": '{"n"'}},
            {"type": "content_block_delta", "index": 0, "delta": {"partial_json": ": 1}"}},
            {"type": "message_stop"},
        ],
    ],
)
def test_a_streamed_response(project, events):
    body = "".join(f"event: x\ndata: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n"
    line = {
        "request": {"body": json.dumps({"messages": [user("Hi")]})},
        "response": {"body": {"string": body}},
    }
    assert project.imported("log.jsonl", [line])[0].steps[0].calls == (Call("a", {"n": 1}),)


def test_actions_written_as_text_are_never_no_tool(project):
    written = [user("Hi"), {"role": "assistant", "content": "<function=ls>\n</function>"}]
    assert "actions as text" in project.refused("log.json", written)
    project.imported("log.jsonl", [{"messages": written}, {"messages": [user("Ho"), calling(("1", "a"))]}])
    assert project.found("actions-as-text")
    assert project.labels() == ["a"]


def test_an_unknown_role_is_reported(project):
    project.imported("log.json", [{"role": "customer", "content": "Hi"}, calling(("1", "a"))])
    assert "unknown role 'customer'" in project.err
