"""Runs a host's program and reads its lines. The program and its children never outlive the reading."""

import atexit
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from pytest_jev.base.text import MAX_RESPONSE_BYTES
from pytest_jev.catalogs.server_processes import ServerProcesses

_POLL_S = 0.1
# One reaper ends every host that is still running, even if this process is killed.
_reaper = ServerProcesses()
_adding = threading.Lock()
atexit.register(_reaper.__exit__)


class HostProcess:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        self.has_ended = False
        threading.Thread(target=self._pass_lines, daemon=True).start()

    def read_lines(self, seconds: float) -> Iterator[str]:
        """Yield its output until that ends, or the time is up."""
        deadline = time.monotonic() + seconds
        while not self.has_ended and time.monotonic() < deadline:
            try:
                line = self._lines.get(timeout=_POLL_S)
            except Empty:
                if self._process.poll() is not None:
                    # A child that it left behind would keep the output open.
                    self.kill()
                continue
            self.has_ended = not line
            if line:
                yield line.decode("utf-8", "replace")

    def interrupt(self) -> None:
        """Ask it to stop, as Ctrl-C does. It then reports its usage."""
        self._signal(signal.SIGINT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, number)

    def _pass_lines(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while line := output.readline(MAX_RESPONSE_BYTES):
                self._lines.put(line)
        self._lines.put(b"")


@contextmanager
def start_host(
    command: Sequence[str], environment: Mapping[str, str], folder: Path, stdin: Path, stderr: Path
) -> Iterator[HostProcess]:
    """Raises OSError if the program cannot start."""
    with stdin.open("rb") as given, stderr.open("wb") as errors:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
        running = HostProcess(process)
        try:
            with _adding:
                _reaper.add(process.pid)
            yield running
        finally:
            running.kill()
            process.wait()
