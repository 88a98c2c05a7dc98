"""What the real packages write, with a scripted model."""

import json

import pytest

REQUEST = "Is it raining in Oslo? If so, order an umbrella."
STEPS = [["weather"], ["order"], []]


def check(project, runs):
    (run,) = runs
    assert project.tools() == [STEPS]
    assert [step.skip for step in run.steps] == [None] * 3
    assert [step.user for step in run.steps] == [REQUEST, None, None]
    assert (run.steps[0].calls[0].args, run.steps[0].calls[0].result) == ({"city": "Oslo"}, "rain")
    assert run.steps[2].text == "Ordered."


def weather(city: str) -> str:
    """Tell the weather."""
    return "rain"


def order(item: str) -> str:
    """Order a thing."""
    return "done"


@pytest.fixture(scope="module")
def graph_run():
    """A LangGraph agent's states after each node, its updates, its snapshots and its trace."""
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    answers = [
        AIMessage("", tool_calls=[{"name": "weather", "args": {"city": "Oslo"}, "id": "c1"}]),
        AIMessage("", tool_calls=[{"name": "order", "args": {"item": "umbrella"}, "id": "c2"}]),
        AIMessage("Ordered."),
    ]
    model = GenericFakeChatModel(messages=iter(answers))
    builder = StateGraph(MessagesState)
    builder.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([weather, order]))
    builder.add_edge(START, "agent").add_edge("tools", "agent").add_conditional_edges(
        "agent", tools_condition
    )
    graph, tracer = builder.compile(checkpointer=InMemorySaver()), RunCollectorCallbackHandler()
    config = {"configurable": {"thread_id": "1"}, "callbacks": [tracer]}
    chunks = list(graph.stream({"messages": [("user", REQUEST)]}, config, stream_mode=["values", "updates"]))
    return {
        "values": [chunk for mode, chunk in chunks if mode == "values"],
        "updates": [chunk for mode, chunk in chunks if mode == "updates"],
        "snapshots": [each._asdict() for each in graph.get_state_history(config)],
        "trace": tracer.traced_runs[0],
    }


def serialised(value, form):
    from langchain_core.load import dumpd
    from langchain_core.messages import BaseMessage, convert_to_openai_messages, message_to_dict

    forms = {
        "model_dump": lambda message: message.model_dump(),
        "dumpd": dumpd,
        "message_to_dict": message_to_dict,
        "openai": convert_to_openai_messages,
    }
    return json.loads(
        json.dumps(value, default=lambda v: forms[form](v) if isinstance(v, BaseMessage) else str(v))
    )


@pytest.mark.parametrize("form", ["model_dump", "dumpd", "message_to_dict"])
@pytest.mark.parametrize(
    "place", ["list", "lines", "state", "snapshots", "values", "updates", "traced output"]
)
def test_langchain_messages(project, graph_run, form, place):
    state = graph_run["values"][-1]
    name, content = {
        "list": ("log.json", state["messages"]),
        "lines": ("log.jsonl", state["messages"]),
        "state": ("log.json", state),
        "snapshots": ("log.json", graph_run["snapshots"]),
        "values": ("log.jsonl", graph_run["values"]),
        "updates": ("log.jsonl", [state["messages"][0], *graph_run["updates"]]),
        "traced output": ("log.json", {"input": graph_run["values"][0], "output": state}),
    }[place]
    check(project, project.imported(name, serialised(content, form)))


def exported(run):
    fields = (
        "id",
        "name",
        "run_type",
        "inputs",
        "outputs",
        "start_time",
        "end_time",
        "parent_run_id",
        "extra",
    )
    return {name: getattr(run, name) for name in fields} | {"child_runs": list(map(exported, run.child_runs))}


@pytest.mark.parametrize("is_whole", [True, False], ids=["every run", "the outermost alone"])
def test_a_langchain_trace(project, graph_run, is_whole):
    trace = exported(graph_run["trace"])
    if not is_whole:
        del trace["child_runs"]
    check(project, project.imported("trace.json", serialised(trace, "model_dump")))


def test_pydantic_ai(project):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def order(item: str) -> str:
        raise ModelRetry("none left")

    answers = iter(
        [
            [ThinkingPart("First the weather."), ToolCallPart("weather", {"city": "Oslo"})],
            [ToolCallPart("order", '{"item": "umbrella"}')],
            [TextPart("Ordered.")],
        ]
    )
    model = FunctionModel(lambda *_: ModelResponse(next(answers)))
    result = Agent(model, tools=[weather, order], instructions="Be brief.").run_sync(REQUEST)
    runs = project.imported("messages.json", result.all_messages_json().decode())
    check(project, runs)
    assert (runs[0].context, runs[0].steps[1].calls[0].ok) == ("Be brief.", False)


@pytest.mark.parametrize("by_alias", [False, True], ids=["snake case", "camel case"])
def test_a_google_adk_eval_set(project, by_alias):
    import asyncio

    from google.adk.agents import LlmAgent
    from google.adk.evaluation.eval_case import EvalCase
    from google.adk.evaluation.eval_set import EvalSet
    from google.adk.evaluation.evaluation_generator import EvaluationGenerator
    from google.adk.models import BaseLlm, LlmResponse
    from google.adk.runners import InMemoryRunner
    from google.genai.types import Content, Part

    answers = iter(
        [
            Part.from_function_call(name="weather", args={"city": "Oslo"}),
            Part.from_function_call(name="order", args={"item": "umbrella"}),
            Part(text="Ordered."),
        ]
    )

    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            yield LlmResponse(content=Content(role="model", parts=[next(answers)]))

    async def session_of_a_run():
        runner = InMemoryRunner(LlmAgent(name="desk", model=Scripted(model="x"), tools=[weather, order]))
        await runner.run_debug(REQUEST, user_id="u", session_id="s", quiet=True)
        return await runner.session_service.get_session(app_name=runner.app_name, user_id="u", session_id="s")

    invocations = EvaluationGenerator.convert_events_to_eval_invocations(
        asyncio.run(session_of_a_run()).events
    )
    cases = EvalSet(eval_set_id="desk", eval_cases=[EvalCase(eval_id="rain", conversation=invocations)])
    (run,) = project.imported("desk.evalset.json", cases.model_dump_json(by_alias=by_alias))
    assert project.tools() == [STEPS]
    assert (run.steps[0].user, run.steps[0].calls[0].result) == (REQUEST, '{"result": "rain"}')
    assert not any(step.skip for step in run.steps)
