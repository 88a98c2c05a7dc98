"""What an agent is handed for one run. Everything that the report counts passes through here."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from pytest_jev.errors import NotMeasured, RoutingError, ServiceError
from pytest_jev.experiments.ab.sandbox import COMMAND_SECONDS, Sandbox
from pytest_jev.experiments.ab.tally import Tally
from pytest_jev.experiments.tool_calls import call_written_in, calls_in, tool_call
from pytest_jev.files.tools import catalog_from
from pytest_jev.model.catalog import Catalog
from pytest_jev.model.decision import Decision, Router, State
from pytest_jev.model.json_values import dig
from pytest_jev.model.numbers import amount
from pytest_jev.model.run import Run
from pytest_jev.routers.chat import ChatRouter, wire_name
from pytest_jev.scoring.grading import fallback_under
from pytest_jev.scoring.menus import menu
from pytest_jev.settings.load import Settings
from pytest_jev.spending.budget import BudgetedTransport
from pytest_jev.spending.prices import cost_of
from pytest_jev.states import StateBuilder
from pytest_jev.transport.failures import own_failure, service_error
from pytest_jev.transport.messages import Reply
from pytest_jev.transport.seam import using_transport

Message = dict[str, Any]


class RunOver(RoutingError):
    """The run ends here, and counts as a result of its arm."""


@dataclass(frozen=True, kw_only=True)
class Rig:
    """What all runs of an experiment share."""

    settings: Settings
    router: Router
    builder: StateBuilder
    paid: BudgetedTransport
    sandbox: Sandbox
    max_steps: int


class Trial:
    """`prompt`, `folder`, `menu`, `chat` and `shell` are what a user's agent may rely on."""

    def __init__(self, rig: Rig, chat: ChatRouter, tally: Tally, prompt: str, folder: Path) -> None:
        self.prompt = prompt
        self.folder = folder
        # Kept, so that an agent that catches every exception cannot hide why its run ended.
        self.stopped: RoutingError | None = None
        self._rig = rig
        self._chat = chat
        self._tally = tally
        self._narrowed: tuple[Catalog, Catalog] | None = None
        self._has_answered = False

    def menu(self, tools: Iterable[Any], past: Run, user: str | None = None) -> Catalog:
        """The tools to offer at the next step: all of them when the router is off or falls back."""
        catalog, settings = _as_catalog(tools), self._rig.settings
        self._narrowed = None
        self._require_running()
        if self._tally.arm == "off" or len(catalog) < max(settings.min_tools, 1):
            return catalog
        state, decision = self._route(catalog, past, user)
        if decision is None or decision.fallback:
            self._tally.fallbacks += 1
            return catalog
        offered = menu(decision, state, catalog, settings.menu)
        if len(offered) < len(catalog):
            self._narrowed = offered, catalog
        return offered

    def chat(self, messages: Sequence[Message], tools: Iterable[Any] = ()) -> Message:
        """The model's next message. A menu answered without a tool is retried once with the catalog."""
        self._require_running()
        offered = catalog = _as_catalog(tools)
        if self._narrowed and self._narrowed[0].names == offered.names:
            catalog = self._narrowed[1]
        is_menu = len(offered) < len(catalog)
        self._tally.steps += 1
        self._tally.menus += is_menu
        message = self._ask(messages, offered, catalog)
        if is_menu and (calls := calls_in(message)):
            names = set(map(wire_name, offered.names))
            self._tally.outside_menu += sum(call.tool not in names for call in calls)
        elif is_menu:
            self._tally.retries += 1
            message = self._ask(messages, catalog, catalog)
        return message

    def shell(self, command: str) -> tuple[int | None, str]:
        """The exit status, None after the time limit, and the output of a command run in the sandbox."""
        finished = self._rig.sandbox.run(command, self.folder, COMMAND_SECONDS)
        return finished.status, finished.output

    def _route(self, catalog: Catalog, past: Run, user: str | None) -> tuple[State, Decision | None]:
        """No decision where the router's service failed or was late."""
        rig, decision, state = self._rig, None, State(None)
        spent, started = rig.paid.spent_usd, time.perf_counter()
        try:
            state = rig.builder(past, user)
            with using_transport(rig.paid):
                decision = rig.router(state, catalog)
        except RoutingError as error:
            if not _is_providers_fault(error):
                self._stop(error)
        except Exception as error:
            self._stop(NotMeasured(f"the router or its state raised {type(error).__name__}: {error}"))
        finally:
            # A router with a client of its own can only tell what it spent.
            self._tally.router_usd += rig.paid.spent_usd - spent or (decision and decision.cost_usd) or 0
        is_late = fallback_under(rig.settings.deadline_ms, None, (time.perf_counter() - started) * 1000)
        return state, None if is_late else decision

    def _ask(self, messages: Sequence[Message], offered: Catalog, catalog: Catalog) -> Message:
        reply = self._complete(messages, offered)
        message = dig(reply.data, "choices", 0, "message")
        if not isinstance(message, dict) or dig(reply.data, "choices", 0, "finish_reason") == "error":
            self._stop(RunOver(f"provider error: {own_failure(reply) or 'the answer holds no message'}"))
        self._has_answered = True
        text, names = message.get("content"), set(map(wire_name, catalog.names))
        if not calls_in(message) and isinstance(text, str) and (call := call_written_in(text, names)):
            self._tally.recovered += 1
            # Some providers take only ids of nine letters and digits.
            message = message | {"tool_calls": [tool_call(call, f"text{self._tally.recovered:05}")]}
        return {"role": "assistant"} | message

    def _complete(self, messages: Sequence[Message], offered: Catalog) -> Reply:
        try:
            with using_transport(self._rig.paid):
                reply = self._chat.complete(messages, offered)
        except NotMeasured as error:
            # Once the model has answered, a refused form comes from what it wrote, not from the settings.
            is_refused = self._has_answered and isinstance(error, ServiceError) and error.status in (400, 422)
            is_result = is_refused or _is_providers_fault(error)
            self._stop(RunOver(f"provider error: {error}") if is_result else error)
        if reply.status == 403:
            self._stop(service_error(reply, self._chat.endpoint))
        self._count(reply)
        return reply

    def _count(self, reply: Reply) -> None:
        tally, endpoint, usage = self._tally, self._chat.endpoint, dig(reply.data, "usage")
        cost = cost_of(reply, endpoint)
        is_free = endpoint.usd_per_million_input == endpoint.usd_per_million_output == 0
        if cost is None and not is_free and dig(reply.data, "choices", 0, "message"):
            remedy = "set usd_per_million_input and usd_per_million_output for it (0 if it is free)"
            self._stop(
                NotMeasured(
                    f"{tally.chat} sent no {'cost' if usage else 'token counts'}, so neither the budget nor "
                    f"the rule can be applied; {remedy if usage else 'use a service that reports its usage'}"
                )
            )
        tally.chat_usd += cost or 0
        tally.billed &= not cost or amount(dig(usage, "cost")) is not None
        tally.prompt_tokens += int(amount(dig(usage, "prompt_tokens")) or 0)
        if (cached := amount(dig(usage, "prompt_tokens_details", "cached_tokens"))) is not None:
            tally.cached_tokens = (tally.cached_tokens or 0) + int(cached)

    def _require_running(self) -> None:
        if self.stopped:
            raise self.stopped
        if self._tally.steps >= self._rig.max_steps:
            self._stop(RunOver("step limit"))

    def _stop(self, reason: RoutingError) -> NoReturn:
        self.stopped = reason
        raise reason from None


def _is_providers_fault(error: RoutingError) -> bool:
    status = error.status if isinstance(error, ServiceError) else None
    return status is not None and (status >= 500 or status == 408)


def _as_catalog(tools: Iterable[Any]) -> Catalog:
    if isinstance(tools, Catalog):
        return tools
    entries = list(tools)
    return catalog_from(entries, source="the agent's tools") if entries else Catalog(())
