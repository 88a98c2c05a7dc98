"""LangChain's tools and toolkits, LangGraph's ToolNode, and compiled agents.

Middleware decides what an agent's model is shown, so a run is started, and stopped before its model is asked.
"""

import asyncio
import json
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from pytest_jev.base.decision import text_in
from pytest_jev.base.json_values import dig
from pytest_jev.catalogs.frameworks.framework import (
    GREETING,
    Agent,
    Definition,
    Framework,
    Messages,
    Unreadable,
    given_deps,
    is_a,
)
from pytest_jev.catalogs.frameworks.interception import check_model_answer, refuse
from pytest_jev.catalogs.frameworks.isolation import isolated
from pytest_jev.catalogs.tool_definitions import catalog_from

_PACKAGE = "langchain_core"
_NO_TOOLS = "it does not tell which tools its model is shown; name the list of its tools"
# A model's other parameters may hold an address or a key.
_SETTINGS = ("temperature", "top_p", "top_k", "max_tokens", "tool_choice", "reasoning", "thinking")


class _ModelCall(NamedTuple):
    messages: list[Any]
    # The model's name and settings, and the tools in its provider's shape.
    parameters: dict[str, Any]


class _Shown(NamedTuple):
    """What an agent shows its model at the start of a conversation."""

    tools: list[Definition]
    model: str | None = None
    instructions: str | None = None
    output_tools: frozenset[str] = frozenset()
    withheld: tuple[Definition, ...] = ()
    settings: dict[str, Any] | None = None


def _owns(value: object) -> bool:
    # Every Runnable, so that a chain is refused with the remedy that fits.
    return is_a(value, _PACKAGE, "Runnable", "BaseToolkit")


def _is_agent(value: object) -> bool:
    return is_a(value, "langgraph", "CompiledStateGraph")


async def _read(values: list[Any]) -> list[Definition]:
    definitions = []
    for value in values:
        definitions += (await _shown_by(value)).tools if _is_agent(value) else _convert_tools(value)
    return definitions


def _convert_tools(value: Any) -> list[Definition]:
    if is_a(value, _PACKAGE, "BaseTool"):
        tools = [value]
    elif is_a(value, _PACKAGE, "BaseToolkit"):
        tools = value.get_tools()
    elif is_a(value, "langgraph", "ToolNode"):
        tools = value.tools_by_name.values()
    else:
        raise Unreadable(_NO_TOOLS)
    # What `bind_tools` sends, which is without the arguments that a run injects.
    return list(map(import_module(f"{_PACKAGE}.utils.function_calling").convert_to_openai_tool, tools))


async def _shown_by(graph: Any) -> _Shown:
    nodes = [node.runnable for node in graph.builder.nodes.values()]
    runnable = {
        tool["function"]["name"]: tool
        for node in nodes
        if is_a(node, "langgraph", "ToolNode")
        for tool in _convert_tools(node)
    }
    call = await _first_model_call(graph)
    if call is None:
        if not runnable:
            raise Unreadable(_NO_TOOLS)
        return _Shown(list(runnable.values()))
    offered = catalog_from(call.parameters.get("tools") or (), source="the agent's request")
    # LangChain forces a call where the answer itself is to come as one.
    choice = call.parameters.get("tool_choice")
    is_forced = (dig(choice, "type") or choice or "auto") not in ("auto", "none")
    output_tools = frozenset(
        tool.name for tool in offered if is_forced and tool.parameters and tool.name not in runnable
    )
    model = call.parameters.get("model") or call.parameters.get("model_name")
    return _Shown(
        [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in offered
            if tool.name not in output_tools
        ],
        model if isinstance(model, str) else None,
        "\n\n".join(_text(message) for message in call.messages if message.type == "system"),
        output_tools,
        tuple(tool for name, tool in runnable.items() if name not in offered),
        {key: value for key, value in call.parameters.items() if key in _SETTINGS},
    )


def _text(message: Any) -> str:
    if isinstance(message.content, str):
        return message.content
    return text_in([dig(block, "text") if isinstance(block, dict) else block for block in message.content])


async def _first_model_call(graph: Any) -> _ModelCall | None:
    """None where the run needs what we cannot give it here, such as a guardrail's answer or a context."""
    calls: list[_ModelCall] = []

    def on_chat_model_start(handler: Any, model: Any, prompts: Any, **details: Any) -> None:
        calls.append(_ModelCall(prompts[0], details.get("invocation_params") or {}))
        refuse("its model is not asked here")

    handler = _callback_handler(on_chat_model_start=on_chat_model_start, on_tool_start=_refuse_tool)
    runner = _GraphRunner(graph, handler)
    with suppress(Exception), isolated():
        # In a thread, since code that is not async may start an event loop of its own.
        ending = await asyncio.to_thread(runner, [{"role": "user", "content": GREETING}], given_deps.get())
        if not isinstance(ending, str):
            await ending
    if not calls or not calls[0].parameters.get("tools") or _is_structured_question(calls[0]):
        return None
    return calls[0]


def _is_structured_question(call: _ModelCall) -> bool:
    """`with_structured_output` forces one tool, which is none of the agent's."""
    return len(call.parameters["tools"]) == 1 and isinstance(call.parameters.get("tool_choice"), dict)


async def _describe(value: Any) -> Agent | None:
    if not _is_agent(value):
        return None
    shown = await _shown_by(value)
    runner = _GraphRunner(value, _answer_check())
    return Agent(
        shown.model,
        shown.instructions,
        runner,
        shown.output_tools,
        shown.withheld,
        shown.settings or {},
        _acknowledge_output,
    )


def _acknowledge_output(answer: dict[str, Any]) -> str:
    """LangChain prints the parsed answer, which this matches for a pydantic model with plain fields."""
    return "Returning structured response: " + " ".join(f"{key}={value!r}" for key, value in answer.items())


class _GraphRunner:
    """Invokes a graph, and awaits it instead where a node or a middleware is only async."""

    def __init__(self, graph: Any, handler: Any) -> None:
        # A test must neither save a conversation nor report to the agent's own callbacks, such as a tracer.
        config = {key: value for key, value in (graph.config or {}).items() if key != "callbacks"}
        self._graph = graph.copy({"checkpointer": None, "cache": None, "config": config})
        self._config = {"callbacks": [handler], "configurable": {"thread_id": "routing-test"}}
        self._is_async = False

    def __call__(self, messages: Messages, context: Any) -> Any:
        if not self._is_async:
            try:
                return _last_words(self._graph.invoke(_state(messages), self._config, context=context))
            except (NotImplementedError, TypeError) as error:
                if "async" not in str(error).lower():
                    raise
                self._is_async = True
        return self._awaited(messages, context)

    async def _awaited(self, messages: Messages, context: Any) -> str:
        return _last_words(await self._graph.ainvoke(_state(messages), self._config, context=context))


def _state(messages: Messages) -> dict[str, Any]:
    classes = import_module(f"{_PACKAGE}.messages")
    converted = []
    tools_by_id: dict[str, str] = {}
    for message in messages:
        text = message["content"] or ""
        if message["role"] == "assistant":
            calls = [
                {"id": c["id"], "name": c["function"]["name"], "args": json.loads(c["function"]["arguments"])}
                for c in message.get("tool_calls", ())
            ]
            tools_by_id |= {call["id"]: call["name"] for call in calls}
            converted.append(classes.AIMessage(text, tool_calls=calls))
        elif message["role"] == "tool":
            call_id, status = message["tool_call_id"], "error" if message.get("is_error") else "success"
            name = tools_by_id[call_id]
            converted.append(classes.ToolMessage(text, tool_call_id=call_id, name=name, status=status))
        else:
            converted.append(classes.HumanMessage(text))
    return {"messages": converted}


def _last_words(state: Any) -> str:
    last = dig(state, "messages", -1)
    return _text(last) if getattr(last, "type", None) == "ai" else ""


def _refuse_tool(handler: Any, tool: Any, *_: Any, **details: Any) -> None:
    refuse(
        f"it runs the tool {dig(tool, 'name')} before it has asked its model over HTTP, and a test runs no "
        "tool; call a plain function there, and give it a model that it reaches over HTTP"
    )


@cache
def _answer_check() -> Any:
    def on_llm_end(*_: Any, **details: Any) -> None:
        check_model_answer(calls_tools=False)

    return _callback_handler(on_llm_end=on_llm_end, on_tool_start=_refuse_tool)


def _callback_handler(**methods: Any) -> Any:
    base = import_module(f"{_PACKAGE}.callbacks").BaseCallbackHandler
    return type("RoutingTest", (base,), {"raise_error": True, "run_inline": True, **methods})()


LANGCHAIN = Framework(_owns, _read, _describe)
