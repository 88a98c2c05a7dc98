"""Each producer's forms, on small logs of our own."""

import json

import pytest

ASK = "Is it raining in Oslo?"
CITY = {"city": "Oslo"}
USER = {"role": "user", "content": ASK}
TEXT = {"type": "text", "text": "It rains."}
GEMINI_USER = {"role": "user", "parts": [{"text": ASK}]}
GEMINI_CALL = {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": CITY}}]}
GEMINI_RESULT = {
    "role": "user",
    "parts": [{"functionResponse": {"name": "weather", "response": {"sky": "rain"}}}],
}
GEMINI_END = {"role": "model", "parts": [{"text": "It rains."}]}
CHAT_CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "1", "function": {"name": "weather", "arguments": CITY}}],
}
CHAT_RESULT = {"role": "tool", "tool_call_id": "1", "content": "rain"}
UI_CALL = {
    "type": "tool-weather",
    "toolCallId": "1",
    "state": "output-available",
    "input": CITY,
    "output": "rain",
}
UI_OLD_CALL = {"toolCallId": "1", "toolName": "weather", "state": "result", "args": CITY, "result": "rain"}
START = {"type": "step-start"}
SPEC = {"name": "weather", "description": "Tell.", "inputSchema": {"json": {"properties": {"city": {}}}}}
BEDROCK_USER = {"role": "user", "content": [{"text": ASK}]}
BEDROCK_CALL = {
    "role": "assistant",
    "content": [{"toolUse": {"toolUseId": "1", "name": "weather", "input": CITY}}],
}
BEDROCK_RESULT = {
    "role": "user",
    "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "rain"}]}}],
}
BEDROCK_FIRST = {"messages": [BEDROCK_USER], "toolConfig": {"tools": [{"toolSpec": SPEC}]}}
BEDROCK_SECOND = BEDROCK_FIRST | {"messages": [BEDROCK_USER, BEDROCK_CALL, BEDROCK_RESULT]}
BEDROCK_END = {"output": {"message": {"role": "assistant", "content": [{"text": "It rains."}]}}}
CLI_HEAD = {"sessionId": "abc", "projectHash": "0"}
CLI_USER = {"id": "u", "type": "user", "content": [{"text": ASK}]}
CLI_CALL = {"id": "1", "name": "weather", "args": CITY, "status": "success"}
CLI_RESULT = {"result": [{"functionResponse": {"response": {"output": "rain"}}}]}
CLI_STEP = {"id": "g", "type": "gemini", "content": "", "toolCalls": [CLI_CALL | CLI_RESULT]}
CLI_END = {"id": "h", "type": "gemini", "content": "It rains."}


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def observation(second, kind, given, output, **more):
    time = f"2026-01-01T00:00:0{second}"
    ids = {"id": f"o{second}", "traceId": "t", "startTime": f"{time}.0Z", "endTime": f"{time}.5Z"}
    return {**ids, "type": kind, "name": "weather", "input": given, "output": output, **more}


OBSERVATIONS = [
    observation(3, "GENERATION", {"messages": [USER, CHAT_CALL, CHAT_RESULT]}, "It rains."),
    observation(2, "TOOL", CITY, "rain"),
    observation(1, "GENERATION", json.dumps([USER]), json.dumps(CHAT_CALL)),
]


def ai_span(second, name, **attributes):
    named = {f"ai.{key.replace('_', '.')}": value for key, value in attributes.items()}
    times = {"startTime": [second, 0], "endTime": [second, 5]}
    return {"traceId": "t", "spanId": f"s{second}", "name": name, **times, "attributes": named}


AI_CALLS = json.dumps(
    [{"toolCallType": "function", "toolCallId": "1", "toolName": "weather", "args": json.dumps(CITY)}]
)
LOGS = {
    "vercel ui": [USER, {"role": "assistant", "parts": [START, UI_CALL, START, TEXT]}],
    "vercel ui without step-start": [
        USER,
        {"role": "assistant", "parts": [UI_CALL, TEXT, {"type": "data-x"}]},
    ],
    "vercel ui 4": [
        USER,
        {
            "role": "assistant",
            "parts": [START, {"type": "tool-invocation", "toolInvocation": UI_OLD_CALL}, START, TEXT],
        },
    ],
    "vercel ui 3": [USER, {"role": "assistant", "content": "It rains.", "toolInvocations": [UI_OLD_CALL]}],
    "vercel spans": [
        ai_span(0, "ai.generateText", response_text="It rains."),
        ai_span(
            1, "ai.generateText.doGenerate", prompt_messages=json.dumps([USER]), response_toolCalls=AI_CALLS
        ),
        ai_span(2, "ai.toolCall", toolCall_name="weather", toolCall_id="1", toolCall_result="rain"),
        ai_span(3, "ai.generateText.doGenerate", response_text="It rains."),
    ],
    "langfuse download": {"trace": {"id": "t", "input": ASK}, "observations": OBSERVATIONS},
    "langfuse trace": {"id": "t", "input": ASK, "output": "It rains.", "observations": OBSERVATIONS},
    "langfuse page": {"data": OBSERVATIONS, "meta": {"page": 1}},
    "langfuse list": OBSERVATIONS,
    "bedrock": [
        {
            "request": BEDROCK_FIRST,
            "response": {"output": {"message": BEDROCK_CALL}, "stopReason": "tool_use"},
        },
        {"request": BEDROCK_SECOND, "response": BEDROCK_END},
    ],
    "bedrock invocation log with a stream": [
        {
            "input": {"inputBodyJson": BEDROCK_FIRST},
            "output": {
                "outputBodyJson": [
                    {"contentBlockStart": {"start": {"toolUse": {"toolUseId": "1", "name": "weather"}}}},
                    {"contentBlockDelta": {"delta": {"toolUse": {"input": '{"city": '}}}},
                    {"contentBlockDelta": {"delta": {"toolUse": {"input": '"Oslo"}'}}}},
                    {"messageStop": {"stopReason": "tool_use"}},
                ]
            },
        },
        {"input": {"inputBodyJson": BEDROCK_SECOND}, "output": {"outputBodyJson": BEDROCK_END}},
    ],
    "gemini contents": {"contents": [GEMINI_USER, GEMINI_CALL, GEMINI_RESULT, GEMINI_END]},
    "gemini stream": [
        {
            "request": {"contents": [{"parts": [{"text": ASK}]}]},
            "response": sse(
                {"candidates": [{"content": GEMINI_CALL}]}, {"candidates": [{"finishReason": "STOP"}]}
            ),
        },
        {
            "request": {"contents": [GEMINI_USER, GEMINI_CALL, GEMINI_RESULT]},
            "response": [
                {"candidates": [{"content": {"parts": [{"text": "It "}]}}]},
                {"candidates": [{"content": {"parts": [{"text": "rains."}]}, "finishReason": "STOP"}]},
            ],
        },
    ],
    "gemini cli": CLI_HEAD
    | {"messages": [CLI_USER, {"type": "info", "content": "Saved."}, CLI_STEP, CLI_END]},
    "a fork of gemini cli": CLI_HEAD | {"messages": [CLI_USER, CLI_STEP | {"type": "fork"}, CLI_END]},
    "gemini cli.jsonl": [
        CLI_HEAD,
        CLI_USER,
        CLI_STEP | {"toolCalls": []},
        CLI_STEP | {"toolCalls": [CLI_CALL]},
        {"$patch": {"id": "g", "toolCalls": [{"id": "1"} | CLI_RESULT]}},
        {"$set": {"lastUpdated": "2026-01-01"}},
        CLI_END | {"id": "undone", "content": "No."},
        {"$rewindTo": "undone"},
        CLI_END,
    ],
    "adk": {
        "eval_cases": [
            {
                "eval_id": "rain",
                "conversation": [
                    {
                        "user_content": GEMINI_USER,
                        "final_response": GEMINI_END,
                        "intermediate_data": {"tool_uses": [{"name": "weather", "args": CITY}]},
                    }
                ],
            }
        ]
    },
    "adk, early": [
        {
            "query": ASK,
            "expected_tool_use": [{"tool_name": "weather", "tool_input": CITY}],
            "reference": "It rains.",
        }
    ],
    "cursor.jsonl": [
        {
            "role": "user",
            "message": {"content": [{"text": f"<rules>x</rules><user_query>\n{ASK}\n</user_query>"}]},
        },
        {
            "role": "assistant",
            "message": {"content": [{"type": "tool_use", "name": "weather", "input": CITY}]},
        },
        {"role": "assistant", "message": {"content": [TEXT]}},
        {"type": "turn_ended", "status": "success"},
    ],
    "langchain.js": [
        {"lc": 1, "type": "constructor", "id": ["messages", kind], "kwargs": fields}
        for kind, fields in (
            ("HumanMessage", {"content": ASK}),
            ("AIMessageChunk", {"content": "", "additional_kwargs": {"tool_calls": CHAT_CALL["tool_calls"]}}),
            ("ToolMessage", {"content": "rain", "tool_call_id": "1"}),
            ("AIMessage", {"content": "It rains."}),
        )
    ],
}
WITHOUT_RESULTS = ("adk", "adk, early", "cursor.jsonl")


@pytest.mark.parametrize("name", LOGS)
def test_a_producers_log_gives_its_steps(project, name):
    file = "log.jsonl" if name.endswith(".jsonl") else "log.json"
    (run,) = project.imported(file, LOGS[name], "--catalog", project.catalog("weather", "order"))
    first, second = run.steps
    (call,) = first.calls
    assert (first.user, call.tool, call.args, first.skip) == (ASK, "weather", CITY, None)
    assert (second.user, second.text, second.calls, second.skip) == (None, "It rains.", (), None)
    assert ("rain" in (call.result or "")) == (name not in WITHOUT_RESULTS)
    assert project.err == ""


def test_a_bedrock_log_gives_its_catalog_with_parameters(project):
    project.imported("log.json", LOGS["bedrock"])
    assert project.suite().routed[0].catalog["weather"].parameters == {"properties": {"city": {}}}


def test_langfuses_handler_lists_the_tools_among_the_messages(project):
    tool = {
        "role": "tool",
        "content": {"type": "function", "function": {"name": "weather", "description": "Tell."}},
    }
    project.imported("log.json", [observation(1, "GENERATION", [USER, tool], CHAT_CALL)])
    assert project.suite().routed[0].catalog["weather"].description == "Tell."


@pytest.mark.parametrize(
    ("content", "looks_like", "advice"),
    [
        ([{"name": "a", "description": "Does a."}], "a catalog", "--catalog"),
        ({"log": {"entries": [{"request": {}}]}}, "an HTTP archive", "`request` and `response`"),
        ({"events": [{"author": "user", "content": GEMINI_USER}]}, "ADK session", "eval set"),
        ({"id": "t", "observations": ["o1"]}, "Langfuse", "download"),
        ([{"choices": [{"message": CHAT_CALL}]}], "responses without their requests", "`request`"),
        ({"turns": [{"did": {"name": "a", "args": {"b": 1}}}]}, "a log of tool calls", "export it as"),
        ([{"source": "user", "type": "TextMessage", "content": ASK}], "AutoGen", "export it as"),
        ([{"question": "Hi", "answer": "a"}], "a table", "--request-column"),
    ],
)
def test_a_refusal_says_what_the_file_looks_like(project, content, looks_like, advice):
    message = project.refused("log.json", content)
    assert looks_like in message and advice in message
    assert ("--request-column" in message) == (looks_like == "a table")


def test_a_response_in_an_unknown_shape_is_not_called_failed(project):
    message = project.refused(
        "log.json", [{"request": {"messages": [USER]}, "response": {"reply": {"said": "Hi"}}}]
    )
    assert "cannot be read (their keys: reply)" in message and "failed" not in message
