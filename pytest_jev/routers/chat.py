"""Any OpenAI-compatible chat model's own choice of tool."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from pytest_jev.files.setting_types import Seconds
from pytest_jev.files.text import safe_name
from pytest_jev.files.validation import Name
from pytest_jev.model.catalog import Catalog, Tool, function_definition
from pytest_jev.model.decision import Decision, Fallback, State
from pytest_jev.model.json_values import compact_json, dig
from pytest_jev.routers.price_table import PriceTable
from pytest_jev.routers.table import BuildContext, ServiceTable
from pytest_jev.spending.prices import cost_of
from pytest_jev.transport.failures import own_failure
from pytest_jev.transport.messages import Endpoint, Reply, Request, model_of
from pytest_jev.transport.seam import send

# Part of every recorded request.
PROMPT = (
    "You are the agent that the next message describes, part way through its work. "
    "Take the next step: call the tool that it needs, or answer in words if it needs none."
)
_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class TextAnswer:
    text: str
    model: str
    # Why the service or the model gave no text.
    failure: Fallback | None = None


@dataclass(frozen=True)
class ChatRouter:
    endpoint: Endpoint
    model: str
    prompt: str = PROMPT

    def complete(self, messages: Sequence[dict[str, Any]], tools: Iterable[Tool] = ()) -> Reply:
        """One chat completion. Tools are offered under their `wire_name`."""
        body: dict[str, Any] = {"model": self.model, "messages": messages}
        if definitions := [function_definition(_as_offered(tool)) for tool in tools]:
            body["tools"] = definitions
        return send(Request(self.endpoint, compact_json(body)))

    def ask(self, system: str, user: str) -> TextAnswer:
        """The model's answer in words, with no tools on offer."""
        reply = self.complete([{"role": "system", "content": system}, {"role": "user", "content": user}])
        text = dig(reply.data, "choices", 0, "message", "content")
        model = model_of(reply) or self.model
        return TextAnswer(text if isinstance(text, str) else "", model, own_failure(reply))

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        content = state.content if isinstance(state.content, str) else compact_json(state.content)
        reply = self.complete(
            [{"role": "system", "content": self.prompt}, {"role": "user", "content": content}], catalog
        )
        message = dig(reply.data, "choices", 0, "message")
        calls = dig(message, "tool_calls") or []
        # The state shows earlier calls under their real names, which a model may copy.
        offered = {alias: name for name in catalog.names for alias in (wire_name(name), name)}
        called = [dig(call, "function", "name") for call in calls] if isinstance(calls, list) else [None]
        finish = dig(reply.data, "choices", 0, "finish_reason")
        fallback: Fallback | None = own_failure(reply)
        if fallback is None:
            if dig(message, "refusal") or finish == "content_filter":
                fallback = "refusal"
            elif not isinstance(message, dict) or not all(isinstance(name, str) for name in called):
                fallback = "invalid_answer"
            elif called and called[0] not in offered:
                fallback = "unknown_choice"
            elif not called and finish in ("length", "error"):
                fallback = "invalid_answer"
        chain = () if fallback else tuple(dict.fromkeys(offered[name] for name in called if name in offered))
        return Decision(
            chain[0] if chain else None,
            chain=chain if len(chain) > 1 else (),
            fallback=fallback,
            model=model_of(reply),
            latency_ms=reply.latency_ms,
            cost_usd=cost_of(reply, self.endpoint),
        )


def wire_name(name: str) -> str:
    """Chat APIs allow fewer names than MCP does."""
    return name if _VALID_NAME.fullmatch(name) else safe_name(name)[-64:]


def _as_offered(tool: Tool) -> Tool:
    examples = "".join(f"\nExample: {example}" for example in tool.examples)
    return replace(tool, name=wire_name(tool.name), description=tool.description + examples)


class ChatTable(ServiceTable, PriceTable):
    kind: Literal["chat"]
    prompt: Name = PROMPT
    timeout_s: Seconds = 120.0

    reads: ClassVar[frozenset[str]] = frozenset({"description", "examples", "parameters"})

    def endpoint(self) -> Endpoint:
        return replace(self.priced_endpoint(self.url, self.key_env), timeout_s=self.timeout_s)

    def build(self, context: BuildContext) -> ChatRouter:
        return ChatRouter(self.endpoint(), self.model, self.prompt)
