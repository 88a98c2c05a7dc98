"""The git-ignored folder that holds the ledger, the journals and the writer's lock."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import InputError
from pytest_jev.base.forking import ForkSafeLock
from pytest_jev.base.text import cannot_write, read_text, write_text

_appending = ForkSafeLock()


@contextmanager
def sole_writer(work_dir: Path) -> Iterator[None]:
    """Held by whatever spends money or changes cassettes. The system frees it if the process dies."""
    import filelock

    write_text(work_dir / ".gitignore", "*\n")
    lock = filelock.FileLock(work_dir / "lock")
    try:
        # Found out now, and not when the first answer has been paid for.
        tempfile.TemporaryFile(dir=work_dir).close()
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError("another recording is running in this project; wait for it to finish") from error
    except OSError as error:
        raise cannot_write(work_dir, error) from error
    try:
        yield
    finally:
        lock.release()


def append_line(path: Path, line: str) -> None:
    """Once this returns, the line survives a kill of the process."""
    try:
        # Unbuffered: one write keeps the lines of several processes whole, and a fork copies no buffer.
        with _appending, open(path, "a+b", buffering=0) as file:
            data = line.encode() + b"\n"
            if file.tell():
                file.seek(-1, 2)
                # A kill may have torn the last line.
                if file.read(1) != b"\n":
                    data = b"\n" + data
            while data:
                data = data[file.write(data) :]
    except OSError as error:
        raise cannot_write(path, error) from error


def read_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each whole entry with its line number. Torn ones are passed over."""
    if not path.exists():
        return
    for number, line in enumerate(read_text(path, limit=2**32).split("\n"), 1):
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(entry, dict):
            yield number, entry
