import json

import pytest

from pytest_jev.base.run import Call


def span(id, start, attributes, parent=None, name="chat", length=1, **more):
    times = {"start_time": start, "end_time": start + length}
    ids = {"trace_id": "t1", "span_id": id, "parent_span_id": parent}
    return {"name": name, "attributes": attributes} | ids | times | more


def chat(*tools):
    parts = [{"type": "tool_call", "id": f"id-{tool}", "name": tool, "arguments": {}} for tool in tools]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
    }


def tool(name):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.result": "no",
    }


SPANS = [
    span("3", 30, chat()),
    span("2", 20, tool("a") | {"error.type": "Timeout"}),
    span("1", 10, chat("a")),
]


def otlp(spans, outer="resourceSpans", inner="scopeSpans"):
    listed = [
        {
            "traceId": "t1",
            "spanId": s["span_id"],
            "startTimeUnixNano": str(s["start_time"]),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in s["attributes"].items()],
        }
        for s in spans
    ]
    return {outer: [{inner: [{"spans": listed}]}]}


def jaeger(s):
    tags = [{"key": key, "value": value} for key, value in s["attributes"].items()]
    return {
        "traceID": "t1",
        "spanID": s["span_id"],
        "startTime": s["start_time"],
        "duration": 1,
        "tags": tags,
    }


def console(s):
    context = {"trace_id": "0xt1", "span_id": s["span_id"]}
    start = f"2026-01-01T00:00:00.0000{s['start_time']}Z"
    return json.dumps({"context": context, "start_time": start, "attributes": s["attributes"]}, indent=4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sdk.json", SPANS),
        ("otlp.json", otlp(SPANS)),
        ("batches.jsonl", [otlp([s]) for s in [*SPANS, SPANS[0]]]),
        ("tempo.json", otlp(SPANS, "batches", "instrumentationLibrarySpans")),
        ("jaeger.json", {"data": [{"traceID": "t1", "spans": [jaeger(s) for s in SPANS]}]}),
        ("console.log", "\n".join(map(console, SPANS))),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_every_container_gives_the_same_run(project, name, content):
    (run,) = project.imported(name, content)
    assert [(s.user, s.calls) for s in run.steps] == [("Hi", (Call("a", {}, "no", False),)), (None, ())]


def test_nested_and_twin_spans_are_one_step(project):
    spans = [
        span("outer", 10, chat("a"), length=5),
        span("http", 11, {}, "outer"),
        span("inner", 11, {"gen_ai.operation.name": "generate_content"}, "http"),
        span("framework", 20, chat("b"), name="ChatModel", length=5),
        span("client", 21, chat("b"), length=3),
        span("failed", 28, {"gen_ai.operation.name": "chat"}, status={"code": "ERROR"}),
        span("again", 30, chat("b")),
    ]
    project.imported("spans.json", spans)
    assert project.tools() == [[["a"], ["b"], ["b"]]]
    assert "left out" not in project.err


def test_a_model_call_inside_a_tool_is_another_step(project):
    spans = [span("1", 10, chat("a"), length=9), span("2", 11, tool("a"), "1"), span("3", 12, chat("b"), "2")]
    project.imported("spans.json", spans)
    assert project.tools() == [[["a"], ["b"]]]


def test_openinference_indexes_are_numbers(project):
    attributes = {"openinference.span.kind": "LLM"}
    for n in sorted(range(11), key=str):
        attributes[f"llm.output_messages.0.message.tool_calls.{n}.tool_call.function.name"] = f"t{n}"
        attributes[f"llm.tools.{n}.tool.json_schema"] = json.dumps({"function": {"name": f"t{n}"}})
    project.imported("spans.json", [span("1", 1, attributes)])
    (case,) = project.suite().routed
    assert case.expected == case.catalog.names == tuple(f"t{n}" for n in range(11))
    assert "descriptions are missing for 11" in project.err


ADK_CALL = {"content": {"role": "model", "parts": [{"function_call": {"name": "a"}}]}}
CHOICE = {"name": "gen_ai.choice", "attributes": {"message": '[{"toolUse": {"name": "a"}}]'}}


@pytest.mark.parametrize(
    "described",
    [
        span("1", 1, {"llm.request.type": "chat", "gen_ai.completion.0.tool_calls.0.name": "a"}),
        span("1", 1, {"gcp.vertex.agent.llm_response": json.dumps(ADK_CALL)}, name="call_llm"),
        span("1", 1, {"gen_ai.operation.name": "call_llm", "gen_ai.output": '[{"tool.name": "a"}]'}),
        span("1", 1, {"gen_ai.operation.name": "chat"}, events=[CHOICE]),
    ],
)
def test_other_vocabularies(project, described):
    project.imported("spans.json", [described])
    assert project.tools() == [[["a"]]]


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [(tool("a"), "no model spans"), ({"gen_ai.operation.name": "chat"}, "capture of message content")],
)
def test_spans_that_cannot_give_steps(project, attributes, cause):
    assert cause in project.refused("spans.json", [span("1", 1, attributes, "1")])
