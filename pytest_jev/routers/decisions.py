"""The Decisions API of TypeSafe and OpenRouter: one choice question a step."""

import json
from dataclasses import dataclass, field
from typing import Any

from pytest_jev.errors import InputError
from pytest_jev.model.catalog import NO_TOOL, Catalog, Tool
from pytest_jev.model.decision import Decision, Fallback, State
from pytest_jev.model.numbers import amount
from pytest_jev.routers.failures import own_failure
from pytest_jev.routers.wire import Endpoint, Reply, Request, cost_of, dig, estimated_tokens, send

# These, and the order of keys below, are in every recorded request: a change makes all cassettes stale.
QUESTION_ID = "route"
QUESTION = "Which tool should the agent call next?"
NO_TOOL_DESCRIPTION = "No tool is needed: the agent should answer or ask the user directly."

MOST_OPTIONS = 255
_MOST_TOKENS = 32_768
# There is no public tokenizer, so only a request that is far over the limit is held back.
_FAR_OVER = 2
_MOST_QUESTIONS_KEPT = 256

compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class DecisionsRouter:
    endpoint: Endpoint
    model: str
    question: str = QUESTION
    no_tool_name: str = NO_TOOL
    no_tool_description: str = NO_TOOL_DESCRIPTION
    _questions: dict[Catalog, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        body = (
            f'{{"model":{compact_json(self.model)},"state":{compact_json(state.content)},'
            f'"questions":{self._questions.get(catalog) or self._question_for(catalog)}}}'
        )
        return self._read(send(Request(self.endpoint, body)), catalog)

    def _question_for(self, catalog: Catalog) -> str:
        if self.no_tool_name in catalog:
            raise InputError(
                f"a tool is named {self.no_tool_name}, like the no-tool option; change no_tool_name"
            )
        criteria = {tool.name: _option(tool) for tool in catalog} | {
            self.no_tool_name: self.no_tool_description
        }
        text = compact_json(
            {QUESTION_ID: {"type": "choice", "instructions": self.question, "criteria": criteria}}
        )
        if len(self._questions) >= _MOST_QUESTIONS_KEPT:
            self._questions.clear()
        self._questions[catalog] = text
        return text

    def _read(self, reply: Reply, catalog: Catalog) -> Decision:
        answer = dig(reply.data, "answers", QUESTION_ID)
        answer = answer if isinstance(answer, dict) else {}
        choice, probabilities = answer.get("choice"), answer.get("probabilities")
        fallback: Fallback | None = own_failure(reply)
        if fallback is None:
            if answer.get("type") == "refusal":
                fallback = "refusal"
            elif not isinstance(choice, str) or not are_probabilities(probabilities):
                fallback = "invalid_answer"
            elif choice != self.no_tool_name and choice not in catalog:
                fallback = "unknown_choice"
        if fallback:
            choice = probabilities = None
        elif probabilities and self.no_tool_name in probabilities:
            probabilities = dict(probabilities)
            probabilities[NO_TOOL] = probabilities.pop(self.no_tool_name)
        return Decision(
            None if choice == self.no_tool_name else choice,
            probabilities,
            confidence=amount(answer.get("confidence")),
            fallback=fallback,
            model=model_of(reply),
            latency_ms=reply.latency_ms,
            cost_usd=cost_of(reply, self.endpoint),
        )


def _option(tool: Tool) -> Any:
    if tool.examples:
        return {"description": tool.description, "examples": tool.examples}
    return tool.description or None


def model_of(reply: Reply) -> str | None:
    model = dig(reply.data, "model")
    return model if isinstance(model, str) else None


def are_probabilities(value: object) -> bool:
    """Absent, or numbers from 0 to 1. They are rounded, so their sum is no test."""
    if value is None:
        return True
    return isinstance(value, dict) and all(
        type(p) in (float, int) and 0 <= p <= 1.001 for p in value.values()
    )


def refusal_of(request: Request) -> str | None:
    """Why the service would refuse this request, if that is plain beforehand."""
    questions = dig(Reply(200, request.body).data, "questions")
    if request.endpoint.embedded or not isinstance(questions, dict):
        return None
    for question in questions.values():
        criteria = dig(question, "criteria")
        if isinstance(criteria, dict) and len(criteria) > MOST_OPTIONS:
            return (
                f"it has {len(criteria)} options and the service takes {MOST_OPTIONS}; "
                "offer fewer tools, or use a planner with a shortlist"
            )
    if (tokens := estimated_tokens(request)) > _FAR_OVER * _MOST_TOKENS:
        return (
            f"it has about {tokens:,} tokens and the service takes {_MOST_TOKENS:,}; "
            "shorten the step's messages or the descriptions, or skip the step"
        )
    return None
