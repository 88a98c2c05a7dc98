"""The embedded router: the lexical one, behind the Decisions wire format."""

import json
from functools import partial
from typing import ClassVar, Literal

from pytest_jev.base.decision import Router
from pytest_jev.base.validation import NonNegative
from pytest_jev.providers.apis.interface import QUESTION_ID
from pytest_jev.providers.decisions import QuestionTable
from pytest_jev.providers.free import lexical
from pytest_jev.providers.router_table import BuildContext
from pytest_jev.providers.transport.messages import Endpoint

# A reserved domain: nothing can ever answer there.
_URL = "http://local.invalid/v1/systemone"


def _answer(no_tool_name: str, min_score: float, body: str) -> str:
    request = json.loads(body)
    options = request["questions"][QUESTION_ID]["criteria"]
    choice, probabilities = lexical.choose(request["state"], options, no_tool_name, min_score)
    chance = 1 / len(options)
    confidence = round((probabilities[choice] - chance) / (1 - chance), 4) if chance < 1 else 1.0
    answer = {"type": "choice", "choice": choice, "probabilities": probabilities, "confidence": confidence}
    usage = {"input_tokens": 0, "output_tokens": 0, "cost": 0}
    return json.dumps(
        {"model": request["model"], "answers": {QUESTION_ID: answer}, "usage": usage}, separators=(",", ":")
    )


class LocalTable(QuestionTable):
    kind: Literal["local"]
    min_score: NonNegative = lexical.MIN_SCORE

    is_stand_in: ClassVar[bool] = True

    def endpoint(self) -> Endpoint:
        answer = partial(_answer, self.no_tool_name, self.min_score)
        return Endpoint(_URL, usd_per_million_input=0.0, embedded=answer)

    def build(self, context: BuildContext) -> Router:
        model = lexical.MODEL
        if self.min_score != lexical.MIN_SCORE:
            # It changes picks, so it must change the request: that makes recordings stale.
            model += f"+min_score={self.min_score!r}"
        return self.asking(self.endpoint(), model)
