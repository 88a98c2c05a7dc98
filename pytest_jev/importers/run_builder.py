"""Builds one run from what was said and called, pairing each result with its call."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_jev.base.run import Call, Run, Step
from pytest_jev.base.tools import Catalog
from pytest_jev.importers.lookalikes import EXPORT
from pytest_jev.importers.messages.evidence import may_write_an_action, writes_a_call
from pytest_jev.importers.messages.items import KNOWN_ROLES
from pytest_jev.importers.messages.parts import LoggedCall, LoggedMessage, ToolResult, joined
from pytest_jev.importers.reading import Logged, Reading, name_folder, slug
from pytest_jev.importers.records import Record
from pytest_jev.importers.values import digest, get_first, read_name, read_object

HISTORY = "replayed history, not a logged model call"
NOT_OFFERED = "the model was offered no tools"
UNREAD = "the log shows tool use here, but no call in a shape that can be read"
WRITTEN = "the agent acted here, but the log has only its words, and names no tool"
UNREAD_CALL = f"holds a tool call in a shape that cannot be read; {EXPORT}"
# Shorter openings, such as a greeting, say nothing about the task.
_SHORTEST_TASK = 20


@dataclass(slots=True)
class _Draft:
    user: str | None
    tools: Catalog | None
    skip: str | None
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    namespaces: list[str] = field(default_factory=list)
    # Why "no tool" would be a misreading, if it ends without a call.
    doubt: str | None = None
    # The record of the model's own message, where that is what shows the tool use.
    suspect: Record | None = None

    @property
    def reason_to_skip(self) -> str | None:
        if self.skip or self.calls:
            return self.skip
        if writes_a_call(self.text) or (self.doubt and may_write_an_action(self.text)):
            return WRITTEN
        return self.doubt


class Conversation:
    """Text is cleaned as it comes in, so that a long run is never held at its full size."""

    def __init__(self, record: Record, reading: Reading, name: str = "", started: Any = None) -> None:
        self.name = name
        self.folder = name_folder(record, reading.root)
        self.agent = ""
        self.group = ""
        self.tags: tuple[str, ...] = ()
        self.tools: Catalog | None = None
        # Whether two messages in a row may be pieces of one model call.
        self.may_repeat_calls = False
        # The record that is being read, for the line in a refusal.
        self.where = replace(record, data={})
        self._path = record.path
        self._reading = reading
        self._redactor = reading.redactor.for_run()
        self._unread_calls: list[tuple[str, int, Record]] = []
        # A doubt that arose between the user's words and the model's next message.
        self._next_doubt: str | None = None
        self._context = ""
        self._heard: list[str] = []
        self._steps: list[_Draft] = []
        self._open: list[tuple[_Draft, int]] = []
        # The ids and tools of all calls so far.
        self._called: set[str] = set()
        # Whether neither a result nor the user's words have come since the last step began.
        self._is_speaking = False
        self._marks: list[str] = []
        self._mark = digest(started)
        self._task = self._opening = ""

    def describe(self, wrapper: dict[str, Any]) -> None:
        """Take the run's name, task and grade from the record around its messages."""
        facts = read_object(wrapper.get("metadata")) | wrapper
        task = read_name(get_first(facts, "task_id", "instance_id", "_ng_task_index"))
        trial = read_name(get_first(facts, "trial", "_ng_rollout_index"))
        if task:
            self.group = f"task-{task}"
            self.name = f"task-{task}-trial-{trial}" if trial else self.group
        else:
            own = get_first(facts, "run_id", "conversation_id", "session_id", "thread_id", "id")
            self.name = read_name(own) or self.name
        self.agent = read_name(facts.get("agent") or read_object(facts.get("agent_ref")).get("name"))
        reward = get_first(read_object(facts.get("reward_info")) | facts, "reward")
        if isinstance(reward, int | float):
            self.tags = ("run-passed" if reward >= 1 else "run-failed",)

    def add(self, messages: Iterable[LoggedMessage], skip: str | None = None) -> None:
        for message in messages:
            if message.role == "assistant":
                if not (self.may_repeat_calls and self.repeats_a_call(message)):
                    self.step(skip)
                self.speak(message)
                continue
            if message.unread:
                self.doubt()
            for call_id in message.unread_calls:
                self.note_unread_call(call_id)
            for answer in message.answers:
                self.answer(answer)
            if message.role == "system":
                self.instruct(message.text)
            elif message.role == "user":
                self.hear(message.text)
            elif message.role not in KNOWN_ROLES and message.text:
                self._reading.gap(self.where, f"has messages of the unknown role {message.role[:40]!r}")

    def repeats_a_call(self, message: LoggedMessage) -> bool:
        """Whether the message goes on with the last step. Some agents log a call again with each piece."""
        return self._is_speaking and any(self._has(self._steps[-1], call) for call in message.calls)

    def _has(self, step: _Draft, call: LoggedCall) -> bool:
        if not call.id or call.id not in step.ids:
            return False
        args = self._redactor.value(call.args, self._redactor.clip)
        known = zip(step.ids, step.calls, strict=True)
        return any((call.id, call.tool, args) == (id_, each.tool, each.args) for id_, each in known)

    def speak(self, message: LoggedMessage, index: int = -1) -> None:
        """Add a model's message, or one more piece of it, to a step that has begun."""
        step = self._steps[index]
        new = [call for call in message.calls if not self._has(step, call)]
        is_said = len(new) < len(message.calls) and message.text[:200] in step.text
        self.say("" if is_said else message.text, new, index)
        if message.unread or any(self._is_uncalled_tool(name, step) for name in message.acted_on):
            step.doubt, step.suspect = UNREAD, self.where
        self._unread_calls += [(call_id, len(self._steps), self.where) for call_id in message.unread_calls]
        for answer in message.answers:
            self.answer(answer)

    def _is_uncalled_tool(self, name: str, step: _Draft) -> bool:
        """A reply may list the tools that led to it, and those calls have been read."""
        return name in (self._reading.shipped or step.tools or ()) and name not in self._called

    def doubt(self, reason: str = UNREAD) -> None:
        """A tool was used since the last step began, so that step must not be labelled "no tool"."""
        if self._heard:
            self._next_doubt = reason
        elif self._steps:
            self._steps[-1].doubt = reason

    def note_unread_call(self, call_id: str) -> None:
        """A record of an unknown shape holds a call. That is harmless only if it repeats one that is read."""
        if call_id or self._heard or not (self._steps and self._steps[-1].calls):
            self._unread_calls.append((call_id, len(self._steps) + bool(self._heard), self.where))

    def doubt_all_unless_called(self) -> None:
        """The log tells of calls somewhere beside its steps, so without a call every step is in doubt."""
        if not self._called:
            for step in self._steps:
                step.doubt, step.suspect = UNREAD, self.where

    def trust_unanswered_calls(self) -> None:
        for step, index in self._open:
            step.calls[index] = replace(step.calls[index], ok=True)

    def drop_repeated_calls(self) -> None:
        """A call that is logged again after its result, and gets no other, was made once."""
        unanswered = {(id(step), index) for step, index in self._open}
        answered: dict[str, tuple[_Draft, Call]] = {}
        repeats = []
        for step in self._steps:
            for index, (call_id, call) in enumerate(zip(step.ids, step.calls, strict=True)):
                is_open = (id(step), index) in unanswered
                if call_id in answered:
                    first_step, first = answered[call_id]
                    if not is_open or (call.tool, call.args) != (first.tool, first.args):
                        # This agent uses an id more than once, so ids tell nothing.
                        return
                    # Alone after a new request, or at the log's end, it may well be a new call.
                    if len(step.calls) > 1 or not (step.user or step is self._steps[-1]):
                        repeats.append((step, index, first_step))
                elif call_id and not is_open:
                    answered[call_id] = (step, call)
        for step, index, first_step in reversed(repeats):
            del step.calls[index], step.ids[index], step.namespaces[index]
            if not step.calls and step.text in ("", first_step.text):
                step.text, step.skip = "", HISTORY
        self._open.clear()

    def instruct(self, text: str) -> None:
        """Later instructions are left out: the context is shown to every step, earlier ones too."""
        if not self._steps and text:
            self._context = joined([self._context, text])

    def hear(self, text: str) -> None:
        if text.strip():
            self._heard.append(text)
            self._is_speaking = False

    def step(self, skip: str | None = None) -> int:
        """Begin a model call, and return its index."""
        user = joined(self._heard)
        self._heard = []
        self._is_speaking = True
        self._task = self._task or user
        self._mark = digest(self._mark, user)
        self._marks.append(self._mark)
        request = self._reading.prompt(user, self._redactor) or None
        self._steps.append(_Draft(request, self.tools, skip, doubt=self._next_doubt))
        self._next_doubt = None
        return len(self._steps) - 1

    def say(self, text: str, calls: Iterable[LoggedCall] = (), index: int = -1) -> None:
        step, clip = self._steps[index], self._redactor.clip
        if text.strip():
            step.text = joined([step.text, self._redactor.text(text, clip)])
        for call in calls:
            if not call.tool:
                self._reading.refuse(self.where, "has a tool call without a name; add the name")
                continue
            self._open.append((step, len(step.calls)))
            step.calls.append(Call(call.tool, self._redactor.value(call.args, clip)))
            step.ids.append(call.id)
            step.namespaces.append(call.namespace)
            self._called.update(filter(None, (call.id, call.tool)))
            self._mark = digest(self._mark, call.id, call.tool)
        self._mark = digest(self._mark, text)
        self._opening = self._opening or self._mark

    def answer(self, answer: ToolResult, of_last: int = 0) -> None:
        """A result goes to the latest step with an unanswered call that fits, and there to the first.

        With `of_last`, only that many of the fitting calls, the last ones, are getting results.
        """
        self._is_speaking = False
        found, fitting = None, 0
        for place in range(len(self._open) - 1, -1, -1):
            step, index = self._open[place]
            if found is not None and step is not self._open[found][0]:
                break
            if self._fits(answer, step, index):
                found, fitting = place, fitting + 1
            # Calls that never got a result would otherwise make this search quadratic.
            if fitting == of_last > 0 or len(self._open) - place > 1000:
                break
        if found is None:
            # A result may be logged twice, and then its call is known.
            if (answer.id or answer.tool) not in self._called:
                self.doubt()
        else:
            step, index = self._open.pop(found)
            call = step.calls[index]
            text = None if answer.text is None else self._redactor.text(answer.text, self._redactor.clip)
            step.calls[index] = Call(call.tool, call.args, text, answer.ok if call.ok is None else call.ok)

    def judge(self, call_id: str, tool: str, ok: bool) -> None:
        """Say how the call with this id went or, without an id, the latest call of this tool."""
        for step in reversed(self._steps[-1000:]):
            for index in reversed(range(len(step.calls))):
                if self._fits(ToolResult(call_id, tool, None), step, index):
                    step.calls[index] = replace(step.calls[index], ok=ok)
                    return

    def _fits(self, answer: ToolResult, step: _Draft, index: int) -> bool:
        if answer.id and step.ids[index]:
            return answer.id == step.ids[index]
        if answer.tool:
            return answer.tool == step.calls[index].tool
        return step is self._steps[-1]

    def _refuse_unread_calls(self) -> None:
        places = [(number, where) for id_, number, where in self._unread_calls if id_ not in self._called]
        places += [
            (number, step.suspect)
            for number, step in enumerate(self._steps, 1)
            if step.suspect and step.reason_to_skip == UNREAD
        ]
        if places:
            number, where = places[0]
            run = f" of the run {self._redactor.text(self.name)[:60]!r}" if self.name else ""
            self._reading.refuse(where, f"step {max(number, 1)}{run} {UNREAD_CALL}")
            # The run may have begun in another file.
            self._reading.refusals.setdefault(self._path, [])

    def finish(self) -> Logged:
        self._refuse_unread_calls()
        # Runs are matched by their names and groups, so these are cleaned alike in every run.
        clean = self._reading.redactor.text
        steps = tuple(
            Step(
                id=f"s{number}",
                user=step.user,
                text=step.text or None,
                calls=tuple(step.calls),
                tools=step.tools,
                skip=step.reason_to_skip,
            )
            for number, step in enumerate(self._steps, 1)
        )
        same_task = f"request-{digest(self._task)}" if len(self._task) >= _SHORTEST_TASK else None
        run = Run(
            steps=steps,
            agent=clean(self.agent) or None,
            group=clean(self.group) or same_task,
            context=self._reading.prompt(self._context, self._redactor) or None,
            tags=self.tags,
        )
        # Never the line number: a run keeps its name when others are added around it.
        title = clean(self.name)
        name = slug(title, 60) or f"run-{self._opening}"
        namespaces = {
            (index, place): namespace
            for index, step in enumerate(self._steps)
            for place, namespace in enumerate(step.namespaces)
            if namespace
        }
        return Logged(
            run=run,
            path=self._path,
            folder=self.folder,
            name=name,
            title=title,
            marks=tuple(self._marks),
            namespaces=namespaces,
        )
