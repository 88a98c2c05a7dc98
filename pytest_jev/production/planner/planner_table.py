"""A planner's settings."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from pytest_jev.base.decision import Router
from pytest_jev.base.renames import Renames, with_new_keys
from pytest_jev.base.user_code import import_function
from pytest_jev.base.validation import AtLeastOne, Name, PathName, Reference, Share
from pytest_jev.providers.router_table import BuildContext, RouterTable


class PlannerTable(RouterTable):
    """A planner's settings. A number that is left out takes the default of Planner."""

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

    reads: ClassVar[frozenset[str]] = frozenset({"priority"})

    def inner_routers(self) -> tuple[str, ...]:
        return tuple(name for name in (self.inner, self.fallback, self.shortlist) if name)

    def shortlist_router(self) -> str | None:
        return self.shortlist

    def build(self, context: BuildContext) -> Router:
        from pytest_jev.production.planner.planner import Planner

        options = self.model_dump(
            exclude={"kind", "health", "mcp_health", *RouterTable.model_fields}, exclude_none=True
        )
        for role in options.keys() & {"inner", "fallback", "shortlist"}:
            options[role] = context.router(options[role])
        # A test takes health from its step, so it needs no source of health.
        if not context.is_test:
            options["health"] = self._health_source(context)
        return Planner(**options)

    def _health_source(self, context: BuildContext) -> Callable[..., Any] | None:
        if self.mcp_health:
            from pytest_jev.production.planner.mcp_health import McpHealth

            return McpHealth(context.root / self.mcp_health)
        if self.health:
            return partial(_under_new_names, import_function(self.health, context.root), context.renames)
        return None

    @model_validator(mode="after")
    def _has_no_idle_key(self) -> Self:
        if self.health and self.mcp_health:
            raise ValueError("has both `health` and `mcp_health`; keep one, or join them in your function")
        if self.shortlist_size and not self.shortlist:
            raise ValueError('has `shortlist_size` but no `shortlist`; name a router, such as "local"')
        return self


def _under_new_names(source: Callable[[], Any], renames: Renames) -> Any:
    health = source()
    # The planner says what is wrong with anything else.
    if not isinstance(health, Mapping):
        return health
    return with_new_keys(health, renames)
