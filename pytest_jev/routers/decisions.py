"""The Decisions API of TypeSafe and OpenRouter: one choice question a step."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from pytest_jev.errors import InputError
from pytest_jev.files.validation import Name, NonNegative
from pytest_jev.model.catalog import NO_TOOL, Catalog, Tool
from pytest_jev.model.decision import Decision, Fallback, Router, State
from pytest_jev.model.json_values import compact_json, dig
from pytest_jev.model.numbers import amount, are_probabilities
from pytest_jev.routers.table import BuildContext, RouterTable, ServiceTable
from pytest_jev.spending.prices import JEV_USD_PER_MILLION, cost_of
from pytest_jev.transport.failures import own_failure
from pytest_jev.transport.messages import Endpoint, Reply, Request, model_of
from pytest_jev.transport.seam import send

# These, and the order of keys below, are in every recorded request: a change makes all cassettes stale.
QUESTION_ID = "route"
QUESTION = "Which tool should the agent call next?"
NO_TOOL_DESCRIPTION = "No tool is needed: the agent should answer or ask the user directly."

_MOST_QUESTIONS_KEPT = 256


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


class QuestionTable(RouterTable):
    """The wording of a choice question."""

    question: Name = QUESTION
    no_tool_name: Name = NO_TOOL
    no_tool_description: Name = NO_TOOL_DESCRIPTION

    reads: ClassVar[frozenset[str]] = frozenset({"description", "examples"})

    def no_tool_option(self) -> str:
        return self.no_tool_name

    def asking(self, endpoint: Endpoint, model: str) -> DecisionsRouter:
        return DecisionsRouter(endpoint, model, self.question, self.no_tool_name, self.no_tool_description)


class DecisionsTable(ServiceTable, QuestionTable):
    kind: Literal["decisions"]
    usd_per_million_input: NonNegative = JEV_USD_PER_MILLION

    def endpoint(self) -> Endpoint:
        return Endpoint(self.url, self.key_env or None, self.usd_per_million_input, timeout_s=self.timeout_s)

    def build(self, context: BuildContext) -> Router:
        return self.asking(self.endpoint(), self.model)
