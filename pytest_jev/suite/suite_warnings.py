"""Holds a loaded suite against the settings: what cannot work as written, and what is probably not meant."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.renames import with_new_patterns
from pytest_jev.base.text import counted
from pytest_jev.base.tools import find_truncated, names_any
from pytest_jev.base.validation import suggestion
from pytest_jev.providers.chat import ChatTable
from pytest_jev.providers.router_table import RouterTable
from pytest_jev.settings.load import Settings
from pytest_jev.settings.tables import StateTable
from pytest_jev.settings.targets import Target
from pytest_jev.suite.loading import Suite, no_cases


def check_settings(suite: Suite, target: Target) -> None:
    """Raises SettingsError for a setting that would check or hold back nothing."""
    fault = next(_faults(suite, target), None)
    if fault:
        raise SettingsError(f"{suite.settings.file.path}: {fault}")


def _faults(suite: Suite, target: Target) -> Iterator[str]:
    settings = suite.settings
    for part in target.routers:
        if part.sends_runs and _is_cut_down(target.state_table):
            yield (
                f"the state {part.state} does not limit what {part.router} is sent, which is the whole run; "
                "set history = false for that router to send only the state, or remove the state's limits"
            )
    if not suite.routed or not (settings.risky or settings.renames):
        return
    offers = {case.catalog_key: case for case in suite.routed}.values()
    tools = [
        n for c in offers for n in suite.neighbours.offer(c.catalog, target.of_agent(c.agent)).catalog.names
    ]
    for pattern in settings.risky:
        if not any(map(partial(names_any, with_new_patterns([pattern], settings.renames)), tools)):
            yield (
                f"no tool matches {pattern!r} under `risky`; "
                f"{suggestion(pattern, tools, 'check the spelling')}"
            )
    known = {*settings.renames, *tools}
    for old, new in settings.renames.items():
        for name in new if len(new) > 1 else ():
            if name not in known:
                remedy = suggestion(name, known, "check the spelling")
                yield f"`renames` splits {old} into {name}, which no catalog has; {remedy}"


def _is_cut_down(state: StateTable) -> bool:
    """A state that was cut down may be meant to keep something from the provider."""
    usual = StateTable()
    return (
        bool(state.call) or not state.first_message or state.clip < usual.clip or state.recent < usual.recent
    )


def _routers_in_use(settings: Settings) -> list[RouterTable]:
    names = [*settings.router, *settings.agents_routers.values()]
    return [table for name in names for table in settings.tables_under(name)]


def suite_warnings(suite: Suite) -> Iterator[Finding]:
    if not suite.cases:
        yield no_cases(suite.settings)
    chats = [table for table in _routers_in_use(suite.settings) if isinstance(table, ChatTable)]
    for catalog in suite.catalogs.values():
        yield from catalog.findings
        if chats:
            yield from find_truncated(catalog, with_instructions=any(t.server_instructions for t in chats))
    sourced = {name for name, agent in suite.settings.agents.items() if agent.source}
    own = (case for case in suite.routed if case.agent in sourced and case.catalog_key != case.run.catalog)
    for agent, count in Counter(case.agent for case in own).items():
        yield finding("source-not-offered", agent=agent, steps=counted(count, "step"))
    unsettled = (c for c in suite.routed if c.label.splits and not c.is_reviewed(suite.settings.renames))
    for tool, count in Counter(old for case in unsettled for old in case.label.splits).items():
        yield finding("split-unsettled", tool=tool, steps=counted(count, "step"))
