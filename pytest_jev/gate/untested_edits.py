"""Finds the edits to an agent that no router is sent, so that a run cannot pass as if it had tested them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from os.path import commonprefix

from pytest_jev.base.agent_setup import setup_for
from pytest_jev.base.changes import Change, changed_words, flatten_settings, settings_changes
from pytest_jev.base.decision import CONTEXT_CHARACTERS, State, text_in
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.text import counted, listed
from pytest_jev.gate.differences import instructions_by_file
from pytest_jev.grading.outcomes import AgentRecord, Breach, Instructions, Results
from pytest_jev.providers.chat import ChatTable
from pytest_jev.providers.router_table import RouterTable, ServiceTable
from pytest_jev.settings.targets import Target, lineup_of
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case

_SNAPSHOT = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$")
_TEST_THE_AGENT = 'set router = "agent" to test it, or accept'


def group_instructions(texts: Mapping[str, str]) -> tuple[Instructions, ...]:
    """Group case files by their instructions."""
    files: dict[str, list[str]] = {}
    for file, text in texts.items():
        files.setdefault(text, []).append(file)
    return tuple(Instructions(text=text, files=tuple(each)) for text, each in files.items())


def with_logged_instructions(results: Results, other: Results, suite: Suite) -> Results:
    """Add a case file's `context` to the results wherever only `other` took instructions from an agent."""
    texts: dict[str, dict[str, str]] = {}
    own = instructions_by_file(results)
    for file in instructions_by_file(other):
        if file not in own and suite.files.get(file):
            texts.setdefault(suite.files[file][0].agent_name, {})[file] = suite.logged_context(file)
    agents = dict(results.agents)
    for name, by_file in texts.items():
        record = agents.get(name, AgentRecord())
        agents[name] = replace(record, instructions=record.instructions + group_instructions(by_file))
    return replace(results, agents=agents)


def profile_agent(suite: Suite, catalog: str, target: Target) -> dict[str, str]:
    """Return the model and settings of a catalog's agent, where a chat model stands in for that agent."""
    agent = suite.linked_agents.get(catalog)
    if agent is None or not _stands_in(target):
        return {}
    if catalog not in suite.agent_profiles:
        from pytest_jev.providers.agent.agent_profile import read_profile

        setup = setup_for(suite.settings.root)
        suite.agent_profiles[catalog] = read_profile(agent, setup, suite.catalogs[catalog].names)
    return suite.agent_profiles[catalog]


def untested_settings(
    suite: Suite, target: Target, before: Results, sent: Collection[Change] = ()
) -> Iterator[Breach]:
    """Compare each agent's model and settings with the baseline's. `sent` is what changed in the requests."""
    for catalog, case in {case.catalog_key: case for case in suite.routed}.items():
        own, record = target.of_agent(case.agent), before.catalogs.get(catalog)
        today = profile_agent(suite, catalog, own)
        if not (record and record.agent_profile and today):
            continue
        changes = [
            str(change)
            for name, change in settings_changes(record.agent_profile, today).items()
            if change not in sent and not any(_has_setting(table, name, today) for table in own.tables)
        ]
        if changes:
            edit = f"{case.catalog.source} changed ({', '.join(changes)})"
            yield Breach("untested", None, f"{edit}, and {own.router} is not sent that; {_TEST_THE_AGENT}")


def untested_instructions(
    suite: Suite, target: Target, before: Results, state_of: Callable[[Case], State]
) -> tuple[list[Breach], list[Finding]]:
    """Find each edit to instructions that some step's router does not read whole.

    It fails the run where a chat model stands in for the agent. Any other router is what is being tested.
    """
    accepted = instructions_by_file(before)
    if not accepted and not suite.logged_contexts:
        return [], []
    known, steps = {step.id for step in before.steps}, Counter[tuple[str, str, str, bool]]()
    for file, cases in suite.files.items():
        old, new = accepted.get(file, suite.logged_context(file)), suite.context(file)
        words = None
        for case in cases if old != new else ():
            own = target.of_agent(case.agent)
            cause = case.skip is None and case.id in known and _why_unread(old, new, case, own, state_of)
            if cause:
                words = words or changed_words(old, new)
                steps[case.agent_name, words, cause, _stands_in(own)] += 1
    breaches, findings = [], []
    for (agent, words, cause, fails), count in steps.items():
        found = finding(
            "instructions-untested", agent=agent, words=words, steps=counted(count, "step"), cause=cause
        )
        if fails:
            breaches.append(Breach("untested", None, f"{found.text}, or accept"))
        else:
            findings.append(found)
    return breaches, findings


def linked_agent_findings(suite: Suite) -> Iterator[Finding]:
    """Say where another router than the agent itself answers, and so tells little about it."""
    if not suite.linked_agents:
        return
    linked = {(c.catalog_key, c.agent): c for c in suite.routed if c.catalog_key in suite.linked_agents}
    targets = lineup_of(suite.settings).targets
    for (catalog, name), case in linked.items():
        agent, source = suite.linked_agents[catalog], case.catalog.source
        routers = [target.of_agent(name) for target in targets]
        tables = [table for router in routers for table in router.tables]
        if any(table.is_the_agent for table in tables):
            continue
        if agent.instructions is None and case.file not in suite.logged_contexts:
            yield finding("instructions-unknown", source=source)
        own = suite.settings.agents.get(name or "")
        # To name Jev as an agent's own router says that Jev is what is tested.
        is_meant = own and own.router and not any(isinstance(table, ChatTable) for table in tables)
        if agent.model and not is_meant and not any(_runs_model(table, agent.model) for table in tables):
            names = listed([each.router for each in routers])
            yield finding("other-model", source=source, model=agent.model, routers=names)


def _stands_in(target: Target) -> bool:
    """Whether a chat model answers for the agent, with the agent itself not listed beside it."""
    settings = target.settings
    listed_too = settings.router if target.router in settings.router else ()
    return isinstance(target.tables[0], ChatTable) and not any(
        settings.routers[name].is_the_agent for name in listed_too
    )


def _has_setting(table: RouterTable, name: str, profile: Mapping[str, str]) -> bool:
    """Whether the router's own requests have the value that the agent has today."""
    if not isinstance(table, ChatTable) or name not in profile:
        return False
    if name == "model":
        return _runs_model(table, profile[name])
    own = flatten_settings({"api": table.apis[table.api].title, **table.body})
    return own.get(name) == profile[name]


def _why_unread(
    old: str, new: str, case: Case, target: Target, state_of: Callable[[Case], State]
) -> str | None:
    if target.tables[0].is_the_agent:
        return None
    if any(table.sends_instructions for table in target.tables) and case.step.state is None:
        return None
    readers = [t for t in target.tables if isinstance(t, ServiceTable) or _is_python(t)]
    if not readers:
        return f'the router {target.router} does not read them; set `router` to "agent" or to a chat model'
    if case.step.state is not None:
        return "a step's own `state` is sent in their place; remove it"
    sending_runs = [table for table in readers if isinstance(table, ChatTable) and table.history]
    if any(not table.prompt for table in sending_runs):
        return None
    if len(sending_runs) == len(readers):
        return f"the `prompt` of the router {target.router} is sent in their place; remove it"
    state = target.state_table
    if state.call:
        if new and new in text_in(state_of(case).content):
            return None
        return f"{state.call} does not put them in the state whole; add the run's `context`"
    if state.instructions is True or _end_of_edit(old, new) <= CONTEXT_CHARACTERS:
        return None
    return (
        f"the state holds only their first {CONTEXT_CHARACTERS:,} characters; "
        f"set `instructions = true` under {target.settings.file.header('states', target.state)}"
    )


def _is_python(table: RouterTable) -> bool:
    return getattr(table, "kind", None) == "python"


def _end_of_edit(old: str, new: str) -> int:
    start = len(commonprefix([old, new]))  # noqa: RUF071
    return max(len(old), len(new)) - len(commonprefix([old[start:][::-1], new[start:][::-1]]))  # noqa: RUF071


def _runs_model(table: RouterTable, model: str) -> bool:
    if not isinstance(table, ServiceTable):
        # The user's own code may call any model.
        return _is_python(table)
    # pydantic-ai puts the provider before a colon, and Ollama the size after one.
    return _strip_model(table.model) in (_strip_model(model), _strip_model(model.partition(":")[2]))


def _strip_model(model: str) -> str:
    """Drop a model's maker and date. OpenRouter writes a version with a dot, where its maker has a dash."""
    return _SNAPSHOT.sub("", model.lower().rpartition("/")[2]).replace(".", "-")
