"""What the readers of all frameworks share.

No framework is a dependency. A reader imports its own only once it is handed one of its objects.
"""

from collections.abc import Awaitable, Callable, Container
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

# A tool in any shape that `tool_definitions` reads.
Definition = dict[str, Any]
# The key under which a definition may also carry the instructions of its server.
INSTRUCTIONS = "instructions of the server"


# The run so far as OpenAI's chat messages, without a system prompt.
Messages = list[dict[str, Any]]
# What the agent is asked in order to see what it shows its model.
GREETING = "Hello."


@dataclass(frozen=True)
class Agent:
    """A framework's agent, apart from the tools that it offers."""

    # None where it is left to a run.
    model: str | None
    # "" for none. None where they depend on a run: on its deps, a request of its own or the real clock.
    instructions: str | None
    # Gives the agent a run and its deps. Call it only within `isolated`, which stops it at its model.
    # It returns the agent's last words, or an awaitable of them, where the agent ends by itself.
    run: Callable[[Messages, Any], Any]
    # The tools by which its model gives a structured answer. They are in no catalog.
    output_tools: frozenset[str] = frozenset()
    # The tools that the first request of a conversation does not offer, such as those after a hand-off.
    withheld: tuple[Definition, ...] = ()
    # Its model's settings, for an agent whose request cannot be had without deps or a guardrail's answer.
    settings: dict[str, Any] = field(default_factory=dict)
    # What the framework tells its model after a call of an output tool, given the call's arguments.
    acknowledge_output: Callable[[dict[str, Any]], str] | None = None

    def list_withheld(self, offered: Container[str]) -> list[Definition]:
        """Two agents of a team may each have a tool of one name, and a catalog has it once."""
        return [tool for tool in self.withheld if tool.get("function", tool)["name"] not in offered]


async def _no_agent(value: object) -> None:
    return None


@dataclass(frozen=True)
class Framework:
    owns: Callable[[object], bool]
    # Takes the neighbours in a list together, since a namespace or a name may span them.
    read: Callable[[list[Any]], Awaitable[list[Definition]]]
    # None for an object that is no agent.
    describe: Callable[[Any], Awaitable[Agent | None]] = _no_agent


class Unreadable(Exception):
    """Why some tools cannot be read whole, and the remedy."""


def is_a(value: object, package: str, *classes: str) -> bool:
    """isinstance, without importing the package."""
    return any(
        base.__name__ in classes and base.__module__.partition(".")[0] == package
        for base in type(value).__mro__
    )


class Unavailable:
    """Stands for the deps or context of a run, so that a tool which depends on them is never left out."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *_: object) -> NoReturn:
        raise Unreadable(
            f'its tools depend on the {self._name} of a run; set `deps` in a router with kind = "agent", '
            "or name a list of the tools to test"
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            # Frameworks look for protocols, such as __dataclass_fields__.
            raise AttributeError(name)
        self._refuse()

    __bool__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse
    __getitem__ = __contains__ = __iter__ = __len__ = __str__ = __call__ = _refuse


# The router's `deps`, while the tools of its agent are read.
given_deps: ContextVar[Any] = ContextVar("given_deps", default=None)


def deps_or_stand_in(name: str) -> Any:
    deps = given_deps.get()
    return Unavailable(name) if deps is None else deps


def hosted_server(label: object) -> Unreadable:
    return Unreadable(
        f"only the provider lists the tools of the hosted MCP server {label!r}; "
        "write them and the other tools to a file with jev-routing catalog pull"
    )
