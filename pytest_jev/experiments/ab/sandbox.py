"""Runs commands that a model wrote, or that run its code."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pytest_jev.base.errors import InputError
from pytest_jev.base.text import MEGABYTE

COMMAND_SECONDS = 60.0
MOST_OUTPUT_BYTES = 16_000
_LARGEST_FILE_BLOCKS = 256 * MEGABYTE // 512
# The same in every run, so that no path of the host reaches the model.
WORKSPACE = "/workspace"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
# Not the whole prefix, which may be a project's folder or a home.
_PYTHON_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg")


@dataclass(frozen=True, slots=True)
class Finished:
    """A command's result. `status` is None when the time limit ended it."""

    status: int | None
    output: str


@dataclass(frozen=True)
class Sandbox:
    """Confines commands. Without `bubblewrap`, it gives only a time limit and a bare environment."""

    bubblewrap: str | None

    def run(self, command: str, folder: Path, seconds: float = COMMAND_SECONDS) -> Finished:
        shell = ["/bin/sh", "-c", f'ulimit -f {_LARGEST_FILE_BLOCKS}; exec /bin/sh -c "$1"', "sh", command]
        environment = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": "/tmp" if self.bubblewrap else str(folder),
            "LANG": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                [self.bubblewrap, *_confinement(folder), *shell] if self.bubblewrap else shell,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            # A wait with a timeout polls, which would add up to 50 ms to the time of each command.
            waiter = threading.Thread(target=process.wait, daemon=True)
            try:
                waiter.start()
                waiter.join(seconds)
                status = process.returncode
            finally:
                # Also ends what the command left running in the background.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            return Finished(status, _both_ends(output))


def working_sandbox() -> Sandbox:
    """Return a bubblewrap sandbox, or raise InputError if it cannot start Python here."""
    sandbox = Sandbox(shutil.which("bwrap"))
    fault = "bubblewrap (bwrap) is not installed"
    if sandbox.bubblewrap:
        with throw_away_folder() as folder:
            attempt = sandbox.run("python3 -I -S -c pass", folder)
        if attempt.status == 0:
            return sandbox
        fault = f"bubblewrap does not work here ({attempt.output.strip() or 'it gave no reason'})"
    raise InputError(
        f"{fault}, and a model's commands are not run without it. Install it on Linux with user namespaces "
        "allowed or, on a machine that you can throw away, pass --no-sandbox."
    )


@contextmanager
def throw_away_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="jev-routing-", ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


def _confinement(folder: Path) -> list[str]:
    prefixes = dict.fromkeys([Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve()])
    python = [prefix / part for prefix in prefixes for part in _PYTHON_PARTS]
    readable = [*_SYSTEM, *(str(path) for path in python if not any(map(path.is_relative_to, _SYSTEM)))]
    return [
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        *(word for path in readable for word in ("--ro-bind-try", path, path)),
        *("--bind", str(folder), WORKSPACE, "--chdir", WORKSPACE, "--"),
    ]


def _both_ends(output: IO[bytes]) -> str:
    size, half = output.seek(0, os.SEEK_END), MOST_OUTPUT_BYTES // 2
    output.seek(0)
    if size <= MOST_OUTPUT_BYTES:
        return output.read(size).decode("utf-8", "replace")
    head = output.read(half)
    output.seek(size - half)
    gap = f"\n[{size - 2 * half:,} bytes left out]\n".encode()
    return (head + gap + output.read(half)).decode("utf-8", "replace")
