"""A chat model's own choice of tool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, Literal, NamedTuple

from pytest_jev.base.decision import Decision, Fallback, State, history_of, text_in
from pytest_jev.base.json_values import dig
from pytest_jev.base.run import Call
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import Name, Seconds
from pytest_jev.providers.apis.cache_marks import caches_by_default, placement_for
from pytest_jev.providers.apis.chat_bodies import CHAT_APIS, build_body, run_before
from pytest_jev.providers.apis.conversation import (
    ChatMessage,
    call_parts_in,
    calls_in,
    plain_arguments,
    result_message,
    to_text,
    wire_name,
    with_call_ids,
    with_server_instructions,
    write_history,
)
from pytest_jev.providers.apis.interface import ChatApi
from pytest_jev.providers.apis.quirks import gemini_name, output_limit_for, rewrites_for
from pytest_jev.providers.chat_replies import flaw_in
from pytest_jev.providers.prices import price_reply
from pytest_jev.providers.router_table import BuildContext, PriceTable, ServiceTable
from pytest_jev.providers.transport.chat_body import Link
from pytest_jev.providers.transport.failures import own_failure
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request, read_model
from pytest_jev.providers.transport.seam import send

# Part of every recorded request that sends a state.
PROMPT = (
    "You are the agent that the next message describes, part way through its work. "
    "Take the next step: call the tool that it needs, or answer in words if it needs none."
)
_NO_TOOLS = Catalog(())
# A request without tools is refused if it has these.
_KEYS_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")
_NO_RUN = "history: this state holds no run, so its content was sent; build states with load_state"


class Completion(NamedTuple):
    """A reply and its message. With a `fallback`, the message is missing or cannot be relied on."""

    reply: Reply
    message: ChatMessage | None
    fallback: Fallback | None


class TextAnswer(NamedTuple):
    text: str
    model: str
    # Why the service or the model refused.
    failure: Fallback | None = None


@dataclass(frozen=True)
class ChatRouter:
    endpoint: Endpoint
    model: str
    # None is the run's own system prompt where the run is sent, and PROMPT where a state is.
    prompt: str | None = None
    api: ChatApi = CHAT_APIS["completions"]
    history: bool = False
    body: Mapping[str, Any] = field(default_factory=dict, hash=False)
    server_instructions: bool = False

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        after, messages = self.conversation_for(state, catalog, is_final=True)
        return self.decision_in(self.complete(messages, catalog, after=after), state, catalog)

    def start_dialogue(self, state: State, catalog: Catalog) -> "ChatDialogue":
        return ChatDialogue(self, state, catalog)

    def decision_in(self, completion: Completion, state: State, catalog: Catalog) -> Decision:
        reply, message, fallback = completion.reply, completion.message, completion.fallback
        names = self.real_names(catalog)
        called = [] if fallback else calls_in(message)
        if called and called[0].tool not in names:
            called, fallback = [], "unknown_choice"
        chain = tuple(dict.fromkeys(names[call.tool] for call in called if call.tool in names))
        return Decision(
            chain[0] if chain else None,
            chain=chain if len(chain) > 1 else (),
            calls=tuple(Call(names.get(call.tool, call.tool), plain_arguments(call.args)) for call in called),
            text=text_in(dig(message, "content")),
            fallback=fallback,
            model=read_model(reply),
            latency_ms=reply.latency_ms,
            cost_usd=price_reply(reply, self.endpoint),
            notes=(_NO_RUN,) if self.history and history_of(state) is None else (),
        )

    def ask(self, system: str, user: str) -> TextAnswer:
        """The model's answer in words, with no tools on offer."""
        reply, message, fallback = self.complete(_opening(system, user))
        text = dig(message, "content")
        # What there is of an answer that was cut off may still be of use.
        failure = None if fallback == "invalid_answer" else fallback
        return TextAnswer(text if isinstance(text, str) else "", read_model(reply) or self.model, failure)

    def complete(
        self,
        messages: Sequence[ChatMessage],
        catalog: Catalog = _NO_TOOLS,
        menu: Catalog | None = None,
        after: Link | None = None,
    ) -> Completion:
        """Send one request. With a `menu`, the model may call only that part of the catalog.

        `after` is what `conversation_for` gave with the messages. It holds the system prompt.
        """
        if after is None:
            messages = self._instructed(messages, catalog)
        extra = dict(self.body)
        if menu is not None:
            narrowing = self.api.narrowing([self.wire_name(name) for name in menu.names], self.body)
            if narrowing is None:
                catalog = menu
            else:
                extra |= narrowing
        if not catalog:
            extra = {key: value for key, value in extra.items() if key not in _KEYS_ABOUT_TOOLS}
        request = Request(self.endpoint, build_body(self.api, self.model, messages, catalog, extra, after))
        reply = send(request)
        answer = self.api.read(reply.data or {})
        fallback = own_failure(reply)
        if flaw_in(answer, self.api, request, reply):
            fallback = "invalid_answer"
        elif answer.is_refusal:
            fallback = fallback or "refusal"
        return Completion(reply, answer.message, fallback)

    def messages_for(self, state: State) -> list[ChatMessage]:
        history = history_of(state)
        if not self.history or history is None or history.has_given_state:
            return _opening(self.prompt or PROMPT, to_text(state.content))
        messages = write_history(history, self.api.longest_name, self.api.marks_errors)
        system = self.prompt or history.context
        if system:
            return [{"role": "system", "content": system}, *messages]
        return messages

    def conversation_for(
        self, state: State, catalog: Catalog, *, is_final: bool = False
    ) -> tuple[Link | None, list[ChatMessage]]:
        """Return the part of the run that earlier steps have written already, and the messages after it."""
        history = history_of(state)
        if not self.history or history is None or history.has_given_state:
            return None, self.messages_for(state)
        system = self.prompt or history.context
        messages = self._instructed([{"role": "system", "content": system}] if system else [], catalog)
        system = messages[0]["content"] if messages else None
        return run_before(self.api, self.model, system, dict(self.body), history, is_final=is_final)

    def _instructed(self, messages: Sequence[ChatMessage], catalog: Catalog) -> Sequence[ChatMessage]:
        if self.server_instructions and catalog.instructions:
            return with_server_instructions(messages, catalog.instructions)
        return messages

    def for_a_run(self) -> "ChatRouter":
        """Return this router with prompt caching on, and its reasoning kept from step to step."""
        return replace(self, body=self.api.keys_for_a_run(self.model) | dict(self.body))

    def wire_name(self, name: str) -> str:
        return wire_name(name, self.api.longest_name)

    def real_names(self, catalog: Catalog) -> Mapping[str, str]:
        """Map each name that the model may use, an alias or the real one, to the tool's real name."""
        return _real_names(catalog.names, self.api.longest_name)


@lru_cache(maxsize=16)
def _real_names(names: tuple[str, ...], longest: int) -> Mapping[str, str]:
    for_gemini = {gemini_name(wire_name(name, longest)): name for name in names}
    return for_gemini | {alias: name for name in names for alias in (wire_name(name, longest), name)}


class ChatDialogue:
    """One step's turns. The model gets its own messages back, with their reasoning and call ids."""

    def __init__(self, router: ChatRouter, state: State, catalog: Catalog) -> None:
        # As delivery, so that the first request is the one that a step without turns records.
        rewrites = (*router.endpoint.rewrites, router.api.keep_reasoning)
        self._router = replace(router, endpoint=replace(router.endpoint, rewrites=rewrites))
        self._state = state
        self._catalog = catalog
        self._after, self._messages = router.conversation_for(state, catalog)

    def ask(self) -> Decision:
        completion = self._router.complete(self._messages, self._catalog, after=self._after)
        self._answer = completion.message or {}
        return self._router.decision_in(completion, self._state, self._catalog)

    def tell(self, results: Sequence[str]) -> None:
        """The result of each call of the last answer."""
        answer = self._router.api.to_send_back(with_call_ids(self._answer, len(self._messages)))
        self._messages.append(answer)
        for part, result in zip(call_parts_in(answer), results, strict=True):
            self._messages.append(result_message(part.id, result))


def _opening(system: str, user: str) -> list[ChatMessage]:
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


class ChatTable(ServiceTable, PriceTable):
    kind: Literal["chat"]
    api: str = "completions"
    prompt: Name | None = None
    history: bool = True
    server_instructions: bool = True
    confirm_flips: bool = True
    # None is by the host.
    cache: bool | None = None
    timeout_s: Seconds = 300.0

    apis: ClassVar[Mapping[str, ChatApi]] = CHAT_APIS
    has_suites_deadline: ClassVar[bool] = False
    gives_arguments: ClassVar[bool] = True
    reads: ClassVar[frozenset[str]] = frozenset({"description", "examples", "parameters"})

    def endpoint(self) -> Endpoint:
        cache = caches_by_default(self.url) if self.cache is None else self.cache
        endpoint = replace(self.connected(self.priced_endpoint(self.url, self.key_env)), cache=cache)
        api = CHAT_APIS[self.api]
        limit = output_limit_for(api, self.url, self.model, self.body)
        rewrites = (*rewrites_for(api, self.url, self.model), *limit, *placement_for(endpoint))
        return replace(endpoint, rewrites=rewrites)

    def sends_server_instructions(self) -> bool:
        return self.server_instructions

    def build(self, context: BuildContext) -> ChatRouter:
        return ChatRouter(
            self.endpoint(),
            self.model,
            self.prompt,
            CHAT_APIS[self.api],
            self.history,
            self.body,
            server_instructions=self.server_instructions,
        )
