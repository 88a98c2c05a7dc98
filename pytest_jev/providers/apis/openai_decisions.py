"""OpenAI's Decisions API."""

from collections.abc import Sequence
from typing import Any

from pytest_jev.base.decision import text_in
from pytest_jev.base.json_values import Json, compact_json, dig, list_in
from pytest_jev.base.tools import Tool
from pytest_jev.providers.apis.conversation import described, to_text
from pytest_jev.providers.apis.interface import QUESTION_ID, Choice, DecisionsApi, Prompt, is_zero, state_in


class OpenAiDecisions(DecisionsApi):
    title = "OpenAI's Decisions API"
    route = "decisions"
    own_keys = ("input", "questions")
    takes_one_option = False

    def questions(self, wording: str, options: Sequence[Tool]) -> str:
        choices = [_choice(option) for option in options]
        question = {"type": "choice", "name": QUESTION_ID, "instructions": wording, "choices": choices}
        return compact_json([question])

    def request(self, model: str, state: Any, questions: str) -> str:
        # As text, since a JSON part has limits of size and depth that a state need not keep.
        text = compact_json(to_text(state))
        return f'{{"model":{compact_json(model)},"input":{text},"questions":{questions}}}'

    def has_shape(self, data: Json) -> bool:
        return isinstance(data.get("answers"), list)

    def read(self, data: Json) -> Choice:
        answer = dig(data, "answers", 0)
        if not isinstance(answer, dict):
            return Choice()
        is_refusal = answer.get("type") == "refusal"
        shares = answer.get("probabilities")
        if shares is not None:
            try:
                shares = {str(entry["value"]): entry["probability"] for entry in shares}
            except (LookupError, TypeError):
                return Choice(is_refusal=is_refusal)
        return Choice(answer.get("choice"), shares, answer.get("confidence"), is_refusal)

    def without_zeros(self, data: Json) -> Json:
        answers = list(data["answers"])
        for index, answer in enumerate(answers):
            shares = dig(answer, "probabilities")
            if isinstance(shares, list):
                kept = [entry for entry in shares if not is_zero(dig(entry, "probability"))]
                answers[index] = answer | {"probabilities": kept}
        return data | {"answers": answers}

    def is_request(self, body: Json) -> bool:
        return isinstance(body.get("questions"), list)

    def largest_question(self, body: Json) -> int:
        return max((len(list_in(dig(question, "choices"))) for question in body["questions"]), default=0)

    def prompt_in(self, body: Json) -> Prompt:
        questions = body["questions"]
        options = {
            str(dig(choice, "value")): dig(choice, "description")
            for question in questions
            for choice in list_in(dig(question, "choices"))
        }
        wording = text_in([dig(question, "instructions") for question in questions])
        return Prompt(state_in(body.get("input")), wording, options)


def _choice(option: Tool) -> Json:
    description = described(option)
    if not description:
        return {"value": option.name}
    return {"value": option.name, "description": description}
