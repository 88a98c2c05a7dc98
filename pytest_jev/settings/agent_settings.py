"""The settings that decide how the code of an agent is loaded and run."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING

from pytest_jev.base.agent_setup import AgentSetup
from pytest_jev.base.errors import SettingsError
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
    tested = _find_tested(settings, settings.router, [s for each in catalogs.values() for s in each])
    for name, agent in settings.agents.items():
        catalogs = dict.fromkeys((name, f"agents.{name}"), agent.source) | catalogs
        if agent.router:
            tested = {source: deps for source, deps in tested.items() if source not in agent.source}
        tested |= _find_tested(settings, [agent.router] if agent.router else settings.router, agent.source)
    return AgentSetup(settings.root, settings.now, catalogs, tested)


def _find_tested(settings: "Settings", routers: list[str], sources: list[str]) -> dict[str, str | None]:
    """Map each source to the `deps` of the first of these routers that is the agent itself, if one is."""
    for name in routers:
        table = settings.routers[name]
        if table.is_the_agent:
            return dict.fromkeys(sources, getattr(table, "deps", None))
    return {}


def refuse_agent_router(tables: Iterable[RouterTable], work: str) -> None:
    """Refuse work that offers other tools than the project's. The agent would answer as if it had none."""
    if any(table.is_the_agent for table in tables):
        raise SettingsError(
            f"{work} offers other tools than your agent's, but the agent sends only its own; edit the agent "
            "and record again, or name a model as the router, as in --router anthropic:claude-sonnet-5-6"
        )
