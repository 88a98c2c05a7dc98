"""The plain event log: model calls, tool calls and results, by run, agent and timestamp."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from pytest_jev.base.validation import require_version
from pytest_jev.importers.delimited import by_column_name, column_name
from pytest_jev.importers.messages.evidence import is_about_results, is_about_tools, names_tool_use
from pytest_jev.importers.messages.parts import LoggedCall, LoggedMessage, ToolResult, result_text
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import HISTORY, Conversation
from pytest_jev.importers.spool import spooling
from pytest_jev.importers.timestamps import ambiguous_date, nanoseconds
from pytest_jev.importers.values import decoded, get_first, read_name, read_object

_VERSION = 1
_SHORTEST_UNIQUE_ID = 8
# Our own spelling comes first. Letter case and punctuation do not count.
_FIELDS = {
    "event": "event eventtype eventname type kind",
    "timestamp": "timestamp ts time datetime createdat at",
    "run": "run runid sessionid session conversationid conversation traceid threadid",
    "agent": "agent agentname agentid",
    "text": "text content message prompt",
    "tool": "tool toolname function functionname name",
    "args": "args arguments toolargs toolinput input params parameters",
    "call_id": "callid toolcallid tooluseid",
    "result": "result output toolresult tooloutput response",
    "ok": "ok success succeeded status",
    "error": "error iserror",
    "tools": "tools",
}
_EVENTS = {
    "context": "context system systemprompt systemmessage instructions",
    "user": "user usermessage userinput userprompt human",
    "catalog": "catalog tools",
    "model_call": "modelcall llmcall llm model chat completion generation inference",
    "model_request": "modelrequest llmrequest llmstart modelstart",
    "model_response": "modelresponse llmresponse llmend modelend assistant assistantmessage",
    "tool_call": "toolcall tooluse toolstart toolrequest toolinvocation functioncall tool call",
    "tool_result": "toolresult toolresponse tooloutput toolend toolreturn functionresult observation result",
    "tool_error": "toolerror toolfailed",
    "decision": "decision",
    "failure": "failure",
}
_SPELLINGS = {field: tuple(spellings.split()) for field, spellings in _FIELDS.items()}
_EVENT_OF = {spelling: event for event, spellings in _EVENTS.items() for spelling in spellings.split()}
_VERDICTS = dict.fromkeys(("true", "1", "1.0", "yes", "y", "ok", "success", "succeeded", "completed"), True)
_VERDICTS |= dict.fromkeys(("false", "0", "0.0", "no", "n", "error", "failed", "failure", "timeout"), False)
_UNREAD, _UNREAD_CALL = "unread", "unread call"
_SETTING_THE_SCENE = ("context", "user", "catalog")


def is_event(data: dict[str, Any]) -> bool:
    event = _event(data)
    return event["event"] in _EVENTS and (event["run"] is not None or event["timestamp"] is not None)


def is_call_event(data: dict[str, Any]) -> bool:
    return bool(_event(data)["event"] == "tool_call")


def is_event_header(data: dict[str, Any]) -> bool:
    return all(not by_column_name(data).keys().isdisjoint(_SPELLINGS[field]) for field in ("event", "tool"))


def _event(data: dict[str, Any]) -> dict[str, Any]:
    row = by_column_name(data)
    row = by_column_name(read_object(get_first(row, "data", "payload"))) | row
    event = {field: get_first(row, *spellings) for field, spellings in _SPELLINGS.items()}
    kind = read_name(event["event"])
    event["event"] = _EVENT_OF.get(column_name(kind), kind)
    return event


def _may_be_a_call(event: dict[str, Any]) -> bool:
    return is_about_tools(event["event"]) or bool(event["call_id"] or (event["tool"] and event["args"]))


def read_events(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    with spooling() as spool:
        times: dict[Any, int] = {}
        dates: dict[Any, str] = {}
        for record in records:
            event = _event(record.data)
            # In other writers' logs, `version` means something else.
            is_recorders = record.data.get("writer") == "jev-routing"
            if is_recorders:
                require_version(record.data, _VERSION, record.path)
            if event["event"] not in _EVENTS:
                if event["event"]:
                    reading.gap(record, f"has events of the unknown kind {event['event'][:40]!r}")
                if not _may_be_a_call(event):
                    continue
                is_call = event["tool"] and not is_about_results(event["event"])
                event["event"] = _UNREAD_CALL if is_call else _UNREAD
            event["shows_calls"] = event["event"].startswith("model") and names_tool_use(record.data)
            # A rotated log goes on in the folder's next file, but a short id such as 1 recurs.
            run = read_name(event["run"])
            key = (
                record.path.parent if is_recorders or len(run) >= _SHORTEST_UNIQUE_ID else record.path,
                run,
            )
            written = event["timestamp"]
            if written is not None:
                time = nanoseconds(written)
                if time is None:
                    raise record.problem(
                        f"cannot read the time {str(written)[:40]!r}; write it as 2026-01-31T09:30:00.5Z"
                    )
                date = ambiguous_date(written)
                if date and dates.setdefault(key, date) != date:
                    raise record.problem(
                        f"the day and month of {date} could be either way; write it as 2026-01-31"
                    )
                times[key] = time
            spool.add(key, Record(record.path, record.line, event), times.get(key, 0))
        for events in spool.groups():
            first = next(events)
            agents = _Agents(first, reading)
            for record in chain([first], events):
                agents.add(record)
            yield from agents.finish()


class _Agents:
    """The agents of one run. Each becomes a run of its own, and they share a group."""

    def __init__(self, first: Record, reading: Reading) -> None:
        self._first = first
        self._reading = reading
        self._agents: dict[str, _Agent] = {}
        self._latest = ""
        self._callers: dict[str, str] = {}
        # What named no agent, and how much of it each agent has been told.
        self._for_all: list[Record] = []
        self._told: Counter[str] = Counter()

    def add(self, record: Record) -> None:
        event = record.data
        kind, name, call_id = event["event"], read_name(event["agent"]), read_name(event["call_id"])
        unnamed_acts = "" in self._agents and self._agents[""].has_model_calls
        if kind == "decision":
            return
        if not name and not unnamed_acts:
            if kind in _SETTING_THE_SCENE:
                self._for_all.append(record)
                return
            name = "" if kind.startswith("model") else self._callers.get(call_id, self._latest)
        if name not in self._agents:
            self._agents[name] = _Agent(replace(record, data=self._first.data), name, self._reading)
        if not unnamed_acts:
            for earlier in self._for_all[self._told[name] :]:
                self._agents[name].add(earlier)
        self._told[name] = len(self._for_all)
        self._agents[name].add(record)
        self._latest = name
        if call_id and kind == "tool_call":
            self._callers[call_id] = name

    def finish(self) -> Iterator[Logged]:
        for name, agent in self._agents.items():
            if name and not agent.has_model_calls:
                self._reading.gap(
                    self._first, f"has runs without a model_call event of the agent {name[:40]!r}"
                )
            agent.pair_results()
            agent.conversation.drop_repeated_calls()
            yield agent.conversation.finish()


class _Agent:
    def __init__(self, first: Record, name: str, reading: Reading) -> None:
        run = read_name(first.data["run"]) or first.path.stem
        started = nanoseconds(first.data["timestamp"])
        self.conversation = Conversation(first, reading, run, started)
        # Not after the file, which rotation renames.
        self.conversation.folder = name or "events"
        self.conversation.agent, self.conversation.group = name, run
        self.has_model_calls = False
        self._reading = reading
        self._awaits_response = False
        self._results: list[ToolResult] = []

    def add(self, record: Record) -> None:
        event, conversation = record.data, self.conversation
        kind, tool, call_id = event["event"], read_name(event["tool"]), read_name(event["call_id"])
        text = result_text(event["text"])
        conversation.where = record
        if kind in ("tool_result", "tool_error"):
            result = result_text(get_first(event | {"error": _error_text(event)}, "result", "text", "error"))
            self._results.append(ToolResult(call_id, tool, result, kind != "tool_error" and _ok(event)))
            return
        self.pair_results()
        if kind == "catalog" or (kind.startswith("model") and event["tools"]):
            conversation.tools = self._reading.catalog(_listed(event["tools"]), record)
        if kind == "context":
            conversation.instruct(text)
        elif kind == "user":
            conversation.hear(text)
        elif kind == _UNREAD:
            conversation.doubt()
        elif kind == _UNREAD_CALL:
            conversation.note_unread_call(call_id)
        elif kind == "failure":
            conversation.judge(call_id, tool, False)
        elif kind == "tool_call":
            self._call(record, LoggedCall(call_id, tool, decoded(event["args"])))
        elif kind.startswith("model"):
            if not (kind == "model_response" and self._awaits_response):
                conversation.step()
            self._awaits_response, self.has_model_calls = kind != "model_response", True
            conversation.say("" if kind == "model_request" else text)
            if event["shows_calls"] or (event["tool"] and event["args"]):
                conversation.speak(LoggedMessage("assistant", unread=True))

    def _call(self, record: Record, call: LoggedCall) -> None:
        if not call.tool:
            raise record.problem("is a tool call without a `tool`; add the tool's name")
        if not self.has_model_calls:
            self._reading.gap(
                record, "has tool calls before any model_call event, so their steps are not known"
            )
            self.conversation.step(HISTORY)
        self.conversation.say("", [call])
        self._awaits_response = False
        event = record.data
        if event["result"] is not None:
            self._results.append(ToolResult(call.id, call.tool, result_text(event["result"]), _ok(event)))
        elif (ok := _ok(event)) is not None:
            self.conversation.judge(call.id, call.tool, ok)

    def pair_results(self) -> None:
        """Results in a row answer the latest calls, in order: an earlier call without one stays so."""
        remaining = Counter((answer.id, answer.tool) for answer in self._results)
        for answer in self._results:
            self.conversation.answer(answer, remaining[answer.id, answer.tool])
            remaining[answer.id, answer.tool] -= 1
        self._results.clear()


def _listed(tools: Any) -> Any:
    tools = decoded(tools)
    if isinstance(tools, str):
        return [name.strip() for name in tools.replace(";", ",").split(",")]
    return tools


def _verdict(value: Any) -> bool | None:
    return _VERDICTS.get(str(value).strip().lower())


def _error_text(event: dict[str, Any]) -> Any:
    if _verdict(event["error"]) is None:
        return event["error"]
    return None


def _ok(event: dict[str, Any]) -> bool | None:
    ok = _verdict(event["ok"])
    if ok is not None or event["error"] is None:
        return ok
    return str(event["error"]).strip().lower() in ("false", "0", "no", "none", "null")
