"""Logs what an agent does as the plain event log that `jev-routing import` reads."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pytest_jev.base.decision import Decision
from pytest_jev.base.forking import ForkSafeLock
from pytest_jev.base.redaction import Redactor, cause_of, own_secrets, without_values
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.base.workdir import append_line
from pytest_jev.catalogs.code import catalog_of
from pytest_jev.catalogs.tool_definitions import tool_entries
from pytest_jev.importers.personal.live_runs import LiveRuns
from pytest_jev.importers.personal.stand_ins import find_personal

_VERSION = 1
LONGEST_TEXT = 20_000
# The fields of an event that may hold personal data.
_SAID = ("text", "args", "result")
_log = logging.getLogger("pytest_jev")


class Recorder:
    """Appends events to a JSONL file, without secrets or personal data. `run` is the id of a conversation.

    Any thread may call it, and forked processes may share its file. No method raises: an event that cannot
    be written is counted in `dropped`, and logged as a warning once for each outage.

    Args:
        path: The log. It is made at the first event, readable by its owner alone.
        agent: The name of the agent, to tell several apart in one log.
        keep_personal: Whether to leave personal data in the log, for the import to replace.
    """

    def __init__(
        self, path: str | os.PathLike[str], agent: str = "agent", *, keep_personal: bool = False
    ) -> None:
        self.dropped = 0
        self._path = Path(path).absolute()
        self._agent = agent
        self._redactor = Redactor()
        self._runs = None if keep_personal else LiveRuns()
        self._lock = ForkSafeLock()
        self._is_failing = False

    def context(self, run: str, text: str) -> None:
        """The agent's system prompt."""
        self._log(run, "context", lambda: {"text": text})

    def catalog(self, run: str, tools: Iterable[Any]) -> None:
        """All of the tools, not the menu, from here on: a Catalog, or a list in any shape that one loads."""
        self._log(run, "catalog", lambda: {"tools": tool_entries(catalog_of(tools))})

    def user(self, run: str, text: str) -> None:
        """A message from the user."""
        self._log(run, "user", lambda: {"text": text})

    def decision(self, run: str, decision: Decision) -> None:
        """The router's answer. It is never a label."""
        self._log(run, "decision", lambda: _decision_fields(decision))

    def model_call(self, run: str, text: str | None = None) -> None:
        """Starts a step, with what the chat model wrote. The tool calls that follow are its label."""
        self._log(run, "model_call", lambda: {"text": text})

    def tool_call(self, run: str, tool: str, args: Any = None, *, call_id: str | None = None) -> None:
        """A call that the model made. `call_id` pairs it with its result where calls overlap."""
        self._log(run, "tool_call", lambda: {"tool": tool, "args": args, "call_id": call_id})

    def tool_result(
        self, run: str, tool: str, result: Any, *, ok: bool = True, call_id: str | None = None
    ) -> None:
        """What a call returned or, with `ok=False`, its error."""
        self._log(run, "tool_result", lambda: {"tool": tool, "result": result, "ok": ok, "call_id": call_id})

    def failure(self, run: str, tool: str, text: str | None = None, *, call_id: str | None = None) -> None:
        """Reports that a call, by default the tool's latest, went wrong. Its step becomes suspect."""
        self._log(run, "failure", lambda: {"tool": tool, "text": text, "call_id": call_id})

    def _log(self, run: str, event: str, fields: Callable[[], dict[str, Any]]) -> None:
        """`fields` is called here, so that a wrong argument cannot break the agent either."""
        try:
            secrets = own_secrets()
            entry = {"run": self._id(run, secrets), "agent": str(self._agent), "event": event}
            given = {}
            for name, value in fields().items():
                if name == "tools":
                    # Not clipped: a clipped description would be another catalog.
                    entry[name] = self._redactor.definitions(_to_json(value, secrets))
                elif value is not None:
                    given[name] = self._redactor.value(_to_json(value, secrets), LONGEST_TEXT)
            if self._runs:
                said = {name: given[name] for name in _SAID if name in given}
                with self._lock:
                    given |= self._runs.replace(str(run), str(given.get("tool", "")), said)
            self._write(entry | given)
        except Exception as error:
            with self._lock:
                self.dropped += 1
                was_failing, self._is_failing = self._is_failing, True
            if not was_failing:
                _log.warning("A %s event was not recorded (%s).", event, cause_of(error))

    def _write(self, entry: dict[str, Any]) -> None:
        # The time is taken under the lock, so that the file is in order of time.
        with self._lock:
            if not self._path.exists():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(0o600)
            time = datetime.now(UTC).isoformat(timespec="microseconds")
            line = {"timestamp": time, **entry, "writer": "jev-routing", "version": _VERSION}
            append_line(self._path, json.dumps(line, separators=(",", ":")))
            self._is_failing = False

    def _id(self, run: object, secrets: list[str]) -> str:
        """Runs whose ids look like secrets or personal data must still be told apart."""
        text = str(run)
        is_personal = self._runs and find_personal(text)
        if not is_personal and self._redactor.text(without_values(text, secrets), LONGEST_TEXT) == text:
            return text
        return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:16]


def _to_json(value: Any, secrets: list[str]) -> Any:
    try:
        text = json.dumps(value, default=_plain)
    except Exception:
        # To drop a call for its arguments' sake would label the step "no tool".
        text = json.dumps(f"[a {type(value).__name__} that is not JSON]")
    return json.loads(without_values(text, secrets))


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclass_fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return str(value)


def _decision_fields(decision: Decision) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if not decision.fallback:
        fields["tool"] = decision.choice or NO_TOOL
    for name in ("probabilities", "chain", "fallback", "model", "latency_ms", "cost_usd", "unavailable"):
        value = getattr(decision, name)
        if value != ():
            fields[name] = value
    return fields
