"""A trace is a run, and a model call is one step however many spans describe it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_jev.base.tools import Catalog
from pytest_jev.importers.messages.bodies import after_last_step
from pytest_jev.importers.messages.parts import LoggedMessage, ToolResult, joined
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import HISTORY, NOT_OFFERED, Conversation
from pytest_jev.importers.spool import spooling
from pytest_jev.importers.tracing import vocabularies as vocabulary
from pytest_jev.importers.tracing.containers import spans_in
from pytest_jev.importers.tracing.span import Span

_NO_MODEL_SPANS = (
    "has traces with tool spans but no model spans, so their steps cannot be known; "
    "turn on tracing of the model's client too"
)
_NO_CONTENT = (
    "has model spans that do not record the model's output; turn on the capture of message content, and "
    "export it. For OpenTelemetry, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
)


@dataclass(slots=True)
class _Node:
    """What is kept of a span."""

    record: Record
    span: Span
    kind: str
    agent: str
    conversation: str
    said: list[LoggedMessage] = field(default_factory=list)
    output: LoggedMessage | None = None
    tools: Catalog | None = None
    answer: ToolResult | None = None
    # The conversation that a graph's outermost span returned.
    state: list[LoggedMessage] = field(default_factory=list)

    def fill_from(self, other: "_Node") -> None:
        self.said = self.said or other.said
        self.output = self.output or other.output
        self.tools = self.tools or other.tools


def has_spans(data: dict[str, Any]) -> bool:
    return next(spans_in(data), None) is not None


def read_spans(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    with spooling() as spool:
        for record in records:
            for span in spans_in(record.data):
                spool.add(span.trace, _node(span, replace(record, data={}), reading), span.start)
        for group in spool.groups():
            # An exporter that retries sends a span twice.
            nodes = {node.span.id: node for node in group}
            calls = _model_calls(nodes, reading)
            if calls:
                yield _run(calls, list(nodes.values()), reading)
            elif state := next((node for node in nodes.values() if node.state), None):
                yield _run_of_state(state, reading)


def _node(span: Span, record: Record, reading: Reading) -> _Node:
    bare = replace(span, attributes={}, events=[])
    node = _Node(
        record,
        bare,
        vocabulary.classify_work(span),
        vocabulary.read_agent(span),
        vocabulary.read_conversation(span),
    )
    if node.kind == "model":
        node.said, node.output = vocabulary.said_to_model(span), vocabulary.said_by_model(span)
        node.tools = reading.catalog(vocabulary.tools_offered(span), record)
    elif node.kind == "tool":
        node.answer = vocabulary.read_result(span)
    elif not span.parent:
        node.state = vocabulary.read_state(span)
    return node


def _run_of_state(node: _Node, reading: Reading) -> Logged:
    conversation = Conversation(node.record, reading, node.span.trace, node.span.start)
    conversation.group = node.conversation
    conversation.add(node.state)
    return conversation.finish()


def _model_calls(nodes: dict[str, _Node], reading: Reading) -> list[_Node]:
    """The innermost model spans, each completed from those around it and from its twin."""
    models = [n for n in nodes.values() if n.kind == "model" and (n.output or n.span.ok is not False)]
    if not any(node.kind == "model" or node.state for node in nodes.values()):
        for node in (node for node in nodes.values() if node.kind == "tool"):
            reading.gap(node.record, _NO_MODEL_SPANS)
    around = {node.span.id: _models_around(node, nodes) for node in models}
    outer = {ancestor.span.id for ancestors in around.values() for ancestor in ancestors}
    innermost = [node for node in models if node.span.id not in outer]
    inside = Counter(ancestor.span.id for node in innermost for ancestor in around[node.span.id])
    calls: list[_Node] = []
    for node in innermost:
        for ancestor in around[node.span.id]:
            if inside[ancestor.span.id] == 1:
                node.fill_from(ancestor)
        twin = next((call for call in calls[-8:] if _are_twins(call, node)), None)
        if twin:
            twin.fill_from(node)
        else:
            calls.append(node)
    for call in (call for call in calls if call.output is None):
        reading.gap(call.record, _NO_CONTENT)
    return [call for call in calls if call.output]


def _models_around(node: _Node, nodes: dict[str, _Node]) -> list[_Node]:
    """A tool or agent between two model spans makes them two calls."""
    found, passed = [], {node.span.id}
    while (parent := nodes.get(node.span.parent)) and parent.span.id not in passed:
        if parent.kind in ("tool", "agent"):
            break
        if parent.kind == "model":
            found.append(parent)
        passed.add(parent.span.id)
        node = parent
    return found


def _are_twins(first: _Node, second: _Node) -> bool:
    """A framework and a client may each trace the same call, neither as the other's parent."""
    if second.span.start >= first.span.end:
        return False
    is_other_tracer = first.span.name != second.span.name
    if first.output is None or second.output is None:
        return is_other_tracer and second.span.end <= first.span.end
    ours, theirs = first.output, second.output
    if ours.calls or theirs.calls:
        same_ids = all(call.id for call in ours.calls) and ours.calls == theirs.calls
        return same_ids or (is_other_tracer and [c[1:] for c in ours.calls] == [c[1:] for c in theirs.calls])
    return is_other_tracer and ours.text.strip() == theirs.text.strip()


def _run(calls: list[_Node], nodes: list[_Node], reading: Reading) -> Logged:
    first = calls[0]
    first.said = first.said or _until_last_request(next((node.state for node in nodes if node.state), []))
    conversation = Conversation(first.record, reading, first.span.trace, first.span.start)
    conversation.agent = next((node.agent for node in nodes if node.agent), "")
    conversation.group = next((node.conversation for node in nodes if node.conversation), "")
    conversation.add(first.said[: after_last_step(first.said)], HISTORY)
    tool_spans = [node for node in nodes if node.answer]
    lists_tools = any(call.tools for call in calls)
    request = ""
    # By tool, the calls that no tool span has stood for yet.
    unrun: Counter[str] = Counter()
    for node in sorted(calls + tool_spans, key=lambda node: node.span.start):
        if node.answer:
            _note_tool(conversation, node.answer, unrun)
        elif node.output:
            unrun.update(call.tool for call in node.output.calls)
            request = _hear(conversation, node.said, request)
            conversation.tools = node.tools or conversation.tools
            bare = lists_tools and not node.tools and not node.output.calls
            conversation.add([node.output], NOT_OFFERED if bare else None)
    return conversation.finish()


def _until_last_request(state: list[LoggedMessage]) -> list[LoggedMessage]:
    """What a graph began with, for a tracer that keeps a model's prompt only as text."""
    return state[: max((i + 1 for i, message in enumerate(state) if message.role == "user"), default=0)]


def _note_tool(conversation: Conversation, answer: ToolResult, unrun: Counter[str]) -> None:
    if unrun[answer.tool]:
        unrun[answer.tool] -= 1
    else:
        conversation.doubt()
    if answer.text is not None:
        conversation.answer(answer)
    elif answer.ok is not None:
        conversation.judge(answer.id, answer.tool, answer.ok)


def _hear(conversation: Conversation, said: list[LoggedMessage], request: str) -> str:
    """Add what is new in a call's input, and return the request that the call works on."""
    start = after_last_step(said)
    conversation.add(replace(m, text="") if m.role == "user" else m for m in said[start:])
    new = joined(message.text for message in said[start:] if message.role == "user")
    earlier = [message.text for message in said[:start] if message.role == "user" and message.text]
    # Back from a sub-agent, the caller's own request counts again.
    current = new or (earlier[-1] if earlier and not request.endswith(earlier[-1]) and request else request)
    if current != request or (new and start):
        conversation.hear(current)
    return current
