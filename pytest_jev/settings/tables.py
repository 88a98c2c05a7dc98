"""The shape of the settings, except for the routers' tables."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pytest_jev.base.agent_setup import AgentSetup, Routing
from pytest_jev.base.errors import SettingsError
from pytest_jev.base.text import MAX_ROUTERS
from pytest_jev.base.validation import (
    Name,
    NonNegative,
    PathName,
    Positive,
    Reference,
    SettingsTable,
    Share,
    Sources,
    suggestion,
)
from pytest_jev.grading.menus import Policy
from pytest_jev.grading.metrics import METRICS, RATES
from pytest_jev.grading.outcomes import REGRESSION_GATE, Half
from pytest_jev.providers.router_table import RouterTable

if TYPE_CHECKING:
    from pytest_jev.settings.load import Settings

_YEARS = range(1971, 2200)


def parse_moment(value: object) -> object:
    """Read `now`. A time without a zone is in UTC, so that it means the same on every machine."""
    remedy = "should be a date and time, such as 2024-05-15T15:00:00Z"
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(remedy) from None
    if not isinstance(value, date) or value.year not in _YEARS:
        raise ValueError(remedy)
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def build_agent_setup(settings: "Settings") -> AgentSetup:
    catalogs = dict(settings.catalogs)
    own_routing: dict[str, Routing] = {}
    for name, agent in settings.agents.items():
        catalogs = dict.fromkeys((name, f"agents.{name}"), agent.source) | catalogs
        if agent.router:
            own_routing |= dict.fromkeys(agent.source, _find_routing(settings, [agent.router]))
    suite_routing = _find_routing(settings, settings.router)
    return AgentSetup(settings.root, settings.now, catalogs, own_routing, suite_routing)


def _find_routing(settings: "Settings", routers: list[str]) -> Routing:
    """Go by the first of these routers that is the agent itself, if one is."""
    for name in routers:
        table = settings.routers[name]
        if table.is_the_agent:
            return Routing(is_the_agent=True, deps=getattr(table, "deps", None))
    return Routing()


def refuse_agent_router(tables: Iterable[RouterTable], work: str) -> None:
    """Refuse work that offers other tools than the project's. The agent would answer as if it had none."""
    if any(table.is_the_agent for table in tables):
        raise SettingsError(
            f"{work} offers other tools than your agent's, but the agent sends only its own; edit the agent "
            "and record again, or name a model as the router, as in --router anthropic:claude-sonnet-5-6"
        )


Count = Annotated[int, Field(ge=0, le=1_000_000)]
Names = Annotated[list[Name], Field(min_length=1)]


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression ({error}); fix it") from error
    return text


Pattern = Annotated[str, AfterValidator(_pattern)]


def _metric(name: str) -> str:
    if name not in METRICS:
        raise ValueError(f"is not a metric; {suggestion(name, METRICS, 'choose from ' + ', '.join(METRICS))}")
    return name


def _switch_or_text(value: object) -> object:
    if not isinstance(value, bool | str) or value in ("true", "false"):
        raise ValueError("should be true or false, without quotes, or the text of your instructions")
    return value


def _one_or_more(value: object) -> object:
    if isinstance(value, str) and value:
        return [value]
    if not isinstance(value, list) or not value:
        raise ValueError('should be a name, such as "anthropic:claude-sonnet-5-6", or a list of them')
    return value


def _new_names(value: object) -> object:
    if isinstance(value, str) and value:
        return [value]
    if not isinstance(value, list) or not value:
        raise ValueError("should be the tool's new name or, if it was split, a list of its new names")
    return value


class StateTable(SettingsTable):
    first_message: bool = True
    recent: Count = 6
    clip: Count = 500
    text: bool = False
    trail: bool = False
    progress: bool = False
    instructions: Annotated[bool | str, BeforeValidator(_switch_or_text)] = False
    call: Reference | None = None

    @model_validator(mode="after")
    def _switches_or_call(self) -> Self:
        if self.call and len(self.model_fields_set) > 1:
            raise ValueError("has both `call` and switches; keep one or the other")
        return self


class RuleTable(SettingsTable):
    name: Name | None = None
    call: Reference | None = None
    chosen: Names = Field(default=[])
    called: Names = Field(default=[])
    shell: Literal["read", "write", "execute"] | None = None
    argument: Name = "command"

    @model_validator(mode="after")
    def _names_or_call(self) -> Self:
        if self.call and self.model_fields_set - {"name", "call"}:
            raise ValueError("has both `call` and tools' names; keep one or the other")
        if not self.call and not (self.chosen and self.called):
            raise ValueError("needs both `chosen` and `called`, or else `call`")
        return self


class GateTable(SettingsTable):
    metric: Annotated[str, AfterValidator(_metric)]
    min: NonNegative | None = None
    max: NonNegative | None = None
    interval: Literal["wilson", "clustered", "none"] = "clustered"
    agent: Name | None = None
    tag: Name | None = None
    split: Half | None = None
    tool: Name | None = None
    router: Name | None = None
    name: Name | None = None

    @model_validator(mode="after")
    def _has_a_sound_limit(self) -> Self:
        limits = [limit for limit in (self.min, self.max) if limit is not None]
        if not limits:
            raise ValueError("needs `min` or `max`")
        if self.metric in RATES and max(limits) > 1:
            raise ValueError("limits a rate, which runs from 0 to 1; write 0.65 for 65%")
        if limits != sorted(limits):
            raise ValueError("has `min` above `max`; swap them")
        if self.name == REGRESSION_GATE:
            raise ValueError("takes the regression gate's name; choose another")
        return self


class AgentTable(SettingsTable):
    source: Annotated[Sources, Field(min_length=1)] = Field(default=[])
    instructions: PathName | None = None
    router: Name | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("needs `source`, `instructions` or `router`")
        return self


class PlainKeys(SettingsTable):
    """The keys that are used as they are written."""

    router: Annotated[list[Name], BeforeValidator(_one_or_more)] = Field(
        default=["local"], max_length=MAX_ROUTERS
    )
    state: Name = "default"
    menu: Policy = "guarded"
    deadline_ms: Positive = 2000
    min_tools: Count = 1
    require_baseline: bool = True
    max_loss: Share | None = None
    risky: list[Name] = Field(default=[])
    redact: Annotated[list[Pattern], BeforeValidator(_one_or_more)] = Field(default=[])
    total_budget_usd: NonNegative | None = None
    cases: PathName = "cases"
    cassettes: PathName = "cassettes"
    cassette_requests: Literal["full", "digest"] = "digest"
    catalogs: dict[str, Annotated[Sources, Field(min_length=1)]] = Field(default={})
    renames: dict[str, Annotated[Names, BeforeValidator(_new_names)]] = Field(default={})
    agents: dict[str, AgentTable] = Field(default={})
    now: Annotated[datetime | None, BeforeValidator(parse_moment)] = None


class MainTable(PlainKeys):
    routers: dict[str, dict[str, Any]] = Field(default={})
    states: dict[str, StateTable] = Field(default={})
    equivalence: list[RuleTable] = Field(default=[])
    gates: list[GateTable] = Field(default=[])
