"""The shape of the settings, except for the routers' tables."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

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
from pytest_jev.settings.agent_settings import parse_moment

Count = Annotated[int, Field(ge=0, le=1_000_000)]
Names = Annotated[list[Name], Field(min_length=1)]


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
