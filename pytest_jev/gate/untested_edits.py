"""What is not tested of an agent: an edit that no router is sent, and a linked agent that its steps belie."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from os.path import commonprefix

from pytest_jev.base.changes import changed_words
from pytest_jev.base.decision import CONTEXT_CHARACTERS, State, text_in
from pytest_jev.base.errors import RoutingError
from pytest_jev.base.redaction import Redactor
from pytest_jev.base.words import counted, listed
from pytest_jev.catalogs.code import instructions_of
from pytest_jev.catalogs.frameworks.framework import Agent
from pytest_jev.gate.differences import instructions_by_file
from pytest_jev.grading.outcomes import AgentRecord, Instructions, Results
from pytest_jev.providers.chat import ChatTable
from pytest_jev.providers.decisions import DecisionsTable
from pytest_jev.providers.python_router import PythonTable
from pytest_jev.providers.router_table import RouterTable, ServiceTable
from pytest_jev.settings.pyproject import header_of
from pytest_jev.settings.targets import Target, lineup_of
from pytest_jev.suite.agent_tables import is_logged_as
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case

_SNAPSHOT = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$")


def instructions_in(texts: Mapping[str, str]) -> tuple[Instructions, ...]:
    """`texts` is by case file."""
    files: dict[str, list[str]] = {}
    for file, text in texts.items():
        files.setdefault(text, []).append(file)
    return tuple(Instructions(text=text, files=tuple(each)) for text, each in files.items())


def with_logged_instructions(results: Results, other: Results, suite: Suite) -> Results:
    """Where only `other` had them from the settings, these results had the case file's `context`."""
    texts: dict[str, dict[str, str]] = {}
    own = instructions_by_file(results)
    for file in instructions_by_file(other):
        if file not in own and suite.files.get(file):
            texts.setdefault(suite.files[file][0].agent or "", {})[file] = suite.logged_context(file)
    agents = dict(results.agents)
    for name, by_file in texts.items():
        record = agents.get(name, AgentRecord())
        agents[name] = replace(record, instructions=record.instructions + instructions_in(by_file))
    return replace(results, agents=agents)


def untested_edits(
    suite: Suite, target: Target, before: Results, state_of: Callable[[Case], State]
) -> Iterator[str]:
    """A warning for each edit to instructions since `before` that some step's router does not read whole."""
    accepted = instructions_by_file(before)
    if not accepted and not suite.logged_contexts:
        return
    known, steps = {step.id for step in before.steps}, Counter[tuple[str | None, str]]()
    for file, cases in suite.files.items():
        old, new = accepted.get(file, suite.logged_context(file)), suite.context(file)
        for case in cases if old != new else ():
            if case.skip is None and case.id in known:
                cause = _why_unread(old, new, case, target.of_agent(case.agent), state_of)
                steps.update([(case.agent, cause)] if cause else [])
    for (agent, cause), count in steps.items():
        yield (
            f"the instructions of the agent {agent} changed, and that was not tested on "
            f"{counted(count, 'step')}: {cause}"
        )


def _why_unread(
    old: str, new: str, case: Case, target: Target, state_of: Callable[[Case], State]
) -> str | None:
    if any(table.sends_instructions for table in target.tables) and case.step.state is None:
        return None
    readers = [t for t in target.tables if isinstance(t, ChatTable | DecisionsTable | PythonTable)]
    if not readers:
        return f"the router {target.router} does not read them; set `router` to the agent's own model"
    if case.step.state is not None:
        return "a step's own `state` is sent in their place"
    sending_runs = [table for table in readers if isinstance(table, ChatTable) and table.history]
    if any(not table.prompt for table in sending_runs):
        return None
    if len(sending_runs) == len(readers):
        return f"the `prompt` of the router {target.router} is sent in their place"
    state = target.state_table
    if state.call:
        if new and new in text_in(state_of(case).content):
            return None
        return f"{state.call} does not put them in the state whole"
    if state.instructions is True or _end_of_edit(old, new) <= CONTEXT_CHARACTERS:
        return None
    return (
        f"the state holds only their first {CONTEXT_CHARACTERS:,} characters; "
        f"set `instructions = true` under {header_of('states', target.state)}"
    )


def _end_of_edit(old: str, new: str) -> int:
    start = len(commonprefix([old, new]))  # noqa: RUF071
    return max(len(old), len(new)) - len(commonprefix([old[start:][::-1], new[start:][::-1]]))  # noqa: RUF071


def linked_agent_warnings(suite: Suite) -> Iterator[str]:
    """For the catalogs that are read from a framework's agent."""
    if not suite.linked_agents:
        return
    groups: dict[tuple[str, str | None], list[Case]] = {}
    for case in suite.routed:
        if case.catalog_key in suite.linked_agents:
            groups.setdefault((case.catalog_key, case.agent), []).append(case)
    targets = lineup_of(suite.settings).targets
    for (catalog, name), cases in groups.items():
        agent, source = suite.linked_agents[catalog], cases[0].catalog.source
        logged = [case for case in cases if case.file not in suite.logged_contexts]
        if logged:
            yield from _on_contexts(agent, source, name, logged)
        routers = [target.of_agent(name) for target in targets]
        if agent.model:
            yield from _on_model(agent.model, source, name, routers)


def _on_model(model: str, source: str, name: str | None, routers: list[Target]) -> Iterator[str]:
    tables = [table for router in routers for table in router.tables]
    if any(_runs(model, table) for table in tables):
        return
    # Another chat model may be one that the agent has left since, so that always earns the warning.
    is_no_chat = not any(isinstance(table, ChatTable) for table in tables)
    own = routers[0].settings.agents.get(name or "")
    if is_no_chat and own and own.router:
        return
    remedy = "to test it, name it as `router`"
    if name is not None and len(routers) == 1:
        remedy += f", for the suite or under {header_of('agents', name)}"
        if is_no_chat:
            remedy += f'. To test only {routers[0].router}, put router = "{routers[0].router}" there'
    yield (
        f"{source} runs on {model}, but its steps go to {listed([each.router for each in routers])}, "
        f"which says little of that model; {remedy}"
    )


def _on_contexts(agent: Agent, source: str, name: str | None, cases: list[Case]) -> Iterator[str]:
    remedy = f'add source = "{source}" under {header_of("agents", name or "NAME")}'
    if name is None:
        remedy = f"put `agent: NAME` at the top of their files, and {remedy}"
    try:
        text = instructions_of(agent, source)
    except RoutingError:
        # Nothing has asked for them, so they must not stop a run.
        text = None
    if text is None:
        yield (
            f"the instructions of {source} exist only at run time, so no edit to them is tested; "
            f"{remedy}, with `instructions`"
        )
        return
    differing = {c for c in {case.run.context for case in cases} if not is_logged_as(text, c)}
    others = [case for case in cases if case.run.context in differing]
    if others:
        context = others[0].run.context
        words = f" ({changed_words(context, Redactor().text(text))})" if context else ""
        yield (
            f"the instructions of {source} are not the `context` of {counted(len(others), 'step')}{words}, "
            f"so they are not tested; {remedy}"
        )


def _runs(model: str, table: RouterTable) -> bool:
    if not isinstance(table, ServiceTable):
        # The user's own code may call any model.
        return isinstance(table, PythonTable)
    # pydantic-ai puts the provider before a colon, and Ollama the size after one.
    return _bare(table.model) in (_bare(model), _bare(model.partition(":")[2]))


def _bare(model: str) -> str:
    """Without its maker and date. OpenRouter writes a version with a dot, where its maker has a dash."""
    return _SNAPSHOT.sub("", model.lower().rpartition("/")[2]).replace(".", "-")
