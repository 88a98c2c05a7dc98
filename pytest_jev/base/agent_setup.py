"""What the code of the user's agent runs under: the clock of the settings, and stand-ins for missing keys."""

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.user_code import import_object

# A stand-in names its variable, so that a recording can ask for the right key.
STAND_IN = re.compile(r"no-key-in-(\w+)")
# An SDK takes any variable of a row, so a stand-in must not hide the one that is set.
_KEY_VARIABLES = (
    ("OPENAI_API_KEY",),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ("OPENROUTER_API_KEY",),
    ("TYPESAFE_API_KEY",),
    ("GROQ_API_KEY",),
    ("MISTRAL_API_KEY",),
    ("DEEPSEEK_API_KEY",),
    ("XAI_API_KEY",),
)
_MISSING_KEY = re.compile(r"KeyError: '([A-Z0-9_]*(?:KEY|TOKEN))'")
_IN_DOTENV = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*[^\s#]", re.MULTILINE)
_REAL_TIME_OFFSET_S = time.time() - time.monotonic()
# The clock and the environment belong to the whole process.
_one_at_a_time = threading.RLock()
# Like the changes that fixtures make, it holds for every thread.
_fixture_scopes: list[object] = [None]
is_production: ContextVar[bool] = ContextVar("is_production", default=False)


@dataclass(frozen=True)
class Routing:
    """Whether an agent is the router of its own steps, and that router's `deps`."""

    is_the_agent: bool = False
    deps: str | None = None


@dataclass(frozen=True)
class AgentSetup:
    """What a project's settings say about its agents."""

    root: Path
    now: datetime | None = None
    # The sources of each catalog that the settings link.
    catalogs: Mapping[str, list[str]] = field(default_factory=dict)
    # For the sources of an agent that has its own router, and for all others.
    own_routing: Mapping[str, Routing] = field(default_factory=dict)
    suite_routing: Routing = field(default_factory=Routing)
    # The variables that the agent's module has asked for, besides the usual ones.
    own_keys: set[str] = field(default_factory=set)

    def routing(self, source: str) -> Routing:
        return self.own_routing.get(source, self.suite_routing)

    @contextmanager
    def applied(self) -> Iterator[None]:
        if is_production.get():
            yield
            return
        with _one_at_a_time, self._stand_in_keys(), clock_at(self.now):
            yield

    def load(self, reference: str) -> Any:
        """Import module:attr. A module that reads a missing key from os.environ gets a stand-in for it."""
        while True:
            try:
                with self.applied():
                    return import_object(reference, self.root)
            except SettingsError as error:
                missing = _MISSING_KEY.search(str(error))
                if missing is None or missing[1] in self.own_keys:
                    raise
                self.own_keys.add(missing[1])

    @contextmanager
    def _stand_in_keys(self) -> Iterator[None]:
        """SDKs refuse to start without a key, and a replay needs none."""
        rows = [*_KEY_VARIABLES, *((name,) for name in self.own_keys)]
        # CI sets a secret that a fork does not have to the empty string.
        before = {row[0]: os.environ.get(row[0]) for row in rows if not any(map(self._has_key, row))}
        os.environ.update({name: f"no-key-in-{name}" for name in before})
        try:
            yield
        finally:
            for name, value in before.items():
                if STAND_IN.fullmatch(os.environ.get(name, "")):
                    del os.environ[name]
                    if value is not None:
                        os.environ[name] = value

    def _has_key(self, name: str) -> bool:
        return bool(os.environ.get(name)) or name in self._dotenv_names

    @cached_property
    def _dotenv_names(self) -> set[str]:
        """The agent may load a .env file, which would not replace a stand-in."""
        names: set[str] = set()
        for path in (self.root / ".env", self.root / ".env.local", *self.root.glob("[!.]*/.env")):
            with suppress(OSError):
                names.update(_IN_DOTENV.findall(path.read_text("utf-8-sig", "replace")))
        return names


_setups: dict[str, AgentSetup] = {}


def register_setup(setup: AgentSetup) -> None:
    """A module is imported once, so whichever command loads it first must do so under the same setup."""
    _setups[os.path.abspath(setup.root)] = setup


def setup_for(root: Path) -> AgentSetup:
    return _setups.get(os.path.abspath(root)) or AgentSetup(root)


@contextmanager
def under_fixtures() -> Iterator[None]:
    """Mark a question of a test in Python, whose fixtures may have changed what the agent sends."""
    _fixture_scopes.append(object())
    try:
        yield
    finally:
        _fixture_scopes.pop()


def fixture_scope() -> object:
    """A request that the agent built may be used again only while this stays the same."""
    return _fixture_scopes[-1]


@contextmanager
def in_production() -> Iterator[None]:
    """Load an agent for a program that goes on to use it, and so with the real clock and keys."""
    token = is_production.set(True)
    try:
        yield
    finally:
        is_production.reset(token)


def clock_at(moment: datetime | None) -> AbstractContextManager[object]:
    """Stop the process's clock at this moment, in its time zone. None leaves the clock alone."""
    if moment is None:
        return nullcontext()
    from zoneinfo import ZoneInfo

    import time_machine

    hours, minutes = divmod(moment.utcoffset() or timedelta(), timedelta(hours=1))
    # time-machine sets the local zone only for UTC and for named zones, which have the opposite sign.
    zone = ZoneInfo(f"Etc/GMT{-hours:+}") if hours and not minutes else UTC
    return time_machine.travel(moment.astimezone(zone), tick=False)


def real_now() -> datetime:
    """The true time, even while another thread runs the agent under its own clock."""
    return datetime.fromtimestamp(_REAL_TIME_OFFSET_S + time.monotonic(), UTC)
