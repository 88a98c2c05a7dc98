"""TypeSafe's Decisions API, which OpenRouter speaks too, and Cloudflare with a wrapper around the reply."""

from collections.abc import Sequence
from typing import Any

from pytest_jev.base.decision import text_in
from pytest_jev.base.json_values import Json, compact_json, dig
from pytest_jev.base.tools import Tool
from pytest_jev.providers.apis.interface import QUESTION_ID, Choice, DecisionsApi, Prompt, is_zero
from pytest_jev.providers.transport.messages import unwrapped


class TypeSafeDecisions(DecisionsApi):
    title = "TypeSafe's Decisions API"
    route = "systemone"
    own_keys = ("state", "questions")

    def questions(self, wording: str, options: Sequence[Tool]) -> str:
        criteria = {option.name: _criterion(option) for option in options}
        return compact_json({QUESTION_ID: {"type": "choice", "instructions": wording, "criteria": criteria}})

    def request(self, model: str, state: Any, questions: str) -> str:
        return f'{{"model":{compact_json(model)},"state":{compact_json(state)},"questions":{questions}}}'

    def has_shape(self, data: Json) -> bool:
        return isinstance(unwrapped(data).get("answers"), dict)

    def read(self, data: Json) -> Choice:
        answer = dig(unwrapped(data), "answers", QUESTION_ID)
        if not isinstance(answer, dict):
            return Choice()
        is_refusal = answer.get("type") == "refusal"
        return Choice(answer.get("choice"), answer.get("probabilities"), answer.get("confidence"), is_refusal)

    def without_zeros(self, data: Json) -> Json:
        if unwrapped(data) is not data:
            return data | {"result": self.without_zeros(data["result"])}
        answers = dict(data["answers"])
        for key, answer in answers.items():
            shares = dig(answer, "probabilities")
            if isinstance(shares, dict):
                kept = {name: share for name, share in shares.items() if not is_zero(share)}
                answers[key] = answer | {"probabilities": kept}
        return data | {"answers": answers}

    def is_request(self, body: Json) -> bool:
        return isinstance(body.get("questions"), dict)

    def largest_question(self, body: Json) -> int:
        criteria = [dig(question, "criteria") for question in body["questions"].values()]
        return max((len(each) for each in criteria if isinstance(each, dict)), default=0)

    def prompt_in(self, body: Json) -> Prompt:
        questions = list(body["questions"].values())
        options: Json = {}
        for question in questions:
            criteria = dig(question, "criteria")
            if isinstance(criteria, dict):
                options |= criteria
        return Prompt(body.get("state"), text_in([dig(each, "instructions") for each in questions]), options)


def _criterion(option: Tool) -> Any:
    if option.examples:
        return {"description": option.description, "examples": option.examples}
    return option.description or None
