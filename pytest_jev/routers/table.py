"""What every kind of router has: a table in the settings, a builder, and traits."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from pytest_jev.files.setting_types import Seconds, Table, Url, Variable
from pytest_jev.files.validation import Name
from pytest_jev.model.catalog import NO_TOOL
from pytest_jev.model.decision import Router, State
from pytest_jev.transport.messages import Endpoint


class Example(NamedTuple):
    """A labelled step to learn from. No `tools` means that none was needed."""

    state: State
    tools: tuple[str, ...]


@dataclass(frozen=True)
class BuildContext:
    """What a builder may need of the project."""

    root: Path
    # Another router of the settings, by name.
    router: Callable[[str], Router]
    # The steps to learn from, which never include a step that the router is tested on.
    examples: Callable[[], Sequence[Example]]
    is_test: bool


class RouterTable(Table):
    """A kind's settings. The traits below suit a router that runs in process; override those that differ."""

    # Fitted on the suite's labels.
    learns: ClassVar[bool] = False
    # Only stands in for a model, so its verdict on a catalog says little of the agent's own.
    is_stand_in: ClassVar[bool] = False
    # The fields of a Tool, besides its name, that can move a pick.
    reads: ClassVar[frozenset[str]] = frozenset()

    @abstractmethod
    def build(self, context: BuildContext) -> Router: ...

    def inner_routers(self) -> tuple[str, ...]:
        """The names of the routers that this one calls."""
        return ()

    def shortlist_router(self) -> str | None:
        """The one of them that decides which tools the others are offered."""
        return None

    def endpoint(self) -> Endpoint | None:
        """Where its own requests go, and at what price. A router with one is recorded in cassettes."""
        return None

    def service(self) -> Endpoint | None:
        """The same, if we send the requests ourselves, over the network."""
        return None

    def records_serially(self) -> bool:
        return False

    def key_variable(self) -> str | None:
        endpoint = self.endpoint()
        return endpoint.key_env if endpoint else None

    def no_tool_option(self) -> str:
        """What its requests call "no tool"."""
        return NO_TOOL


class ServiceTable(RouterTable):
    """A router that is a model behind an HTTP API."""

    url: Url
    model: Name
    key_env: Variable = ""
    timeout_s: Seconds = 30.0

    def service(self) -> Endpoint | None:
        return self.endpoint()
