"""A call has the catalog's name whatever the host logged, and a structured reply is no call."""

import json

import pytest

from pytest_jev.base.run import Call

USER = {"role": "user", "content": "Trains to Oslo?"}
DONE = {"role": "assistant", "content": "At nine."}


def talk(*names, result="ok"):
    messages = [USER]
    for number, name in enumerate(names):
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": str(number), "name": name, "args": {"n": 1}}]}
        )
        messages.append({"role": "tool", "tool_call_id": str(number), "content": result})
    return messages


@pytest.mark.parametrize("prefix", ["mcp__plugin_trips_rail__", "rail__", "mcp_my_rail_", "rail.", "rail/"])
def test_a_hosts_prefix_is_taken_off(project, labels_of, prefix):
    assert labels_of(talk(f"{prefix}find", f"{prefix}pay")) == ["find", "pay"]
    assert project.found("prefixes-removed")["prefixes"] == prefix


def test_another_servers_tool_of_the_same_name_is_not_the_catalogs(labels_of):
    assert labels_of(talk("mcp__rail__pay", "mcp__disk__find", "mcp__disk__read", "mcp__disk__write")) == [
        "pay"
    ]


def test_a_bare_name_gets_the_catalogs_prefix(project):
    project.imported("log.json", talk("find"), "--catalog", project.catalog("mcp__rail__find"))
    assert project.labels() == ["mcp__rail__find"]


def test_calls_are_found_in_a_script_of_codex(project, labels_of):
    script = """// tools.mcp__rail__pay({})
    const found = await tools.mcp__rail__find({city: 'Oslo (S)'});
    await tools.mcp__rail__book({id: found.id});"""
    items = [
        {"type": "message", **USER},
        {"type": "custom_tool_call", "call_id": "1", "name": "exec", "input": script},
        {"type": "custom_tool_call_output", "call_id": "1", "output": "booked"},
    ]
    labels_of([{"type": "response_item", "payload": item} for item in items], name="rollout.jsonl")
    assert project.steps()[0].calls == (Call("find", {"city": "Oslo (S)"}), Call("book", None, "booked"))


@pytest.mark.parametrize(
    ("name", "result"),
    [("final_result", "ok"), ("set_model_response", "ok"), ("Trip", "Returning structured response: n=1")],
)
def test_a_structured_reply_is_no_tool(project, labels_of, name, result):
    messages = talk("find") + talk(name, result=result)
    assert labels_of(messages) == ["find", "none"]
    assert project.steps()[1].text == '{"n": 1}'


def test_an_output_tool_is_left_out_of_the_logs_own_catalog(project):
    tools = [{"name": name, "description": "Does it."} for name in ("find", "final_result")]
    project.imported("log.json", {"tools": tools, "messages": talk("find", "final_result")})
    assert (project.labels(), project.suite().routed[0].catalog.names) == (["find", "none"], ("find",))


def test_a_tool_of_the_catalog_is_never_an_output_tool(project):
    project.imported("log.json", talk("final_result"), "--catalog", project.catalog("final_result"))
    assert project.labels() == ["final_result"]


CALL = {"id": "1", "name": "find", "arguments": "{}"}


@pytest.mark.parametrize(
    "records",
    [
        [
            {"type": "user", "content": "Trains to Oslo?"},
            {"type": "reasoning", "summary": []},
            {"type": "assistant", "content": "", "tool_calls": [CALL]},
            {"type": "tool_result", "tool_call_id": "1", "content": "t9"},
            {"type": "assistant", "content": "At nine."},
        ],
        [
            USER,
            {"role": "assistant", "type": "tool_call", "content": json.dumps({"type": "tool_call", **CALL})},
            {
                "role": "assistant",
                "type": "tool_response",
                "content": '{"type": "tool_response", "content": "t9"}',
            },
            DONE,
        ],
        [
            {"kind": "MessageEvent", "llm_message": USER},
            {"kind": "ActionEvent", "tool_call": CALL},
            {"kind": "ObservationEvent", "tool_call_id": "1", "observation": {"content": "t9"}},
            {"kind": "MessageEvent", "llm_message": DONE},
        ],
    ],
    ids=["a type for a role", "a call as content", "calls between messages"],
)
def test_a_call_is_read_in_a_record_of_any_of_these_kinds(project, labels_of, records):
    assert labels_of(records, name="log.jsonl") == ["find", "none"]
    assert project.steps()[0].calls == (Call("find", {}, "t9"),)


def test_an_eval_case_that_expects_no_call_is_kept(project, labels_of):
    def case(name, uses):
        turn = {"user_content": {"parts": [{"text": name}]}, "intermediate_data": {"tool_uses": uses}}
        return {"eval_id": name, "conversation": [turn]}

    assert labels_of({"eval_cases": [case("a", [{"name": "find"}]), case("b", [])]}) == ["find", "none"]
    assert [run.sample for run in project.runs()] == [False, False]


def test_the_linked_agents_output_tool_needs_no_logged_result(project):
    pytest.importorskip("langchain")
    source = """
from dataclasses import make_dataclass
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_openai import ChatOpenAI

def find(query: str):
    "Finds."

model = ChatOpenAI(model="m", api_key="none", base_url="http://127.0.0.1:9/v1")
agent = create_agent(model, [find], response_format=ToolStrategy(make_dataclass("Receipt", [("total", int)])))
"""
    project.write("receipt_app.py", source)
    calls = [
        {"role": "assistant", "tool_calls": [{"name": name, "args": {}}]} for name in ("find", "Receipt")
    ]
    (run,) = project.imported(
        "log.json", [{"role": "user", "content": "Go"}, *calls], "--catalog", "receipt_app:agent"
    )
    assert project.tools() == [[["find"], []]] and not any(step.skip for step in run.steps)
