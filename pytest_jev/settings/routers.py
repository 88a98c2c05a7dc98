"""The tables under [tool.jev-routing.routers], one class a kind."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field

from pytest_jev.files.objects import REFERENCE
from pytest_jev.files.validation import CLOSED, Name, NonNegative
from pytest_jev.model.catalog import NO_TOOL
from pytest_jev.routers import chat, decisions

_JEV_USD_PER_MILLION = 0.042


def _url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError("should be an http:// or https:// address")
    if parts.username or parts.password or "key=" in parts.query.lower():
        raise ValueError("holds a credential, which would be stored in cassettes; use key_env")
    return url


def _variable(name: str) -> str:
    if name and not name.isidentifier():
        raise ValueError("should be the name of an environment variable, not the key itself")
    return name


def _reference(reference: str) -> str:
    if not REFERENCE.fullmatch(reference):
        raise ValueError("should have the form package.module:name")
    return reference


Url = Annotated[str, AfterValidator(_url)]
Variable = Annotated[str, AfterValidator(_variable)]
Reference = Annotated[str, AfterValidator(_reference)]
Positive = Annotated[float, Field(gt=0)]


class Table(BaseModel):
    model_config = CLOSED | {"strict": True, "frozen": True}


class RouterTable(Table):
    def inner_routers(self) -> tuple[str, ...]:
        """The names of the routers that this one calls."""
        return ()


class QuestionTable(RouterTable):
    question: Name = decisions.QUESTION
    no_tool_name: Name = NO_TOOL
    no_tool_description: Name = decisions.NO_TOOL_DESCRIPTION


class ServiceTable(RouterTable):
    url: Url
    model: Name
    key_env: Variable = ""
    timeout_s: Positive = 30.0


class LocalTable(QuestionTable):
    kind: Literal["local"]


class DecisionsTable(ServiceTable, QuestionTable):
    kind: Literal["decisions"]
    usd_per_million_input: NonNegative = _JEV_USD_PER_MILLION


class ChatTable(ServiceTable):
    kind: Literal["chat"]
    prompt: Name = chat.PROMPT
    timeout_s: Positive = 120.0
    usd_per_million_input: NonNegative | None = None
    usd_per_million_output: NonNegative = 0.0


class PythonTable(RouterTable):
    kind: Literal["python"]
    call: Reference
    record: bool = False
    key_env: Variable = ""
    usd_per_million_input: NonNegative = _JEV_USD_PER_MILLION


class RepeatLastTable(RouterTable):
    kind: Literal["repeat-last"]


class MostFrequentTable(RouterTable):
    kind: Literal["most-frequent"]


KINDS: dict[str, type[RouterTable]] = {
    "decisions": DecisionsTable,
    "local": LocalTable,
    "chat": ChatTable,
    "python": PythonTable,
    "repeat-last": RepeatLastTable,
    "most-frequent": MostFrequentTable,
}

BUILT_IN: dict[str, dict[str, Any]] = {
    "jev": {
        "kind": "decisions",
        "url": "https://openrouter.ai/api/alpha/decisions",
        "model": "typesafe/jev-1.14",
        "key_env": "OPENROUTER_API_KEY",
    },
    "typesafe": {
        "kind": "decisions",
        "url": "https://api.typesafe.ai/v1/systemone",
        "model": "jev-1.14.0",
        "key_env": "TYPESAFE_API_KEY",
    },
    "local": {"kind": "local"},
    "repeat-last": {"kind": "repeat-last"},
    "most-frequent": {"kind": "most-frequent"},
}
