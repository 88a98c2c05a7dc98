"""Gives each run its agent's tools and instructions, read afresh, in place of those in its case file."""

import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from pytest_jev.base.agent_setup import in_production, setup_for
from pytest_jev.base.errors import InputError, Problem, SettingsError, bad_file
from pytest_jev.base.redaction import Redactor, cause_of
from pytest_jev.base.run import Run
from pytest_jev.base.text import MAX_SETTINGS_BYTES, read_text, shortened
from pytest_jev.base.user_code import import_object
from pytest_jev.base.validation import suggestion
from pytest_jev.catalogs.source_kinds import is_code
from pytest_jev.catalogs.tool_definitions import type_name
from pytest_jev.settings.load import Settings
from pytest_jev.suite.named_catalogs import CatalogLoader, agents_catalog

if TYPE_CHECKING:
    from pytest_jev.catalogs.frameworks.framework import Agent


# From the context that a run logged to today's instructions. "" is none.
_Instructions = Callable[[str], str]


class Agents:
    """Reads each agent once. Without `catalogs`, as in production, no tools are read."""

    def __init__(self, settings: Settings, catalogs: CatalogLoader | None = None) -> None:
        self._settings = settings
        self._catalogs = catalogs
        self._instructions = cache(self._read)
        self._catalog_name = cache(partial(agents_catalog, settings))
        # They are stored in cassettes and the baseline, as a log's are in case files.
        self._redacted = cache(Redactor().text)

    def instructs(self, run: Run) -> bool:
        """Whether this run's instructions come from the settings or from a linked agent."""
        return self._find_instructions(self._assign(run)) is not None

    def as_shipped(self, run: Run) -> Run:
        """Give the run its agent's tools and instructions of today. Raises SettingsError."""
        run = self._assign(run)
        if run.agent in self._settings.agents and self._settings.agents[run.agent].source:
            run = replace(run, catalog=self._catalog_name(run.agent))
        return self.instructed(run)

    def instructed(self, run: Run) -> Run:
        instructions = self._find_instructions(run)
        if instructions is None:
            return run
        return replace(run, context=self._redacted(instructions(run.context or "")) or None)

    def _assign(self, run: Run) -> Run:
        """A run on an agent's catalog is that agent's, unless the settings know it by another name."""
        tables = self._settings.agents
        if run.agent in tables or any(gate.agent == run.agent for gate in self._settings.gates if gate.agent):
            return run
        owners = [name for name in tables if tables[name].source and self._catalog_name(name) == run.catalog]
        # Several agents may share a file of tools, and the log's own name then tells them apart.
        if len(owners) == 1 and (run.agent is None or self._find_agent(owners[0])):
            return replace(run, agent=owners[0])
        return run

    def _find_instructions(self, run: Run) -> _Instructions | None:
        table = self._settings.agents.get(run.agent or "")
        if run.agent and table and (table.source or table.instructions):
            return self._instructions(run.agent)
        agent = self._catalogs.agent_of(run.catalog) if self._catalogs and run.catalog else None
        text = agent.instructions if agent else None
        return None if text is None else lambda _: text

    def _read(self, name: str) -> _Instructions | None:
        table = self._settings.agents[name]
        if table.instructions:
            return self._load_instructions(name, table.instructions)
        agent = self._find_agent(name)
        if agent is None:
            return None
        text = agent.instructions
        if text is not None:
            return lambda _: text
        if any(setup_for(self._settings.root).routing(source).is_the_agent for source in table.source):
            # The agent writes them into each request itself.
            return None
        raise _refusal(
            self._settings,
            name,
            "source",
            f"the instructions of {' and '.join(table.source)} depend on a run or on the clock, so an edit "
            'to them cannot be seen; set router = "agent", or set `instructions` to a file or to module:attr',
        )

    def _find_agent(self, name: str) -> "Agent | None":
        sources = self._settings.agents[name].source
        if self._catalogs and sources:
            return self._catalogs.agent_of(self._catalog_name(name))
        if not any(map(is_code, sources)):
            return None
        from pytest_jev.catalogs.code import agent_from_code

        with in_production():
            agents = (agent_from_code(source, self._settings.root) for source in sources if is_code(source))
            return next(filter(None, agents), None)

    def _load_instructions(self, name: str, given: str) -> _Instructions:
        root = self._settings.root
        try:
            if is_code(given):
                value = import_object(given, root)
            else:
                # So that neither git's line ends nor an editor's last newline stales a recording.
                value = read_text(root / given, MAX_SETTINGS_BYTES).replace("\r\n", "\n").strip()
        except InputError as error:
            raise _refusal(self._settings, name, "instructions", str(error)) from error
        if isinstance(value, str):
            return lambda _: value
        return cache(partial(self._call_function, name, given, value))

    def _call_function(self, name: str, given: str, function: Callable[[str], object], context: str) -> str:
        refusal = partial(_refusal, self._settings, name, "instructions")
        remedy = "it should be a text, or a plain function that takes the logged context and returns one"
        if not callable(function) or inspect.iscoroutinefunction(function):
            kind = "async" if callable(function) else f"of the type {type_name(function)}"
            raise refusal(f"{given} is {kind}; {remedy}")
        try:
            text = function(context)
        except Exception as error:
            raise refusal(f"{given} raised {cause_of(error)}; {remedy}") from None
        if not isinstance(text, str):
            raise refusal(f"{given} returned a value of the type {type_name(text)}; {remedy}")
        return text


def idle_tables(settings: Settings, agents: Collection[str | None]) -> Iterator[Problem]:
    """Find each table that matches none of the case files' `agents`, since it would test nothing."""
    known = sorted(filter(None, agents))
    for name in settings.agents:
        if name not in known:
            remedy = f"put `agent: {shortened(name)}` at the top of its case files, or remove the table"
            if known:
                remedy += f". The steps' agents are: {shortened(', '.join(known))}"
            message = f"no step has the agent {shortened(name)!r}; {suggestion(name, known, remedy)}"
            yield Problem(settings.file.path, settings.find_line("agents", name), message)


def _refusal(settings: Settings, agent: str, key: str, fault: str) -> SettingsError:
    message = f"agents.{agent}.{key}: {fault}"
    return SettingsError(str(bad_file(settings.file.path, settings.find_line("agents", agent, key), message)))
