"""What an agent is handed for one run. Everything that the report counts passes through here."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.errors import NotMeasured, RoutingError, ServiceError
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.run import Run
from pytest_jev.base.tools import Catalog
from pytest_jev.cassettes.spending.budget import BudgetedTransport
from pytest_jev.catalogs.code import catalog_of
from pytest_jev.experiments.ab.run_counts import Tally
from pytest_jev.experiments.ab.sandbox import COMMAND_SECONDS, Sandbox
from pytest_jev.grading.grader import fallback_under
from pytest_jev.grading.menus import menu
from pytest_jev.providers.apis.conversation import ChatMessage, calls_in, tool_call
from pytest_jev.providers.chat import ChatRouter, Completion
from pytest_jev.providers.chat_replies import call_written_in
from pytest_jev.providers.prices import Tokens, billed_usd, price_reply, read_tokens
from pytest_jev.providers.transport.failures import own_failure
from pytest_jev.providers.transport.messages import Reply
from pytest_jev.providers.transport.remedies import service_error
from pytest_jev.providers.transport.seam import using_transport
from pytest_jev.settings.targets import Target
from pytest_jev.suite.state_builder import StateBuilder

# A count of 0 says that nothing came from the cache, and no count says nothing.
_CACHE_COUNT = re.compile(r'"(?:cached_tokens|cache_read_input_tokens)":\s?\d')


class RunOver(RoutingError):
    """The run ends here, and counts as a result of its arm."""


@dataclass(frozen=True, kw_only=True)
class TrialSetup:
    """What all runs of an experiment share."""

    target: Target
    router: Router
    builder: StateBuilder
    paid: BudgetedTransport
    sandbox: Sandbox
    max_steps: int


class Trial:
    """One run of a task. A user's agent may rely on `prompt`, `folder`, `menu`, `chat` and `shell`."""

    def __init__(self, setup: TrialSetup, chat: ChatRouter, tally: Tally, prompt: str, folder: Path) -> None:
        self.prompt = prompt
        self.folder = folder
        # Kept, so that an agent that catches every exception cannot hide why its run ended.
        self.stopped: RoutingError | None = None
        self._setup = setup
        self._chat = chat
        self._tally = tally
        # The latest menu, and the catalog that it was cut from.
        self._narrowed: tuple[Catalog, Catalog] | None = None
        self._has_answered = False

    def menu(self, tools: Iterable[Any], past: Run, user: str | None = None) -> Catalog:
        """The tools to offer at the next step: all of them when the router is off or falls back."""
        catalog, settings = _parse_tools(tools), self._setup.target.settings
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

    def chat(self, messages: Sequence[ChatMessage], tools: Iterable[Any] = ()) -> ChatMessage:
        """The model's next message. A menu answered without a tool is retried once with the catalog."""
        self._require_running()
        catalog, narrower = _parse_tools(tools), None
        if self._narrowed and self._narrowed[0].names == catalog.names:
            catalog, narrower = self._narrowed[1], catalog
        self._tally.steps += 1
        if narrower is None:
            return self._ask(messages, catalog)
        self._tally.menus += 1
        message = self._ask(messages, catalog, narrower)
        calls = calls_in(message)
        if not calls:
            self._tally.retries += 1
            return self._ask(messages, catalog)
        offered = self._chat.real_names(narrower)
        self._tally.outside_menu += len([call for call in calls if call.tool not in offered])
        return message

    def shell(self, command: str) -> tuple[int | None, str]:
        """The exit status, None after the time limit, and the output of a command run in the sandbox."""
        finished = self._setup.sandbox.run(command, self.folder, COMMAND_SECONDS)
        return finished.status, finished.output

    def _route(self, catalog: Catalog, past: Run, user: str | None) -> tuple[State, Decision | None]:
        """Ask the router. There is no decision if its service failed or was late."""
        setup, decision, state = self._setup, None, State(None)
        spent, started = setup.paid.spent_usd, time.perf_counter()
        try:
            state = setup.builder(past, user)
            with using_transport(setup.paid):
                decision = setup.router(state, catalog)
        except RoutingError as error:
            if not _is_providers_fault(error):
                self._stop(error)
        except Exception as error:
            self._stop(NotMeasured(f"the router or its state raised {cause_of(error)}"))
        finally:
            cost = self._spent_since(spent)
            if not cost and decision:
                # A router with a client of its own can only tell what it spent.
                cost = decision.cost_usd or 0
            self._tally.router_usd += cost
        is_late = fallback_under(setup.target.deadline_ms, None, (time.perf_counter() - started) * 1000)
        return state, None if is_late else decision

    def _ask(
        self, messages: Sequence[ChatMessage], catalog: Catalog, narrower: Catalog | None = None
    ) -> ChatMessage:
        reply, message, _ = self._complete(messages, catalog, narrower)
        failure = own_failure(reply)
        if failure == "too_long" and self._has_answered:
            # Outgrowing the model's context is something that an agent does, and a menu may prevent.
            self._stop(RunOver("provider error: too_long"))
        if failure == "invalid_answer":
            self._stop(RunOver("provider error: the model's call was malformed"))
        if failure:
            self._stop(service_error(reply, self._chat.endpoint))
        if message is None:
            self._stop(RunOver("provider error: the answer holds no message"))
        self._count(reply)
        self._has_answered = True
        text = message.get("content")
        if calls_in(message) or not isinstance(text, str):
            return message
        call = call_written_in(text, set(map(self._chat.wire_name, catalog.names)))
        if call is None:
            return message
        self._tally.recovered += 1
        # Some providers take only ids of nine letters and digits.
        entry = tool_call(f"text{self._tally.recovered:05}", call.tool, json.dumps(call.args))
        return message | {"tool_calls": [entry]}

    def _complete(
        self, messages: Sequence[ChatMessage], catalog: Catalog, narrower: Catalog | None
    ) -> Completion:
        spent = self._setup.paid.spent_usd
        try:
            with using_transport(self._setup.paid):
                return self._chat.complete(messages, catalog, narrower)
        except RoutingError as error:
            # A refused request says nothing of whether the agent could have done the task.
            self._stop(RunOver(f"provider error: {error}") if _is_providers_fault(error) else error)
        finally:
            self._tally.chat_usd += self._spent_since(spent)

    def _spent_since(self, spent_usd: float) -> float:
        """Return what was spent since then, failed attempts included, rounded to drop float error."""
        return round(self._setup.paid.spent_usd - spent_usd, 12)

    def _count(self, reply: Reply) -> None:
        tally, tokens = self._tally, read_tokens(reply)
        if billed_usd(reply) is None:
            self._require_prices(tokens)
            if price_reply(reply, self._chat.endpoint):
                tally.billed = False
        if tokens is None:
            return
        tally.prompt_tokens += tokens.input
        if tokens.cache_read or _CACHE_COUNT.search(reply.body):
            tally.cached_tokens = (tally.cached_tokens or 0) + tokens.cache_read

    def _require_prices(self, tokens: Tokens | None) -> None:
        """Refuse to go on if a reply states no cost and the settings cannot price its tokens."""
        endpoint = self._chat.endpoint
        if endpoint.usd_per_million_input == endpoint.usd_per_million_output == 0:
            return
        if tokens is None:
            fault, remedy = "sent no token counts", "use a service that reports its usage"
        elif endpoint.usd_per_million_input is None:
            fault = "sent no cost"
            remedy = "set usd_per_million_input and usd_per_million_output for it (0 if it is free)"
        elif self._lacks_a_cache_price(tokens):
            fault = "used its prompt cache, which has no price"
            remedy = "set usd_per_million_cached and usd_per_million_cache_write for it"
        else:
            return
        self._stop(
            NotMeasured(
                f"{self._tally.chat} {fault}, so neither the budget nor the rule can be applied; {remedy}"
            )
        )

    def _lacks_a_cache_price(self, tokens: Tokens) -> bool:
        """Whether cached tokens have no price. Ignoring the cache would flatter the router."""
        endpoint = self._chat.endpoint
        if self._chat.api.has_optional_cache_prices:
            return False
        if tokens.cache_write and endpoint.usd_per_million_cache_write is None:
            return True
        return bool(tokens.cache_read) and endpoint.usd_per_million_cached is None

    def _require_running(self) -> None:
        if self.stopped:
            raise self.stopped
        if self._tally.steps >= self._setup.max_steps:
            self._stop(RunOver("step limit"))

    def _stop(self, reason: RoutingError) -> NoReturn:
        self.stopped = reason
        raise reason from None


def _is_providers_fault(error: RoutingError) -> bool:
    status = error.status if isinstance(error, ServiceError) else None
    return status is not None and (status >= 500 or status == 408)


def _parse_tools(tools: Iterable[Any]) -> Catalog:
    if isinstance(tools, Catalog):
        return tools
    entries = list(tools)
    if entries:
        return catalog_of(entries, source="the agent's tools")
    return Catalog(())
