"""Google ADK's eval sets, in today's form and the earlier one. Each case is a run."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from pytest_jev.importers.delimited import by_column_name
from pytest_jev.importers.messages.evidence import shows_tool_use
from pytest_jev.importers.messages.items import read_message
from pytest_jev.importers.messages.parts import LoggedCall, LoggedMessage, read_call
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.rows import MOST_WRITTEN_ROWS, UNLABELLED
from pytest_jev.importers.run_builder import Conversation
from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

_SIMULATED = (
    "has eval cases with a scenario and no conversation, so they record no steps; "
    "run them, and add the sessions to an eval set"
)


def is_adk(data: dict[str, Any]) -> bool:
    fields = _fields(data)
    turns = [data, *read_objects(data.get("data"))]
    return "evalcases" in fields or _is_case(fields) or any(map(_is_early_turn, turns))


def _fields(value: Any) -> dict[str, Any]:
    """ADK writes its keys in snake case or in camel case."""
    return by_column_name(read_object(value))


def _is_case(fields: dict[str, Any]) -> bool:
    return fields.keys() >= {"evalid", "conversation"}


def _is_early_turn(data: dict[str, Any]) -> bool:
    return data.keys() >= {"query", "expected_tool_use"}


def read_adk(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    for (path, are_turns), group in groupby(records, lambda each: (each.path, _is_early_turn(each.data))):
        if are_turns:
            yield _run({"data": [record.data for record in group]}, Record(path, None, {}), reading)
            continue
        for record in group:
            cases = read_objects(_fields(record.data).get("evalcases")) or [record.data]
            for case in cases:
                yield _run(_fields(case), record, reading, is_sample=len(cases) > MOST_WRITTEN_ROWS)


def _run(case: dict[str, Any], record: Record, reading: Reading, *, is_sample: bool = False) -> Logged:
    stem = record.path.name.partition(".")[0]
    conversation = Conversation(record, reading, read_name(get_first(case, "evalid", "name")) or stem)
    conversation.folder = stem
    if case.get("conversationscenario") and not case.get("conversation"):
        reading.gap(record, _SIMULATED)
    for turn in read_objects(case.get("data")):
        conversation.add(_early_turn(turn))
    invocations = list(map(_fields, read_objects(case.get("conversation"))))
    for invocation in invocations:
        agents = read_object(_fields(invocation.get("appdetails")).get("agentdetails")).values()
        declared = [tool for agent in agents for tool in read_objects(_fields(agent).get("tooldeclarations"))]
        conversation.tools = reading.catalog(declared, record) or conversation.tools
        messages = list(_invocation(invocation))
        conversation.add(messages)
        if len(messages) == 1 and invocation is invocations[-1]:
            conversation.step(UNLABELLED)
    # An eval set says what should happen, so a call that it gives no result is still right.
    conversation.trust_unanswered_calls()
    logged = conversation.finish()
    return replace(logged, run=replace(logged.run, sample=is_sample), is_written=not is_sample)


def _early_turn(turn: dict[str, Any]) -> Iterator[LoggedMessage]:
    yield LoggedMessage("user", read_name(turn.get("query")))
    for use in read_objects(turn.get("expected_tool_use")):
        yield LoggedMessage(
            "assistant", calls=[LoggedCall("", read_name(use.get("tool_name")), use.get("tool_input"))]
        )
    if turn.get("reference") or turn.get("expected_tool_use") == []:
        yield LoggedMessage("assistant", read_name(turn.get("reference")))


def _invocation(invocation: dict[str, Any]) -> Iterator[LoggedMessage]:
    yield read_message(read_object(invocation.get("usercontent")) | {"role": "user"})
    between = _fields(invocation.get("intermediatedata"))
    expects_no_tool = [] in (between.get("tooluses"), between.get("invocationevents"))
    uses, responses = (
        read_objects(between.pop("tooluses", None)),
        read_objects(between.pop("toolresponses", None)),
    )
    for use in uses:
        yield LoggedMessage("assistant", calls=[read_call(use)])
        fitting = (each for each in responses if all(each.get(k) == use.get(k) for k in ("id", "name")))
        response = next(fitting, None)
        if response:
            responses.remove(response)
            yield read_message({"role": "tool", "parts": [{"function_response": response}]})
    final = read_message(read_object(invocation.get("finalresponse")) | {"role": "assistant"})
    events = [
        read_object(event.get("content")) for event in read_objects(between.pop("invocationevents", None))
    ]
    messages = [read_message({"role": "model"} | content) for content in events if content]
    if messages and messages[-1] == final:
        messages.pop()
    yield from messages
    final.unread |= not uses and not messages and shows_tool_use(between)
    if final.text or final.calls or final.unread or (expects_no_tool and not uses and not messages):
        yield final
