"""What each host's file provides: how to start the program safely, and how to read its events."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from pytest_jev.base.decision import Fallback
from pytest_jev.base.json_values import Json, json_object
from pytest_jev.base.run import Call
from pytest_jev.base.text import shortened
from pytest_jev.providers.hosts.host_requests import HostRequest
from pytest_jev.providers.hosts.scratch_project import ScratchProject

# A model that has made this many calls is stopped, and graded on the calls so far.
_MOST_OWN_CALLS = 15
_MOST_TURNS = 30


class Launch(NamedTuple):
    arguments: list[str]
    environment: dict[str, str]
    stdin: str


@dataclass
class Transcript:
    """What a host's events have said so far."""

    # The calls of the catalog's tools and skills, under the catalog's names.
    turns: list[list[Call]] = field(default_factory=list)
    # The name of each other call, such as a search or a refused command.
    own_calls: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    model: str | None = None
    version: str | None = None
    # In the form of Anthropic's or OpenAI's API.
    usage: Json = field(default_factory=dict)
    # Whether the model may still add calls to the last turn.
    is_mid_turn: bool = False
    # Whether the model ended by itself, with an answer or a `fallback`.
    is_finished: bool = False
    fallback: Fallback | None = None
    # The host's own words for why it could not go on.
    error: str | None = None
    # Why the run says nothing of the model's choice, although the host reported no error.
    fault: str | None = None


class Host(ABC):
    """One run of a host."""

    title: ClassVar[str]
    program: ClassVar[str]
    login_remedy: ClassVar[str]
    # The types of event that cannot hold a call.
    idle_events: ClassVar[frozenset[str]]
    # How long the program gets to note a turn's usage before it is stopped.
    stop_delay_s: ClassVar[float] = 0.0

    def __init__(self, request: HostRequest, scratch: ScratchProject) -> None:
        self.request = request
        self.scratch = scratch
        self.transcript = Transcript()

    @abstractmethod
    def prepare(self) -> Launch:
        """Write the host's own files in the scratch folder, and say how to start it."""

    @abstractmethod
    def read_event(self, event: Json) -> bool:
        """Add the event to the transcript. Return False if its type is unknown."""

    def finish(self) -> None:  # noqa: B027
        """Read what the program left in the scratch folder. This runs however the program ended."""

    def read_line(self, line: str) -> None:
        event = json_object(line)
        try:
            if event is not None and (event.get("type") in self.idle_events or self.read_event(event)):
                return
        except (LookupError, TypeError, AttributeError):
            self.note_unreadable(line)
        # New releases add events, and a wrapper may print a banner. Only one that may hold a call matters.
        is_cut_off = event is None and line.lstrip().startswith("{")
        if is_cut_off or _mentions(line, self._offered_names()):
            self.note_unreadable(line)

    def note_unreadable(self, event: str) -> None:
        self.transcript.fault = self.transcript.fault or (
            f"gave an unreadable event that may hold a call: {shortened(event.strip())}. "
            "Upgrade pytest-jev-routing, or set the router's command to an older release of the host"
        )

    def has_answered(self) -> bool:
        """Whether more turns could not change the step's grade, or the model has had its share of them."""
        seen = self.transcript
        is_over_limit = len(seen.own_calls) >= _MOST_OWN_CALLS or len(seen.turns) >= _MOST_TURNS
        return not seen.is_mid_turn and (self.request.script.is_complete(seen.turns) or is_over_limit)

    def _offered_names(self) -> list[str]:
        tools = [tool.listing["name"] for tool in self.request.tools]
        return [*tools, *(skill.folder for skill in self.request.skills)]


def inherit_environment(settings: str, login: str) -> dict[str, str]:
    """Copy the environment without the variables that match `settings`, unless they match `login` too."""
    # Within a git hook, the GIT_ variables would point a host at the user's repository.
    return {
        name: value
        for name, value in os.environ.items()
        if not re.match(f"GIT_|{settings}", name) or re.match(login, name)
    }


def _mentions(line: str, names: Sequence[str]) -> bool:
    return any(re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", line) for name in names)
