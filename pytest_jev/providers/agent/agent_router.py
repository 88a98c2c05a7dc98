"""Gives each step to the agent, sends the request that it builds, and reads the reply in its place."""

import copy
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pytest_jev.base.agent_setup import AgentSetup
from pytest_jev.base.decision import Decision, State, history_of, text_in
from pytest_jev.base.errors import NotMeasured, ServiceError, SettingsError
from pytest_jev.base.json_values import json_object, total
from pytest_jev.base.redaction import own_secrets
from pytest_jev.base.run import Call
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.code import agent_from_code, load_deps
from pytest_jev.catalogs.frameworks.framework import Agent, Messages
from pytest_jev.catalogs.frameworks.interception import Incoming
from pytest_jev.catalogs.source_kinds import is_code
from pytest_jev.providers.agent.agent_requests import AgentRequest, RequestKey, convert_reply, convert_request
from pytest_jev.providers.agent.taking import RequestTaker, RunnableAgent
from pytest_jev.providers.apis.conversation import (
    IS_ERROR,
    assistant_message,
    calls_in,
    plain_arguments,
    result_message,
    to_arguments_object,
    to_text,
    tool_call,
    write_history,
)
from pytest_jev.providers.apis.interface import ChatApi
from pytest_jev.providers.apis.registry import READABLE_APIS
from pytest_jev.providers.chat_replies import flaw_in
from pytest_jev.providers.prices import price_reply
from pytest_jev.providers.transport.failures import own_failure
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request, read_model
from pytest_jev.providers.transport.seam import send

# The names under which pydantic-ai, Google ADK and LiteLLM ask for a structured answer.
_OUTPUT_TOOL = re.compile(r"final_result(_\w+)?|set_model_response|json_tool_call")
# The agent's own names are sent as they are, whatever their length.
_LONGEST_NAME = 1024
_MOST_EARLIER_REQUESTS = 20
# Requests that go out side by side may stop the run in any order, so a few answers may wait unused.
_MOST_UNUSED_ANSWERS = 2


class AgentRouter:
    def __init__(
        self, setup: AgentSetup, endpoint: Endpoint, caches: bool | None, call: str | None, deps: str | None
    ) -> None:
        self._setup = setup
        self._call = call
        self._make_deps = load_deps(deps, setup)
        self._function: Any = setup.load(call) if call else None
        if call and not callable(self._function):
            raise SettingsError(f"{call} is not a function; `call` should take the run so far as messages")
        self._taker = RequestTaker(
            partial(convert_request, base=endpoint, cache=caches, secrets=own_secrets())
        )
        self._agents: Callable[[str], RunnableAgent] = cache(self._load_agent)

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        return self.start_dialogue(state, catalog).ask()

    def start_dialogue(self, state: State, catalog: Catalog) -> "AgentDialogue":
        history = history_of(state)
        messages: Messages = [{"role": "user", "content": to_text(state.content)}]
        if history is not None and not history.has_given_state:
            messages = write_history(history, _LONGEST_NAME, marks_errors=True)
        return AgentDialogue(partial(self._ask, self._agents(catalog.name), catalog), messages)

    def _load_agent(self, catalog: str) -> RunnableAgent:
        source, agent = self._find_linked_agent(catalog)
        output_tools = agent.output_tools if agent else frozenset()
        if self._call:
            run = partial(_call_function, self._function)
            return RunnableAgent(self._call, run, self._make_deps, self._setup, output_tools)
        if agent is None:
            whose = f"the catalog {catalog}" if catalog else "a step's own list of `tools`"
            raise SettingsError(
                f"{whose} is not read from an agent of LangChain, pydantic-ai or OpenAI Agents, so there is "
                f'no agent to ask; link one, as in catalogs.{catalog or "NAME"} = "app:agent", or set `call` '
                'in a router with kind = "agent"'
            )
        return RunnableAgent(source, partial(_run_agent, agent), self._make_deps, self._setup, output_tools)

    def _find_linked_agent(self, catalog: str) -> tuple[str, Agent | None]:
        for source in self._setup.catalogs.get(catalog, ()):
            agent = agent_from_code(source, self._setup.root) if is_code(source) else None
            if agent:
                return source, agent
        return "", None

    def _ask(self, agent: RunnableAgent, catalog: Catalog, messages: Messages) -> Decision:
        """The agent is run anew after each of its earlier requests, so that it never waits for a service."""
        answers: dict[RequestKey, Incoming] = {}
        costs: list[float | None] = []
        while True:
            taken = self._taker.take(agent, messages, answers, catalog.names)
            if taken.request is None:
                if self._call and not answers:
                    raise NotMeasured(
                        f"{self._call} returned without a request to a model; it should run your agent on "
                        "the messages that it is given"
                    )
                note = "the agent ended its run before it offered its model a tool"
                return Decision(None, cost_usd=total(costs), notes=(note,), text=taken.last_words)
            request = taken.request.request
            if len(answers) - taken.answered > _MOST_UNUSED_ANSWERS or len(answers) > _MOST_EARLIER_REQUESTS:
                raise NotMeasured(
                    f"{agent.source} keeps sending new requests to {request.endpoint.url} before it offers "
                    "its model a tool; keep random ids out of them, and set `now` if they hold the time"
                )
            reply = _send(request)
            costs.append(price_reply(reply, request.endpoint))
            if taken.request.offered:
                decision = _read_decision(taken.request, reply, catalog, agent.output_tools)
                return replace(decision, cost_usd=total(costs))
            if own_failure(reply):
                return Decision(None, fallback=own_failure(reply), cost_usd=total(costs))
            answers[taken.key] = convert_reply(reply)


class AgentDialogue:
    """One step's turns. The agent gets each turn as it gets a logged one, with the results that we give."""

    def __init__(self, ask: Callable[[Messages], Decision], messages: Messages) -> None:
        self._ask = ask
        self._messages = messages
        self._last = Decision(None)

    def ask(self) -> Decision:
        self._last = self._ask(self._messages)
        return self._last

    def tell(self, results: Sequence[str]) -> None:
        """Add the last answer to the run, with the result of each of its calls."""
        first = 1 + sum(message["role"] == "tool" for message in self._messages)
        calls = [
            tool_call(f"call{number:05}", call.tool, to_text(to_arguments_object(call.args)))
            for number, call in enumerate(self._last.calls, first)
        ]
        told = [result_message(call["id"], result) for call, result in zip(calls, results, strict=True)]
        self._messages = [*self._messages, assistant_message(self._last.text, calls), *told]


def _run_agent(agent: Agent, messages: Messages, deps: object) -> object:
    """Turn each structured answer, which a case file has as text, back into a call of the output tool."""
    if len(agent.output_tools) != 1 or agent.acknowledge_output is None:
        return agent.run(messages, deps)
    (tool,) = agent.output_tools
    history: Messages = []
    for at, message in enumerate(messages):
        is_reply = message["role"] == "assistant" and not message.get("tool_calls")
        answer = json_object(message["content"] or "") if is_reply else None
        if answer is None:
            history.append(message)
            continue
        call = tool_call(f"said{at:05}", tool, to_text(answer))
        history += [
            assistant_message(None, [call]),
            result_message(call["id"], agent.acknowledge_output(answer)),
        ]
    return agent.run(history, deps)


def _call_function(function: Callable[[Messages], object], messages: Messages, deps: object) -> object:
    """Pass only the keys that OpenAI takes, in a copy, since a loop appends to its messages."""
    plain = [{key: value for key, value in message.items() if key != IS_ERROR} for message in messages]
    return function(copy.deepcopy(plain))


def _send(request: Request) -> Reply:
    try:
        return send(request)
    except ServiceError as error:
        endpoint = request.endpoint
        if endpoint.address:
            # The real address holds a key. The error is edited in place, since the recording has kept it.
            error.args = (str(error).replace(endpoint.address, endpoint.url),)
        raise


def _read_decision(
    sent: AgentRequest, reply: Reply, catalog: Catalog, output_tools: frozenset[str]
) -> Decision:
    request, data = sent.request, reply.data or {}
    # The baseline's request, when it is sent in this one's place, may be of another API.
    api = next((api for api in READABLE_APIS.values() if api.has_shape(data)), request.endpoint.api)
    assert isinstance(api, ChatApi)
    answer, fallback = api.read(data), own_failure(reply)
    if flaw_in(answer, api, request, reply):
        fallback = "invalid_answer"
    elif answer.is_refusal:
        fallback = fallback or "refusal"
    text, calls = text_in((answer.message or {}).get("content")), []
    for call in () if fallback else calls_in(answer.message):
        if call.tool not in catalog and (call.tool in output_tools or _OUTPUT_TOOL.fullmatch(call.tool)):
            text = "\n".join(filter(None, [text, to_text(call.args)]))
        else:
            calls.append(Call(call.tool, plain_arguments(call.args)))
    if calls and calls[0].tool not in catalog and calls[0].tool not in sent.offered:
        calls, fallback = [], "unknown_choice"
    chain = tuple(dict.fromkeys(call.tool for call in calls))
    return Decision(
        chain[0] if chain else None,
        chain=chain if len(chain) > 1 else (),
        calls=tuple(calls),
        fallback=fallback,
        model=read_model(reply),
        latency_ms=reply.latency_ms,
        text=text,
    )
