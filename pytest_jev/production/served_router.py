"""The serving side of the Decisions API: choice questions in, a router's answers out."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from pytest_jev.base.decision import Decision, Router, State, text_in
from pytest_jev.base.json_values import dig, list_in
from pytest_jev.base.text import is_too_deep, too_deep
from pytest_jev.base.tools import NO_TOOL, Catalog, Tool

MOST_QUESTIONS = 64
MOST_OPTIONS = 4096
# Rounded probabilities miss 1 by about this much, and are passed on as they are.
_ROUNDING = 0.02


class Refused(Exception):
    """A request that gets an error. `location` is the field at fault, if there is one."""

    def __init__(
        self, status: int, message: str, kind: str = "api_usage_error", location: tuple[str, ...] = ()
    ) -> None:
        super().__init__(message)
        self.status, self.kind, self.location = status, kind, location

    def for_typesafe(self) -> tuple[int, dict[str, Any]]:
        if self.status == 422:
            return 422, {"detail": [{"type": self.kind, "loc": ["body", *self.location], "msg": str(self)}]}
        return self.status, {"detail": {"error_type": self.kind, "message": str(self)}}

    def for_openrouter(self) -> tuple[int, dict[str, Any]]:
        status = 400 if self.status == 422 else self.status
        error = {"code": status, "message": str(self), "metadata": {"error_type": self.kind}}
        return status, {"error": error}


@dataclass(frozen=True)
class Served:
    """A router under its name. `tools` supplies what a request cannot carry: server, priority, parameters."""

    name: str
    router: Router
    tools: Mapping[str, Tool] = field(default_factory=dict)
    no_tool_name: str = NO_TOOL

    def answer(self, body: bytes) -> dict[str, Any]:
        content, questions = _read(body)
        state = State(content, previous_tool=_previous_tool(content))
        decisions = {key: self._decide(state, options) for key, options in questions.items()}
        models = sorted({each.model for each in decisions.values() if each.model} - {self.name})
        usage: dict[str, float] = {"input_tokens": 0, "output_tokens": 0}
        cost = sum(each.cost_usd or 0 for each in decisions.values())
        if cost:
            usage["cost"] = cost
        return {
            # Never the model that was asked for: clients send Jev's id by default.
            "model": ":".join([f"served/{self.name}", *models]),
            "answers": {key: self._answer(decisions[key], options) for key, options in questions.items()},
            "usage": usage,
        }

    def _decide(self, state: State, options: dict[str, Any]) -> Decision:
        abstain = self._no_tool_among(options)
        catalog = Catalog(
            tuple(self._tool(name, entry) for name, entry in options.items() if name != abstain)
        )
        decision = self.router(state, catalog) if catalog else Decision(None)
        if decision.fallback == "too_long":
            raise Refused(400, "the request is too long for the router; shorten it", "max_tokens_exceeded")
        return decision

    def _no_tool_among(self, options: dict[str, Any]) -> str | None:
        return next((name for name in (NO_TOOL, self.no_tool_name) if name in options), None)

    def _tool(self, name: str, entry: Any) -> Tool:
        examples = dig(entry, "examples")
        if isinstance(examples, list):
            entry = {key: value for key, value in entry.items() if key != "examples"}
        return replace(
            self.tools.get(name) or Tool(name),
            description=text_in(entry),
            examples=tuple(map(text_in, list_in(examples))),
        )

    def _answer(self, decision: Decision, options: dict[str, Any]) -> dict[str, Any]:
        if decision.fallback:
            return {"type": "refusal"}
        abstain = self._no_tool_among(options)
        given = decision.probabilities or {}
        shares = {name: min(given.get(NO_TOOL if name == abstain else name, 0.0), 1.0) for name in options}
        choice = decision.choice or abstain
        if not any(shares.values()):
            # With no pick that can be sent, even shares give a confidence of 0.
            shares = {name: float(choice in (name, None)) for name in options}
        total = sum(shares.values())
        if abs(total - 1) > _ROUNDING:
            shares = {name: share / total for name, share in shares.items()}
        chance = 1 / len(shares)
        confidence = (max(shares.values()) - chance) / (1 - chance) if chance < 1 else 1.0
        return {
            "type": "choice",
            "choice": choice or max(shares, key=shares.__getitem__),
            "probabilities": shares,
            "confidence": round(max(confidence, 0.0), 4),
        }


def _read(body: bytes) -> tuple[Any, dict[str, dict[str, Any]]]:
    """Parse a request into its state and each question's options."""
    try:
        request = json.loads(body.decode("utf-8-sig"), parse_constant=_not_finite)
    except RecursionError:
        _invalid(too_deep())
    except ValueError as error:
        _invalid(f"is not valid UTF-8 JSON ({error})")
    if is_too_deep(request):
        _invalid(too_deep())
    if not isinstance(request, dict):
        _invalid("should be a JSON object with model, state and questions")
    if not isinstance(request.get("model"), str):
        _invalid("should be a string; any will do", "model")
    if not isinstance(request.get("state"), str | dict | list):
        _invalid("should be a string, an object or an array", "state")
    questions = request.get("questions")
    if not isinstance(questions, dict) or not 0 < len(questions) <= MOST_QUESTIONS:
        _invalid(f"should be an object of 1 to {MOST_QUESTIONS} questions by id", "questions")
    return request["state"], {key: _options(key, question) for key, question in questions.items()}


def _options(key: str, question: Any) -> dict[str, Any]:
    if dig(question, "type") != "choice":
        _invalid(
            'should be "choice": this server routes, and answers no other type', "questions", key, "type"
        )
    options = question.get("criteria")
    if not isinstance(options, dict) or not 0 < len(options) <= MOST_OPTIONS or "" in options:
        _invalid(f"should be an object of 1 to {MOST_OPTIONS} named options", "questions", key, "criteria")
    for name, entry in options.items():
        if not isinstance(entry, str | dict | list | None):
            _invalid("should be a string, an object, an array or null", "questions", key, "criteria", name)
    return options


def _previous_tool(content: Any) -> str | None:
    """Find the previous tool in a state that one of our state builders wrote."""
    tool = dig(content, "recent_calls", -1, "tool") or dig(content, "trail", -1)
    if isinstance(tool, str):
        return tool
    return None


def _not_finite(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _invalid(message: str, *location: str) -> NoReturn:
    raise Refused(422, f"{'.'.join(location) or 'the body'} {message}", "value_error", location)
