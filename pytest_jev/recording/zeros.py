"""Leaves out of a Decisions answer the options that have no probability, which is most of a large catalog."""

import json
from dataclasses import replace
from typing import Any

from pytest_jev.model.json_values import dig
from pytest_jev.transport.messages import Reply, unwrapped


def without_zeros(reply: Reply) -> Reply:
    """Our routers read an option that is not listed as one at zero."""
    # A copy, since `data` is cached and is changed below.
    data = replace(reply).data or {}
    answers = unwrapped(data).get("answers")
    if isinstance(answers, dict):
        answers = list(answers.values())
    if not isinstance(answers, list):
        return reply
    is_shorter = False
    for answer in answers:
        given = dig(answer, "probabilities")
        kept = _above_zero(given)
        if kept and len(kept) < len(given):
            answer["probabilities"] = kept
            is_shorter = True
    if not is_shorter:
        return reply
    return replace(reply, body=json.dumps(data, separators=(",", ":")))


def _above_zero(probabilities: Any) -> dict[str, Any] | list[Any]:
    if isinstance(probabilities, dict):
        return {name: value for name, value in probabilities.items() if not _is_zero(value)}
    if isinstance(probabilities, list):
        return [each for each in probabilities if not _is_zero(dig(each, "probability"))]
    return []


def _is_zero(value: object) -> bool:
    return type(value) in (int, float) and value == 0
