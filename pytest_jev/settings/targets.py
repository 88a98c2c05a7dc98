"""What a run measures: a router, the state that it is sent, and where their answers and baseline are kept."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.text import portable_path
from pytest_jev.grading.metrics import Gate
from pytest_jev.providers.chat import ChatTable
from pytest_jev.providers.named_models import find_bypassed_gateway
from pytest_jev.providers.router_table import RouterTable
from pytest_jev.settings.commands import Commands
from pytest_jev.settings.load import Settings, unknown_name
from pytest_jev.settings.router_tables import folder_clashes, folder_name
from pytest_jev.settings.tables import StateTable

BASELINE_FILE = "baseline.json"


@dataclass(frozen=True)
class Target:
    settings: Settings
    router: str
    state: str
    # False for an experiment: another router or state than the settings name, which no baseline can judge.
    is_gated: bool
    # The agents whose steps go to another router than this one, each with that router.
    agents_routers: Mapping[str, str] = field(default_factory=dict, hash=False)

    @cached_property
    def routers(self) -> list["Target"]:
        """This router and each agent's own, as targets that answer for every step that they are given."""
        return [self._alone(name) for name in dict.fromkeys([self.router, *self.agents_routers.values()])]

    def _alone(self, router: str) -> "Target":
        if not self.agents_routers:
            return self
        return replace(self, router=router, agents_routers={})

    def of_agent(self, agent: str | None) -> "Target":
        if not self.agents_routers:
            return self
        router = self.agents_routers.get(agent or "", self.router)
        return next(each for each in self.routers if each.router == router)

    @property
    def folder(self) -> Path:
        return portable_path(self.settings.cassettes_dir, folder_name(self.router), self.state)

    @property
    def baseline_path(self) -> Path:
        """Where accepting writes it. Until then it may lie where an earlier `router` had it."""
        if len(self.settings.router) > 1:
            return self.folder.parent / BASELINE_FILE
        return self.settings.cassettes_dir / BASELINE_FILE

    @cached_property
    def deadline_ms(self) -> float | None:
        table = self.tables[0]
        if table.deadline_ms is None and table.has_suites_deadline:
            return self.settings.deadline_ms
        return table.deadline_ms

    @property
    def gates(self) -> list[Gate]:
        return [gate for gate in self.settings.gates if gate.router in (None, self.router)]

    @property
    def confirms_flips(self) -> bool:
        return self.tables[0].confirm_flips

    @property
    def state_table(self) -> StateTable:
        return self.settings.states[self.state]

    @cached_property
    def tables(self) -> list[RouterTable]:
        """The router's own, and then those of all that it calls."""
        return list(self.settings.tables_under(self.router))

    @property
    def sends_runs(self) -> bool:
        """Whether a model gets the run so far as messages, in place of the state."""
        return any(
            table.is_the_agent or (isinstance(table, ChatTable) and table.history) for table in self.tables
        )

    @property
    def is_recorded(self) -> bool:
        return any(table.endpoint() for table in self.tables)

    @property
    def asks_a_service(self) -> bool:
        return any(table.service() for table in self.tables)

    @cached_property
    def calls_a_model(self) -> bool:
        """Whether its recorded answers come from outside this process, and so may differ when asked again."""
        endpoints = filter(None, (table.endpoint() for table in self.tables))
        return not all(endpoint.embedded for endpoint in endpoints)

    def record_command(self, mode: str = "stale") -> str:
        if self.is_gated:
            return Commands(self.settings).record(mode)
        # Naming the router would take the agents' own routers from them.
        return Commands(self.settings).record(mode, [] if self.agents_routers else [self.router], self.state)


@dataclass(frozen=True)
class Lineup:
    """The targets of one run."""

    settings: Settings
    targets: tuple[Target, ...]

    @property
    def name(self) -> str:
        return ", ".join(target.router for target in self.targets)

    @property
    def is_gated(self) -> bool:
        return any(target.is_gated for target in self.targets)

    @cached_property
    def is_list(self) -> bool:
        """Whether tests and results are by router. One router keeps the plain ids and results."""
        return len(self.targets) > 1 or bool(self.left_out)

    @property
    def left_out(self) -> list[str]:
        """The listed routers that a partial run does not measure."""
        names = [target.router for target in self.targets]
        return [name for name in self.settings.router if self.is_gated and name not in names]

    def record_command(self, mode: str = "stale") -> str:
        first, *others = self.targets
        if not self.left_out and (not others or all(target.is_gated for target in self.targets)):
            return first.record_command(mode)
        return Commands(self.settings).record(mode, [target.router for target in self.targets], first.state)


def target_of(settings: Settings, router: str | None = None, state: str | None = None) -> Target:
    """By default, what the settings name. Raises SettingsError where they name several routers.

    A router that is named answers for every agent.
    """
    agents_routers = {} if router else settings.agents_routers
    if router is None and len(settings.router) > 1:
        raise SettingsError(
            f"the settings list several routers; name one with --router: {', '.join(settings.router)}"
        )
    router, state = router or settings.router[0], state or settings.state
    fault = unknown_name("router", router, settings.routers, settings.file)
    fault = fault or unknown_name("state", state, settings.states, settings.file)
    if not fault and router not in settings.router:
        clashes = folder_clashes([*settings.routers.names, router])
        fault = next((fault for _, fault in clashes), None)
    if fault:
        raise SettingsError(fault)
    is_as_set = router in settings.router and agents_routers == settings.agents_routers
    return Target(settings, router, state, is_as_set and state == settings.state, agents_routers)


def lineup_of(settings: Settings, routers: Sequence[str] = (), state: str | None = None) -> Lineup:
    """The targets of these routers or, by default, of all that the settings list."""
    if not routers and settings.agents_routers:
        return Lineup(settings, (target_of(settings, None, state),))
    names = dict.fromkeys(routers or settings.router)
    for name in names:
        fault = name not in settings.router and find_bypassed_gateway(name, settings.routers, names)
        if fault:
            raise SettingsError(fault)
    return Lineup(settings, tuple(target_of(settings, name, state) for name in names))


_ROUTER_KEY = re.compile(rb'"router"\s*:\s*("(?:[^"\\\x00-\x1f]|\\["\\/]|\\u[0-9a-fA-F]{4})*")')


@dataclass(frozen=True)
class BaselinePlaces:
    # The file that each listed router is judged against, where it has one.
    paths: Mapping[str, Path]
    # The baselines of routers that left the list with none in their place, each with its router.
    departed: Mapping[Path, str]


def baseline_places(settings: Settings) -> BaselinePlaces:
    """A router keeps its baseline into a list and out of one. A new name takes that of one that is gone."""
    top = settings.cassettes_dir / BASELINE_FILE
    folders = {_in_folder(settings, name): name for name in settings.router}
    owners = {path: name for path, name in folders.items() if path.exists()}
    for path in sorted(settings.cassettes_dir.glob(f"*/{BASELINE_FILE}")):
        router = None if path in owners else _router_in(path)
        # Any other file of this name is not ours.
        if router and _in_folder(settings, router) == path:
            owners[path] = router
    if top.exists():
        is_plain = len(settings.router) == 1 and not owners
        owners[top] = (None if is_plain else _router_in(top)) or settings.router[0]
    paths: dict[str, Path] = {}
    for path, owner in owners.items():
        if owner in settings.router:
            paths.setdefault(owner, path)
    departed = {path: owner for path, owner in owners.items() if path not in paths.values()}
    newcomers = [name for name in settings.router if name not in paths]
    # Where several change at once, models are paired by similar names.
    pairs = [(name, path) for name in newcomers for path in departed]
    for name, path in sorted(
        pairs, key=lambda pair: -SequenceMatcher(None, pair[0], owners[pair[1]]).ratio()
    ):
        if name not in paths and path in departed:
            paths[name] = path
            del departed[path]
    return BaselinePlaces(paths, departed)


def _in_folder(settings: Settings, router: str) -> Path:
    return portable_path(settings.cassettes_dir, folder_name(router)) / BASELINE_FILE


def _router_in(path: Path) -> str | None:
    """Without parsing the rest, which may be large or damaged."""
    found = _ROUTER_KEY.search(path.read_bytes()) if path.is_file() else None
    return found and json.loads(found[1].decode("utf-8", "replace"))


def baseline_routers(settings: Settings) -> set[str]:
    """The routers whose answers some baseline on disk holds."""
    paths = [settings.cassettes_dir / BASELINE_FILE, *settings.cassettes_dir.glob(f"*/{BASELINE_FILE}")]
    texts = (path.read_bytes() for path in paths if path.is_file())
    return {
        json.loads(name.decode("utf-8", "replace")) for text in texts for name in _ROUTER_KEY.findall(text)
    }
