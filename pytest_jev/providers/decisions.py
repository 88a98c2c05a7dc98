"""A Decisions API as a router: one choice question a step."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from pytest_jev.base.decision import Decision, Fallback, Router, State
from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import amount, are_probabilities, compact_json
from pytest_jev.base.tools import NO_TOOL, Catalog, Tool
from pytest_jev.base.validation import Name
from pytest_jev.providers.apis.interface import Choice, DecisionsApi
from pytest_jev.providers.apis.registry import DECISIONS_APIS
from pytest_jev.providers.apis.services import find_service
from pytest_jev.providers.kinds import BUILT_IN
from pytest_jev.providers.prices import price_reply
from pytest_jev.providers.router_table import BuildContext, PriceTable, RouterTable, ServiceTable, redirect
from pytest_jev.providers.transport.failures import own_failure
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request, read_model
from pytest_jev.providers.transport.seam import send

# These are in every recorded request: a change makes all cassettes stale.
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
    api: DecisionsApi = DECISIONS_APIS["typesafe"]
    body: Mapping[str, Any] = field(default_factory=dict, hash=False)
    _questions: dict[Catalog, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        if not catalog and not self._takes_one_option():
            return Decision(None, {NO_TOOL: 1.0}, cost_usd=0.0)
        questions = self._questions.get(catalog) or self._questions_for(catalog)
        text = self.api.request(self.model, state.content, questions)
        if self.body:
            # Two JSON objects, joined as text so that the questions need not be written again.
            text = f"{text[:-1]},{compact_json(self.body)[1:]}"
        return self._read(send(Request(self.endpoint, text)), catalog)

    def _takes_one_option(self) -> bool:
        return self.api.takes_one_option and find_service(self.endpoint.url, self.model).takes_one_option

    def _questions_for(self, catalog: Catalog) -> str:
        if self.no_tool_name in catalog:
            raise InputError(
                f"a tool is named {self.no_tool_name}, like the no-tool option; change no_tool_name"
            )
        text = self.api.questions(
            self.question, [*catalog, Tool(self.no_tool_name, self.no_tool_description)]
        )
        if len(self._questions) >= _MOST_QUESTIONS_KEPT:
            self._questions.clear()
        self._questions[catalog] = text
        return text

    def _read(self, reply: Reply, catalog: Catalog) -> Decision:
        answer = self.api.read(reply.data or {})
        choice, probabilities = answer.choice, answer.probabilities
        fallback = own_failure(reply) or self._fault_in(answer, catalog)
        if fallback:
            choice = probabilities = None
        elif probabilities and self.no_tool_name in probabilities:
            probabilities = dict(probabilities)
            probabilities[NO_TOOL] = probabilities.pop(self.no_tool_name)
        return Decision(
            None if choice == self.no_tool_name else choice,
            probabilities,
            confidence=amount(answer.confidence),
            fallback=fallback,
            model=read_model(reply),
            latency_ms=reply.latency_ms,
            cost_usd=price_reply(reply, self.endpoint),
        )

    def _fault_in(self, answer: Choice, catalog: Catalog) -> Fallback | None:
        if answer.is_refusal:
            return "refusal"
        if not isinstance(answer.choice, str) or not are_probabilities(answer.probabilities):
            return "invalid_answer"
        if answer.choice != self.no_tool_name and answer.choice not in catalog:
            return "unknown_choice"
        return None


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


class DecisionsTable(ServiceTable, QuestionTable, PriceTable):
    kind: Literal["decisions"]
    api: str = "typesafe"

    apis: ClassVar[Mapping[str, DecisionsApi]] = DECISIONS_APIS

    def endpoint(self) -> Endpoint:
        priced = self.priced_endpoint(self.url, self.key_env)
        if self.usd_per_million_input is None:
            price = find_service(self.url, self.model).usd_per_million_input
            priced = replace(priced, usd_per_million_input=price, is_price_assumed=True)
        if self.url == BUILT_IN["openai"]["url"]:
            priced = redirect(priced, "OPENAI_BASE_URL", "decisions")
        # A Decisions API charges nothing for its answer.
        return self.connected(replace(priced, has_output_price=True))

    def build(self, context: BuildContext) -> Router:
        return replace(self.asking(self.endpoint(), self.model), api=DECISIONS_APIS[self.api], body=self.body)
