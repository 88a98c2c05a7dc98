"""The tables under [tool.jev-routing.routers], one class a kind."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, model_validator

from pytest_jev.files.objects import REFERENCE
from pytest_jev.files.validation import CLOSED, Name, NonNegative, Share
from pytest_jev.model.catalog import NO_TOOL
from pytest_jev.routers import chat, decisions

_JEV_USD_PER_MILLION = 0.042


def _url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        # Its message would quote the address, and with it any password.
        is_sound = False
    if not is_sound or " " in url or not url.isprintable():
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


def _path(path: str) -> str:
    if min(path) < " ":
        raise ValueError("holds a control character; in double quotes, write / in place of a backslash")
    return path


PathName = Annotated[Name, AfterValidator(_path)]
Url = Annotated[str, AfterValidator(_url)]
Variable = Annotated[str, AfterValidator(_variable)]
Reference = Annotated[str, AfterValidator(_reference)]
Positive = Annotated[float, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
AtLeastOne = Annotated[int, Field(ge=1, le=1_000_000)]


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
    timeout_s: Seconds = 30.0


class LocalTable(QuestionTable):
    kind: Literal["local"]


class DecisionsTable(ServiceTable, QuestionTable):
    kind: Literal["decisions"]
    usd_per_million_input: NonNegative = _JEV_USD_PER_MILLION


class ChatTable(ServiceTable):
    kind: Literal["chat"]
    prompt: Name = chat.PROMPT
    timeout_s: Seconds = 120.0
    usd_per_million_input: NonNegative | None = None
    usd_per_million_output: NonNegative = 0.0
    usd_per_million_cached: NonNegative | None = None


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


class LearnedTable(RouterTable):
    kind: Literal["learned"]
    no_tool_weight: Annotated[float, Field(gt=0, le=100)] = 0.25


class RulesTable(RouterTable):
    kind: Literal["rules"]
    path: PathName


class EmbeddingTable(RouterTable):
    kind: Literal["embedding"]
    model: Name = "Xenova/all-MiniLM-L6-v2"
    reranker: Name | None = None
    rerank_top: AtLeastOne = 5
    min_similarity: Share = 0.15
    download: bool = False


class PlannerTable(RouterTable):
    """A number that is left out takes the default of routers.planner.Planner."""

    kind: Literal["planner"]
    inner: Name
    fallback: Name | None = None
    shortlist: Name | None = None
    health: Reference | None = None
    mcp_health: PathName | None = None
    shortlist_size: AtLeastOne | None = None
    threshold: Share | None = None
    timeout_ms: Annotated[float, Field(gt=0, le=3_600_000)] | None = None
    max_load: Share | None = None
    max_repeats: AtLeastOne | None = None
    max_per_minute: AtLeastOne | None = None
    chains: bool = True

    def inner_routers(self) -> tuple[str, ...]:
        return tuple(name for name in (self.inner, self.fallback, self.shortlist) if name)

    @model_validator(mode="after")
    def _has_no_idle_key(self) -> Self:
        if self.health and self.mcp_health:
            raise ValueError("has both `health` and `mcp_health`; keep one, or join them in your function")
        if self.shortlist_size and not self.shortlist:
            raise ValueError('has `shortlist_size` but no `shortlist`; name a router, such as "local"')
        return self


KINDS: dict[str, type[RouterTable]] = {
    "decisions": DecisionsTable,
    "local": LocalTable,
    "chat": ChatTable,
    "python": PythonTable,
    "repeat-last": RepeatLastTable,
    "most-frequent": MostFrequentTable,
    "learned": LearnedTable,
    "rules": RulesTable,
    "embedding": EmbeddingTable,
    "planner": PlannerTable,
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
    "learned": {"kind": "learned"},
}
