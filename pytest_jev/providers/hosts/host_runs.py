"""Runs a host once for a request, and keeps what grading needs of its events."""

import json
import os
import re
import shlex
import shutil
import sys
import time
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_jev.base.errors import ServiceError
from pytest_jev.base.json_values import Json
from pytest_jev.base.redaction import fit_to_show, own_secrets, reply_without_keys
from pytest_jev.providers.hosts.claude_code_host import ClaudeCode
from pytest_jev.providers.hosts.codex_host import Codex
from pytest_jev.providers.hosts.host_interface import Host
from pytest_jev.providers.hosts.host_process import start_host
from pytest_jev.providers.hosts.host_requests import read_body
from pytest_jev.providers.hosts.scratch_project import ScratchProject
from pytest_jev.providers.transport.http import Attempt, Failure
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request

_HOSTS: dict[str, type[Host]] = {"claude-code": ClaudeCode, "codex": Codex}
# How long a host gets to report its usage and end its children, once it is told to stop.
STOP_S = 5.0
_LONGEST_DETAIL = 400
_NO_LOGIN = re.compile(
    r"not logged in|/login|\b401\b|unauthorized|authenticat|(log|sign) in again|api key", re.I
)
_USAGE_LIMIT = re.compile(r"hit your .*limit|(usage|rate|spend) limit|\b429\b|quota|credit", re.I)


def run_host(name: str, command: str | None, root: Path, request: Request) -> Attempt:
    """Raises ServiceError if the host cannot start. No failure is retried, since a host does that itself."""
    kind, asked = _HOSTS[name], read_body(request.body)
    program = _find_program(kind, command, root)
    with TemporaryDirectory(prefix="jev-routing-", ignore_cleanup_errors=True) as folder:
        run = _Run(kind(asked, ScratchProject(Path(folder).resolve(), asked)), request.endpoint)
        try:
            run.watch(program)
        except OSError as error:
            raise ServiceError(f"cannot run {program[0]} ({error}). Check the router's command.") from error
        problem = run.find_problem()
        if problem is None:
            return Attempt(run.write_reply())
        # The reply is not stored. It only tells the budget what the failed run cost.
        usage = run.host.transcript.usage
        return Attempt(run.write_reply() if usage else None, Failure(ServiceError(f"{kind.title} {problem}")))


def _find_program(kind: type[Host], command: str | None, root: Path) -> list[str]:
    if sys.platform == "win32":
        raise ServiceError(f"{kind.title} cannot be recorded on Windows. Record in WSL; a replay works here.")
    program, *options = shlex.split(command or kind.program)
    found = shutil.which(root / os.path.expanduser(program) if "/" in program else program)
    if found is None:
        raise ServiceError(
            f"cannot find the program {program}. Install {kind.title}, or set the router's command."
        )
    return [os.path.abspath(found), *options]


class _Run:
    def __init__(self, host: Host, endpoint: Endpoint) -> None:
        self.host = host
        self._endpoint = endpoint
        self._stderr = host.scratch.root / "stderr.txt"
        self._was_stopped = False
        self._timed_out = False
        self._latency_ms = 0.0

    def watch(self, program: list[str]) -> None:
        """Read the host's events until it has answered, and then stop it."""
        host, seen, scratch = self.host, self.host.transcript, self.host.scratch
        launch = host.prepare()
        environment = launch.environment | {"TMPDIR": str(scratch.temporary), "PWD": str(scratch.project)}
        command, stdin = [*program, *launch.arguments], scratch.write("stdin.txt", launch.stdin)
        began = time.perf_counter()
        with start_host(command, environment, scratch.project, stdin, self._stderr) as process:
            for line in process.read_lines(self._endpoint.timeout_s):
                host.read_line(line)
                self._was_stopped = not (seen.is_finished or seen.error) and host.has_answered()
                if self._was_stopped or seen.is_finished or seen.error or seen.fault:
                    break
            else:
                self._timed_out = not process.has_ended
            self._latency_ms = round((time.perf_counter() - began) * 1000, 3)
            # What the host says from here on gives its usage, but is no part of its answer.
            answer = deepcopy(seen)
            time.sleep(host.stop_delay_s)
            process.interrupt()
            for line in process.read_lines(STOP_S):
                host.read_line(line)
        host.transcript = replace(answer, usage=seen.usage)
        host.finish()

    def find_problem(self) -> str | None:
        """Say why the run is no answer of the model's, and what to do about it."""
        seen = self.host.transcript
        if seen.fault:
            return f"{fit_to_show(seen.fault)}."
        if self._timed_out:
            return (
                f"gave no answer within {self._endpoint.timeout_s:g} s, and was ended. "
                "Check that it works by itself, or raise the router's timeout_s."
            )
        if self._was_stopped:
            return None
        if not seen.is_finished:
            return self._explain(seen.error or self._stderr.read_text("utf-8", "replace")[-_LONGEST_DETAIL:])
        served = Counter(call["tool"] for call in self.host.scratch.read_served_calls())
        unread = served - Counter(call.tool for turn in seen.turns for call in turn)
        if unread:
            return f"called {', '.join(unread)}, but its events do not say so. Upgrade pytest-jev-routing."
        return None

    def _explain(self, error: str) -> str:
        detail = fit_to_show(" ".join(error.split()), _LONGEST_DETAIL).rstrip(".") or "it gave no reason"
        if _USAGE_LIMIT.search(detail):
            return f"has reached a usage limit ({detail}). Record again when that has reset."
        if _NO_LOGIN.search(detail):
            return f"is not logged in ({detail}). {self.host.login_remedy}"
        return (
            f"ended without an answer ({detail}). Check the router's model, and that the host is up to date."
        )

    def write_reply(self) -> Reply:
        seen = self.host.transcript
        usage = dict(seen.usage)
        if self._endpoint.usd_per_million_input is not None:
            # The router's own prices win over the list prices that the host states.
            usage.pop("cost", None)
        answer: Json = {
            "model": seen.model or self.host.request.model,
            "version": seen.version or "of unknown version",
            "turns": [[{"tool": call.tool, "args": call.args} for call in turn] for turn in seen.turns],
        }
        optional = {
            "text": "\n".join(seen.texts) if seen.is_finished else "",
            "fallback": seen.fallback,
            "own_tools": list(dict.fromkeys(seen.own_calls)),
            "usage": usage,
        }
        body = json.dumps(
            answer | {key: value for key, value in optional.items() if value}, separators=(",", ":")
        )
        # The scratch folder has another name in every run.
        body = body.replace(json.dumps(str(self.host.scratch.project))[1:-1], ".")
        headers = {"content-type": "application/json"}
        return Reply(200, reply_without_keys(body, own_secrets()), self._latency_ms, headers)
