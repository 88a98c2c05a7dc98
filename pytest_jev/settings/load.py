"""Finds and checks the settings."""

import math
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from pytest_jev.base.agent_setup import register_setup
from pytest_jev.base.errors import FileProblems, Problem, SettingsError, bad_file
from pytest_jev.base.renames import Renames, new_names
from pytest_jev.base.settings_file import PYPROJECT, SettingsFile, find_project, find_settings_file
from pytest_jev.base.text import MAX_SETTINGS_BYTES, read_text
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import LineFinder, adapter_of, suggestion, validated
from pytest_jev.grading.equivalence import FunctionRule, Rule
from pytest_jev.grading.metrics import Gate
from pytest_jev.grading.outcomes import STRICT
from pytest_jev.providers.named_models import fault_in_name, find_unused_tables, is_named_model
from pytest_jev.providers.router_table import RouterTable
from pytest_jev.settings.pyproject import find_line, has_table, parse_settings
from pytest_jev.settings.router_tables import RouterTables, folder_clashes, router_tables
from pytest_jev.settings.tables import (
    GateTable,
    MainTable,
    PlainKeys,
    RuleTable,
    StateTable,
    build_agent_setup,
)

# Routers and states name folders of cassettes.
_FOLDER_NAME = re.compile(r"\w[\w.+-]{0,99}")


class Settings(PlainKeys):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    root: Path
    routers: RouterTables
    states: Mapping[str, StateTable]
    rules: tuple[Rule | FunctionRule, ...]
    gates: tuple[Gate, ...]

    @cached_property
    def file(self) -> SettingsFile:
        return find_settings_file(self.root)

    def find_line(self, *location: str | int) -> int | None:
        """The line of a setting in the settings file."""
        return find_line(_read(self.file.path), self.file, *location)

    @cached_property
    def server_listings(self) -> dict[str, Catalog | str]:
        """Each live source's tools, or why it gave none. A run has one Settings, so a server starts once."""
        return {}

    @cached_property
    def cases_dir(self) -> Path:
        return Path(os.path.normpath(self.root / self.cases))

    @cached_property
    def cassettes_dir(self) -> Path:
        return Path(os.path.normpath(self.root / self.cassettes))

    @property
    def split_path(self) -> Path:
        return self.cases_dir / "split.json"

    @property
    def work_dir(self) -> Path:
        """Git-ignored: the ledger, the lock and journals."""
        return self.root / ".jev-routing"

    @cached_property
    def agents_routers(self) -> dict[str, str]:
        """Each agent's own router, where that is not the suite's."""
        routers = {name: agent.router for name, agent in self.agents.items()}
        return {name: router for name, router in routers.items() if router and router not in self.router}

    def names_under(self, router: str) -> list[str]:
        """The router's name, and those of all that it calls."""
        names = [router]
        for name in names:
            inner = dict.fromkeys(self.routers[name].inner_routers())
            names += [each for each in inner if each in self.routers and each not in names]
        return names

    def tables_under(self, router: str) -> list[RouterTable]:
        return [self.routers[name] for name in self.names_under(router)]


def load_settings(start: str | os.PathLike[str] | None = None) -> Settings:
    """The settings of the nearest project at or above a folder. Without one, they are the defaults."""
    return settings_at(find_project(Path(start or ".").absolute()))


def settings_at(root: Path) -> Settings:
    file = find_settings_file(root)
    try:
        if file.is_standalone and has_table(_read(root / PYPROJECT), root / PYPROJECT):
            raise bad_file(file.path, None, f"and {PYPROJECT} both contain settings; move them all into one")
        text = _read(file.path)
        return _checked(root, file.path, parse_settings(text, file), partial(find_line, text, file))
    except FileProblems as error:
        raise SettingsError(str(error)) from error


def _read(path: Path) -> str:
    return read_text(path, MAX_SETTINGS_BYTES) if path.is_file() else ""


def _checked(root: Path, path: Path, raw: Any, line_of: LineFinder) -> Settings:
    problems: list[Problem] = []
    given = raw.get("routers") if isinstance(raw, dict) else None
    routers = router_tables(given if isinstance(given, dict) else {}, path, line_of, problems)
    try:
        table = validated(adapter_of(MainTable), raw, path, line_of)
    except FileProblems as error:
        problems += error.problems
    if problems:
        raise FileProblems(sorted(problems, key=lambda problem: problem.line or math.inf))
    settings = Settings.model_construct(
        **{key: getattr(table, key) for key in PlainKeys.model_fields},
        root=root,
        routers=routers,
        states={"default": StateTable(), **table.states},
        rules=tuple(_rule(rule, number, root) for number, rule in enumerate(table.equivalence, 1)),
        gates=tuple(_named_gates(table.gates, table.renames)),
    )
    inner = [name for each in routers.values() for name in each.inner_routers()]
    for name in [*table.router, *settings.agents_routers.values(), *inner]:
        if name in routers:
            # So that a named model that the settings use is listed among their routers.
            routers.setdefault(name, routers[name])
    faults = [*_unknown_names(settings), *_other_faults(settings), *_agent_and_split_faults(settings)]
    used = [*table.router, *settings.agents_routers.values(), *inner]
    faults += [(("routers", name), fault) for name, fault in find_unused_tables(given or (), used)]
    if faults:
        raise FileProblems(Problem(path, line_of(*location), message) for location, message in faults)
    register_setup(build_agent_setup(settings))
    return settings


def _rule(table: RuleTable, number: int, root: Path) -> Rule | FunctionRule:
    if table.call:
        return FunctionRule(table.name or re.split("[:.]", table.call)[-1], table.call, root)
    name = table.name or f"rule-{number}"
    return Rule(name, tuple(table.chosen), tuple(table.called), table.shell, table.argument)


def _named_gates(tables: list[GateTable], renames: Renames) -> Iterator[Gate]:
    seen: Counter[str] = Counter()
    for table in tables:
        filters = {"agent": table.agent, "tag": table.tag, "split": table.split, "tool": table.tool}
        scope = ",".join(f"{key}={value}" for key, value in filters.items() if value)
        name = table.name or (f"{table.metric}[{scope}]" if scope else table.metric)
        seen[name] += 1
        yield Gate(
            name=name if seen[name] == 1 else f"{name}-{seen[name]}",
            renamed_tools=tuple(new_names(filter(None, [table.tool]), renames)),
            **table.model_dump(exclude={"name"}),
        )


def _unknown_names(settings: Settings) -> Iterator[tuple[tuple[str, ...], str]]:
    wanted: list[tuple[tuple[str, ...], str, str]] = [
        *((("router",), "router", name) for name in settings.router),
        *((("agents", agent, "router"), "router", name) for agent, name in settings.agents_routers.items()),
        (("state",), "state", settings.state),
    ]
    for name, table in settings.routers.items():
        wanted += [(("routers", name), "router", inner) for inner in table.inner_routers()]
    for location, what, name in wanted:
        fault = unknown_name(
            what, name, settings.routers if what == "router" else settings.states, settings.file
        )
        if fault:
            yield location, fault


def unknown_name(what: str, name: str, known: Collection[str], file: SettingsFile) -> str | None:
    if name in known:
        return None
    if what == "router" and is_named_model(name):
        return fault_in_name(name)
    if isinstance(known, RouterTables):
        known = known.names
    header = file.header(f"{what}s", name)
    remedy = f"choose from {', '.join(known)}, or add {header}"
    if what == "router":
        remedy += ", or name a model as PROVIDER:ID"
    return f"there is no {what} {name!r}; {suggestion(name, known, remedy)}"


def _other_faults(settings: Settings) -> Iterator[tuple[tuple[str | int, ...], str]]:
    for key, names in (("routers", settings.routers), ("states", settings.states)):
        for name in names:
            if not _FOLDER_NAME.fullmatch(name) and not (key == "routers" and is_named_model(name)):
                yield (key, name), f"{name!r} names a folder of cassettes; use letters, digits, - and _"
    for name, fault in folder_clashes(settings.routers.names):
        yield ("router",) if name in settings.router else ("routers", name), fault
    for name, count in Counter(settings.router).items():
        if count > 1:
            yield ("router",), f"router lists {name!r} twice; remove one"
    for index, gate in enumerate(settings.gates):
        if gate.router and gate.router not in settings.router:
            remedy = suggestion(gate.router, settings.router, f"choose from {', '.join(settings.router)}")
            yield (
                ("gates", index, "router"),
                f"`router` does not list {gate.router!r}, so this gate would judge nothing; {remedy}",
            )
    for name in list(settings.routers):
        if any(name in table.inner_routers() for table in settings.tables_under(name)):
            yield ("routers", name), f"the router {name!r} calls itself; point it at another"
    for index, rule in enumerate(settings.rules):
        if rule.name == STRICT:
            yield (
                ("equivalence", index, "name"),
                f"{STRICT!r} is what results call a hit by name; rename the rule",
            )
    if settings.root.is_relative_to(settings.cases_dir):
        yield ("cases",), "cases should be a folder of its own, since every YAML file in it is a case file"


def _agent_and_split_faults(settings: Settings) -> Iterator[tuple[tuple[str, ...], str]]:
    for name, agent in settings.agents.items():
        if agent.router and len(settings.router) > 1:
            remedy = "remove it, or keep one name under `router`"
            yield ("agents", name, "router"), f"an agent has no router of its own beside a list; {remedy}"
    for old, names in settings.renames.items():
        if old in names and len(names) > 1:
            remedy = "remove the line, and give `expect` to the steps that another tool has taken over"
            yield (
                ("renames", old),
                f"{old} is split into itself, but a tool that stays keeps its steps; {remedy}",
            )
