"""The router that asks a host, and its table in the settings. A replay imports no code that runs one."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import field_validator

from pytest_jev.base.decision import Decision, State, history_of
from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import list_in
from pytest_jev.base.run import Call, Expectation
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import Name, Seconds
from pytest_jev.providers.hosts.host_requests import Script, write_body, write_script
from pytest_jev.providers.prices import price_reply
from pytest_jev.providers.router_table import BuildContext, PriceTable, RouterTable
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request
from pytest_jev.providers.transport.seam import send

if TYPE_CHECKING:
    from pytest_jev.providers.transport.http import Attempt

# For a first estimate: a host's own prompt has about 12,000 tokens, and a step sends it about twice.
_PROMPT_TOKENS = 25_000
# Each is a large program, and all count against one account's limits.
_MOST_AT_ONCE = 4


@dataclass(frozen=True)
class HostRouter:
    endpoint: Endpoint
    host: str
    model: str

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        return HostDialogue(self, state, catalog, Script()).ask()

    def start_scripted(
        self,
        state: State,
        catalog: Catalog,
        *,
        lookups: Mapping[str, str],
        expected: Sequence[Expectation],
        results: Mapping[str, str],
        goes_on: bool,
    ) -> "HostDialogue":
        """Start a step of several turns, with every result that a call may get."""
        return HostDialogue(self, state, catalog, write_script(lookups, expected, results, goes_on))


class HostDialogue:
    """One step's turns. The host takes them all in one run, and they are given out one at a time."""

    def __init__(self, router: HostRouter, state: State, catalog: Catalog, script: Script) -> None:
        request, context = _read_step(router.host, state)
        self._router = router
        self._request = Request(router.endpoint, write_body(router.model, request, context, catalog, script))
        self._reply: Reply | None = None
        self._turn = 0

    def ask(self) -> Decision:
        reply = self._reply = self._reply or send(self._request)
        answer = reply.data or {}
        if not isinstance(answer.get("turns"), list):
            raise InputError("its recording holds no answer of a host; record it again")
        turn = answer["turns"][self._turn] if self._turn < len(answer["turns"]) else []
        calls = tuple(Call(call["tool"], call["args"]) for call in turn)
        chain = tuple(dict.fromkeys(call.tool for call in calls))
        own_tools = ", ".join(list_in(answer.get("own_tools")))
        return Decision(
            chain[0] if chain else None,
            chain=chain if len(chain) > 1 else (),
            calls=calls,
            fallback=None if calls else answer.get("fallback"),
            model=f"{answer.get('model')} ({self._router.host} {answer.get('version')})",
            latency_ms=reply.latency_ms,
            cost_usd=0.0 if self._turn else price_reply(reply, self._router.endpoint),
            notes=(f"the host also tried its own tools: {own_tools}",) if own_tools else (),
            text="" if calls else answer.get("text", ""),
        )

    def tell(self, results: Sequence[str]) -> None:
        """Go on to the next turn. The host has had these results already, from its script."""
        self._turn += 1


def _read_step(host: str, state: State) -> tuple[str, str | None]:
    """Return the user's request and the agent's instructions."""
    history = history_of(state)
    if history is None or (history.has_given_state and isinstance(state.content, str)):
        return state.request, None
    if history.turn_count or history.has_given_state or not (history.user or "").strip():
        raise InputError(
            f"{host} can only be asked the first request of a conversation, and this step has earlier turns, "
            "a `state` or no `user`. Write it as a case of its own, or test it with a named model"
        )
    return history.user or "", history.context


class HostTable(RouterTable, PriceTable):
    kind: Literal["claude-code", "codex"]
    model: Name
    # None is the host's usual name, on PATH.
    command: Name | None = None
    timeout_s: Seconds = 180.0
    confirm_flips: bool = True

    has_suites_deadline: ClassVar[bool] = False
    sends_instructions: ClassVar[bool] = True
    gives_arguments: ClassVar[bool] = True
    reads: ClassVar[frozenset[str]] = frozenset({"description", "parameters"})

    def endpoint(self, root: Path = Path()) -> Endpoint:
        return replace(
            self.priced_endpoint(f"host://{self.kind}", ""),
            model=self.model,
            timeout_s=self.timeout_s,
            most_at_once=_MOST_AT_ONCE,
            program=partial(_run_host, self.kind, self.command, root),
            added_tokens=_PROMPT_TOKENS,
        )

    def service(self) -> Endpoint:
        return self.endpoint()

    def sends_server_instructions(self) -> bool:
        return True

    def build(self, context: BuildContext) -> HostRouter:
        return HostRouter(self.endpoint(context.root), self.kind, self.model)

    @field_validator("command")
    @classmethod
    def _check_command(cls, command: str) -> str:
        try:
            if shlex.split(command):
                return command
        except ValueError:
            pass
        raise ValueError("should be a program and its options, quoted as in a shell")


def _run_host(host: str, command: str | None, root: Path, request: Request) -> "Attempt":
    from pytest_jev.providers.hosts.host_runs import run_host

    return run_host(host, command, root, request)
