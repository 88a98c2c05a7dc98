"""A task's folder: the prompt, the starting files, and the check that says whether the work is done."""

import hashlib
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from pytest_jev.base.errors import InputError, bad_file
from pytest_jev.base.text import MAX_FILE_BYTES, MEGABYTE, read_text, too_deep
from pytest_jev.base.validation import CLOSED, Name, adapter_of, require_version, validated
from pytest_jev.experiments.ab.sandbox import COMMAND_SECONDS, Finished, Sandbox, throw_away_folder

SHIPPED = Path(__file__).with_name("tasks")
_VERSION = 1
_TASK_FILE = "task.toml"


def _inner_path(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError("should be a path inside start/, such as tests")
    return text


class _TaskFile(BaseModel):
    model_config = CLOSED | {"strict": True, "str_strip_whitespace": True}

    version: Literal[1]
    prompt: Name
    check: Name
    restore: list[Annotated[str, AfterValidator(_inner_path)]] = ["tests"]
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] = COMMAND_SECONDS


@dataclass(frozen=True)
class Task:
    path: Path
    prompt: str
    command: str
    restore: tuple[str, ...]
    timeout_s: float

    @property
    def name(self) -> str:
        return self.path.name

    def files(self, part: str) -> list[Path]:
        """The files of start, hidden or solution, relative to it."""
        top = self.path / part
        found = [path.relative_to(top) for path in sorted(top.rglob("*")) if path.is_file()]
        return [path for path in found if "__pycache__" not in path.parts]

    def size(self, part: str) -> int:
        return sum((self.path / part / file).stat().st_size for file in self.files(part))

    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.prompt, self.command, self.restore, self.timeout_s)).encode())
        for file in (Path(part, file) for part in ("start", "hidden") for file in self.files(part)):
            digest.update(bytes(file) + b"\0" + hashlib.sha256((self.path / file).read_bytes()).digest())
        return digest.hexdigest()[:12]

    def lay_out(self, part: str, folder: Path, under: str = ".") -> None:
        for file in self.files(part):
            if file.is_relative_to(under):
                source, target = self.path / part / file, _cleared(folder, file)
                shutil.copyfile(source, target)
                # An installed package may be read-only.
                target.chmod(source.stat().st_mode & 0o777 | 0o600)

    def check(self, folder: Path, sandbox: Sandbox) -> Finished:
        """Put the original and the hidden tests in place, whatever became of them, and run them."""
        try:
            for path in self.restore:
                _cleared(folder, Path(path))
                self.lay_out("start", folder, path)
            self.lay_out("hidden", folder)
        except (PermissionError, FileNotFoundError) as error:
            return Finished(1, f"the tests could not be restored: {error.strerror}")
        return sandbox.run(self.command, folder, self.timeout_s)


def load_tasks(folder: Path) -> list[Task]:
    """The tasks in a folder, or the one task that it is."""
    folder = folder.resolve()
    if (folder / _TASK_FILE).is_file():
        return [_load_task(folder)]
    inner = [path for path in sorted(folder.glob("*")) if path.is_dir() and path.name[0] not in "._"]
    if not any((path / _TASK_FILE).exists() for path in inner):
        raise InputError(f"{folder} holds no task; give each task a folder there, with a {_TASK_FILE}")
    return [_load_task(path) for path in inner]


def require_sound_check(task: Task, sandbox: Sandbox) -> None:
    """Refuse a check that passes untouched or can never pass, since both arms would look alike."""
    path = task.path / _TASK_FILE
    if _checked_with(task, sandbox, "start").status == 0:
        raise bad_file(path, None, "has a check that passes before any work is done; make it test the work")
    if not task.files("solution"):
        return
    solved = _checked_with(task, sandbox, "start", "solution")
    if solved.status != 0:
        output = "It ran out of time." if solved.status is None else solved.output[-1000:].strip()
        raise bad_file(path, None, f"has a check that fails with solution/ in place; fix either.\n{output}")


def _checked_with(task: Task, sandbox: Sandbox, *parts: str) -> Finished:
    with throw_away_folder() as folder:
        for part in parts:
            task.lay_out(part, folder)
        return task.check(folder, sandbox)


def _load_task(folder: Path) -> Task:
    path = folder / _TASK_FILE
    text = read_text(path, MEGABYTE)
    try:
        data = tomllib.loads(text)
    except ValueError as error:
        raise bad_file(path, None, f"is not valid TOML: {error}") from None
    except RecursionError:
        raise bad_file(path, None, too_deep()) from None
    require_version(data, _VERSION, path)
    keys = [line.partition("=")[0].strip() for line in text.split("\n")]
    read = validated(
        adapter_of(_TaskFile), data, path, lambda key, *_: keys.index(key) + 1 if key in keys else None
    )
    task = Task(folder, read.prompt, read.check, tuple(read.restore), read.timeout_s)
    if task.size("start") + task.size("hidden") > MAX_FILE_BYTES:
        raise bad_file(folder, None, f"is over the limit of {MAX_FILE_BYTES // MEGABYTE} MB; leave files out")
    absent = [name for name in task.restore if not (folder / "start" / name).exists()]
    if absent and "restore" in data:
        raise bad_file(path, None, f"restores {absent[0]}, which start/ does not hold; check the name")
    return task


def _cleared(folder: Path, relative: Path) -> Path:
    """Remove whatever is at the path and any link above it, so that an agent's link is never followed."""
    for parent in (folder / above for above in reversed(relative.parents[:-1])):
        if parent.is_symlink() or not parent.is_dir():
            parent.unlink(missing_ok=True)
            parent.mkdir()
    target = folder / relative
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    else:
        target.unlink(missing_ok=True)
    return target
