"""Claude Code, Codex, ATIF and BFCL."""

from pytest_jev.base.run import Call


def line(uuid, parent, content, response=None, **more):
    kind = "assistant" if response else "user"
    message = {"role": kind, "id": response, "content": content}
    return {"type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": "one", "message": message} | more


def use(id, name):
    return [{"type": "tool_use", "id": id, "name": name, "input": {}}]


def test_claude_code_blocks_and_inline_subagents(project):
    lines = [
        {"type": "summary", "summary": "x", "leafUuid": "z"},
        line("1", None, "<system-reminder>Careful.</system-reminder>Fix it"),
        line("2", "1", "A caveat", isMeta=True),
        line("3", "2", use("a", "Task"), "m1"),
        line("x1", None, "Part x", isSidechain=True),
        line("y1", None, "Part y", isSidechain=True),
        line("y2", "y1", use("c", "Grep"), "m3", isSidechain=True),
        line("x2", "x1", use("d", "Read"), "m4", isSidechain=True),
        line("4", "3", [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]),
        line("5", "4", use("b", "Task"), "m1"),
        line("6", "5", "", "m5") | {"message": {"model": "<synthetic>", "content": "No response"}},
    ]
    runs = {run.steps[0].user: run for run in project.imported("one.jsonl", lines)}
    assert {user: [[call.tool for call in s.calls] for s in run.steps] for user, run in runs.items()} == {
        "Fix it": [["Task", "Task"]],
        "Part x": [["Read"]],
        "Part y": [["Grep"]],
    }
    assert [call.result for call in runs["Fix it"].steps[0].calls] == ["ok", None]
    assert {run.group for run in runs.values()} == {"one"}


def test_a_resumed_session_does_not_count_its_steps_twice(project):
    lines = [line("1", None, "Fix it"), line("2", "1", use("a", "Read"), "m1")]
    project.write("logs/a.jsonl", lines)
    project.write(
        "logs/b.jsonl", [x | {"sessionId": "two"} for x in [*lines, line("3", "2", use("b", "Edit"), "m2")]]
    )
    project.run("logs")
    assert [case.expected for case in project.suite().routed] == [("Read",), ("Edit",)]


def test_a_codex_rollout(project):
    texts = [{"type": "input_text", "text": text} for text in ("<environment_context>x", "Fix it")]
    payloads = [
        ("session_meta", {"id": "abc", "base_instructions": {"text": "Be brief."}}),
        ("response_item", {"type": "message", "role": "user", "content": texts}),
        ("response_item", {"type": "function_call", "call_id": "1", "name": "shell", "arguments": "{}"}),
        ("event_msg", {"type": "exec_command_end", "call_id": "1", "exit_code": 2}),
        ("response_item", {"type": "custom_tool_call", "call_id": "2", "name": "apply_patch", "input": "+x"}),
        ("response_item", {"type": "function_call_output", "call_id": "1", "output": "no"}),
        ("response_item", {"type": "custom_tool_call_output", "call_id": "2", "output": "Exit code: 0"}),
        ("response_item", {"type": "message", "role": "assistant", "content": "Done."}),
    ]
    (run,) = project.imported("r.jsonl", [{"type": kind, "payload": payload} for kind, payload in payloads])
    assert (run.context, run.steps[0].user) == ("Be brief.", "Fix it")
    assert [step.calls for step in run.steps] == [
        (Call("shell", {}, "no", False), Call("apply_patch", "+x", "Exit code: 0", True)),
        (),
    ]


def test_codex_exec_output_is_refused(project):
    assert "rollout file" in project.refused("out.jsonl", [{"type": "thread.started", "thread_id": "1"}])


def test_atif(project):
    def acting(name, **more):
        calls = [{"tool_call_id": "1", "function_name": name, "arguments": {}}]
        return {"source": "agent", "tool_calls": calls, "observation": {"results": [{"content": "x"}]}} | more

    steps = [
        {"source": "user", "message": [{"type": "text", "text": "Fix the total of the invoice"}]},
        {"source": "system", "message": "An event"},
        acting("old", is_copied_context=True),
        {"source": "agent", "message": "Dispatching", "llm_call_count": 0},
        acting("new"),
        acting("many", llm_call_count=3),
    ]
    helper = {"trajectory_id": "z", "steps": [acting("inner")]}
    log = {
        "schema_version": "ATIF-v1.7",
        "agent": {"name": "dev"},
        "steps": steps,
        "subagent_trajectories": [helper],
    }
    main, sub = project.imported("t.json", log)
    assert [case.label.calls for case in project.suite().routed] == [
        (Call("new", {}, "x"),),
        (Call("inner", {}, "x"),),
    ]
    assert (main.agent, main.context, sub.group) == ("dev", None, main.group)


def bfcl_case(id):
    return {"id": id, "question": [[{"role": "user", "content": "Add"}]], "function": [{"name": "m.add"}]}


def test_bfcl_with_its_answers(project):
    project.write("b/simple.json", bfcl_case("simple_0"))
    project.write("b/irrelevance.json", bfcl_case("irrelevance_0"))
    truth = [{"m.add": {"a": [1, 2], "b": ["", 0]}}]
    project.write("b/possible_answer/simple.json", {"id": "simple_0", "ground_truth": truth})
    project.run("b")
    assert [(case.id, case.label.calls, case.catalog.names) for case in project.suite().routed] == [
        ("bfcl/irrelevance::irrelevance_0", (), ("m.add",)),
        ("bfcl/simple::simple_0", (Call("m.add", {"a": 1}),), ("m.add",)),
    ]
    assert not project.err


def test_bfcl_without_its_answers_is_not_taken_for_no_tool(project):
    assert "possible_answer" in project.refused("simple.json", bfcl_case("simple_0"))
